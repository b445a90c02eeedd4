//===- Batches.cpp - Flexible batch extents that may differ ---------------===//

#include "passes/transforms/attention/Batches.h"

#include "dialect/Types.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mil {

static bool mayDiffer(ExtentAnalysis &extents, ArrayRef<View *> views,
                      int64_t axis) {
  AffineExpr first = views.front()->symbolicExtent(extents, axis);
  return !first || llvm::any_of(views, [&](const View *view) {
    return view->symbolicExtent(extents, axis) != first;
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
  for (auto [source, along] : llvm::make_first_range(sources)) {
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

LogicalResult equalizeBatches(Builder &builder, ExtentAnalysis &extents,
                              Attention &attention) {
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
    if (meeting.size() > 1 && mayDiffer(extents, meeting, axis))
      doubtful.emplace_back(axis, meeting);
  }
  return success(llvm::all_of(doubtful, [&](const auto &entry) {
    return succeeded(broadcast(builder, entry.second, entry.first));
  }));
}

} // namespace mil
