//===- Repeats.cpp - Ops that lay parts of one value side by side ---------===//

#include "passes/transforms/views/Repeats.h"

#include "dialect/Types.h"
#include "passes/transforms/views/Join.h"
#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {

/// No model has more heads than this, and each part costs a trace.
constexpr int64_t mostParts = 256;

static std::optional<View> viewOfStack(ValueRange parts, int64_t axis) {
  std::vector<View> views;
  for (Value part : parts) {
    View &view = views.emplace_back(View::of(part));
    view.axes.insert(view.axes.begin() + axis, Digits());
  }
  return join(views, axis, /*mayCopy=*/false);
}

std::optional<View> viewOfConcat(ValueRange parts, int64_t axis,
                                 bool interleaves) {
  if (!interleaves)
    return join(llvm::map_to_vector<0>(parts, View::of), axis,
                /*mayCopy=*/false);
  std::optional<View> view = viewOfStack(parts, axis + 1);
  if (!view || !isKnown(view->extent(axis)))
    return std::nullopt;
  llvm::append_range(view->axes[axis], view->axes[axis + 1]);
  view->axes.erase(view->axes.begin() + axis + 1);
  return view;
}

/// The indices are flattened.
static std::optional<View> viewOfGather(GatherOp op) {
  if (!op.getAxisValue() || op.getBatchDimsValue() != 0 ||
      !isKnown(productOf(shapeOf(op.getIndices()))) ||
      productOf(shapeOf(op.getIndices())) > mostParts)
    return std::nullopt;
  int64_t axis = positiveAxis(*op.getAxisValue(), rankOf(op.getX()));
  std::vector<View> views;
  for (int64_t index : matchInts(op.getIndices()).value_or(Extents())) {
    if (index < 0 || index >= shapeOf(op.getX())[axis])
      return std::nullopt;
    View &view = views.emplace_back(View::of(op.getX()));
    view.offsets[axis] = index;
    view.axes[axis].clear();
  }
  return views.empty() ? std::nullopt : join(views, axis, /*mayCopy=*/false);
}

/// The elements of the op's result, in order, as a view of another value.
static std::optional<View> viewOfResult(Operation *op) {
  if (auto gather = dyn_cast_if_present<GatherOp>(op))
    return viewOfGather(gather);
  if (!isa_and_present<ConcatOp, StackOp>(op) ||
      op->getNumOperands() > mostParts)
    return std::nullopt;
  int64_t rank = rankOf(op->getResult(0));
  if (auto stack = dyn_cast<StackOp>(op))
    return stack.getAxisValue()
               ? viewOfStack(stack.getValues(),
                             positiveAxis(*stack.getAxisValue(), rank))
               : std::nullopt;
  auto concat = cast<ConcatOp>(op);
  if (!concat.getAxisValue() || !concat.getInterleaveValue() ||
      rankOf(concat.getValues().front()) != rank)
    return std::nullopt;
  return viewOfConcat(concat.getValues(),
                      positiveAxis(*concat.getAxisValue(), rank),
                      *concat.getInterleaveValue());
}

/// `view` in the source of `whole`, which holds the elements of its own source.
static std::optional<View> compose(const View &view, const View &whole) {
  Digits digits;
  for (const Digits &axis : whole.canonical().axes)
    llvm::append_range(digits, axis);
  Extents sizes = llvm::map_to_vector(digits, std::mem_fn(&Digit::size));
  if (llvm::none_of(digits, std::mem_fn(&Digit::isBroadcast)) ||
      whole.scale != 1 ||
      llvm::count(sizes, dynamicExtent) !=
          llvm::count(view.sourceShape(), dynamicExtent))
    return std::nullopt;
  std::optional<View> result = view.reshapedSource(view.sourceShape(), sizes);
  if (!result)
    return std::nullopt;
  Extents offsets = whole.offsets;
  for (auto [digit, offset] : llvm::zip(digits, result->offsets))
    if (!digit.isBroadcast())
      offsets[digit.axis] += offset * digit.stride;
  for (Digits &axis : result->axes)
    for (Digit &digit : axis)
      if (!digit.isBroadcast())
        digit = {digits[digit.axis].axis, digit.size,
                 digit.stride * digits[digit.axis].stride};
  result->source = whole.source;
  result->offsets = offsets;
  return result;
}

View pastRepeats(const View &view) {
  View past = pastTiles(view);
  View last = trace(past, /*throughScale=*/true).back();
  if (llvm::is_contained(last.sourceShape(), 0))
    return past;
  std::optional<View> whole = viewOfResult(last.producer());
  std::optional<View> next = whole ? compose(last, *whole) : std::nullopt;
  return next ? pastTiles(*next) : past;
}

} // namespace mil
