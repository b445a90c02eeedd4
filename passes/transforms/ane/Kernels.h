//===- Kernels.h - Matrices as the kernels of 1x1 convolutions ------------===//

#ifndef MIL_PASSES_TRANSFORMS_ANE_KERNELS_H
#define MIL_PASSES_TRANSFORMS_ANE_KERNELS_H

#include "dialect/Builder.h"

namespace mil {

/// Gives weights spatial axes of extent 1, in their own encoding. Nothing is
/// read or copied: the new constants refer to the same blobs.
class Kernels {
public:
  explicit Kernels(int64_t axes = 2) : axes(axes) {}

  /// Whether the axes of a compressed weight are known, as `of` needs.
  static bool accepts(mlir::Value matrix);
  mlir::Value of(mlir::OpBuilder &builder, mlir::Value matrix);

private:
  mlir::Operation *extend(Builder &builder, mlir::Operation *compressed);
  llvm::SmallVector<int64_t> kernelShape(mlir::Value value) const;

  int64_t axes;
  llvm::DenseMap<mlir::Value, mlir::Value> kernels;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ANE_KERNELS_H
