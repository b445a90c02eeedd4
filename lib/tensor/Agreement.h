//===- Agreement.h - How well results match over many samples -------------===//

#ifndef MIL_LIB_TENSOR_AGREEMENT_H
#define MIL_LIB_TENSOR_AGREEMENT_H

#include "lib/tensor/Distance.h"

namespace mil {

/// Writes `count` elements of a tensor of numbers, `step` apart, as floats.
void readFloats(const Tensor &tensor, int64_t first, int64_t step,
                int64_t count, float *to);

/// All that is added counts as one long vector. Elements that are not finite
/// count as in `Distance`.
class Agreement {
public:
  /// Both hold numbers, and as many. Probabilities and their logarithms are
  /// known by their sums, but only the caller can tell logits.
  void add(const Tensor &value, const Tensor &baseline, bool areLogits = false);
  void merge(const Agreement &other);

  const Distance &distance() const { return sums; }
  double relativeError() const;
  /// In dB, with the baseline's largest magnitude as the peak.
  double psnr() const;
  double cosine() const;

  /// Whether each baseline gave distributions over classes, so that the next
  /// two have a meaning.
  bool hasDistributions() const { return distributions > 0 && !hasOthers; }
  /// The mean Kullback-Leibler divergence from the baseline, in nats.
  double divergence() const;
  /// The share of distributions with the same likeliest class.
  double top1() const;

private:
  void addNumbers(const Tensor &value, const Tensor &baseline);
  void addDistributions(const Tensor &value, const Tensor &baseline,
                        bool areLogits);

  Distance sums;
  int64_t count = 0;
  double product = 0;
  double squaredValueNorm = 0;

  int64_t distributions = 0;
  int64_t sameTops = 0;
  double divergences = 0;
  bool hasOthers = false;
};

} // namespace mil

#endif // MIL_LIB_TENSOR_AGREEMENT_H
