//===- EmitTiles.cpp - Attention as tiles of products ---------------------===//
//
//
// The two layouts differ only in where each index lies, and in the op for a
// product. The operands are laid out once, and every tile is a slice of them.
//
//===----------------------------------------------------------------------===//

#include "dialect/Types.h"
#include "passes/transforms/attention/Emitters.h"
#include "llvm/ADT/APFloat.h"

#include <cmath>

using namespace mlir;

namespace mil {
namespace {

/// What is tiled: key heads, the heads that share one, queries and keys.
enum Loop : uint8_t { Head, Group, Query, Key, LoopCount };
using PerLoop = std::array<int64_t, LoopCount>;

struct Operand {
  Value value;
  /// The axis that each loop runs along, if any, and the length of one step.
  std::array<std::optional<int64_t>, LoopCount> axes;
  PerLoop widths{1, 1, 1, 1};
  /// For `matmul`: whether the last two axes are the other way round.
  bool transposed = false;
};

class TileEmitter {
public:
  TileEmitter(Builder &builder, const Arrangement &arrangement,
              AttentionLayout layout, TileSizes sizes);

  Value emit();

private:
  void layOutForMatmul();
  void layOutForEinsum();
  Operand matmulOperand(const View &view, Groups layout, Loop rows);

  Value tileOf(const Operand &operand);
  Value multiply(Value x, Value y, bool transposeX, bool transposeY,
                 StringRef equation);
  Value emitScores();
  Value emitWeighted(Value weights);
  Value emitWholeRows();
  Value emitKeyTiles();
  void emitLoop(Loop loop, SmallVectorImpl<Value> &parts);

