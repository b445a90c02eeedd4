//===- Softmax.cpp - Reading the weights of an attention ------------------===//

#include "passes/transforms/attention/Softmax.h"

#include "dialect/Types.h"
#include "passes/transforms/attention/Scores.h"
#include "passes/transforms/views/Trace.h"

#include <cmath>

using namespace mlir;

namespace mil {

/// Bounds the ops read for one factor, or for one tile of weights.
constexpr int mostSteps = 32;

static void addPower(RowFactor::Powers &powers, const View &view, int power) {
  View key = origin(view);
  auto *found =
      llvm::find_if(powers, [&](auto &entry) { return entry.first == key; });
  if (found == powers.end())
    powers.emplace_back(std::move(key), power);
  else if ((found->second += power) == 0)
    powers.erase(found);
}

static bool samePowers(const RowFactor::Powers &a, const RowFactor::Powers &b) {
  return a.size() == b.size() && llvm::all_of(a, [&](const auto &entry) {
           return llvm::is_contained(b, entry);
         });
}

/// Views of the two operands of the op that gives `view`, if it is an `Op`.
template <typename... Op>
static std::optional<std::pair<View, View>> operandsOf(const View &view) {
  Operation *op = view.producer();
  if (!isa_and_present<Op...>(op))
    return std::nullopt;
  std::optional<View> x = view.onto(op->getOperand(0));
  std::optional<View> y = view.onto(op->getOperand(1));
  return x && y ? std::optional(std::pair(*x, *y)) : std::nullopt;
}

/// The argument of the `exp` that gives `view`.
static std::optional<View> exponentOf(const View &view) {
  auto exp = dyn_cast_if_present<ExpOp>(view.producer());
  std::optional<View> exponent = exp ? view.onto(exp.getX()) : std::nullopt;
  return exponent ? std::optional(origin(*exponent)) : std::nullopt;
}

bool RowFactor::multiply(View view, int power) {
  if (!view.isBroadcast(view.rank() - 1))
    return false;
  view.axes.pop_back();
  SmallVector<std::pair<View, int>, 0> pending{{view, power}};
  for (int step = 0; !pending.empty(); ++step) {
    if (step == mostSteps)
      return false;
    std::tie(view, power) = pending.pop_back_val();
    view = origin(view);
    if (std::optional<double> number = matchFloat(view.source)) {
      constant *= std::pow(*number, power);
    } else if (auto pair = operandsOf<MulOp, RealDivOp>(view)) {
      pending.emplace_back(pair->first, power);
      pending.emplace_back(pair->second,
                           isa<MulOp>(view.producer()) ? power : -power);
    } else if (std::optional<View> exponent = exponentOf(view)) {
      auto difference = operandsOf<SubOp>(*exponent);
      addPower(exponents, difference ? difference->first : *exponent, power);
      if (difference)
        addPower(exponents, difference->second, -power);
    } else {
      addPower(powers, view, power);
    }
  }
  return true;
}

namespace {

/// Weights, as `exp(scores) * factor` or as `softmax(scores) * factor`.
struct Tile {
  View scores;
  RowFactor factor;
  /// For a softmax: where these keys start among all of its keys.
  std::optional<int64_t> firstKey;
  Rounding rounding;
};

class SoftmaxReader {
public:
  SoftmaxReader(Type type, const Roles &roles) : type(type), roles(roles) {}

  std::optional<Tile> readTile(View weights, RowFactor factor) const;
  /// The tiles whose weights add up to `sum`, which has one element a row.
  std::optional<std::vector<Tile>> readSum(const View &sum) const;

private:
  using Addends = std::vector<std::pair<View, RowFactor>>;

  bool readReduction(View sum, const RowFactor &factor, Addends &pending,
                     std::vector<Tile> &tiles) const;

