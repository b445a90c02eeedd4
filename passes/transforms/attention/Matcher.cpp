//===- Matcher.cpp - Finding attention in any spelling --------------------===//
//
//
// From the result backwards: a tree of `concat`s joins pieces; a piece is a
// fused op, or a sum of products of weights and values; the weights are one
// softmax (Softmax.h) of scaled and masked scores (Scores.h).
//
//===----------------------------------------------------------------------===//

#include "passes/transforms/attention/Matcher.h"

#include "dialect/Types.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/attention/Attention.h"
#include "passes/transforms/attention/Batches.h"
#include "passes/transforms/attention/Product.h"
#include "passes/transforms/attention/Scores.h"
#include "passes/transforms/attention/Softmax.h"
#include "passes/transforms/views/Join.h"
#include "passes/transforms/views/Trace.h"

#include <cmath>

using namespace mlir;

namespace mil {
namespace {

/// A product or a fused op, and what its result is multiplied by.
struct Term {
  View result;
  SmallVector<std::pair<View, int>, 0> factors;
};

/// One walk over a tree of sums or of concats. Every op of a long chain starts
/// its own, so a walk gives up among ops that many have passed before.
class Walk {
public:
  explicit Walk(DenseMap<Operation *, int> &visits) : visits(visits) {}

  /// Whether the walk may go on to `op`, which it must not have met.
  bool enter(Operation *op) {
    constexpr int manyVisits = 16, mostWornOps = 32;
    wornOps += ++visits[op] > manyVisits;
    return seen.insert(op).second && wornOps <= mostWornOps;
  }

private:
  DenseMap<Operation *, int> &visits;
  DenseSet<Operation *> seen;
  int wornOps = 0;
};

class Matcher {
public:
  Matcher(func::FuncOp function, ExtentAnalysis &extents, bool mayCopyKeys)
      : roles(function), extents(extents), mayCopyKeys(mayCopyKeys) {}

  std::optional<Attention> match(Operation *op) const;

private:
  std::optional<Attention> matchConcat(ConcatOp op, int depth) const;
  std::optional<Attention> matchPiece(Value result) const;
  std::optional<std::vector<Term>>
  expandSum(Value result, std::vector<Operation *> &ops) const;
  std::optional<Attention> matchTerms(ArrayRef<Term> terms) const;

