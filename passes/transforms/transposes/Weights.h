//===- Weights.h - Transposing constants ahead of time --------------------===//

#ifndef MIL_PASSES_TRANSFORMS_TRANSPOSES_WEIGHTS_H
#define MIL_PASSES_TRANSFORMS_TRANSPOSES_WEIGHTS_H

#include "passes/transforms/transposes/Layout.h"

namespace mil {

/// Transposes dense and compressed constants, in their own encoding.
class WeightTransposer {
public:
  explicit WeightTransposer(mlir::Operation *program) : program(program) {}

  /// Whether `value` is a constant that can be rewritten, with nothing else in
  /// the program that would keep the old data alive beside the new. The uses of
  /// `value` itself, and whether its weight file exists, are not looked at.
  bool canTranspose(mlir::Value value);
  mlir::FailureOr<mlir::Value> transpose(Builder &builder, mlir::Value value,
                                         llvm::ArrayRef<int64_t> layout);

private:
  bool isShared(ConstOp op);

  mlir::Operation *program;
  /// How many constants refer to each blob; counted when first needed.
  std::optional<llvm::DenseMap<std::pair<mlir::Attribute, uint64_t>, int>>
      references;
};

/// A `const` of numbers in another shape of the same size. It shares any blob.
mlir::Value reshapeConstant(Builder &builder, mlir::Value constant,
                            llvm::ArrayRef<int64_t> shape);

/// `value` with another shape, which has the same extents but for those of 1.
/// A `const` gives a `const`, which shares any blob.
mlir::Value withUnitAxes(Builder &builder, mlir::Value value,
                         llvm::ArrayRef<int64_t> shape);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_TRANSPOSES_WEIGHTS_H
