//===- Builder.h - Typed construction of mil ops --------------------------===//
//
// Ops are built from named arguments, as MIL writes them, and infer their own
// result types. They carry the builder's place in the source but no name;
// `replace` gives the last of them the name of the value that it stands for.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_BUILDER_H
#define MIL_DIALECT_BUILDER_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"
#include "mlir/IR/PatternMatch.h"

namespace mil {

class Builder {
public:
  Builder(mlir::OpBuilder &builder, mlir::Location loc);

  mlir::OpBuilder &getOpBuilder() const { return builder; }
  mlir::Location getLoc() const { return loc; }

  mlir::Value integer(int64_t value);
  mlir::Value integers(llvm::ArrayRef<int64_t> values);
  mlir::Value boolean(bool value);
  mlir::Value booleans(llvm::ArrayRef<bool> values);
  mlir::Value string(llvm::StringRef value);
  /// A scalar of any numeric element type.
  mlir::Value scalar(double value, mlir::Type elementType);
  mlir::Value constant(mlir::TypedAttr value);
  /// Large tensors go to the scratch weight file, which can fail.
  mlir::FailureOr<mlir::Value> constant(const Tensor &tensor);

  /// `create<SoftmaxOp>({{"x", x}, {"axis", integer(-1)}})`. Result types are
  /// inferred unless given. The arguments must be valid for the op.
  template <typename Op>
  Op create(llvm::ArrayRef<Argument> arguments, mlir::TypeRange types = {}) {
    return llvm::cast<Op>(create(Op::getSchema(), arguments, types));
  }
  mlir::Operation *create(const OpSchema &schema,
                          llvm::ArrayRef<Argument> arguments,
                          mlir::TypeRange types = {});
  /// An op like `op`, which has no regions, with some arguments changed.
  mlir::Operation *recreate(mlir::Operation *op,
                            llvm::ArrayRef<Argument> changes,
                            mlir::TypeRange types = {});

  template <typename Op>
  mlir::Value unary(mlir::Value x) {
    return create<Op>({{"x", x}}).getResult();
  }
  template <typename Op>
  mlir::Value binary(mlir::Value x, mlir::Value y) {
    return create<Op>({{"x", x}, {"y", y}}).getResult();
  }
  template <typename Op>
  mlir::Value reduce(mlir::Value x, llvm::ArrayRef<int64_t> axes,
                     bool keepDims) {
    return create<Op>({{"x", x},
                       {"axes", integers(axes)},
                       {"keep_dims", boolean(keepDims)}})
        .getResult();
  }

  // Those that would change nothing return their operand.

  /// At most one extent is -1 or `ShapedType::kDynamic`, and none is 0.
  mlir::Value reshape(mlir::Value x, llvm::ArrayRef<int64_t> shape);
  mlir::Value transpose(mlir::Value x, llvm::ArrayRef<int64_t> permutation);
  mlir::Value cast(mlir::Value x, mlir::Type elementType);
  mlir::Value concat(mlir::ValueRange values, int64_t axis);
  /// Elements `begin` up to `end` along one axis.
  mlir::Value slice(mlir::Value x, int64_t axis, int64_t begin, int64_t end);
  mlir::Value matmul(mlir::Value x, mlir::Value y, bool transposeX = false,
                     bool transposeY = false);

private:
  mlir::OpBuilder &builder;
  mlir::Location loc;
};

/// Replaces `op` with `values`, handing its names to those that have none.
/// Where a value's type knows fewer extents than the result did, it gains them.
void replace(mlir::RewriterBase &rewriter, mlir::Operation *op,
             mlir::ValueRange values);

} // namespace mil

#endif // MIL_DIALECT_BUILDER_H
