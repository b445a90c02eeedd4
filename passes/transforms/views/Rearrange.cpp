//===- Rearrange.cpp - Reshapes and transposes for a change of layout -----===//

#include "dialect/Types.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/transforms/views/Materialize.h"

using namespace mlir;

namespace mil {

static Extents flatten(const Groups &groups) {
  Extents order;
  for (const Extents &group : groups)
    llvm::append_range(order, group);
  return order;
}

static Extents unitAxes(const Groups &groups) {
  return llvm::filter_to_vector(llvm::seq<int64_t>(groups.size()),
                                [&](int64_t i) { return groups[i].empty(); });
}

static Groups withoutUnits(const Groups &groups) {
  return llvm::filter_to_vector(groups,
                                [](auto &group) { return !group.empty(); });
}

/// A reshape to several dynamic extents, all but one of which `x` must have.
static Value reshapeAtRunTime(Builder &builder, Value x, const Groups &from,
                              const Groups &to, ArrayRef<int64_t> shape) {
  Value extents = builder.unary<ShapeOp>(x);
  SmallVector<Value> parts;
  bool inferred = false;
  for (auto [group, extent] : llvm::zip(to, shape)) {
    int64_t axis = llvm::find(from, group) - from.begin();
    if (isKnown(extent))
      parts.push_back(builder.integers({extent}));
    else if (axis < std::ssize(from))
      parts.push_back(builder.slice(extents, 0, axis, axis + 1));
    else if (!std::exchange(inferred, true))
      parts.push_back(builder.integers({-1}));
    else
      return nullptr;
  }
  return builder.create<ReshapeOp>(
      {{"x", x}, {"shape", builder.concat(parts, 0)}},
      Type(tensorTypeOf(x).clone(shape)));
}

/// Regroups indices that stay in their order.
static Value regroup(Builder &builder, Value x, ArrayRef<int64_t> sizes,
                     const Groups &from, const Groups &to) {
  if (!x || from == to)
    return x;
  if (std::ssize(to) > largestRank)
    return nullptr;
  Extents shape;
  for (const Extents &group : to)
    shape.push_back(productOf(
        llvm::map_to_vector(group, [&](int64_t i) { return sizes[i]; })));
  if (llvm::any_of(shape, [](int64_t extent) { return extent > INT32_MAX; }))
    return nullptr;
  if (!to.empty() && !from.empty() && llvm::count(shape, dynamicExtent) <= 1)
    return builder.reshape(x, shape);
  if (withoutUnits(from) != withoutUnits(to))
    return reshapeAtRunTime(builder, x, from, to, shape);
  if (Extents axes = unitAxes(from); !axes.empty())
    x = builder.create<SqueezeOp>({{"x", x}, {"axes", builder.integers(axes)}});
  if (Extents axes = unitAxes(to); !axes.empty())
    x = builder.create<ExpandDimsOp>(
        {{"x", x}, {"axes", builder.integers(axes)}});
  return x;
}

std::optional<Extents> orderLike(const Groups &groups, const Groups &target) {
  Extents order = flatten(target), permutation;
  for (int64_t index : order)
    for (auto [axis, group] : llvm::enumerate(groups))
      if (!group.empty() && group.front() == index)
        permutation.push_back(static_cast<int64_t>(axis));
  Extents units = unitAxes(groups), places = unitAxes(target);
  if (groups.size() != target.size() || units.size() != places.size())
    places = units;
  for (auto [unit, place] : llvm::zip(units, places))
    permutation.insert(permutation.begin() + place, unit);
  if (flatten(applyPermutation(groups, permutation)) != order)
    return std::nullopt;
  return permutation;
}

/// The longest runs of static indices that are neighbours in both orders.
static Groups commonRuns(ArrayRef<int64_t> sizes, ArrayRef<int64_t> from,
                         ArrayRef<int64_t> to) {
  Groups runs;
  for (int64_t index : from) {
    const int64_t *place = llvm::find(to, index);
    if (runs.empty() || place == to.begin() ||
        place[-1] != runs.back().back() || !isKnown(sizes[index]) ||
        !isKnown(sizes[place[-1]]))
      runs.emplace_back();
    runs.back().push_back(index);
  }
  return runs;
}

Value rearrange(Builder &builder, Value x, ArrayRef<int64_t> sizes, Groups from,
                Groups to) {
  for (Extents &group : llvm::concat<Extents>(from, to))
    llvm::erase_if(group, [&](int64_t index) { return sizes[index] == 1; });
  if (flatten(from) == flatten(to))
    return regroup(builder, x, sizes, from, to);
  // A type may declare as flexible an extent that the other side knows to be 1.
  if (flatten(from).size() != flatten(to).size())
    return nullptr;

  // Transposing the axes of `x` or those of the result saves a reshape.
  Groups before = from;
  std::optional<Extents> permutation = orderLike(from, to);
  if (!permutation) {
    if (std::optional<Extents> inverse = orderLike(to, from)) {
      before = applyPermutation(to, *inverse);
      permutation = invertPermutationVector(*inverse);
    } else {
      before = commonRuns(sizes, flatten(from), flatten(to));
      permutation = orderLike(before, to);
    }
  }
  x = regroup(builder, x, sizes, from, before);
  if (!x)
    return nullptr;
  return regroup(builder, builder.transpose(x, *permutation), sizes,
                 applyPermutation(before, *permutation), to);
}

} // namespace mil
