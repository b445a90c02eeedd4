//===- PinSqueezes.cpp - Keeps ranks as they are when types narrow --------===//

#include "passes/transforms/PinSqueezes.h"

#include "dialect/Builder.h"
#include "dialect/Types.h"
#include "dialect/ops/Geometry.h"

using namespace mlir;

namespace mil {

void pinSqueezes(Operation *root) {
  root->walk([](SqueezeOp op) {
    Value x = op.getX();
    if (op.getAxes() && !op.getAxesValue())
      return;
    Extents axes = sortedAxes(op.getAxesValue(), rankOf(x));
    auto extentIs = [&](int64_t extent) {
      return [x, extent](int64_t axis) { return shapeOf(x)[axis] == extent; };
    };
    Extents dropped = llvm::filter_to_vector(axes, extentIs(1));
    if (llvm::none_of(axes, extentIs(dynamicExtent)) ||
        rankOf(op.getResult()) + std::ssize(dropped) != rankOf(x))
      return;
    IRRewriter rewriter(op);
    Builder builder(rewriter, op.getLoc());
    if (dropped.empty())
      replace(rewriter, op, builder.unary<IdentityOp>(x));
    else
      op.getAxesMutable().assign(builder.integers(dropped));
  });
}

} // namespace mil
