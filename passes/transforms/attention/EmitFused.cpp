//===- EmitFused.cpp - Attention as scaled_dot_product_attention ----------===//

#include "dialect/Types.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/attention/Emitters.h"
#include "passes/transforms/views/Trace.h"

#include <cmath>

using namespace mlir;

namespace mil {
namespace {

/// Queries and keys without their scalings, and the factor that is then due.
struct Scaled {
  View query;
  View key;
  double factor;
  /// Whether the queries might overflow if multiplied by the factor.
  bool amplifies = false;
};

} // namespace

static Scaled takeScales(View query, View key, double factor) {
  factor *= std::exchange(query.scale, 1) * std::exchange(key.scale, 1);
  return {std::move(query), std::move(key), factor};
}

/// The op divides by the root of the channels. Finds the scalings, on the
/// scores or on the operands, that leave the least to multiply the queries by.
static Scaled cancelScale(const Attention &attention) {
  bool isHalf = attention.elementType().isF16();
  double rounding = isHalf ? 0x1p-11 : 0x1p-23;
  std::optional<Scaled> best;
  for (const View &key : {attention.key, pastScaling(attention.key)})
    for (const View &query : {attention.query, pastScaling(attention.query)}) {
      Scaled scaled = takeScales(
          query, key, attention.scale * std::sqrt(attention.channels()));
      // The program's constants are 1/sqrt(E) only as nearly as they can be.
      int constants =
          (query.scale != 1) + (key.scale != 1) + (attention.scale != 1);
      if (std::abs(scaled.factor - 1) <= rounding * constants) {
        scaled.factor = 1;
        return scaled;
      }
      scaled.amplifies = isHalf && std::abs(scaled.factor) >
                                       std::max(1.0, std::abs(query.scale));
      if (!best || (best->amplifies && !scaled.amplifies))
        best = std::move(scaled);
    }
  return *best;
}

Value emitFused(Builder &builder, const Arrangement &arrangement,
                const MergeOptions &options) {
  bool forCodegen = options.forCodegen;
  const Attention &attention = arrangement.attention;
  if (attention.roundings.any())
    return nullptr;
  Scaled scaled = forCodegen
                      ? takeScales(pastScaling(attention.query),
                                   pastScaling(attention.key), attention.scale)
                      : cancelScale(attention);

  // The op does not broadcast keys, so heads that share them become queries.
  Groups rows = arrangement.batch, keys = arrangement.batch;
  Extents queries = chain(arrangement.group, arrangement.queries);
  // With a flexible number of queries, that would copy them, the mask and the
  // result. The code generator reads repeated keys in place.
  if (forCodegen && !arrangement.group.empty() &&
      !isKnown(arrangement.extentOf(arrangement.queries)) &&
      std::ssize(rows) < largestRank - 2) {
    rows.push_back(arrangement.group);
    keys.push_back(arrangement.group);
    queries = arrangement.queries;
  }
  rows.append({queries, {arrangement.firstInner()}});
  keys.append({{arrangement.firstInner()}, {arrangement.secondInner()}});
  Value query = materialize(builder, scaled.query.grouped(rows));
  Value key = materialize(builder, scaled.key.grouped(keys));
  Value value = materialize(builder, attention.value.grouped(keys));
  Value mask = arrangement.buildMask(
      builder, rows,
      options.accounting ? MaskUse::FusedOpWithoutTile : MaskUse::FusedOp);
  if (!query || !key || !value || (!mask && !attention.masks.empty()))
    return nullptr;

  // A row that is all blocked has equal weights, as it does with no query. The
  // largest of a row of the mask is the fill there, and 0 elsewhere.
  if (attention.mustSelect())
    query = builder.binary<MulOp>(
        query,
        builder.unary<ExpOp>(builder.reduce<ReduceMaxOp>(mask, -1, true)));
  if (scaled.amplifies)
    for (Value *operand : {&query, &key, &value, &mask})
      if (*operand && elementTypeOf(*operand).isF16())
        *operand = builder.cast(*operand, builder.getOpBuilder().getF32Type());
  if (!forCodegen && !(query = scaleBy(builder, query, scaled.factor)))
    return nullptr;
  Extents shape(shapeOf(query));
  shape.back() = attention.valueChannels();
  Type type = tensorTypeOf(query).clone(shape);
  Value op;
  if (forCodegen)
    op = FusedAttentionOp::create(builder.getOpBuilder(), builder.getLoc(),
                                  type, query, key, value, mask,
                                  APFloat(scaled.factor));
  else
    op = builder.create<ScaledDotProductAttentionOp>(
        {{"query", query}, {"key", key}, {"value", value}, {"attn_mask", mask}},
        type);
  return arrangement.buildResult(
      builder, builder.cast(op, attention.elementType()), rows);
}

} // namespace mil
