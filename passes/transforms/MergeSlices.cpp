//===- MergeSlices.cpp - Merges and cancels slices ------------------------===//

#include "dialect/Builder.h"
#include "dialect/Canonicalize.h"
#include "dialect/Types.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/Steps.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DEF_MERGESLICESPASS
#include "passes/transforms/MergeSlices.h.inc"

namespace {

/// What a slice takes along one axis, as in Python. Where the extent is known,
/// the bounds are in one normal form, so that equal ranges compare equal.
struct Range {
  std::optional<int64_t> begin;
  std::optional<int64_t> end;
  int64_t stride = 1;
  /// Takes the element at `begin`, and drops the axis.
  bool squeezed = false;

  /// `count` elements, at least one, of an axis whose extent is known.
  static Range of(int64_t first, int64_t count, int64_t stride, bool squeezed) {
    if (count == 1)
      stride = 1;
    int64_t end = first + (count - 1) * stride + (stride > 0 ? 1 : -1);
    return {first, end < 0 ? std::nullopt : std::optional(end), stride,
            squeezed};
  }

  /// For the normal form only.
  int64_t count() const {
    return llvm::divideCeilSigned(end.value_or(-1) - *begin, stride);
  }

  bool takesAll(int64_t extent) const {
    if (ShapedType::isStatic(extent))
      return stride == 1 && count() == extent;
    return !squeezed && stride == 1 && begin.value_or(0) == 0 && !end;
  }