  Type type;
  const Roles &roles;
};

} // namespace

static std::optional<Tile> readSoftmaxOp(View weights, RowFactor factor,
                                         Rounding rounding) {
  auto op = cast<SoftmaxOp>(weights.producer());
  std::optional<int64_t> given = op.getAxisValue();
  if (!given)
    return std::nullopt;
  int64_t axis = positiveAxis(*given, rankOf(op));
  View rows = weights.canonical();
  Digits keys = rows.axes.pop_back_val();
  if (rows.findAxis(axis) || keys.size() > 1 ||
      (!keys.empty() && (keys[0].axis != axis || keys[0].stride != 1)))
    return std::nullopt;
  int64_t firstKey = std::exchange(weights.offsets[axis], 0);
  weights.axes.back() = weights.whole(axis);
  std::optional<View> scores = weights.onto(op.getX());
  if (!scores)
    return std::nullopt;
  return Tile{std::move(*scores), std::move(factor), firstKey, rounding};
}

std::optional<Tile> SoftmaxReader::readTile(View weights,
                                            RowFactor factor) const {
  int64_t keyAxis = weights.rank() - 1;
  for (int step = 0; step < mostSteps; ++step) {
    weights = originPastCasts(weights, type);
    Rounding rounding = Rounding::skip(weights, type);
    if (rounding)
      weights = originPastCasts(weights, type);
    if (isa_and_present<SoftmaxOp>(weights.producer()))
      return readSoftmaxOp(weights, std::move(factor), rounding);
    if (rounding)
      return std::nullopt;
    if (std::optional<View> exponent = exponentOf(weights)) {
      auto difference = operandsOf<SubOp>(*exponent);
      if (!difference || !difference->second.isBroadcast(keyAxis))
        return Tile{*exponent, std::move(factor)};
      difference->second.axes.pop_back();
      addPower(factor.exponents, difference->second, -1);
      return Tile{origin(difference->first), std::move(factor)};
    }
    auto pair = operandsOf<MulOp, RealDivOp>(weights);
    if (!pair)
      return std::nullopt;
    bool divides = isa<RealDivOp>(weights.producer());
    if (!divides && !roles.mayBe(pair->first.source, Role::Weights))
      std::swap(pair->first, pair->second);
    if (!factor.multiply(pair->second, divides ? -1 : 1))
      return std::nullopt;
    weights = std::move(pair->first);
  }
  return std::nullopt;
}

bool SoftmaxReader::readReduction(View sum, const RowFactor &factor,
                                  Addends &pending,
                                  std::vector<Tile> &tiles) const {
  auto op = dyn_cast_if_present<ReduceSumOp>(sum.producer());
  if (!op || (op.getAxes() && !op.getAxesValue()))
    return false;
  int64_t rank = rankOf(op.getX());
  Extents axes = sortedAxes(op.getAxesValue(), rank);
  if (axes.size() != 1)
    return false;
  Extents kept = llvm::to_vector(llvm::seq(rank));
  if (rankOf(op) == rank)
    kept[axes[0]] = -1;
  else
    kept.erase(kept.begin() + axes[0]);

  // The tiles' sums may be put side by side and summed again.
  auto concat = op.getX().getDefiningOp<ConcatOp>();
  if (concat && concat.getAxisValue() &&
      positiveAxis(*concat.getAxisValue(), rank) == axes[0]) {
    for (Value part : llvm::reverse(concat.getValues())) {
      std::optional<View> addend = sum.onto(part, kept);
      if (!addend || shapeOf(part)[axes[0]] != 1)
        return false;
      pending.emplace_back(*addend, factor);
    }
    return true;
  }
  std::optional<View> weights = sum.onto(op.getX(), kept);
  if (!weights)
    return false;
  weights->axes.push_back(weights->whole(axes[0]));
  std::optional<Tile> tile = readTile(*weights, factor);
  if (tile)
    tiles.push_back(std::move(*tile));
  return tile && !tiles.back().firstKey;
}

std::optional<std::vector<Tile>> SoftmaxReader::readSum(const View &sum) const {
  std::vector<Tile> tiles;
  Addends pending{{sum, {}}};
  DenseSet<Operation *> seen;
  while (!pending.empty()) {
    auto [view, factor] = std::move(pending.back());
    pending.pop_back();
    view = origin(view);
    if (!seen.insert(view.producer()).second)
      return std::nullopt;
    if (auto addends = operandsOf<AddOp>(view)) {
      pending.emplace_back(addends->second, factor);
      pending.emplace_back(addends->first, std::move(factor));
    } else if (auto pair = operandsOf<MulOp>(view)) {
      if (!roles.mayBe(pair->first.source, Role::Sum))
        std::swap(pair->first, pair->second);
      pair->second.axes.emplace_back();
      if (!factor.multiply(pair->second, 1))
        return std::nullopt;
      pending.emplace_back(pair->first, std::move(factor));
    } else if (!readReduction(view, factor, pending, tiles)) {
      return std::nullopt;
    }
  }
  return tiles;
}

/// Orders slices of one `softmax`, which must cover each of its keys once.
static bool coverKeys(ArrayRef<Tile> tiles, ArrayRef<WeightedValues> terms,
                      Softmax &softmax) {
  for (const Tile &tile : tiles)
    if (!tile.firstKey || !(tile.scores == tiles[0].scores) ||
        tile.rounding != tiles[0].rounding || !tile.factor.powers.empty() ||
        !tile.factor.exponents.empty())
      return false;
  auto order = llvm::to_vector(llvm::seq(tiles.size()));
  llvm::sort(order, [&](size_t a, size_t b) {
    return tiles[a].firstKey < tiles[b].firstKey;
  });
  int64_t keyAxis = tiles[0].scores.rank() - 1, covered = 0;
  for (size_t index : order) {
    if (tiles[index].firstKey != covered)
      return false;
    covered = addExtents(covered, terms[index].weights.extent(keyAxis));
    softmax.values.push_back(terms[index].values);
  }
  softmax.scores = {tiles[0].scores};
  return covered == tiles[0].scores.extent(keyAxis);
}

/// Whether each tile is divided by the sum of all of them, and by nothing else.
static bool areNormalized(ArrayRef<Tile> tiles, const SoftmaxReader &reader) {
  const RowFactor::Powers &divisor = tiles[0].factor.powers;
  if (divisor.size() != 1 || divisor[0].second != -1)
    return false;
  std::optional<std::vector<Tile>> summed = reader.readSum(divisor[0].first);
  if (!summed || summed->size() != tiles.size())
    return false;
  // Both are usually in one order, so from the back each is found at once.
  for (const Tile &tile : llvm::reverse(tiles)) {
    auto found =
        std::find_if(summed->rbegin(), summed->rend(), [&](const Tile &other) {
          return other.scores == tile.scores && other.factor.constant == 1 &&
                 other.factor.powers.empty() &&
                 samePowers(other.factor.exponents, tile.factor.exponents);
        });
    if (tile.firstKey || found == summed->rend() ||
        !samePowers(tile.factor.powers, divisor))
      return false;
    summed->erase(std::next(found).base());
  }
  return true;
}

std::optional<Softmax> matchSoftmax(std::vector<WeightedValues> terms,
                                    Type type, const Roles &roles) {
  SoftmaxReader reader(type, roles);
  std::vector<Tile> tiles;
  for (WeightedValues &term : terms) {
    std::optional<Tile> tile =
        reader.readTile(term.weights, std::move(term.factor));
    if (!tile || !std::isnormal(tile->factor.constant) ||
        (!tiles.empty() && tile->factor.constant != tiles[0].factor.constant))
      return std::nullopt;
    tiles.push_back(std::move(*tile));
  }
  Softmax softmax;
  softmax.gain = tiles[0].factor.constant;
  softmax.rounding = tiles[0].rounding;
  softmax.spelledOut = !tiles[0].firstKey;
  if (!softmax.spelledOut)
    return coverKeys(tiles, terms, softmax) ? std::optional(softmax)
                                            : std::nullopt;
  if (!areNormalized(tiles, reader))
    return std::nullopt;
  for (auto [tile, term] : llvm::zip(tiles, terms)) {
    softmax.scores.push_back(tile.scores);
    softmax.values.push_back(term.values);
  }
  return softmax;
}

} // namespace mil
