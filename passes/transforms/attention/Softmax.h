//===- Softmax.h - Reading the weights of an attention --------------------===//
//
//
// A tiled softmax is recognised by algebra, not by the order of its ops. Each
// tile of weights is `exp(scores)` times factors that are the same along a row.
// The tiles are a softmax if all that is left, once factors cancel, is a
// division by the sum of those very tiles. What is subtracted before `exp` need
// not be a maximum, since it cancels whatever it is.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_ATTENTION_SOFTMAX_H
#define MIL_PASSES_TRANSFORMS_ATTENTION_SOFTMAX_H

#include "passes/transforms/attention/Roles.h"
#include "passes/transforms/attention/Rounding.h"

namespace mil {

/// A product of values that have one element for each row.
struct RowFactor {
  using Powers = llvm::SmallVector<std::pair<View, int>, 0>;

  double constant = 1;
  /// Each stands for `pow(view, power)`.
  Powers powers;
  /// Each stands for `exp(view * power)`.
  Powers exponents;

  /// Multiplies by `pow(view, power)`. The view has one axis after the rows,
  /// and this fails unless it is broadcast.
  bool multiply(View view, int power);
};

/// One term of the result: weights of shape [rows..., keys], and their values.
struct WeightedValues {
  View weights;
  View values;
  RowFactor factor;
};

struct Softmax {
  /// One view of all scores, or one for each tile of a spelled-out softmax.
  std::vector<View> scores;
  /// The values of each term, in the order of the keys.
  std::vector<View> values;
  /// The constant that the weights and the result are multiplied by.
  double gain = 1;
  bool spelledOut = false;
  /// Of the weights.
  Rounding rounding;
};

/// Whether the terms' weights together are one softmax. `type` is the result's.
std::optional<Softmax> matchSoftmax(std::vector<WeightedValues> terms,
                                    mlir::Type type, const Roles &roles);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ATTENTION_SOFTMAX_H
