//===- Dense.h - Products that mix the channels of each position ----------===//

#ifndef MIL_PASSES_TRANSFORMS_PRODUCTS_DENSE_H
#define MIL_PASSES_TRANSFORMS_PRODUCTS_DENSE_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"

namespace mil {

/// A `linear`, or a `conv` of width 1 with no padding and one group. Its
/// operands have the float type of its result, and its bias is a `const`.
struct DenseProduct {
  mlir::Operation *op;
  mlir::Value x, weight, bias;
  /// The axis of `x` that is summed over.
  int64_t axis;

  /// The bias with which `x - shift` gives what `x` gives now, or a null tensor
  /// if that is not finite. The weight and the bias must be at hand.
  mlir::FailureOr<Tensor> biasWithout(llvm::ArrayRef<double> shift) const;
};

/// Takes any op, or null.
std::optional<DenseProduct> matchDenseProduct(mlir::Operation *op);

/// Whether a bias, which may be null, adds nothing.
bool isZeroBias(mlir::Value bias);
/// Replaces a product by one with this bias, or none, and gives the new one.
mlir::FailureOr<mlir::Operation *> setBias(mlir::Operation *product,
                                           const Tensor &bias);
/// Drops the name of a value that no longer holds what the name stood for.
void forgetName(mlir::Operation *op);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_PRODUCTS_DENSE_H
