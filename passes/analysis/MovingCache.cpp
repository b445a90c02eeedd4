//===- MovingCache.cpp - A cache whose position is a length ---------------===//

#include "passes/analysis/MovingCache.h"

#include "dialect/Types.h"
#include "dialect/extents/ExtentAnalysis.h"
#include "dialect/ops/Checks.h"

using namespace mlir;

namespace mil {

static bool isUpdate(Operation *op) {
  return isa_and_present<SliceUpdateOp, ScatterOp, ScatterAlongAxisOp,
                         ScatterNdOp>(op);
}

/// Whether `value` is what a state held, but for a few casts and updates.
static bool comesFromState(Value value) {
  constexpr int mostSteps = 8;
  Operation *op = value.getDefiningOp();
  for (int step = 0;
       step < mostSteps && (isUpdate(op) || isa_and_present<CastOp>(op));
       ++step)
    op = op->getOperand(0).getDefiningOp();
  return isa_and_present<ReadStateOp>(op);
}

Value stateWritePosition(Operation *op) {
  auto isWrite = [](Operation *user) {
    return isa<WriteStateOp>(user) ||
           (isa<CastOp>(user) &&
            llvm::any_of(user->getUsers(), llvm::IsaPred<WriteStateOp>));
  };
  if (!isUpdate(op) || llvm::none_of(op->getUsers(), isWrite) ||
      !comesFromState(op->getOperand(0)))
    return nullptr;
  return argumentOf(op, isa<SliceUpdateOp>(op) ? "begin" : "indices");
}

static SmallVector<InputAxis> axesOfExtent(ExtentAnalysis &extents,
                                           func::FuncOp function,
                                           AffineExpr extent) {
  SmallVector<InputAxis> axes;
  for (BlockArgument input : function.getArguments())
    if (auto type = dyn_cast<RankedTensorType>(input.getType()))
      for (int64_t axis : llvm::seq(type.getRank()))
        if (type.isDynamicDim(axis) && extents.extentOf(input, axis) == extent)
          axes.push_back({input.getArgNumber(), axis});
  return axes;
}

static std::optional<MovingCache>
readWrite(ExtentAnalysis &extents, func::FuncOp function, SliceUpdateOp write) {
  std::optional<Exprs> begins = extents.elementsOf(write.getBegin());
  std::optional<Exprs> ends = extents.elementsOf(write.getEnd());
  if (!begins || !ends)
    return std::nullopt;
  for (auto [begin, end, capacity] :
       llvm::zip(*begins, *ends, shapeOf(write.getX()))) {
    if (constantOf(begin) || !isKnown(capacity))
      continue;
    AffineExpr tokens = extents.difference(end, begin);
    MovingCache cache{write, axesOfExtent(extents, function, end),
                      axesOfExtent(extents, function, tokens),
                      constantOf(tokens), capacity};
    if (!cache.total.empty() && (cache.fixedTokens || !cache.tokens.empty()))
      return cache;
  }
  return std::nullopt;
}

std::optional<MovingCache> findMovingCache(func::FuncOp function) {
  if (function.isExternal())
    return std::nullopt;
  std::optional<ExtentAnalysis> extents;
  std::optional<MovingCache> found;
  for (auto write : function.getOps<SliceUpdateOp>()) {
    if (!stateWritePosition(write) || matchInts(write.getBegin()))
      continue;
    if (!extents)
      extents.emplace(function);
    std::optional<MovingCache> cache = readWrite(*extents, function, write);
    if (cache && found)
      found->capacity = std::min(found->capacity, cache->capacity);
    else if (cache)
      found = cache;
  }
  return found;
}

} // namespace mil
