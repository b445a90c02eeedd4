//===- WeightChange.h - Scaling the channels of a weight ------------------===//

#ifndef MIL_PASSES_TRANSFORMS_PRODUCTS_WEIGHTCHANGE_H
#define MIL_PASSES_TRANSFORMS_PRODUCTS_WEIGHTCHANGE_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"

namespace mil {

/// What a fold does to a weight.
struct WeightChange {
  /// The elements, in runs of `run`, take turns at `channels`, and each channel
  /// has a factor.
  std::vector<double> factors;
  llvm::SmallVector<int64_t> channels;
  int64_t run = 1;
  bool transposes = false;
  /// Rounding is judged for each turn through the channels, and for each
  /// channel unless the data of all of them are known to be of one size.
  bool judgesChannels = true;

  bool operator==(const WeightChange &) const = default;
};

/// Gives a null tensor if a channel overflows, or loses more than the rounding
/// of normal numbers would.
mlir::FailureOr<Tensor> changeWeight(ConstOp weight,
                                     const WeightChange &change);

/// Notes that a fold has changed a weight, or computed a bias from it, so that
/// no other value of its parameter can take its place. The note is in the op's
/// name, which a save keeps, and the value's name stays.
void markFolded(mlir::Value weight);
bool isFolded(mlir::Value weight);

/// The uses of each stored constant, in all functions. Changing a weight for
/// only some of them would store it twice.
class WeightUses {
public:
  explicit WeightUses(mlir::ModuleOp program);

  /// Whether a weight is large enough for a second copy to matter.
  static bool isLarge(ConstOp weight);
  size_t count(ConstOp weight) const;
  /// Points an operand that is a `const` at a new one.
  void replace(mlir::OpOperand &operand, mlir::TypedAttr changed);

private:
  llvm::DenseMap<mlir::Attribute, size_t> counts;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_PRODUCTS_WEIGHTCHANGE_H
