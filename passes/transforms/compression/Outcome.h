//===- Outcome.h - What --mil-compress made -------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_OUTCOME_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_OUTCOME_H

#include "passes/transforms/compression/Costs.h"

namespace mil {

struct CompressionOutcome {
  std::vector<ChosenWeight> weights;
  /// Of the rest of the program's weight file.
  int64_t otherBytes = 0;

  /// On the samples that were held back, if there were any.
  Damage damage;
  size_t heldBack = 0;

  // Estimates, if the settings were searched for.

  Metric metric = Metric::Relative;
  /// For each weight.
  std::vector<double> costs;
  /// The best that each size allows, without `otherBytes`.
  std::vector<Offer> curve;

  /// The most that the weight file takes.
  int64_t bytes() const;
  /// The size, and then a line for each output.
  std::vector<std::string> findings() const;
  /// A recipe, with the findings beside it.
  std::string toJson() const;
  std::string toHtml() const;
};

/// `output 'y': relative error 1.2e-02, PSNR 51.0 dB, cosine 0.99993`
std::string describe(const OutputDamage &output);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_OUTCOME_H