  Roles roles;
  ExtentAnalysis &extents;
  bool mayCopyKeys;
  mutable DenseMap<Operation *, int> visits;
};

} // namespace

/// Bounds the layout ops in a row, and the factors on one term.
constexpr size_t longestChain = 32;

/// Follows a result through ops that keep all of its elements.
static View pastLayoutOps(View view) {
  for (size_t step = 0;
       step < longestChain &&
       (isReshape(view.producer()) ||
        isa_and_present<TransposeOp, IdentityOp>(view.producer()));
       ++step) {
    std::optional<View> next = stepBack(view);
    if (!next)
      break;
    view = std::move(*next);
  }
  return view;
}

/// A view over the result's axes, as [rows..., value channels].
static std::optional<View> channelsLast(const View &view, int64_t channelAxis,
                                        int64_t channels) {
  std::optional<View> result =
      isKnown(channels) ? view.split(channelAxis, channels) : std::nullopt;
  if (result)
    std::rotate(result->axes.begin() + channelAxis + 1,
                result->axes.begin() + channelAxis + 2, result->axes.end());
  return result;
}

static double scaleOf(ScaledDotProductAttentionOp, int64_t channels) {
  return 1 / std::sqrt(channels);
}

static double scaleOf(FusedAttentionOp op, int64_t) {
  return op.getScale().convertToDouble();
}

template <typename Op>
static std::optional<Attention> matchFused(Op op, const View &result) {
  int64_t rank = rankOf(op), length = rank - 2, channel = rank - 1;
  Attention attention;
  attention.layout = AttentionLayout::Fused;
  attention.channelAxis = result.findAxis(channel).value_or(0);
  attention.queryAxis = result.findAxis(length);
  std::optional<View> view =
      channelsLast(result, attention.channelAxis, shapeOf(op)[channel]);
  if (!view)
    return std::nullopt;
  view->axes.pop_back();
  if (view->canonical().findAxis(channel))
    return std::nullopt;

  Extents axes = llvm::to_vector(llvm::seq(rank));
  axes[channel] = -1;
  std::optional<View> query = view->onto(op.getQuery(), axes);
  Extents batchAxes = axes;
  batchAxes[length] = -1;
  std::optional<View> key = view->onto(op.getKey(), batchAxes);
  std::optional<View> value = view->onto(op.getValue(), batchAxes);
  if (!query || !key || !value)
    return std::nullopt;
  query->axes.push_back(query->whole(channel));
  key->axes.append({key->whole(length), key->whole(channel)});
  value->axes.append({value->whole(length), value->whole(channel)});
  attention.query = *query;
  attention.key = *key;
  attention.value = *value;

  if (Value given = op.getAttnMask()) {
    for (int64_t &axis : axes)
      axis -= rank - rankOf(given);
    std::optional<View> mask = view->onto(given, axes);
    if (!mask || rankOf(given) == 0 ||
        shapeOf(given).back() != attention.keyCount())
      return std::nullopt;
    mask->axes.push_back(mask->whole(rankOf(given) - 1));
    attention.masks.push_back({*mask, elementTypeOf(given).isInteger(1)
                                          ? Mask::Kind::AttendsWhereTrue
                                          : Mask::Kind::Added});
  }
  attention.scale = scaleOf(op, attention.channels());
  attention.tiling = {1, shapeOf(op)[length], attention.keyCount()};
  Extents scores(shapeOf(op));
  scores.back() = attention.keyCount();
  for (int64_t extent : llvm::make_filter_range(scores, isKnown))
    attention.tiling.elements *= static_cast<double>(extent);
  return attention;
}

/// Joins one operand of all pieces.
template <typename Get>
static bool joinOperand(MutableArrayRef<Attention> pieces, int64_t axis,
                        bool mayCopy, Get get) {
  std::vector<View> views;
  for (Attention &piece : pieces)
    views.push_back(std::invoke(get, piece));
  std::optional<View> joined = join(views, axis, mayCopy);
  if (joined)
    std::invoke(get, pieces[0]) = std::move(*joined);
  return joined.has_value();
}

/// Joins the keys and masks of all pieces along `axis`, into the first piece.
static bool joinScores(MutableArrayRef<Attention> pieces, int64_t axis,
                       bool mayCopyKeys) {
  Attention &whole = pieces[0];
  for (const Attention &piece : pieces.drop_front()) {
    if (piece.scale != whole.scale || piece.roundings != whole.roundings ||
        !llvm::equal(piece.masks, whole.masks, [](auto &a, auto &b) {
          return a.kind == b.kind && a.weight == b.weight && a.fill == b.fill;
        }))
      return false;
    whole.tiling = {whole.tiling.count + piece.tiling.count,
                    std::max(whole.tiling.queries, piece.tiling.queries),
                    std::max(whole.tiling.keys, piece.tiling.keys),
                    std::max(whole.tiling.elements, piece.tiling.elements)};
    if (!whole.queryAxis)
      whole.queryAxis = piece.queryAxis;
  }
  return joinOperand(pieces, axis, mayCopyKeys, &Attention::key) &&
         llvm::all_of(llvm::seq(whole.masks.size()), [&](size_t index) {
           return joinOperand(pieces, axis, /*mayCopy=*/true,
                              [&](Attention &piece) -> View & {
                                return piece.masks[index].view;
                              });
         });
}

static bool sameElements(const View &a, const View &b) {
  return a == b || trace(a, /*throughScale=*/true).back() ==
                       trace(b, /*throughScale=*/true).back();
}

std::optional<std::vector<Term>>
Matcher::expandSum(Value result, std::vector<Operation *> &ops) const {
  std::vector<Term> terms, pending{{View::of(result).with(&extents), {}}};
  Walk walk(visits);
  while (!pending.empty()) {
    Term term = std::move(pending.back());
    pending.pop_back();
    term.result = pastLayoutOps(term.result);
    Operation *op = term.result.producer();
    if (!roles.mayBe(term.result.source, Role::Result) || !walk.enter(op) ||
        term.factors.size() > longestChain)
      return std::nullopt;
    ops.push_back(op);
    if (!isa<AddOp, MulOp, RealDivOp>(op)) {
      terms.push_back(std::move(term));
      continue;
    }
    std::optional<View> x = term.result.onto(op->getOperand(0));
    std::optional<View> y = term.result.onto(op->getOperand(1));
    if (!x || !y)
      return std::nullopt;
    if (isa<MulOp>(op) && !roles.mayBe(x->source, Role::Result))
      std::swap(x, y);
    if (isa<AddOp>(op))
      pending.push_back({*y, term.factors});
    else
      term.factors.emplace_back(*y, isa<MulOp>(op) ? 1 : -1);
    pending.push_back({*x, std::move(term.factors)});
  }
  return terms;
}

std::optional<Attention> Matcher::matchTerms(ArrayRef<Term> terms) const {
  std::optional<int64_t> channelAxis;
  std::vector<WeightedValues> weighted;
  for (const Term &term : terms) {
    std::optional<Product> product = matchProduct(term.result.producer());
    if (!product)
      return std::nullopt;
    auto &[weights, values] = product->operands;
    if (!roles.mayBe(weights.value, Role::Weights))
      std::swap(weights, values);
    if (!channelAxis)
      channelAxis = term.result.findAxis(values.free).value_or(0);
    int64_t channels = term.result.sourceShape()[values.free];
    std::optional<View> result =
        channelsLast(term.result, *channelAxis, channels);
    std::optional<View> w = result ? weights.read(*result) : std::nullopt;
    std::optional<View> v = result ? values.read(*result) : std::nullopt;
    if (!w || !v || !w->isBroadcast(w->rank() - 2))
      return std::nullopt;
    w->axes.erase(w->axes.end() - 2);
    std::swap(v->axes.back(), v->axes[v->rank() - 2]);
    WeightedValues &next = weighted.emplace_back(WeightedValues{*w, *v});
    for (const auto &[factor, power] : term.factors) {
      std::optional<View> view = channelsLast(factor, *channelAxis, channels);
      if (!view || !next.factor.multiply(*view, power))
        return std::nullopt;
    }
  }

  Type type = terms[0].result.elementType();
  std::optional<Softmax> softmax =
      matchSoftmax(std::move(weighted), type, roles);
  if (!softmax)
    return std::nullopt;
  std::vector<Attention> tiles;
  for (const View &scores : softmax->scores) {
    std::optional<Attention> tile =
        matchScores(scores, type, softmax->scores.size() == 1, roles);
    if (!tile || (!tiles.empty() && !sameElements(tile->query, tiles[0].query)))
      return std::nullopt;
    tiles.push_back(std::move(*tile));
  }
  Attention &attention = tiles[0];
  int64_t keyAxis = attention.rowRank();
  std::optional<View> value = join(softmax->values, keyAxis, mayCopyKeys);
  if (!value || !joinScores(tiles, keyAxis, mayCopyKeys))
    return std::nullopt;
  attention.value = std::move(*value);
  attention.channelAxis = *channelAxis;
  attention.roundings.weights = softmax->rounding;
  attention.outputScale = softmax->gain;
  attention.spellsOutSoftmax = softmax->spelledOut;
  attention.tiling.count = std::ssize(terms);
  return std::move(attention);
}

static bool isWellFormed(const Attention &attention) {
  return isKnown(attention.channels()) && attention.channels() != 0 &&
         attention.keyCount() != 0 &&
         attention.value.extent(attention.rowRank()) == attention.keyCount() &&
         llvm::all_of(attention.masks, [&](const Mask &mask) {
           return mask.kind != Mask::Kind::Added ||
                  mask.view.elementType() == attention.elementType();
         });
}

std::optional<Attention> Matcher::matchPiece(Value result) const {
  if (rankOf(result) == 0 || llvm::is_contained(shapeOf(result), 0))
    return std::nullopt;
  std::vector<Operation *> ops;
  std::optional<std::vector<Term>> terms = expandSum(result, ops);
  if (!terms)
    return std::nullopt;
  const Term &first = terms->front();
  Operation *only = terms->size() == 1 && first.factors.empty()
                        ? first.result.producer()
                        : nullptr;
  std::optional<Attention> attention;
  if (auto op = dyn_cast_if_present<ScaledDotProductAttentionOp>(only))
    attention = matchFused(op, first.result);
  else if (auto op = dyn_cast_if_present<FusedAttentionOp>(only))
    attention = matchFused(op, first.result);
  else
    attention = matchTerms(*terms);
  if (!attention || !isWellFormed(*attention))
    return std::nullopt;
  // Only a gain that the last op undoes is known to leave the sum in range.
  if (auto scaling = matchScaling(ops.front());
      scaling && attention->outputScale == 1 && !attention->spellsOutSoftmax &&
      std::abs(scaling->second) < 1)
    attention->weightGain = 1 / scaling->second;
  attention->results = std::move(ops);
  return attention;
}

static std::optional<int64_t> concatAxis(ConcatOp op) {
  if (!op || op.getInterleaveValue() != false || !op.getAxisValue())
    return std::nullopt;
  return positiveAxis(*op.getAxisValue(), rankOf(op));
}

/// The operands of `op`, with those of nested concats on one axis in place.
static std::optional<SmallVector<Value>>
flattenConcat(ConcatOp op, Walk walk, std::vector<Operation *> &concats) {
  SmallVector<Value> leaves, pending{op};
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (!walk.enter(value.getDefiningOp()))
      return std::nullopt;
    auto inner = value.getDefiningOp<ConcatOp>();
    if (concatAxis(inner) == concatAxis(op)) {
      concats.push_back(inner);
      for (Value part : llvm::reverse(inner.getValues()))
        pending.push_back(part);
    } else {
      leaves.push_back(value);
    }
  }
  return leaves;
}

