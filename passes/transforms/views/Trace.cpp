//===- Trace.cpp - Following views back through the program ---------------===//

#include "passes/transforms/views/Trace.h"

#include "dialect/Types.h"
#include "dialect/extents/ExtentAnalysis.h"

#include <cmath>

using namespace mlir;

namespace mil {

/// Keeps each query constant in time, however long a chain of views is.
constexpr size_t longestTrace = 32;

bool isViewOp(Operation *op) {
  return isReshape(op) ||
         isa_and_present<TransposeOp, SliceByIndexOp, SliceBySizeOp, SplitOp,
                         TileOp, IdentityOp>(op);
}

bool movesElements(ArrayRef<int64_t> shape, ArrayRef<int64_t> permutation) {
  return !llvm::is_sorted(llvm::filter_to_vector(
      permutation, [&](int64_t axis) { return shape[axis] != 1; }));
}

std::optional<std::pair<Value, double>> matchScaling(Operation *op) {
  if (!isa_and_present<MulOp, RealDivOp>(op) ||
      !isa<FloatType>(elementTypeOf(op->getResult(0))))
    return std::nullopt;
  Value x = op->getOperand(0);
  std::optional<double> factor = matchFloat(op->getOperand(1));
  if (!factor && isa<MulOp>(op)) {
    factor = matchFloat(x);
    x = op->getOperand(1);
  }
  if (!factor || !std::isnormal(*factor))
    return std::nullopt;
  return std::pair(x, isa<MulOp>(op) ? *factor : 1 / *factor);
}

/// The number of elements before, between and after the dynamic axes.
static Extents staticRuns(ArrayRef<int64_t> shape) {
  Extents runs{1};
  for (int64_t extent : shape)
    if (isKnown(extent))
      runs.back() *= extent;
    else
      runs.push_back(1);
  return runs;
}

static Extents dynamicAxesOf(Value value) {
  return llvm::filter_to_vector(llvm::seq(rankOf(value)), [&](int64_t axis) {
    return !isKnown(shapeOf(value)[axis]);
  });
}

/// Whether each dynamic axis keeps its extent. Types alone cannot tell: `[?, ?,
/// 8]` to `[?, ?, 2, 4]` may trade elements between the first two axes.
static bool keepsDynamicAxes(Operation *reshape, ExtentAnalysis *given) {
  Value x = reshape->getOperand(0), y = reshape->getResult(0);
  Extents from = dynamicAxesOf(x), to = dynamicAxesOf(y);
  if (from.size() <= 1 || isa<ExpandDimsOp, SqueezeOp>(reshape))
    return true;
  ExtentAnalysis nearby(reshape->getContext());
  ExtentAnalysis &extents = given ? *given : nearby;
  auto op = dyn_cast<ReshapeOp>(reshape);
  std::optional<Exprs> asked = extents.elementsOf(op ? op.getShape() : nullptr);
  // Converters pass extents through uint16. That can shrink one but enlarges
  // none, and the number of elements stays.
  if (asked && llvm::all_of(llvm::zip(from, to), [&](auto axes) {
        auto [before, after] = axes;
        return (*asked)[after] ==
               extents.narrow(extents.extentOf(x, before), {0, UINT16_MAX});
      }))
    return true;
  // The number of elements settles the last one.
  return llvm::count_if(llvm::zip(from, to), [&](auto axes) {
           auto [before, after] = axes;
           AffineExpr extent = extents.extentOf(x, before);
           return extent != extents.extentOf(y, after) &&
                  !(asked && extent == (*asked)[after]);
         }) <= 1;
}

static std::optional<View> throughReshape(const View &view, Operation *op) {
  Value x = op->getOperand(0);
  Extents runs = staticRuns(shapeOf(x));
  if (runs != staticRuns(view.sourceShape()) ||
      !keepsDynamicAxes(op, view.extents))
    return std::nullopt;
  std::optional<View> result =
      view.reshapedSource(view.sourceShape(), shapeOf(x));
  if (result)
    result->source = x;
  return result;
}

static std::optional<View> throughSlice(View view, Value x,
                                        const Slice &slice) {
  Extents kept, offsets;
  for (auto [axis, part] : llvm::enumerate(slice)) {
    if (!isKnown(part.begin) || part.stride <= 0)
      return std::nullopt;
    offsets.push_back(part.begin);
    if (part.squeezed)
      continue;
    if (part.size != view.sourceShape()[kept.size()])
      return std::nullopt;
    offsets.back() += view.offsets[kept.size()] * part.stride;
    kept.push_back(static_cast<int64_t>(axis));
  }
  for (Digits &digits : view.axes)
    for (Digit &digit : digits)
      if (!digit.isBroadcast()) {
        digit.axis = kept[digit.axis];
        digit.stride *= slice[digit.axis].stride;
      }
  view.source = x;
  view.offsets = offsets;
  return view;
}

/// The op's slice, if its bounds are constant and it cuts no dynamic axis.
static std::optional<Slice> matchSlice(Operation *op) {
  // A dynamic axis is whole only if it is whole at the largest extent.
  constexpr int64_t largest = int64_t{1} << 40;
  Extents shape(shapeOf(op->getOperand(0)));
  llvm::replace(shape, dynamicExtent, largest);
  std::optional<Extents> begin = matchInts(op->getOperand(1));
  std::optional<Extents> end = matchInts(op->getOperand(2));
  if (!begin || !end)
    return std::nullopt;
  absl::StatusOr<Slice> slice = resolveSlice(op, shape, *begin, *end);
  if (!slice.ok())
    return std::nullopt;
  for (auto [part, extent] : llvm::zip(*slice, shape))
    if (extent == largest) {
      if (part.size != largest)
        return std::nullopt;
      part.size = dynamicExtent;
    }
  return *slice;
}

bool hasEqualParts(SplitOp op) {
  Value sizes = op.getSplitSizes();
  auto constant = sizes ? sizes.getDefiningOp<ConstOp>() : nullptr;
  return !sizes || (constant && isa<SplatElementsAttr>(constant.getVal()));
}

static std::optional<View> throughSplit(const View &view, SplitOp op) {
  std::optional<int64_t> given = op.getAxisValue();
  if (!given)
    return std::nullopt;
  int64_t axis = positiveAxis(*given, rankOf(op.getX()));
  Slice slice;
  for (int64_t extent : shapeOf(op.getX()))
    slice.push_back({0, extent});
  if (!isKnown(slice[axis].size))
    return std::nullopt;
  slice[axis].size = view.sourceShape()[axis];
  int64_t index = cast<OpResult>(view.source).getResultNumber();
  if (hasEqualParts(op))
    slice[axis].begin = multiplyExtents(index, slice[axis].size);
  else
    for (Value part : op.getParts().take_front(index))
      slice[axis].begin = addExtents(slice[axis].begin, shapeOf(part)[axis]);
  if (!isKnown(slice[axis].size))
    return std::nullopt;
  return throughSlice(view, op.getX(), slice);
}

static std::optional<View> throughTile(const View &view, TileOp op) {
  std::optional<Extents> repeats = op.getRepsValue();
  if (!repeats || repeats->size() != view.offsets.size())
    return std::nullopt;
  // Each axis of the result is a pair: which copy, and where in it.
  Extents pairs;
  for (auto [count, extent] : llvm::zip(*repeats, shapeOf(op.getX())))
    pairs.append({count, extent});
  if (staticRuns(pairs) != staticRuns(view.sourceShape()))
    return std::nullopt;
  std::optional<View> result = view.reshapedSource(view.sourceShape(), pairs);
  if (!result)
    return std::nullopt;
  for (Digits &digits : result->axes)
    for (Digit &digit : digits)
      digit = digit.isBroadcast() || digit.axis % 2 == 0
                  ? Digit::repeat(digit.size)
                  : Digit{digit.axis / 2, digit.size, digit.stride};
  for (size_t axis : llvm::seq(repeats->size()))
    result->offsets[axis] = result->offsets[2 * axis + 1];
  result->offsets.truncate(repeats->size());
  result->source = op.getX();
  return result;
}

std::optional<View> stepBack(const View &view) {
  Operation *op = view.producer();
  if (!isViewOp(op))
    return std::nullopt;
  if (isReshape(op))
    return throughReshape(view, op);
  if (auto transpose = dyn_cast<TransposeOp>(op)) {
    std::optional<Extents> permutation = permutationOf(transpose);
    return permutation ? view.onto(transpose.getX(), *permutation)
                       : std::nullopt;
  }
  if (auto split = dyn_cast<SplitOp>(op))
    return throughSplit(view, split);
  if (auto tile = dyn_cast<TileOp>(op))
    return throughTile(view, tile);
  if (isa<IdentityOp>(op))
    return view.onto(op->getOperand(0));
  std::optional<Slice> slice = matchSlice(op);
  return slice ? throughSlice(view, op->getOperand(0), *slice) : std::nullopt;
}

/// Two scalings are never combined: their product may leave fp16's range.
static std::optional<View> throughScaling(const View &view) {
  auto scaling = view.scale == 1 ? matchScaling(view.producer()) : std::nullopt;
  std::optional<View> result =
      scaling ? view.onto(scaling->first) : std::nullopt;
  if (result)
    result->scale = scaling->second;
  return result;
}

SmallVector<View, 0> trace(const View &view, bool throughScale) {
  SmallVector<View, 0> steps{view};
  while (steps.size() < longestTrace) {
    std::optional<View> next = stepBack(steps.back());
    if (!next && throughScale)
      next = throughScaling(steps.back());
    if (!next)
      break;
    steps.push_back(std::move(*next));
  }
  return steps;
}

View origin(const View &view) { return trace(view).back(); }

View pastScaling(const View &view) {
  return throughScaling(origin(view)).value_or(view);
}

View pastTiles(const View &view) {
  SmallVector<View, 0> steps = trace(view, /*throughScale=*/true);
  size_t last = steps.size() - 1;
  while (last > 0 && !isa<TileOp>(steps[last - 1].producer()))
    --last;
  return steps[last];
}

} // namespace mil
