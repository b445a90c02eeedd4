//===- Slices.cpp - Slices of flexible axes, and with computed bounds -----===//

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/extents/Folds.h"

using namespace mlir;

namespace mil {
namespace {

/// What a `slice_by_index` says of one axis. A bound that it omits is null.
struct Bounds {
  AffineExpr begin;
  AffineExpr end;
  int64_t stride = 1;
  bool squeezed = false;

  bool operator==(const Bounds &) const = default;
  bool takesAll() const { return *this == Bounds(); }
};

struct Cut {
  Value source;
  SmallVector<Bounds> axes;
  /// Where the bounds lie in the source.
  SymbolicSlice places;
  /// Whether a flexible axis is taken whole, though the op does not say so.
  bool hidesWholeAxis = false;
};

} // namespace

/// Omits bounds that cut nothing, and counts from the end where that makes one
/// constant.
static Bounds simplest(ExtentAnalysis &extents, Bounds bounds,
                       AffineExpr extent) {
  if (bounds.squeezed)
    bounds = {bounds.begin ? bounds.begin : extents.constant(0), nullptr, 1,
              true};
  if (bounds.stride < 0)
    return bounds;
  if (bounds.begin && bounds.begin == 0 && !bounds.squeezed)
    bounds.begin = nullptr;
  if (bounds.end && extents.isAtMost(extent, bounds.end))
    bounds.end = nullptr;
  for (AffineExpr *bound : {&bounds.begin, &bounds.end}) {
    if (!*bound || constantOf(*bound) || extents.rangeOf(*bound).lower < 0)
      continue;
    AffineExpr fromEnd = extents.difference(*bound, extent);
    if (constantOf(fromEnd).value_or(0) < 0)
      *bound = fromEnd;
  }
  return bounds;
}

/// The bounds as `op` writes them, or nothing if a `slice_by_index` could not.
static std::optional<Bounds> readBounds(ExtentAnalysis &extents, Operation *op,
                                        size_t axis,
                                        const SymbolicSliceAxis &place) {
  if (auto byIndex = dyn_cast<SliceByIndexOp>(op)) {
    auto read = [&](Value bounds, Value mask) {
      return mask && (*matchBools(mask))[axis]
                 ? nullptr
                 : (*extents.elementsOf(bounds))[axis];
    };
    return Bounds{read(byIndex.getBegin(), byIndex.getBeginMask()),
                  read(byIndex.getEnd(), byIndex.getEndMask()), place.stride,
                  place.squeezed};
  }
  // Where this op fails, the other would give fewer elements.
  AffineExpr end = extents.sum({place.begin, place.size});
  if (extents.rangeOf(place.begin).lower < 0 ||
      extents.rangeOf(place.size).lower < 0 ||
      !extents.isAtMost(end, extents.extentOf(op->getOperand(0), axis)))
    return std::nullopt;
  return Bounds{place.begin, end};
}

static std::optional<Cut> matchCut(ExtentAnalysis &extents, Value value) {
  Operation *op = value.getDefiningOp();
  std::optional<SymbolicSlice> places =
      isa_and_present<SliceByIndexOp, SliceBySizeOp>(op) ? extents.sliceOf(op)
                                                         : std::nullopt;
  if (!places)
    return std::nullopt;
  Cut cut{op->getOperand(0), {}, *places};
  for (auto [axis, place] : llvm::enumerate(cut.places)) {
    std::optional<Bounds> bounds = readBounds(extents, op, axis, place);
    if (!bounds)
      return std::nullopt;
    AffineExpr extent = extents.extentOf(cut.source, axis);
    bool isWhole = !place.squeezed && place.stride == 1 && place.size == extent;
    cut.axes.push_back(isWhole ? Bounds() : simplest(extents, *bounds, extent));
    cut.hidesWholeAxis |= isWhole && isa<SliceByIndexOp>(op) && bounds->end &&
                          tensorTypeOf(cut.source).isDynamicDim(axis);
  }
  return cut;
}

/// `outer` applied to the result of `inner`.
static std::optional<Cut> compose(ExtentAnalysis &extents, Cut inner,
                                  const Cut &outer) {
  size_t next = 0;
  for (auto [axis, bounds] : llvm::enumerate(inner.axes)) {
    if (bounds.squeezed)
      continue;
    const SymbolicSliceAxis &place = outer.places[next];
    const Bounds &after = outer.axes[next++];
    if (after.takesAll())
      continue;
    if (bounds.takesAll()) {
      bounds = after;
      continue;
    }
    if (bounds.stride != 1 || after.stride != 1 || after.squeezed)
      return std::nullopt;
    AffineExpr begin = extents.sum({inner.places[axis].begin, place.begin});
    bounds = simplest(extents, {begin, extents.sum({begin, place.size})},
                      extents.extentOf(inner.source, axis));
  }
  return inner;
}

/// Replaces `op` with the cut, if its bounds need at most `budget` new ops.
static bool replaceWithCut(ExtentSweep &sweep, Operation *op, const Cut &cut,
                           int budget) {
  if (llvm::all_of(cut.axes, std::mem_fn(&Bounds::takesAll))) {
    substitute(sweep.rewriter, op, cut.source);
    return true;
  }
  Exprs begins, ends;
  SmallVector<int64_t> strides;
  SmallVector<bool> noBegin, noEnd, squeezed;
  for (const Bounds &bounds : cut.axes) {
    begins.push_back(bounds.begin ? bounds.begin : sweep.extents.constant(0));
    ends.push_back(bounds.end ? bounds.end : sweep.extents.constant(0));
    strides.push_back(bounds.stride);
    noBegin.push_back(!bounds.begin);
    // A squeezed axis ignores its end, so layers of a cache can share theirs.
    noEnd.push_back(!bounds.end && !bounds.squeezed);
    squeezed.push_back(bounds.squeezed);
  }
  Holders &holders = sweep.holders;
  std::optional<int> first = holders.costOfVector(begins, op);
  std::optional<int> second = holders.costOfVector(ends, op);
  if (!first || !second || *first + *second > budget)
    return false;
  Builder build(sweep.rewriter, op->getLoc());
  auto slice = build.create<SliceByIndexOp>(
      {{"x", cut.source},
       {"begin", holders.buildVector(build, begins, op)},
       {"end", holders.buildVector(build, ends, op)},
       {"stride", build.integers(strides)},
       {"begin_mask", build.booleans(noBegin)},
       {"end_mask", build.booleans(noEnd)},
       {"squeeze_mask", build.booleans(squeezed)}},
      op->getResultTypes());
  replace(sweep.rewriter, op, slice->getResults());
  return true;
}

static bool hasConstantBounds(const Cut &cut) {
  return llvm::all_of(cut.axes, [](const Bounds &bounds) {
    return (!bounds.begin || constantOf(bounds.begin)) &&
           (!bounds.end || constantOf(bounds.end));
  });
}

bool foldSlice(ExtentSweep &sweep, Operation *op) {
  std::optional<Cut> cut = matchCut(sweep.extents, op->getResult(0));
  if (!cut)
    return false;
  bool isComputed = !llvm::all_of(op->getOperands().drop_front(), isConstant);
  if (llvm::all_of(cut->axes, std::mem_fn(&Bounds::takesAll)))
    return replaceWithCut(sweep, op, *cut, 0);
  if (std::optional<Cut> inner = matchCut(sweep.extents, cut->source))
    if (std::optional<Cut> both = compose(sweep.extents, *inner, *cut);
        both && replaceWithCut(sweep, op, *both, cut->source.hasOneUse()))
      return true;
  return (isComputed || cut->hidesWholeAxis) && hasConstantBounds(*cut) &&
         replaceWithCut(sweep, op, *cut, 0);
}

bool joinSlices(ExtentSweep &sweep, ConcatOp op) {
  ExtentAnalysis &extents = sweep.extents;
  std::optional<Cut> whole = matchCut(extents, op.getValues().front());
  if (!whole || !op.getAxisValue() || op.getInterleaveValue() != false ||
      llvm::any_of(whole->axes, std::mem_fn(&Bounds::squeezed)) ||
      whole->axes.empty())
    return false;
  int64_t axis = positiveAxis(*op.getAxisValue(), rankOf(whole->source));
  Bounds &joined = whole->axes[axis];
  AffineExpr position = whole->places[axis].begin;
  for (Value value : op.getValues()) {
    std::optional<Cut> next = matchCut(extents, value);
    if (!next || next->source != whole->source)
      return false;
    const SymbolicSliceAxis &place = next->places[axis];
    Bounds part = std::exchange(next->axes[axis], joined);
    if (next->axes != whole->axes || part.stride != 1 || part.squeezed ||
        place.begin != position)
      return false;
    position = extents.sum({position, place.size});
  }
  joined = simplest(extents, {joined.begin, position},
                    extents.extentOf(whole->source, axis));
  return replaceWithCut(sweep, op, *whole, 0);
}

} // namespace mil