std::optional<Attention> Matcher::matchConcat(ConcatOp op, int depth) const {
  // Batches, heads, groups and queries.
  constexpr int deepest = 4;
  std::optional<int64_t> axis = concatAxis(op);
  std::vector<Operation *> results;
  auto leaves = axis && depth <= deepest
                    ? flattenConcat(op, Walk(visits), results)
                    : std::nullopt;
  if (!leaves)
    return std::nullopt;
  std::vector<Attention> pieces;
  // Copying operands together pays only if it rids the program of the pieces.
  bool mayCopy = true;
  for (Value leaf : *leaves) {
    auto inner = leaf.getDefiningOp<ConcatOp>();
    std::optional<Attention> piece =
        inner ? matchConcat(inner, depth + 1) : matchPiece(leaf);
    if (!piece)
      return std::nullopt;
    mayCopy &= leaf.hasOneUse() && piece->layout != AttentionLayout::Fused;
    llvm::append_range(results, piece->results);
    pieces.push_back(std::move(*piece));
    if (pieces.back().channelAxis != pieces[0].channelAxis ||
        pieces.back().outputScale != pieces[0].outputScale ||
        pieces.back().weightGain != pieces[0].weightGain)
      return std::nullopt;
  }
  Attention &whole = pieces[0];
  if (!joinOperand(pieces, *axis, mayCopy, &Attention::query) ||
      !joinOperand(pieces, *axis, mayCopy && mayCopyKeys, &Attention::value) ||
      !joinScores(pieces, *axis, mayCopy && mayCopyKeys))
    return std::nullopt;
  whole.results = std::move(results);
  return std::move(whole);
}

