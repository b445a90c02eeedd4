//===- Slicing.cpp - Slices, windows and borders --------------------------===//

#include "passes/lowering/ops/Families.h"

using namespace mlir;

namespace mil::lowering {

/// Python's `begin:end:stride`, where a bound may be omitted.
static Span pythonSlice(Scalar extent, std::optional<Scalar> begin,
                        std::optional<Scalar> end, int64_t stride) {
  bool forward = stride > 0;
  Scalar low = forward ? 0 : -1, high = forward ? extent : extent - 1;
  auto bound = [&](std::optional<Scalar> given, Scalar omitted) {
    return given ? clamp(wrapIndex(*given, extent), low, high) : omitted;
  };
  Scalar first = bound(begin, forward ? low : high),
         last = bound(end, forward ? high : low);
  return {
      first,
      ceilDiv(max(forward ? last - first : first - last, 0), std::abs(stride)),
      stride};
}

namespace {
struct IndexedSlice {
  Spans spans;
  /// The sizes of the axes that are not squeezed.
  Scalars shape;
};
} // namespace

template <typename Op>
static IndexedSlice resolveIndexedSlice(Lowerer &b, Op op, const Array &x) {
  Scalars begin = b.ints(op.getBegin(), x.rank()),
          end = b.ints(op.getEnd(), x.rank());
  b.require(std::ssize(begin) == x.rank() && std::ssize(end) == x.rank(),
            "'begin' and 'end' need an element for each axis of 'x'");
  if (b.hasFailed())
    return {Emitter::whole(x), x.shape};
  auto stride = op.getStrideValue();
  auto beginMask = op.getBeginMaskValue(), endMask = op.getEndMaskValue(),
       squeezeMask = op.getSqueezeMaskValue();
  IndexedSlice slice;
  for (int64_t axis : llvm::seq(x.rank())) {
    auto isSet = [&](const auto &mask) { return mask && (*mask)[axis]; };
    Scalar extent = x.shape[axis];
    if (isSet(squeezeMask)) {
      Scalar position = isSet(beginMask) ? 0 : wrapIndex(begin[axis], extent);
      b.require(inRange(position, extent),
                "'begin' is out of range on the squeezed axis {}", axis);
      slice.spans.push_back({position, 1});
      continue;
    }
    slice.spans.push_back(pythonSlice(
        extent, isSet(beginMask) ? std::nullopt : std::optional(begin[axis]),
        isSet(endMask) ? std::nullopt : std::optional(end[axis]),
        stride ? (*stride)[axis] : 1));
    slice.shape.push_back(slice.spans.back().size);
  }
  return slice;
}

static Array lowerSliceByIndex(Lowerer &b, SliceByIndexOp op) {
  Array x = b.in(op.getX());
  IndexedSlice slice = resolveIndexedSlice(b, op, x);
  return b.reshape(b.slice(x, slice.spans), slice.shape);
}

static Array lowerSliceUpdate(Lowerer &b, SliceUpdateOp op) {
  Array x = b.in(op.getX()), update = b.in(op.getUpdate());
  auto [spans, shape] = resolveIndexedSlice(b, op, x);
  Scalars sizes =
      llvm::map_to_vector<5>(spans, [](const Span &span) { return span.size; });
  for (auto [found, expected] :
       llvm::zip(update.shape, update.rank() == x.rank() ? sizes : shape))
    b.agree(found, expected, "the extents of 'update' and of the slice");
  if (update.rank() != x.rank())
    b.agree(update.size(), product(sizes),
            "the sizes of 'update' and of the slice");

  // Rounding here spares `write_state` a pass over the whole state.
  if (x.rounded && op->hasOneUse() && isa<WriteStateOp>(*op->user_begin()))
    update = b.round(update, x.type);

  update = update.rank() == x.rank() ? update : b.reshape(update, sizes);
  for (auto [span, extent] : llvm::zip(spans, update.shape))
    span.size = extent.known() ? extent : span.size;
  return b.insert(update, x, spans);
}

static Array lowerSliceBySize(Lowerer &b, SliceBySizeOp op) {
  Array x = b.in(op.getX());
  Scalars begin = b.ints(op.getBegin(), x.rank()),
          size = b.ints(op.getSize(), x.rank());
  b.require(std::ssize(begin) == x.rank() && std::ssize(size) == x.rank(),
            "'begin' and 'size' need an element for each axis of 'x'");
  Spans spans;
  for (auto [extent, first, count] : llvm::zip(x.shape, begin, size)) {
    first = wrapIndex(first, extent);
    count = select(count == -1, extent - first, count);
    b.require((first >= 0) & (count >= 0) & (first + count <= extent),
              "the slice does not lie inside 'x' on axis {}", spans.size());
    spans.push_back({first, count});
  }
  return b.hasFailed() ? x : b.slice(x, spans);
}

static Arrays lowerSplit(Lowerer &b, SplitOp op) {
  Array x = b.in(op.getX());
  int64_t axis = positiveAxis(*op.getAxisValue(), x.rank());
  Scalars sizes(op->getNumResults(), x.shape[axis] / op->getNumResults());
  if (auto given = op.getSplitSizesValue())
    sizes.assign(given->begin(), given->end());
  Scalar total = 0;
  for (Scalar size : sizes)
    total = total + size;
  b.agree(total, x.shape[axis],
          "the sum of the parts' extents and the extent of the axis");

  Arrays parts;
  Scalar begin = 0;
  for (Scalar size : sizes) {
    parts.push_back(b.slice(x, axis, {begin, size}));
    begin = begin + size;
  }
  return parts;
}

Array slidingWindows(Lowerer &b, const Array &x, int64_t axis, int64_t size,
                     int64_t stride) {
  b.require(x.shape[axis] >= size, "a window of {} does not fit axis {}", size,
            axis);
  Subscripts subscripts = b.loops(axis);
  subscripts.push_back(b.loop(axis) * stride + b.loop(axis + 1));
  subscripts.append(b.loops(x.rank() - axis - 1, axis + 2));
  Scalar count = (x.shape[axis] - size) / stride + 1;
  return b.view(join({x.extents().take_front(axis),
                      {count, size},
                      x.extents().drop_front(axis + 1)}),
                {x, subscripts});
}

static Array lowerPad(Lowerer &b, PadOp op) {
  Array x = b.in(op.getX());
  Scalars pairs = b.ints(op.getPad(), 2 * x.rank());
  b.require(pairs.size() % 2 == 0 && std::ssize(pairs) <= 2 * x.rank(),
            "'pad' needs a pair for each of the last axes of 'x'");
  if (b.hasFailed())
    return x;
  pairs.insert(pairs.begin(), 2 * x.rank() - pairs.size(), 0);
  StringRef mode = *op.getModeValue();
  Scalars before, after, shape;
  for (int64_t axis : llvm::seq(x.rank())) {
    Scalar low = before.emplace_back(pairs[2 * axis]),
           high = after.emplace_back(pairs[2 * axis + 1]);
    Scalar extent = x.shape[axis], widest = max(low, high);
    b.require(min(low, high) >= 0, "'pad' is negative on axis {}", axis);
    if (mode != "constant")
      b.require((widest == 0) | ((mode == "reflect" ? widest : 0) < extent),
                "axis {} is too short to {} its border", axis, mode);
    shape.push_back(extent + (low + high));
  }
  if (mode == "constant")
    return b.pad(x, before, after, *op.getConstantValValue());

  // The inside is a plain copy, so only the borders gather.
  Spans spans;
  for (auto [low, extent] : llvm::zip(before, x.shape))
    spans.push_back({low, extent});
  Array result = b.insert(x, b.empty(shape, x.type), spans);
  auto sourceElement = [&](ArrayRef<Scalar>) {
    Scalars position = b.indices(x.rank());
    for (auto [index, span, extent, low] :
         llvm::zip(position, spans, x.shape, before)) {
      if (span.begin.is(low) && span.size.is(extent))
        continue;
      Scalar last = extent - 1, offset = index + (span.begin - low);
      index = mode == "reflect" ? last - abs(last - abs(offset))
                                : clamp(offset, 0, last);
    }
    return b.load(x, position);
  };
  for (int64_t axis : llvm::reverse(llvm::seq(x.rank()))) {
    for (Span border : {Span{0, before[axis]},
                        Span{before[axis] + x.shape[axis], after[axis]}}) {
      if (border.size.is(0))
        continue;
      spans[axis] = border;
      Scalars extents =
          llvm::map_to_vector<5>(spans, [](Span span) { return span.size; });
      result = b.insert(b.generate(extents, x.type, {}, sourceElement), result,
                        spans);
    }
    spans[axis] = {0, shape[axis]};
  }
  return result;
}

static Array lowerCrop(Lowerer &b, CropOp op) {
  SmallVector<int64_t> borders = *op.getCropHeightValue();
  borders.append(*op.getCropWidthValue());
  return cropImage(b, b.in(op.getX()), borders);
}

Array cropImage(Lowerer &b, const Array &x, ArrayRef<int64_t> borders) {
  Spans spans = Emitter::whole(x);
  for (int64_t pair : {0, 1}) {
    Span &span = spans[x.rank() - 2 + pair];
    span = {borders[2 * pair],
            span.size - (borders[2 * pair] + borders[2 * pair + 1])};
    b.require(span.size >= 0, "the crop is larger than the image");
  }
  return b.slice(x, spans);
}

void addSlicingRules(Rules &rules) {
  rules.add(lowerCrop);
  rules.add(lowerPad);
  rules.add(lowerSliceByIndex);
  rules.add(lowerSliceBySize);
  rules.add(lowerSliceUpdate);
  rules.add(lowerSplit);
  rules.add([](Lowerer &b, SlidingWindowsOp op) {
    Array x = b.in(op.getX());
    return slidingWindows(b, x, positiveAxis(*op.getAxisValue(), x.rank()),
                          *op.getSizeValue(), *op.getStrideValue());
  });
}

} // namespace mil::lowering