  bool operator==(const Range &) const = default;
};

struct Slice {
  Value source;
  SmallVector<Range> ranges;
};

/// Gives nothing for a range that is empty, or whose bounds may pass int32.
std::optional<Range> normalize(Range range, int64_t extent) {
  if (ShapedType::isDynamic(extent))
    return range;
  if (extent > INT32_MAX)
    return std::nullopt;
  if (range.squeezed) {
    int64_t index = positiveAxis(range.begin.value_or(0), extent);
    if (index < 0 || index >= extent)
      return std::nullopt;
    return Range::of(index, 1, 1, true);
  }
  bool forwards = range.stride > 0;
  int64_t low = forwards ? 0 : -1;
  int64_t high = extent + low;
  auto place = [&](std::optional<int64_t> bound, int64_t otherwise) {
    return bound ? std::clamp(positiveAxis(*bound, extent), low, high)
                 : otherwise;
  };
  int64_t begin = place(range.begin, forwards ? low : high);
  int64_t end = place(range.end, forwards ? high : low);
  int64_t count = llvm::divideCeilSigned(end - begin, range.stride);
  if (count <= 0)
    return std::nullopt;
  return Range::of(begin, count, range.stride, false);
}

/// One number for each axis of `x`, or `otherwise` if the operand is absent.
std::optional<SmallVector<int64_t>> perAxis(Value operand, Value x,
                                            int64_t otherwise = 0) {
  if (!operand)
    return SmallVector<int64_t>(rankOf(x), otherwise);
  std::optional<SmallVector<int64_t>> values = matchInts(operand);
  return values && std::ssize(*values) == rankOf(x) ? values : std::nullopt;
}

SmallVector<Range> rangesOf(SliceByIndexOp op) {
  Value x = op.getX();
  auto begin = perAxis(op.getBegin(), x), end = perAxis(op.getEnd(), x),
       stride = perAxis(op.getStride(), x, 1),
       beginMask = perAxis(op.getBeginMask(), x),
       endMask = perAxis(op.getEndMask(), x),
       squeezeMask = perAxis(op.getSqueezeMask(), x);
  if (!begin || !end || !stride || !beginMask || !endMask || !squeezeMask)
    return {};
  SmallVector<Range> ranges(rankOf(x));
  for (auto [axis, range] : llvm::enumerate(ranges)) {
    if (!(*beginMask)[axis])
      range.begin = (*begin)[axis];
    if (!(*endMask)[axis])
      range.end = (*end)[axis];
    range.stride = (*stride)[axis];
    range.squeezed = (*squeezeMask)[axis];
    // MIL does not say which element a reversed axis without a begin keeps.
    if (range.stride == 0 ||
        (range.squeezed && !range.begin && range.stride < 0))
      return {};
  }
  return ranges;
}

SmallVector<Range> rangesOf(SliceBySizeOp op) {
  auto begins = perAxis(op.getBegin(), op.getX());
  auto sizes = perAxis(op.getSize(), op.getX());
  if (!begins || !sizes)
    return {};
  SmallVector<Range> ranges;
  for (auto [begin, size] : llvm::zip(*begins, *sizes)) {
    if (size == 0 || size < -1 || (begin < 0 && begin + size > 0))
      return {};
    bool toEnd = size == -1 || begin + size == 0;
    ranges.push_back(
        {begin, toEnd ? std::nullopt : std::optional(begin + size)});
  }
  return ranges;
}

/// The slice with constant bounds, and not empty, that gives `value`.
std::optional<Slice> matchSlice(Value value) {
  Slice slice;
  if (auto byIndex = value.getDefiningOp<SliceByIndexOp>())
    slice = {byIndex.getX(), rangesOf(byIndex)};
  else if (auto bySize = value.getDefiningOp<SliceBySizeOp>())
    slice = {bySize.getX(), rangesOf(bySize)};
  if (slice.ranges.empty())
    return std::nullopt;
  for (auto [range, extent] : llvm::zip(slice.ranges, shapeOf(slice.source))) {
    std::optional<Range> normal = normalize(range, extent);
    if (!normal)
      return std::nullopt;
    range = *normal;
  }
  return slice;
}

void replaceWithSlice(Operation *op, const Slice &slice,
                      PatternRewriter &rewriter) {
  Builder build(rewriter, op->getLoc());
  auto numbers = [&](auto get) {
    return build.integers(llvm::map_to_vector(slice.ranges, get));
  };
  auto flags = [&](auto get) {
    return build.booleans(llvm::map_to_vector(slice.ranges, get));
  };
  auto merged = build.create<SliceByIndexOp>(
      {{"x", slice.source},
       {"begin", numbers([](Range r) { return r.begin.value_or(0); })},
       {"end", numbers([](Range r) { return r.end.value_or(0); })},
       {"stride", numbers([](Range r) { return r.stride; })},
       {"begin_mask", flags([](Range r) { return !r.begin; })},
       {"end_mask", flags([](Range r) { return !r.end; })},
       {"squeeze_mask", flags([](Range r) { return r.squeezed; })}},
      op->getResultTypes());
  replace(rewriter, op, merged->getResults());
}

/// `outer` applied to what `inner` takes of an axis. `middle` is the extent
/// between the two.
std::optional<Range> compose(Range inner, Range outer, int64_t extent,
                             int64_t middle) {
  if (outer.takesAll(middle) && !outer.squeezed)
    return inner;
  if (ShapedType::isDynamic(extent))
    return inner.takesAll(extent) ? std::optional(outer) : std::nullopt;
  if (ShapedType::isDynamic(middle))
    return std::nullopt;
  return Range::of(*inner.begin + *outer.begin * inner.stride, outer.count(),
                   inner.stride * outer.stride, outer.squeezed);
}

template <typename Op>
LogicalResult mergeSlicePair(Op op, PatternRewriter &rewriter) {
  std::optional<Slice> inner = matchSlice(op.getX());
  std::optional<Slice> outer =
      inner ? matchSlice(op.getResult()) : std::nullopt;
  if (!outer)
    return rewriter.notifyMatchFailure(op, "not a pair of constant slices");
  size_t axis = 0;
  for (auto [range, extent] :
       llvm::zip(inner->ranges, shapeOf(inner->source))) {
    if (range.squeezed)
      continue;
    std::optional<Range> both =
        compose(range, outer->ranges[axis], extent, shapeOf(op.getX())[axis]);
    if (!both)
      return rewriter.notifyMatchFailure(op, "both cut an unknown extent");
    range = *both;
    ++axis;
  }
  replaceWithSlice(op, *inner, rewriter);
  return success();
}

template <typename Op>
LogicalResult dropWholeSlice(Op op, PatternRewriter &rewriter) {
  std::optional<Slice> slice = matchSlice(op.getResult());
  if (!slice || !llvm::equal(slice->ranges, shapeOf(op.getX()),
                             [](Range range, int64_t extent) {
                               return range.takesAll(extent);
                             }))
    return rewriter.notifyMatchFailure(op, "may leave elements out");
  RankedTensorType type = tensorTypeOf(op.getResult());
  if (op.getX().getType() == type)
    replace(rewriter, op, op.getX());
  else if (isReshapeTarget(type) && type.getRank() < rankOf(op.getX()))
    substitute(
        rewriter, op,
        Builder(rewriter, op.getLoc()).reshape(op.getX(), type.getShape()));
  else
    return rewriter.notifyMatchFailure(op,
                                       "no constant shape gives the result");
  return success();
}

/// The axis along which the operands follow each other.
std::optional<int64_t> joinedAxis(ConcatOp op) {
  std::optional<int64_t> axis = op.getAxisValue();
  if (!axis || op.getInterleaveValue() != false)
    return std::nullopt;
  return positiveAxis(*axis, rankOf(op.getResult()));
}

LogicalResult joinNeighbouringSlices(ConcatOp op, PatternRewriter &rewriter) {
  std::optional<int64_t> axis = joinedAxis(op);
  std::optional<Slice> whole = matchSlice(op.getValues().front());
  if (!axis || !whole ||
      rankOf(whole->source) != rankOf(op.getValues().front()) ||
      tensorTypeOf(whole->source).isDynamicDim(*axis) ||
      whole->ranges[*axis].stride != 1)
    return rewriter.notifyMatchFailure(op, "does not start with a plain slice");
  Range &joined = whole->ranges[*axis];
  for (Value value : op.getValues().drop_front()) {
    std::optional<Slice> next = matchSlice(value);
    if (!next || next->source != whole->source)
      return rewriter.notifyMatchFailure(op, "joins different values");
    Range part = std::exchange(next->ranges[*axis], joined);
    if (next->ranges != whole->ranges || part.stride != 1 || part.squeezed ||
        part.begin != joined.end)
      return rewriter.notifyMatchFailure(op, "the slices are not neighbours");
    joined.end = part.end;
  }
  replaceWithSlice(op, *whole, rewriter);
  return success();
}

LogicalResult cancelSplit(ConcatOp op, PatternRewriter &rewriter) {
  auto split = op.getValues().front().getDefiningOp<SplitOp>();
  std::optional<int64_t> axis = split ? split.getAxisValue() : std::nullopt;
  if (!axis || !llvm::equal(op.getValues(), split->getResults()) ||
      joinedAxis(op) != positiveAxis(*axis, rankOf(split.getX())) ||
      split.getX().getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "does not undo a split");
  replace(rewriter, op, split.getX());
  return success();
}

struct MergeSlicesPass : impl::MergeSlicesPassBase<MergeSlicesPass> {
  void runOnOperation() override {
    if (failed(applyPatterns(getOperation(), populateSlicePatterns)))
      signalPassFailure();
  }
};

} // namespace

void populateSlicePatterns(RewritePatternSet &patterns) {
  patterns.add(dropWholeSlice<SliceByIndexOp>, 2)
      .add(dropWholeSlice<SliceBySizeOp>, 2)
      .add(mergeSlicePair<SliceByIndexOp>)
      .add(mergeSlicePair<SliceBySizeOp>)
      .add(joinNeighbouringSlices)
      .add(cancelSplit);
}

} // namespace mil
