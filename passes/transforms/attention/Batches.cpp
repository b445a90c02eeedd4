//===- Batches.cpp - Flexible batch extents that may differ ---------------===//

#include "passes/transforms/attention/Batches.h"

#include "dialect/Types.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mil {

Batches::Batches(func::FuncOp function) {
  for (BlockArgument input : function.getArguments())
    if (auto type = dyn_cast<RankedTensorType>(input.getType());
        type && !type.hasStaticShape())
      inputs.try_emplace(input, uint64_t{1} << inputs.size() % 64);
  if (inputs.empty())
    return;
  function.walk([&](Operation *op, const WalkStage &stage) {
    uint64_t bits = 0;
    for (Value operand : op->getOperands())
      bits |= inputs.lookup(operand);
    if (!stage.isAfterAllRegions()) {
      for (Value argument : op->getRegion(stage.getNextRegion()).getArguments())
        inputs.try_emplace(argument, bits);
      return;
    }
    for (Region &region : op->getRegions())
      for (Block &block : region)
        for (Value yielded : block.getTerminator()->getOperands())
          bits |= inputs.lookup(yielded);
    for (Value result : op->getResults())
      inputs[result] = bits;
  });
}

bool Batches::followsFrom(const View &view, uint64_t expected) const {
  if (!view.parts)
    return inputs.lookup(view.source) == expected;
  return llvm::all_of(view.parts->views, [&](const View &part) {
    return followsFrom(part, expected);
  });
}

bool Batches::mayDiffer(ArrayRef<View *> views) const {
  const View *first = views.front();
  while (first->parts)
    first = &first->parts->views.front();
  return !llvm::all_of(views, [&](const View *view) {
    return followsFrom(*view, inputs.lookup(first->source));
  });
}

/// Multiplies each source by ones of the common extent. Extents that do not
/// broadcast are then an error, as they were in the products.
static LogicalResult broadcast(Builder &builder, ArrayRef<View *> views,
                               int64_t axis) {
  llvm::MapVector<std::pair<Value, int64_t>, SmallVector<View *>> sources;
  for (View *view : views) {
    Digits digits = view->canonical().axes[axis];
    if (view->parts || digits.size() != 1)
      return failure();
    sources[{view->source, digits[0].axis}].push_back(view);
  }
  Value ones;
  for (auto [source, along] : sources.keys()) {
    Value extent =
        builder.slice(builder.unary<ShapeOp>(source), 0, along, along + 1);
    Value own = builder.create<FillOp>(
        {{"shape", extent},
         {"value", builder.scalar(1, elementTypeOf(source))}});
    ones = ones ? builder.binary<MulOp>(ones, own) : own;
  }
  for (auto &[place, readers] : sources) {
    auto [source, along] = place;
    Extents column(rankOf(source) - along, 1);
    column[0] = -1;
    Value full = builder.binary<MulOp>(source, builder.reshape(ones, column));
    for (View *view : readers)
      view->source = full;
  }
  return success();
}

LogicalResult Batches::equalize(Builder &builder, Attention &attention) const {
  // The fused op requires equal extents already.
  if (attention.layout == AttentionLayout::Fused && attention.tiling.count == 1)
    return success();
  // Broadcasting changes the sources, so all axes are judged first.
  SmallVector<std::pair<int64_t, SmallVector<View *>>> doubtful;
  for (int64_t axis : llvm::seq(attention.rowRank())) {
    SmallVector<View *> meeting;
    for (View *view : {&attention.query, &attention.key, &attention.value})
      if (!view->isBroadcast(axis) && !isKnown(view->extent(axis)))
        meeting.push_back(view);
    if (meeting.size() > 1 && mayDiffer(meeting))
      doubtful.emplace_back(axis, meeting);
  }
  return success(llvm::all_of(doubtful, [&](const auto &entry) {
    return succeeded(broadcast(builder, entry.second, entry.first));
  }));
}

} // namespace mil
