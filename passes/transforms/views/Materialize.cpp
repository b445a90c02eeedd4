//===- Materialize.cpp - Writing views as ops -----------------------------===//
//
//
// A view becomes a slice, a change of layout, a scaling and a tile, in that
// order, so that each works on as few elements as it can.
//
//===----------------------------------------------------------------------===//

#include "passes/transforms/views/Materialize.h"

#include "dialect/Types.h"
#include "passes/transforms/views/Trace.h"

#include <cmath>

using namespace mlir;

namespace mil {
namespace {

/// A view as a slice of its source, which has first been given `shape`.
struct Box {
  Extents shape;
  /// The axes of `shape` that make up each axis of the source.
  Groups sourceAxes;
  Slice slice;
  /// The view's digits in order, which the groups below count.
  Digits digits;
  /// The digits of each axis of the slice, and of the view.
  Groups sliceAxes, viewAxes;

  bool cuts() const {
    return llvm::any_of(llvm::zip(slice, shape), [](auto pair) {
      return std::get<0>(pair).size != std::get<1>(pair);
    });
  }
  int64_t countCopies() const;
};

} // namespace

int64_t Box::countCopies() const {
  Extents order;
  for (const Extents &group : sliceAxes)
    llvm::append_range(order, group);
  return !llvm::is_sorted(order) +
         llvm::any_of(digits, [](auto &digit) { return digit.isBroadcast(); });
}

static Box sortDigits(const View &view, ArrayRef<int64_t> shape) {
  Box box;
  box.shape.assign(shape.begin(), shape.end());
  box.sliceAxes.resize(shape.size());
  for (const Digits &digits : view.canonical().axes) {
    Extents &group = box.viewAxes.emplace_back();
    for (const Digit &digit : digits) {
      group.push_back(std::ssize(box.digits));
      if (!digit.isBroadcast())
        box.sliceAxes[digit.axis].push_back(group.back());
      box.digits.push_back(digit);
    }
  }
  for (auto [group, offset] : llvm::zip(box.sliceAxes, view.offsets)) {
    llvm::sort(group, [&](int64_t a, int64_t b) {
      return box.digits[a].stride > box.digits[b].stride;
    });
    SliceAxis &part = box.slice.emplace_back(SliceAxis{offset, 1});
    for (int64_t index : group) {
      part.size = multiplyExtents(part.size, box.digits[index].size);
      part.stride = box.digits[index].stride;
    }
  }
  return box;
}

/// The strides along `axis` of the digits that skip elements.
static Extents findGaps(const Box &box, size_t axis) {
  Extents gaps;
  ArrayRef<int64_t> group = box.sliceAxes[axis];
  for (size_t i = 1; i < group.size(); ++i) {
    const Digit &inner = box.digits[group[i]];
    if (int64_t stride = box.digits[group[i - 1]].stride;
        stride != inner.stride * inner.size)
      gaps.push_back(stride);
  }
  return gaps;
}

static bool hasGaps(const Box &box) {
  return llvm::any_of(llvm::seq(box.shape.size()), [&](size_t axis) {
    return !findGaps(box, axis).empty();
  });
}

static std::optional<Box> findBox(const View &view) {
  ArrayRef<int64_t> source = view.sourceShape();
  Box box = sortDigits(view, source);
  if (!hasGaps(box)) {
    for (int64_t axis : llvm::seq<int64_t>(source.size()))
      box.sourceAxes.push_back({axis});
    return box;
  }
  // The queries of a fused projection are a third of each head. Splitting the
  // axis at each gap makes them a plain slice.
  Extents shape;
  Groups sourceAxes(source.size());
  for (size_t axis : llvm::seq(source.size())) {
    int64_t rest = source[axis];
    auto add = [&](int64_t extent) {
      if (extent == 1)
        return;
      sourceAxes[axis].push_back(std::ssize(shape));
      shape.push_back(extent);
    };
    for (int64_t gap : findGaps(box, axis)) {
      if (rest % gap != 0)
        return std::nullopt;
      add(std::exchange(rest, gap) / gap);
    }
    add(rest);
  }
  std::optional<View> finer = view.reshapedSource(source, shape);
  if (!finer || std::ssize(shape) > largestRank)
    return std::nullopt;
  box = sortDigits(*finer, shape);
  box.sourceAxes = sourceAxes;
  return hasGaps(box) ? std::nullopt : std::optional(box);
}

bool isBox(const View &view) { return findBox(view).has_value(); }

std::optional<Rearrangement> asRearrangement(const View &view) {
  Box box = sortDigits(view, view.sourceShape());
  if (hasGaps(box) || box.cuts() ||
      llvm::any_of(box.digits, std::mem_fn(&Digit::isBroadcast)))
    return std::nullopt;
  return Rearrangement{
      llvm::map_to_vector(box.digits, std::mem_fn(&Digit::size)), box.sliceAxes,
      box.viewAxes};
}

static bool copies(Operation *op) {
  auto transpose = dyn_cast<TransposeOp>(op);
  return transpose ? movesElements(shapeOf(transpose.getX()),
                                   *permutationOf(transpose))
                   : isa<TileOp>(op);
}

namespace {
struct Route {
  View view;
  Box box;
  /// Copies from the origin on, and then new ops of any kind.
  std::pair<int64_t, int64_t> cost;
};
} // namespace

static bool isPermutation(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  return std::is_permutation(a.begin(), a.end(), b.begin(), b.end());
}

static std::optional<Route> findRoute(const View &view) {
  SmallVector<View, 0> steps = trace(view);
  std::optional<Route> best;
  int64_t behind = 0;
  for (const View &step : llvm::reverse(steps)) {
    if (&step != &steps.back())
      behind += copies(step.producer());
    std::optional<Box> box = findBox(step);
    // More digits than this may need a transpose of too high a rank.
    if (!box || (box->countCopies() && &step != &steps.front() &&
                 std::ssize(box->digits) > largestRank))
      continue;
    std::pair cost(behind + box->countCopies(),
                   box->countCopies() + box->cuts() +
                       !isPermutation(slicedShape(box->slice), step.shape()));
    if (!best || cost <= best->cost)
      best = Route{step, *box, cost};
  }
  return best;
}

int64_t countCopies(const View &view) {
  std::optional<Route> route = findRoute(view);
  return route ? route->cost.first : std::numeric_limits<int32_t>::max();
}

Groups separateAxes(size_t rank) {
  Groups groups;
  for (int64_t axis : llvm::seq<int64_t>(rank))
    groups.push_back({axis});
  return groups;
}

static Value cutBox(Builder &builder, Value x, const Box &box) {
  x = rearrange(builder, x, box.shape, box.sourceAxes,
                separateAxes(box.shape.size()));
  if (!x || !box.cuts())
    return x;
  if (*llvm::max_element(box.shape) > INT32_MAX)
    return nullptr;
  Extents begin, end, stride;
  SmallVector<bool> toTheEnd;
  for (const SliceAxis &part : box.slice) {
    begin.push_back(part.begin);
    stride.push_back(part.stride);
    toTheEnd.push_back(!isKnown(part.size));
    end.push_back(isKnown(part.size)
                      ? part.begin + (part.size - 1) * part.stride + 1
                      : 0);
  }
  return builder.create<SliceByIndexOp>(
      {{"x", x},
       {"begin", builder.integers(begin)},
       {"end", builder.integers(end)},
       {"stride", builder.integers(stride)},
       {"end_mask", builder.booleans(toTheEnd)}});
}

static Value buildSource(Builder &builder, const View &view) {
  if (view.source)
    return view.source;
  SmallVector<Value> values;
  for (const View &part : view.parts->views)
    if (!values.emplace_back(materialize(builder, part)))
      return nullptr;
  return builder.concat(values, view.parts->axis);
}

Value materialize(Builder &builder, const View &view) {
  std::optional<Route> route = findRoute(view);
  Value x = route ? buildSource(builder, route->view) : nullptr;
  if (!x || !(x = cutBox(builder, x, route->box)))
    return nullptr;

  // `tile` repeats whole axes, so each broadcast digit starts one.
  const Box &box = route->box;
  Extents sizes, repeats;
  Groups stored, tiled;
  for (const Extents &group : box.viewAxes) {
    size_t first = tiled.size();
    for (int64_t index : group) {
      const Digit &digit = box.digits[index];
      sizes.push_back(digit.size);
      if (tiled.size() == first || digit.isBroadcast()) {
        stored.emplace_back();
        tiled.emplace_back();
        repeats.push_back(digit.isBroadcast() ? digit.size : 1);
      }
      tiled.back().push_back(index);
      if (!digit.isBroadcast())
        stored.back().push_back(index);
    }
  }
  if (llvm::all_of(repeats, [](int64_t count) { return count == 1; }))
    return scaleBy(builder,
                   rearrange(builder, x, sizes, box.sliceAxes, box.viewAxes),
                   view.scale);
  x = scaleBy(builder, rearrange(builder, x, sizes, box.sliceAxes, stored),
              view.scale);
  if (!x || llvm::is_contained(repeats, dynamicExtent))
    return nullptr;
  x = builder.create<TileOp>({{"x", x}, {"reps", builder.integers(repeats)}});
  return rearrange(builder, x, sizes, tiled, box.viewAxes);
}

bool holdsFactor(Type elementType, double factor) {
  constexpr double fp16Rounding = 0x1p-11;
  double rounded = roundTo(*toDType(elementType), factor);
  return std::abs(rounded / factor - 1) <= fp16Rounding;
}

Value scaleBy(Builder &builder, Value x, double factor) {
  if (!x || factor == 1)
    return x;
  if (!holdsFactor(elementTypeOf(x), factor))
    return nullptr;
  return builder.binary<MulOp>(x, builder.scalar(factor, elementTypeOf(x)));
}

} // namespace mil
