//===- Affine.h - Ops that scale and shift by constants -------------------===//

#ifndef MIL_PASSES_TRANSFORMS_AFFINE_H
#define MIL_PASSES_TRANSFORMS_AFFINE_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"

namespace mil {

/// `x * scale + shift`, with a number of each for every channel.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;

  bool scales() const;
  bool shifts() const;
};

/// Whether `op` is `add`, `sub`, `mul`, `real_div` or `batch_norm` of the float
/// tensor `x` by dense constants that vary along `axes` alone and leave its
/// shape as it is. The channels are the elements of those axes, which ascend.
bool isAffine(mlir::Operation *op, mlir::Value x, llvm::ArrayRef<int64_t> axes);

/// Whether the constants of such an op are at hand; see `requireWeights`.
bool requireConstants(mlir::Operation *op);

/// `count` numbers from a `const` of that many or of one, or from a null value.
mlir::FailureOr<std::vector<double>>
readNumbers(mlir::Value constant, int64_t count, double otherwise = 0);

/// The numbers of an op that passed both checks.
mlir::FailureOr<Affine> readAffine(mlir::Operation *op, mlir::Value x,
                                   llvm::ArrayRef<int64_t> axes);

/// `constant * scale + shift`, of `type`; one channel stands for all elements.
/// A null `constant` is `otherwise` everywhere. Gives a null tensor if an
/// element is not finite.
mlir::FailureOr<Tensor> applyAffine(const Affine &affine, mlir::Value constant,
                                    double otherwise,
                                    mlir::RankedTensorType type);

/// The op that alone uses `value`, once, in the block that defines it; or null.
mlir::Operation *soleUser(mlir::Value value);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_AFFINE_H
