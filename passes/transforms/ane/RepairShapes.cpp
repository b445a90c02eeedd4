//===- RepairShapes.cpp - Repairs that compute in another shape -----------===//

#include "dialect/Types.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/ane/Repairs.h"
#include "passes/transforms/transposes/Layout.h"
#include "passes/transforms/views/Materialize.h"
#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {

/// An element-wise op like `op` on what `change` makes of each of its tensors;
/// null if that gives null.
static Value recreateOn(Builder &b, Operation *op,
                        function_ref<Value(Value)> change) {
  SmallVector<Argument> changes;
  for (OpOperand &operand : op->getOpOperands())
    if (getParam(operand).kind == ParamKind::Tensor &&
        rankOf(operand.get()) != 0 &&
        changes.emplace_back(getParam(operand).name, change(operand.get()))
            .values.empty())
      return nullptr;
  return b.recreate(op, changes)->getResult(0);
}

/// The view, made from a value of low rank. Null if it has no such origin.
static Value fromLowRank(Builder &b, const View &view) {
  View source = origin(view);
  return rankOf(source.source) <= largestRank ? materialize(b, source)
                                              : nullptr;
}

LogicalResult lowerRank(RewriterBase &rewriter, Operation *op, lint::Chip) {
  Value result = op->getResult(0);
  Builder b(rewriter, op->getLoc());
  if (!isa<RankedTensorType>(result.getType()) ||
      !tensorTypeOf(result).hasStaticShape() || productOf(shapeOf(result)) == 0)
    return success();
  if (op->hasTrait<Elementwise>() &&
      rankOf(result) - llvm::count(shapeOf(result), 1) <= largestRank) {
    Value smaller = recreateOn(b, op, [&](Value operand) {
      Groups groups;
      for (int64_t axis : llvm::seq(rankOf(operand)))
        if (shapeOf(result).take_back(rankOf(operand))[axis] != 1)
          groups.push_back({axis});
      return fromLowRank(b, View::of(operand).grouped(groups));
    });
    if (!smaller)
      return success();
    result = b.reshape(smaller, shapeOf(result));
    substitute(rewriter, op, result);
  }
  // What leads back to a low rank goes there directly, and leaves this op dead.
  for (Operation *user :
       SetVector<Operation *>(llvm::from_range, result.getUsers())) {
    if (!isViewOp(user) || user->getNumResults() != 1 ||
        rankOf(user->getResult(0)) > largestRank)
      continue;
    rewriter.setInsertionPoint(user);
    if (Value direct = fromLowRank(b, View::of(user->getResult(0))))
      substitute(rewriter, user, direct);
  }
  return success();
}

/// The (B, C, 8, 8) tensor that `value` is a reshape of, or null.
static Value squareBehind(Value value) {
  auto reshape = value.getDefiningOp<ReshapeOp>();
  bool isSquare = reshape && rankOf(reshape.getX()) == 4 &&
                  rankOf(value) == 4 &&
                  shapeOf(value).take_back(2).equals({1, 64}) &&
                  shapeOf(reshape.getX())
                      .equals({shapeOf(value)[0], shapeOf(value)[1], 8, 8});
  return isSquare ? reshape.getX() : Value();
}

LogicalResult squareRows(RewriterBase &rewriter, Operation *op, lint::Chip) {
  auto conv = cast<ConvOp>(op);
  Extents shape(shapeOf(conv.getX()));
  // The result's type need not state its channels.
  Extents rowShape{shape[0], shapeOf(conv.getWeight())[0], 1, 64};
  if (!isKnown(shape[1]) || rowShape[1] < 1 || productOf(shape) == 0 ||
      productOf(conv.getStridesValue().value_or(Extents())) != 1)
    return success();
  Builder b(rewriter, op->getLoc());
  SmallVector<Value> rows;
  auto finish = [&](Operation *old, Value square) {
    rows.push_back(b.reshape(square, rowShape));
    substitute(rewriter, old, rows.back());
  };
  Value x = squareBehind(conv.getX());
  x = x ? x : b.reshape(conv.getX(), {shape[0], shape[1], 8, 8});
  finish(op, b.recreate(op, {{"x", x}})->getResult(0));

  // The way back sinks through the activation, to meet the next convolution.
  while (!rows.empty()) {
    Value row = rows.pop_back_val();
    for (Operation *user :
         SetVector<Operation *>(llvm::from_range, row.getUsers())) {
      if (!user->hasTrait<Elementwise>() ||
          shapeOf(user->getResult(0)) != shapeOf(row))
        continue;
      rewriter.setInsertionPoint(user);
      if (Value square = recreateOn(b, user, [](Value operand) {
            return shapeOf(operand).back() == 1 ? operand
                                                : squareBehind(operand);
          }))
        finish(user, square);
    }
  }
  return success();
}

LogicalResult sliceAlongHeight(RewriterBase &rewriter, Operation *op,
                               lint::Chip) {
  Builder b(rewriter, op->getLoc());
  Value x = op->getOperand(0);
  Slice slice = *resolveSlice(op);
  // The result's type need not state these.
  Extents shape = slicedShape(slice);
  if (slice.size() == 1) {
    x = b.reshape(x, {1, shapeOf(x)[0]});
    slice.insert(slice.begin(), {0, 1});
  }
  Layout swapped = swapLastTwo(identityLayout(rankOf(x)));
  Extents begin, end, stride;
  for (int64_t axis : swapped) {
    const SliceAxis &part = slice[axis];
    begin.push_back(part.begin);
    end.push_back(part.begin + (part.size - 1) * part.stride + 1);
    stride.push_back(part.stride);
  }
  // An offset along H goes first, while that axis is not yet last.
  int64_t height = rankOf(x) - 2;
  x = b.slice(x, height, begin.back(), end.back());
  end.back() -= std::exchange(begin.back(), 0);
  Value part = b.create<SliceByIndexOp>({{"x", b.transpose(x, swapped)},
                                         {"begin", b.integers(begin)},
                                         {"end", b.integers(end)},
                                         {"stride", b.integers(stride)}});
  substitute(rewriter, op, b.reshape(b.transpose(part, swapped), shape));
  return success();
}

} // namespace mil
