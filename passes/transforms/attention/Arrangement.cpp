//===- Arrangement.cpp - An attention's rows as batches, heads and queries ===//

#include "passes/transforms/attention/Arrangement.h"

#include "dialect/Types.h"
#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {

/// The extent of the innermost digits of `axis` that are all broadcast, or all
/// not. It is the axis's own extent if the rest are alike.
static int64_t innermostRun(const View &view, int64_t axis) {
  Digits digits = view.canonical().axes[axis];
  int64_t extent = 1;
  for (const Digit &digit : llvm::reverse(digits)) {
    if (digit.isBroadcast() != digits.back().isBroadcast())
      break;
    extent = multiplyExtents(extent, digit.size);
  }
  return extent;
}

/// Makes two axes of `axis` in every view, if all of them allow it.
static bool splitRows(Attention &attention, int64_t axis, int64_t inner) {
  Attention result = attention;
  SmallVector<View *> views{&result.query, &result.key, &result.value};
  for (Mask &mask : result.masks)
    views.push_back(&mask.view);
  for (View *view : views) {
    std::optional<View> split = view->canonical().split(axis, inner);
    if (!split)
      return false;
    *view = std::move(*split);
  }
  attention = std::move(result);
  return true;
}

Arrangement::Arrangement(const Attention &given) : attention(given) {
  attention.key = pastTiles(given.key);
  attention.value = pastTiles(given.value);
  bool tiled = attention.key.source != given.key.source &&
               attention.value.source != given.value.source;

  int64_t next = 0;
  for (int64_t axis : llvm::seq(given.rowRank())) {
    int64_t count = 1;
    for (int64_t run; isKnown(run = innermostRun(attention.key, next)) &&
                      run != attention.key.extent(next) &&
                      splitRows(attention, next, run);)
      ++count;
    Extents indices = llvm::to_vector(llvm::seq(next, next + count));
    resultAxes.push_back(indices);
    next += count;

    auto isShared = [&](int64_t index) {
      return attention.key.isBroadcast(index) &&
             attention.value.isBroadcast(index);
    };
    if (axis == given.queryAxis && isShared(indices.back()))
      queries.push_back(indices.pop_back_val());
    Extents varying;
    for (int64_t index : indices)
      if (extentOf(index) != 1)
        (isShared(index) ? group : varying).push_back(index);
    if (!varying.empty() ||
        (axis != given.queryAxis && axis != given.channelAxis))
      batch.push_back(varying);
  }
  resultAxes[given.channelAxis].push_back(firstInner());
  repeatsKeys = tiled && !group.empty();

  // Prefer the usual (batch, heads), and never need more than rank 5.
  for (size_t axis : llvm::reverse(llvm::seq(batch.size())))
    if (batch.size() > 2 && batch[axis].empty())
      batch.erase(batch.begin() + axis);
  while (std::ssize(batch) > largestRank - 2) {
    llvm::append_range(batch[0], batch[1]);
    batch.erase(batch.begin() + 1);
  }
  if (batch.empty())
    batch.emplace_back();
}

Extents Arrangement::outerBatch() const {
  Extents indices;
  for (const Extents &axis : llvm::drop_end(batch))
    llvm::append_range(indices, axis);
  return indices;
}

int64_t Arrangement::extentOf(ArrayRef<int64_t> indices) const {
  return productOf(llvm::map_to_vector(
      indices, [&](int64_t index) { return attention.query.extent(index); }));
}

Value Arrangement::buildMask(Builder &builder, ArrayRef<Extents> layout,
                             bool forFusedOp) const {
  Type type = attention.elementType();
  Value sum;
  for (const Mask &mask : attention.masks) {
    View view = mask.view.grouped(layout).withoutBroadcast(std::ssize(layout) -
                                                           forFusedOp);
    Value value = materialize(builder, view);
    if (value && mask.kind != Mask::Kind::Added) {
      bool attends = mask.kind == Mask::Kind::AttendsWhereTrue;
      if (forFusedOp && attention.masks.size() == 1)
        return attends ? value : builder.unary<LogicalNotOp>(value);
      constexpr double blocked = -std::numeric_limits<double>::infinity();
      value = builder.create<SelectOp>(
          {{"cond", value},
           {"a", builder.scalar(attends ? 0 : blocked, type)},
           {"b", builder.scalar(attends ? blocked : 0, type)}});
    }
    if (!(value = scaleBy(builder, value, mask.weight)))
      return nullptr;
    sum = sum ? builder.binary<AddOp>(sum, value) : value;
  }
  return sum;
}

Value Arrangement::buildResult(Builder &builder, Value value,
                               const Groups &layout) const {
  Extents sizes = attention.query.shape();
  sizes.back() = attention.valueChannels();
  return scaleBy(builder, rearrange(builder, value, sizes, layout, resultAxes),
                 attention.outputScale);
}

} // namespace mil
