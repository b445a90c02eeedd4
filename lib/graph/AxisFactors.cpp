//===- AxisFactors.cpp - What each axis is made of ------------------------===//

#include "lib/graph/AxisFactors.h"

#include "dialect/ops/Checks.h"

using namespace mlir;

namespace mil::graph {

const FormerShape *AxisFactors::formerOf(Value value) const {
  auto found = former.find(value);
  return found == former.end() ? nullptr : &found->second;
}

Factors AxisFactors::of(Value value, int64_t axis) {
  if (auto found = known.find(value);
      found != known.end() && !found->second[axis].empty())
    return found->second[axis];
  const FormerShape *shape = formerOf(value);
  int64_t before = shape ? shape->extents[axis] : shapeOf(value)[axis];
  if (isKnown(before) && before == shapeOf(value)[axis])
    return {{before}};
  return {{before, analysis.extentOf(value, axis), value, axis,
           shape && !shape->declared.isDynamicDim(axis)}};
}

bool AxisFactors::isNew(Value value, int64_t axis) {
  return llvm::any_of(of(value, axis), std::mem_fn(&Factor::isNew));
}

bool AxisFactors::hasNew(Value value) {
  return formerOf(value) &&
         llvm::any_of(llvm::seq(rankOf(value)),
                      [&](int64_t axis) { return isNew(value, axis); });
}

void AxisFactors::set(Value value, SmallVector<Factors> axes) {
  known[value] = std::move(axes);
}

void AxisFactors::setLike(Value made, Value original, int64_t axis,
                          const Factors &factors) {
  const FormerShape *found = formerOf(original);
  if (!found)
    return;
  FormerShape shape = *found;
  shape.extents[axis] = 1;
  for (const Factor &factor : factors)
    shape.extents[axis] *= factor.before;
  SmallVector<Factors> axes;
  for (int64_t index : llvm::seq(rankOf(original)))
    axes.push_back(index == axis ? factors : of(original, index));
  former[made] = shape;
  set(made, std::move(axes));
}

static bool hasChosenPlace(const Factors &factors) {
  return llvm::any_of(factors,
                      [](const Factor &factor) { return factor.placedBy; });
}

bool AxisFactors::areAlike(const Factor &a, const Factor &b) {
  if (a.before != b.before || !a.now || !b.now)
    return false;
  Interval first = analysis.rangeOf(a.now), second = analysis.rangeOf(b.now);
  return first.lower == second.lower && first.upper == second.upper;
}

Factors AxisFactors::inheritAxis(Operation *op, Factor whole) {
  Factors same;
  bool agree = true, isCertain = false;
  for (Value operand : op->getOperands()) {
    const FormerShape *shape = formerOf(operand);
    for (int64_t axis : llvm::seq(shape ? rankOf(operand) : 0)) {
      Factor source{shape->extents[axis], analysis.extentOf(operand, axis)};
      if (!areAlike(source, whole))
        continue;
      Factors offered = of(operand, axis);
      isCertain |= !hasChosenPlace(offered);
      for (const Factor &factor : offered)
        if (factor.placedBy)
          whole.placedBy = factor.placedBy;
      if (!source.sameAs(whole))
        continue;
      agree &= same.empty() ||
               llvm::equal(same, offered, std::mem_fn(&Factor::sameAs));
      same = offered;
    }
  }
  if (same.empty() || !agree)
    same = {whole};
  // An axis that lines up with a certain one is in the right place.
  for (Factor &factor : same)
    if (isCertain)
      factor.placedBy = nullptr;
  return same;
}

void AxisFactors::inherit(Operation *op) {
  for (Value result : op->getResults()) {
    if (!formerOf(result))
      continue;
    known.erase(result);
    SmallVector<Factors> axes;
    for (int64_t axis : llvm::seq(rankOf(result))) {
      Factor whole = of(result, axis).front();
      axes.push_back(whole.now ? inheritAxis(op, whole) : Factors());
    }
    set(result, std::move(axes));
  }
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

namespace {

/// A factor of a reshape's operand, and the product of those outside it.
struct Placed {
  Factor factor;
  int64_t start;

  int64_t end() const { return start * factor.before; }
};

/// Finds the axis of a reshape's result that each factor goes to.
class Regrouping {
public:
  Regrouping(ReshapeOp op, ArrayRef<Placed> sequence, ArrayRef<int64_t> target)
      : op(op), sequence(sequence), target(target), starts{1} {
    for (int64_t extent : target)
      starts.push_back(starts.back() * extent);
  }

  FailureOr<SmallVector<Factors>> run();

private:
  /// The axis that holds all of the factor, and of which it is a divisor.
  std::optional<size_t> enclosing(const Placed &placed) const;
  /// The axis whose -1 covers a part of it.
  std::optional<size_t> absorbing(const Placed &placed) const;
  std::optional<size_t> placeUnit(const Placed &placed, Factor &factor) const;

  ReshapeOp op;
  ArrayRef<Placed> sequence;
  ArrayRef<int64_t> target;
  /// The product of the extents outside each axis, and then of all.
  Extents starts;
};

std::optional<size_t> Regrouping::enclosing(const Placed &placed) const {
  for (size_t axis : llvm::seq(target.size()))
    if (placed.start % starts[axis] == 0 &&
        starts[axis + 1] % placed.end() == 0)
      return axis;
  return std::nullopt;
}

std::optional<size_t> Regrouping::absorbing(const Placed &placed) const {
  ReshapeOp reshape = op;
  Extents written = matchPartialInts(reshape.getShape()).value_or(Extents());
  size_t axis = llvm::find(written, -1) - written.begin();
  if (axis < written.size() && written.size() == target.size() &&
      starts[axis] < placed.end() && placed.start < starts[axis + 1])
    return axis;
  return std::nullopt;
}

/// An extent of 1 has no strides of its own to be told by.
std::optional<size_t> Regrouping::placeUnit(const Placed &placed,
                                            Factor &factor) const {
  SmallVector<size_t> units;
  for (size_t axis : llvm::seq(target.size()))
    if (target[axis] == 1 && starts[axis] == placed.start)
      units.push_back(axis);
  SmallVector<const Placed *> rivals;
  for (const Placed &other : sequence)
    if (other.factor.before == 1 && other.start == placed.start)
      rivals.push_back(&other);
  size_t index = llvm::find(rivals, &placed) - rivals.begin();
  if (units.size() == rivals.size())
    return units[index];
  if (units.size() == 1)
    return units.front();

  factor.placedBy = op;
  if (!units.empty()) {
    bool isBatch = isa<BlockArgument>(factor.holder) && factor.axis == 0;
    return isBatch && index == 0 ? std::optional(units.front()) : std::nullopt;
  }
  // Between two axes it joins the later, but the last holds the features.
  std::optional<size_t> axis = enclosing(placed);
  if (axis && *axis + 2 < target.size() && starts[*axis + 1] == placed.start)
    return *axis + 1;
  return axis;
}

FailureOr<SmallVector<Factors>> Regrouping::run() {
  SmallVector<Factors> axes(target.size());
  Extents reached(starts);
  auto fillUpTo = [&](size_t axis, int64_t end) {
    if (end > reached[axis])
      axes[axis].push_back({end / reached[axis]});
  };
  std::optional<size_t> rest;
  for (const Placed &placed : sequence) {
    Factor factor = placed.factor;
    if (!factor.now)
      continue;
    std::optional<size_t> axis =
        factor.before == 1 ? placeUnit(placed, factor) : enclosing(placed);
    if (!axis && factor.before != 1 && absorbing(placed)) {
      rest = absorbing(placed);
      continue;
    }
    if (!axis)
      return LogicalResult(emitOpError(
          op, fmt::format("cannot tell which extent of {} held the {} that "
                          "was axis {} of '{}'; expected {}",
                          spellShape(target), factor.before, factor.axis,
                          nameOf(factor.holder),
                          factor.before == 1
                              ? "expand_dims or squeeze, which name their axes"
                              : "a -1 for the part of it that may vary")));
    fillUpTo(*axis, placed.start);
    axes[*axis].push_back(factor);
    reached[*axis] = placed.end();
  }
  for (size_t axis : llvm::seq(target.size())) {
    fillUpTo(axis, starts[axis + 1]);
    if (axes[axis].empty())
      axes[axis].push_back({1});
  }
  if (rest)
    axes[*rest].clear();
  return axes;
}

} // namespace

FailureOr<SmallVector<Factors>> AxisFactors::regroup(ReshapeOp op) {
  Extents target = formerOf(op.getResult())->extents;
  int64_t count = productOf(target);
  if (!isKnown(count) || count == 0 ||
      count != productOf(formerOf(op.getX())->extents))
    return LogicalResult(emitOpError(
        op, fmt::format("cannot tell how {} would change; expected extents "
                        "that follow from those of the inputs",
                        spellShape(target))));
  SmallVector<Placed> sequence;
  for (int64_t axis : llvm::seq(rankOf(op.getX())))
    for (const Factor &factor : of(op.getX(), axis))
      sequence.push_back(
          {factor, sequence.empty() ? 1 : sequence.back().end()});
  return Regrouping(op, sequence, target).run();
}

} // namespace mil::graph
