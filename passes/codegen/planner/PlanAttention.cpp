//===- PlanAttention.cpp - Lays out the operands of attention -------------===//

#include "passes/codegen/planner/Planner.h"

using namespace mlir;

namespace mil::codegen {

/// Each panel of queries reads all keys and values, so for this many they are
/// copied once.
constexpr double manyQueries = 128;

/// `view` with one element of each of its first `axes` axes that only repeats.
static Lazy withoutRepeats(Lazy view, size_t axes) {
  for (size_t axis = 0; axis < axes; ++axis)
    if (view.expr->layout.stride(axis) == 0)
      view.extents[axis] = 1;
  return view;
}

/// The layout of `mask`, a view, along the axes of scores of this rank.
static View alongScores(const Lazy &mask, size_t rank) {
  const Layout &stored = mask.expr->layout;
  View view{mask.expr->buffer,
            {stored.offset, Sizes(rank - mask.extents.size())}};
  for (auto [axis, extent] : llvm::enumerate(mask.extents))
    view.layout.strides.push_back(extent == 1 ? 0 : stored.stride(axis));
  return view;
}

void Planner::storeMaskAlong(size_t axis, Attention &attention, Lazy *mask) {
  if (Size stride = attention.mask.layout.stride(axis);
      stride == 0 || stride == 1)
    return;
  size_t rank = mask->extents.size(), scoreRank = attention.batch.size() + 2;
  Lazy distinct = withoutRepeats(*mask, rank);
  Order order = rowMajor(rank);
  std::swap(order[axis + rank - scoreRank], order.back());
  moveTo(distinct, allocate(mask->expr->type, distinct.extents, order));
  mask->expr = distinct.expr;
  attention.mask = alongScores(*mask, scoreRank);
}

void Planner::planFewQueries(Attention attention, Lazy *mask) {
  storeMaskAlong(attention.batch.size() + 1, attention, mask);
  launchFewQueryAttention(unit, attention);
}

void Planner::planPanels(Attention attention, Lazy &key, Lazy &value,
                         Lazy *mask) {
  size_t batchRank = attention.batch.size();
  auto prepare = [&](Lazy &rows) {
    View view = rows.expr->getView();
    if (attention.queries.estimate() < manyQueries ||
        hasDenseRows(view, batchRank, rows.extents.back()))
      return view;
    Lazy distinct = withoutRepeats(rows, batchRank);
    view = forceDense(distinct, Float32Type::get(unit.context));
    rows.expr = distinct.expr;
    return view;
  };
  attention.key = prepare(key);
  attention.value = prepare(value);
  storeMaskAlong(batchRank, attention, mask);
  launchPanelAttention(unit, attention);
}

void Planner::plan(FusedAttentionOp op) {
  Lazy &query = readable(op.getQuery()), &key = readable(op.getKey()),
       &value = readable(op.getValue());
  size_t rank = query.extents.size();
  Attention attention{Sizes(ArrayRef(query.extents).drop_back(2)),
                      query.extents[rank - 2], key.extents[rank - 2],
                      query.extents.back(), value.extents.back()};
  attention.op = op;
  attention.scale = op.getScale().convertToDouble();
  Size deepest =
      builder.compute(Opcode::Max, attention.depth, attention.valueDepth);
  if (deepest.isStatic() && deepest.getFactor() > maxAttentionDepth)
    return refuse(op,
                  fmt::format("its heads have {} channels; expected at most {}",
                              deepest.getFactor(), maxAttentionDepth));
  builder.check(
      builder.compute(Opcode::Less, deepest, maxAttentionDepth + 1),
      addMessage(op, fmt::format("attention has heads of more than {} channels",
                                 maxAttentionDepth)));

  auto store = [&](Lazy &rows) {
    return rows.isView() || attention.queries.estimate() < manyQueries
               ? force(rows)
               : forceDense(rows, Float32Type::get(unit.context));
  };
  attention.key = store(key);
  attention.value = store(value);
  attention.query = force(query);
  Lazy *mask = op.getAttnMask() ? &readable(op.getAttnMask()) : nullptr;
  if (mask) {
    force(*mask);
    attention.mask = alongScores(*mask, rank);
  }

  // The result follows the queries' order, so that joining the heads again is a
  // view.
  Sizes extents = query.extents;
  extents.back() = attention.valueDepth;
  Order order = naturalOrder(query);
  llvm::erase(order, rank - 1);
  order.push_back(rank - 1);
  attention.destination =
      allocate(Float32Type::get(unit.context), extents, order);

  Size areFew = hasFewQueries(unit, attention);
  if (areFew == 0)
    planPanels(attention, key, value, mask);
  else if (areFew == 1)
    planFewQueries(attention, mask);
  else
    // What is copied in a branch does not outlive it.
    builder.when(
        areFew,
        [&] {
          Lazy ownMask = mask ? *mask : Lazy();
          planFewQueries(attention, &ownMask);
        },
        [&] {
          Lazy ownKey = key, ownValue = value, ownMask = mask ? *mask : Lazy();
          planPanels(attention, ownKey, ownValue, &ownMask);
        });
  define(op, {extents, pool.load(attention.destination)});
}

} // namespace mil::codegen