std::optional<Attention> Matcher::match(Operation *op) const {
  if (op->getNumResults() != 1 || isViewOp(op) ||
      !roles.mayBe(op->getResult(0), Role::Result))
    return std::nullopt;
  if (auto concat = dyn_cast<ConcatOp>(op))
    return matchConcat(concat, 0);
  return matchPiece(op->getResult(0));
}

bool rewriteAttentions(func::FuncOp function, bool mayCopyKeys,
                       AttentionRewrite rewrite) {
  ExtentAnalysis extents(function, {.ignoresEmptyInputs = true});
  Matcher matcher(function, extents, mayCopyKeys);
  std::vector<Operation *> ops;
  function.getBody().walk([&](Operation *op) { ops.push_back(op); });

  IRRewriter rewriter(function.getContext(), &extents);
  DenseSet<Operation *> orphans, settled;
  auto orphanOperands = [&](Operation *op) {
    for (Value operand : op->getOperands())
      orphans.insert(operand.getDefiningOp());
  };
  bool changed = false;
  for (Operation *op : llvm::reverse(ops)) {
    if (orphans.contains(op) && op->getNumRegions() == 0 &&
        isOpTriviallyDead(op)) {
      orphanOperands(op);
      op->erase();
      continue;
    }
    std::optional<Attention> attention =
        settled.contains(op) ? std::nullopt : matcher.match(op);
    if (!attention)
      continue;
    Operation *before = op->getPrevNode();
    rewriter.setInsertionPoint(op);
    Builder builder(rewriter, op->getLoc());
    Verdict verdict = succeeded(equalizeBatches(builder, extents, *attention))
                          ? rewrite(builder, *attention)
                          : Verdict{.offerPieces = true};
    if (verdict.replacement) {
      orphanOperands(op);
      substitute(rewriter, op, verdict.replacement);
      changed = true;
      continue;
    }
    while (op->getPrevNode() != before)
      op->getPrevNode()->erase();
    if (!verdict.offerPieces)
      settled.insert_range(attention->results);
  }
  if (changed)
    updateResultTypes(function);
  return changed;
}

} // namespace mil
