//===- Arrangement.cpp - An attention's rows as batches, heads and queries ===//

#include "passes/transforms/attention/Arrangement.h"

#include "dialect/Types.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/views/Repeats.h"

#include <cmath>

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
  attention.key = pastRepeats(given.key);
  attention.value = pastRepeats(given.value);
  bool repeated = attention.key.source != given.key.source &&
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
  repeatsKeys = repeated && !group.empty();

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

/// Core ML takes the shape of a `select` from its two choices alone.
static Value zerosLike(Builder &builder, Value flags, Type type) {
  Value zero = builder.scalar(0, type);
  if (opsetHas<FillLikeOp>(zero.getDefiningOp()))
    return builder.create<FillLikeOp>({{"ref_tensor", flags}, {"value", zero}});
  return builder.binary<MulOp>(builder.cast(flags, type), zero);
}

/// Heads that fold into the queries each need a copy of the mask's rows. A
/// `concat` makes those, where the model must not gain a `tile`.
static Value repeatForGroup(Builder &builder, View mask) {
  constexpr int64_t mostCopies = 64;
  int64_t axis = mask.rank() - 2, copies = 1;
  if (Digits &rows = mask.axes[axis];
      rows.size() > 1 && rows[0].isBroadcast() && rows[0].size > 1 &&
      rows[0].size <= mostCopies) {
    copies = rows[0].size;
    rows.erase(rows.begin());
  }
  Value once = materialize(builder, mask);
  return once ? builder.concat(SmallVector<Value>(copies, once), axis) : once;
}

Value Arrangement::buildMask(Builder &builder, ArrayRef<Extents> layout,
                             MaskUse use) const {
  bool forFusedOp = use != MaskUse::Tiles;
  Type type = attention.elementType();
  Value sum;
  for (const Mask &mask : attention.masks) {
    View view = mask.view.grouped(layout).withoutBroadcast(std::ssize(layout) -
                                                           forFusedOp);
    Value value = use == MaskUse::FusedOpWithoutTile
                      ? repeatForGroup(builder, view)
                      : materialize(builder, view);
    if (value && mask.kind != Mask::Kind::Added) {
      bool attends = mask.kind == Mask::Kind::AttendsWhereTrue;
      if (forFusedOp && attention.masks.size() == 1 && std::isinf(mask.fill))
        return attends ? value : builder.unary<LogicalNotOp>(value);
      if (!forFusedOp && mask.mustSelect())
        return value;
      Value open = zerosLike(builder, value, type);
      Value blocked = builder.scalar(mask.fill, type);
      value = builder.create<SelectOp>({{"cond", value},
                                        {"a", attends ? open : blocked},
                                        {"b", attends ? blocked : open}});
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