  Builder &builder;
  const Arrangement &arrangement;
  Attention attention;
  bool isEinsum;
  PerLoop extents, steps, position{};
  Operand query, key, value, mask;
  /// The axes of the scores and of the result.
  std::array<int64_t, LoopCount> axes{};
  Groups resultLayout;
  DenseMap<std::tuple<Value, int64_t, int64_t, int64_t>, Value> slices;
};

} // namespace

static PerLoop extentsOf(const Arrangement &arrangement) {
  return {arrangement.extentOf(arrangement.batch.back()),
          arrangement.extentOf(arrangement.group),
          arrangement.extentOf(arrangement.queries),
          arrangement.attention.keyCount()};
}

/// A tile holds part of one group of heads, or several whole groups.
static PerLoop stepsOf(const PerLoop &extents, TileSizes sizes) {
  PerLoop steps = extents;
  auto limit = [&](Loop loop, int64_t size) {
    if (size != 0)
      steps[loop] = std::min(steps[loop], size);
  };
  limit(Group, sizes.heads);
  limit(Head, sizes.heads / steps[Group]);
  limit(Query, sizes.queries);
  limit(Key, sizes.keys);
  return steps;
}

Tiling tilingOf(const Arrangement &arrangement, TileSizes sizes) {
  PerLoop extents = extentsOf(arrangement), steps = stepsOf(extents, sizes);
  Tiling tiling{1, steps[Query], steps[Key]};
  for (auto [extent, step] : llvm::zip(extents, steps))
    if (isKnown(extent)) {
      tiling.count = multiplyExtents(tiling.count, (extent + step - 1) / step);
      tiling.elements *= static_cast<double>(step);
    }
  for (int64_t index : arrangement.outerBatch())
    if (int64_t extent = arrangement.extentOf(index); isKnown(extent))
      tiling.elements *= static_cast<double>(extent);
  return tiling;
}

TileEmitter::TileEmitter(Builder &builder, const Arrangement &arrangement,
                         AttentionLayout layout, TileSizes sizes)
    : builder(builder), arrangement(arrangement),
      attention(arrangement.attention),
      isEinsum(layout == AttentionLayout::Einsum),
      extents(extentsOf(arrangement)), steps(stepsOf(extents, sizes)) {
  // A fused op never stores unscaled scores, which may not fit in fp16.
  if (attention.layout == AttentionLayout::Fused)
    attention.query.scale *= std::exchange(attention.scale, 1);
}

Operand TileEmitter::matmulOperand(const View &view, Groups layout, Loop rows) {
  auto arrange = [&] {
    View result = view.grouped(layout);
    // Keys and values are broadcast over a group by the product itself.
    if (rows == Key && !arrangement.group.empty())
      result.axes[axes[Group]].clear();
    return result;
  };
  View plain = arrange();
  std::swap(layout.back(), layout[layout.size() - 2]);
  View swapped = arrange();
  Operand operand;
  operand.transposed = countCopies(swapped) < countCopies(plain);
  operand.value = materialize(builder, operand.transposed ? swapped : plain);
  operand.axes[Head] = axes[Head];
  operand.axes[Group] = axes[Group];
  operand.axes[rows] = axes[Query] + operand.transposed;
  return operand;
}

void TileEmitter::layOutForMatmul() {
  Groups batch = arrangement.batch;
  if (!arrangement.group.empty() && std::ssize(batch) == largestRank - 2)
    batch = {arrangement.outerBatch(), batch.back()};
  axes[Head] = std::ssize(batch) - 1;
  if (!arrangement.group.empty())
    batch.push_back(arrangement.group);
  axes[Group] = std::ssize(batch) - 1;
  axes[Query] = axes[Group] + 1;
  axes[Key] = axes[Query] + 1;

  Groups keys = resultLayout = batch;
  resultLayout.append({arrangement.queries, {arrangement.firstInner()}});
  keys.append({{arrangement.firstInner()}, {arrangement.secondInner()}});
  query = matmulOperand(attention.query, resultLayout, Query);
  key = matmulOperand(attention.key, keys, Key);
  value = matmulOperand(attention.value, keys, Key);
  mask = {arrangement.buildMask(builder, resultLayout, MaskUse::Tiles),
          {axes[Head], axes[Group], axes[Query], axes[Key]}};
}

void TileEmitter::layOutForEinsum() {
  Extents batch = arrangement.outerBatch(), keyHeads = arrangement.batch.back();
  Extents heads = chain(keyHeads, arrangement.group);
  Extents first{arrangement.firstInner()}, second{arrangement.secondInner()};
  int64_t channels = attention.channels(), group = extents[Group];
  axes = {1, 1, 3, 1};
  resultLayout = {batch, chain(heads, first), {}, arrangement.queries};
  query = {materialize(builder, attention.query.grouped(resultLayout)),
           {1, 1, 3, {}},
           {group * channels, channels, 1, 1}};
  key = {materialize(builder, attention.key.grouped(
                                  {batch, first, {}, chain(keyHeads, second)})),
         {3, {}, {}, 1},
         {channels, 1, 1, 1}};
  value = {
      materialize(builder, attention.value.grouped(
                               {batch, chain(keyHeads, second), {}, first})),
      {1, {}, {}, 3},
      {attention.valueChannels(), 1, 1, 1}};
  mask = {arrangement.buildMask(builder,
                                {batch, first, heads, arrangement.queries},
                                MaskUse::Tiles),
          {2, 2, 3, 1},
          {group, 1, 1, 1}};
}

Value TileEmitter::tileOf(const Operand &operand) {
  Value x = operand.value;
  for (Loop loop : {Head, Group, Query, Key}) {
    std::optional<int64_t> axis = operand.axes[loop];
    if (steps[loop] == extents[loop] || !axis || shapeOf(x)[*axis] == 1)
      continue;
    int64_t begin = position[loop] * operand.widths[loop];
    int64_t end = std::min(position[loop] + steps[loop], extents[loop]) *
                  operand.widths[loop];
    Value &slice = slices[{x, *axis, begin, end}];
    x = slice = slice ? slice : builder.slice(x, *axis, begin, end);
  }
  return x;
}

/// In the einsum layout keys and values come first, so the two swap places.
Value TileEmitter::multiply(Value x, Value y, bool transposeX, bool transposeY,
                            StringRef equation) {
  if (!isEinsum)
    return builder.matmul(x, y, transposeX, transposeY);
  return builder.create<EinsumOp>(
      {{"values", ValueRange{y, x}}, {"equation", builder.string(equation)}});
}

Value TileEmitter::emitScores() {
  Value queries = tileOf(query), keys = tileOf(key);
  const Roundings &roundings = attention.roundings;
  Value scores = roundings.product.apply(
      builder, multiply(queries, keys, query.transposed, !key.transposed,
                        "bkhc,bchq->bkhq"));
  scores = roundings.scaled.apply(builder,
                                  scaleBy(builder, scores, attention.scale));
  if (attention.mustSelect()) {
    const Mask &given = attention.masks.front();
    bool attends = given.kind == Mask::Kind::AttendsWhereTrue;
    Value fill = builder.scalar(given.fill, attention.elementType());
    scores = builder.create<SelectOp>({{"cond", tileOf(mask)},
                                       {"a", attends ? scores : fill},
                                       {"b", attends ? fill : scores}});
  } else if (mask.value) {
    scores = builder.binary<AddOp>(scores, tileOf(mask));
  }
  return roundings.masked.apply(builder, scores);
}

Value TileEmitter::emitWeighted(Value weights) {
  return multiply(weights, tileOf(value), false, value.transposed,
                  "bchk,bkhq->bchq");
}

Value TileEmitter::emitWholeRows() {
  Value scores = emitScores();
  Value weights = builder.create<SoftmaxOp>(
      {{"x", scores}, {"axis", builder.integer(axes[Key])}});
  weights = attention.roundings.weights.apply(builder, weights);
  Value result = emitWeighted(scaleBy(builder, weights, attention.weightGain));
  return scaleBy(builder, result, 1 / attention.weightGain);
}

/// Each tile gives its own average of the values, and these are then averaged
/// by the tiles' shares of the whole sum. No step exceeds the largest value, as
/// a sum of unnormalised weights times values would in fp16.
Value TileEmitter::emitKeyTiles() {
  auto type = cast<FloatType>(attention.elementType());
  Value lowest = builder.scalar(
      -APFloat::getLargest(type.getFloatSemantics()).convertToDouble(), type);
  Value one = builder.scalar(1, type);
  struct Tile {
    Value peak, sum, divisor, average, rescale;
  };
  SmallVector<Tile> tiles;
  Value peak, sum, result;
  for (position[Key] = 0; position[Key] < extents[Key];
       position[Key] += steps[Key]) {
    Tile &tile = tiles.emplace_back();
    Value scores = emitScores();
    // A wholly masked tile has the peak -inf and the sum 0; any other has a sum
    // of at least 1. The two bounds give it weights of 0 rather than NaN.
    tile.peak = builder.binary<MaximumOp>(
        builder.reduce<ReduceMaxOp>(scores, axes[Key], true), lowest);
    Value powers =
        builder.unary<ExpOp>(builder.binary<SubOp>(scores, tile.peak));
    tile.sum = builder.reduce<ReduceSumOp>(powers, axes[Key], true);
    tile.divisor = builder.binary<MaximumOp>(tile.sum, one);
    tile.average =
        emitWeighted(builder.binary<RealDivOp>(powers, tile.divisor));
    peak = peak ? builder.binary<MaximumOp>(peak, tile.peak) : tile.peak;
  }
  auto accumulate = [&](Value &total, Value x, Value y) {
    Value term = builder.binary<MulOp>(x, y);
    total = total ? builder.binary<AddOp>(total, term) : term;
  };
  for (Tile &tile : tiles) {
    tile.rescale = builder.unary<ExpOp>(builder.binary<SubOp>(tile.peak, peak));
    accumulate(sum, tile.sum, tile.rescale);
  }
  for (const Tile &tile : tiles)
    accumulate(result, tile.average,
               builder.binary<RealDivOp>(
                   builder.binary<MulOp>(tile.divisor, tile.rescale), sum));
  return result;
}

/// Appends the results of `loop`, which are to be concatenated along its axis.
void TileEmitter::emitLoop(Loop loop, SmallVectorImpl<Value> &parts) {
  auto inner = static_cast<Loop>(loop + 1);
  position[loop] = 0;
  do {
    if (loop == Query) {
      parts.push_back(steps[Key] == extents[Key] ? emitWholeRows()
                                                 : emitKeyTiles());
    } else if (axes[inner] == axes[loop]) {
      emitLoop(inner, parts);
    } else {
      SmallVector<Value> innerParts;
      emitLoop(inner, innerParts);
      parts.push_back(builder.concat(innerParts, axes[inner]));
    }
  } while (steps[loop] != extents[loop] &&
           (position[loop] += steps[loop]) < extents[loop]);
}

Value TileEmitter::emit() {
  // Tiles of keys never hold the final weights, and so cannot round them.
  if (attention.roundings.weights && steps[Key] != extents[Key])
    return nullptr;
  if (isEinsum)
    layOutForEinsum();
  else
    layOutForMatmul();
  Type type = attention.elementType();
  if (!query.value || !key.value || !value.value ||
      (!mask.value && !attention.masks.empty()) ||
      !holdsFactor(type, attention.scale))
    return nullptr;
  if (!holdsFactor(type, attention.weightGain))
    attention.weightGain = 1;
  SmallVector<Value> parts;
  emitLoop(Head, parts);
  return arrangement.buildResult(builder, builder.concat(parts, axes[Head]),
                                 resultLayout);
}

bool einsumTakesBatch(const Arrangement &arrangement) {
  return isKnown(arrangement.extentOf(arrangement.outerBatch()));
}

Value emitTiles(Builder &builder, const Arrangement &arrangement,
                AttentionLayout layout, TileSizes sizes) {
  // There, each head's values are a slice of the channels.
  if (layout == AttentionLayout::Einsum &&
      !isKnown(arrangement.attention.valueChannels()))
    return nullptr;
  return TileEmitter(builder, arrangement, layout, sizes).emit();
}

} // namespace mil
