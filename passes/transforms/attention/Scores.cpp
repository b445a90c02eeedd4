//===- Scores.cpp - Reading the scores of an attention --------------------===//

#include "passes/transforms/attention/Scores.h"

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "passes/transforms/attention/Product.h"
#include "passes/transforms/views/Trace.h"

#include <cmath>

using namespace mlir;

namespace mil {

/// Real models have three or four ops between the product and the softmax.
constexpr int longestChain = 16;

View originPastCasts(View view, Type type) {
  view = origin(view);
  auto cast = dyn_cast_if_present<CastOp>(view.producer());
  auto holds = [&](Value value) {
    return elementTypeOf(value) == type || elementTypeOf(value).isF32();
  };
  if (!cast || !holds(cast.getX()) || !holds(cast))
    return view;
  return origin(view.onto(cast.getX()).value_or(view));
}

/// What `value` makes of a score, if that leaves it no weight beside others.
static std::optional<double> matchFill(Value value, double scale, Type type) {
  constexpr double highestFill = -1e4, lowestFp16 = -65504;
  std::optional<double> fill = matchSplat(value);
  if (!fill || scale < 0 || !(*fill * scale <= highestFill))
    return std::nullopt;
  if (std::isinf(*fill))
    return fill;
  if (scale > 1)
    return std::nullopt;
  return type.isF16() ? std::max(*fill * scale, lowestFp16) : *fill * scale;
}

/// Whether a constant bool mask lets each row attend to some key.
static bool opensEveryRow(const Mask &mask) {
  View view = origin(mask.view).canonical();
  if (!isa_and_present<ConstOp>(view.producer()) || view.offsets.empty() ||
      view.axes.back() != view.whole(std::ssize(view.offsets) - 1))
    return false;
  std::optional<SmallVector<bool>> flags = matchBools(view.source);
  size_t keys = view.sourceShape().back();
  for (size_t row = 0; flags && row < flags->size(); row += keys)
    if (!llvm::is_contained(ArrayRef(*flags).slice(row, keys),
                            mask.kind == Mask::Kind::AttendsWhereTrue))
      return false;
  return flags.has_value();
}

/// Whether each finite fill can be written again with the same effect. Another
/// mask could hide all the keys that it leaves, and so bring it into play.
static bool settleFills(Attention &attention) {
  for (Mask &mask : attention.masks) {
    if (std::isinf(mask.fill))
      continue;
    if (attention.masks.size() > 1 &&
        (mask.mustSelect() || &mask != &attention.masks.front()))
      return false;
    if (mask.mustSelect() && !attention.roundings.masked && opensEveryRow(mask))
      mask.fill = -INFINITY;
  }
  return true;
}

/// Where a rounding lies that is met after all that `attention` holds so far.
static Rounding *placeOfRounding(Attention &attention) {
  Roundings &roundings = attention.roundings;
  if (roundings.product)
    return nullptr;
  if (attention.scale != 1 || roundings.scaled)
    return &roundings.product;
  return attention.masks.empty() && !roundings.masked ? &roundings.masked
                                                      : &roundings.scaled;
}

/// Moves `scores` past an `add`, `sub` or `select`, and records its mask.
static bool readMask(View &scores, Attention &attention, Type type,
                     bool hasAllKeys, const Roles &roles) {
  Operation *op = scores.producer();
  Value inner, other;
  Mask mask;
  if (auto select = dyn_cast_if_present<SelectOp>(op)) {
    std::optional<double> fill =
        matchFill(select.getB(), attention.scale, type);
    bool attends = fill.has_value();
    if (!attends && !(fill = matchFill(select.getA(), attention.scale, type)))
      return false;
    mask.fill = *fill;
    inner = attends ? select.getA() : select.getB();
    other = select.getCond();
    mask.kind =
        attends ? Mask::Kind::AttendsWhereTrue : Mask::Kind::BlocksWhereTrue;
  } else if (isa_and_present<AddOp, SubOp>(op)) {
    inner = op->getOperand(0);
    other = op->getOperand(1);
    if (isa<AddOp>(op) &&
        (!roles.mayBe(inner, Role::Scores) ||
         inner.getType() != scores.source.getType()) &&
        roles.mayBe(other, Role::Scores))
      std::swap(inner, other);
    mask.weight = isa<AddOp>(op) ? attention.scale : -attention.scale;
  } else {
    return false;
  }
  std::optional<View> maskView = scores.onto(other), rest = scores.onto(inner);
  if (!maskView || !rest)
    return false;
  // The softmax subtracts the maximum of each row anyway, but not of each tile.
  if (!isa<SubOp>(op) || !hasAllKeys || attention.roundings.any() ||
      !maskView->isBroadcast(scores.rank() - 1) ||
      !isa_and_present<ReduceMaxOp>(origin(*maskView).producer())) {
    mask.view = std::move(*maskView);
    attention.masks.insert(attention.masks.begin(), std::move(mask));
  }
  scores = std::move(*rest);
  return true;
}

static bool readProduct(const View &scores, const Product &product,
                        Attention &attention) {
  int64_t keyAxis = scores.rank() - 1;
  const ProductOperand *queries = &product.operands[0];
  const ProductOperand *keys = &product.operands[1];
  if (scores.findAxis(queries->free) == keyAxis)
    std::swap(queries, keys);
  std::optional<View> query = queries->read(scores), key = keys->read(scores);
  if (!query || !key || !query->isBroadcast(keyAxis))
    return false;
  query->axes.erase(query->axes.begin() + keyAxis);
  attention.query = std::move(*query);
  attention.key = std::move(*key);
  attention.layout = product.layout;
  attention.queryAxis = scores.findAxis(queries->free);

  ArrayRef<int64_t> shape = scores.sourceShape();
  attention.tiling.queries = shape[queries->free];
  attention.tiling.keys = shape[keys->free];
  for (int64_t extent : llvm::make_filter_range(shape, isKnown))
    attention.tiling.elements *= static_cast<double>(extent);
  return true;
}

std::optional<Attention> matchScores(View scores, Type type, bool hasAllKeys,
                                     const Roles &roles) {
  Attention attention;
  for (int step = 0; step < longestChain; ++step) {
    scores = originPastCasts(scores, type);
    if (std::optional<Product> product = matchProduct(scores.producer())) {
      if (scores.elementType() != type ||
          !readProduct(scores, *product, attention) || !settleFills(attention))
        return std::nullopt;
      return attention;
    }
    if (Rounding rounding = Rounding::skip(scores, type)) {
      Rounding *place = placeOfRounding(attention);
      if (!place)
        return std::nullopt;
      *place = rounding;
      continue;
    }
    if (attention.roundings.product)
      return std::nullopt;
    if (auto scaling = matchScaling(scores.producer())) {
      // What a wider type amplifies may not fit in the result's type.
      std::optional<View> rest = scores.onto(scaling->first);
      if (!rest ||
          (scores.elementType() != type && std::abs(scaling->second) > 1))
        return std::nullopt;
      scores = std::move(*rest);
      attention.scale *= scaling->second;
    } else if (attention.roundings.scaled ||
               !readMask(scores, attention, type, hasAllKeys, roles)) {
      return std::nullopt;
    }
  }
  return std::nullopt;
}

} // namespace mil
