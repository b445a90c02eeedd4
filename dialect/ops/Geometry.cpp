//===- Geometry.cpp - Shapes, windows and slices --------------------------===//

#include "dialect/ops/Geometry.h"

#include "dialect/ops/Checks.h"
#include "lib/support/Status.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <cmath>

using namespace mlir;

namespace mil {

int64_t addExtents(int64_t a, int64_t b) {
  return isKnown(a) && isKnown(b)
             ? llvm::checkedAdd(a, b).value_or(dynamicExtent)
             : dynamicExtent;
}

int64_t multiplyExtents(int64_t a, int64_t b) {
  return isKnown(a) && isKnown(b)
             ? llvm::checkedMul(a, b).value_or(dynamicExtent)
             : dynamicExtent;
}

int64_t productOf(ArrayRef<int64_t> extents) {
  int64_t product = 1;
  for (int64_t extent : extents)
    product = multiplyExtents(product, extent);
  return product;
}

absl::StatusOr<Extents> broadcastShapes(ArrayRef<int64_t> a,
                                        ArrayRef<int64_t> b) {
  bool aIsLonger = a.size() >= b.size();
  Extents shape(aIsLonger ? a : b);
  for (auto [extent, other] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(aIsLonger ? b : a))) {
    if (other == 1)
      continue;
    if (extent != 1 && !mayEqual(extent, other))
      return invalid("shapes {} and {} do not broadcast; expected equal "
                     "extents, or 1, along each axis",
                     spellShape(a), spellShape(b));
    extent = extent == 1 ? other : eitherExtent(extent, other);
  }
  return shape;
}

absl::StatusOr<Extents> resolveReshape(ArrayRef<int64_t> input,
                                       ArrayRef<int64_t> requested,
                                       Opset opset) {
  if (llvm::count(requested, -1) > 1 ||
      llvm::any_of(requested, [](int64_t extent) {
        return isKnown(extent) && extent < -1;
      }))
    return invalid("shape is {}; expected at most one -1 and nothing below it",
                   spellShape(requested));
  if (opset < Opset::ios17 && llvm::is_contained(requested, 0) &&
      input.size() != requested.size())
    return invalid("shape {} has a 0 but not the rank of {}; expected equal "
                   "ranks before ios17",
                   spellShape(requested), spellShape(input));

  // A dynamic extent that is copied cancels from both counts.
  Extents shape(requested);
  Extents from(input);
  Extents to(requested);
  for (size_t back = 1; back <= shape.size(); ++back) {
    size_t axis = shape.size() - back;
    if (shape[axis] != 0)
      continue;
    shape[axis] = to[axis] =
        back <= input.size() ? input[input.size() - back] : 1;
    if (!isKnown(shape[axis]))
      to[axis] = from[input.size() - back] = 1;
  }
  llvm::erase(to, -1);
  int64_t count = productOf(from);
  int64_t given = productOf(to);
  auto *rest = llvm::find(shape, -1);
  bool overflows = !isKnown(given) && llvm::all_of(to, isKnown);
  if (overflows || (rest == shape.end() ? !mayEqual(count, given)
                                        : !mayDivide(given, count)))
    return invalid(
        "cannot reshape {} to {}; expected the same number of elements",
        spellShape(input), spellShape(requested));
  if (rest != shape.end())
    *rest = divideExtent(count, given);
  return shape;
}

Extents sortedAxes(const std::optional<Extents> &axes, int64_t rank) {
  if (!axes)
    return llvm::to_vector(llvm::seq(rank));
  Extents sorted = llvm::map_to_vector(
      *axes, [&](int64_t axis) { return positiveAxis(axis, rank); });
  llvm::sort(sorted);
  return sorted;
}

Extents reducedShape(ArrayRef<int64_t> shape, ArrayRef<int64_t> axes,
                     bool keepDims) {
  Extents reduced;
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis)))
      reduced.push_back(extent);
    else if (keepDims)
      reduced.push_back(1);
  }
  return reduced;
}

std::optional<int64_t> einsumRank(StringRef equation) {
  // Renames the letters in the order of their first use.
  std::string letters;
  std::string renamed;
  for (char symbol : equation) {
    if (llvm::isAlpha(symbol)) {
      if (!llvm::is_contained(letters, symbol))
        letters += symbol;
      renamed += static_cast<char>('A' + letters.find(symbol));
    } else if (symbol != ' ') {
      renamed += symbol;
    }
  }
  return llvm::StringSwitch<std::optional<int64_t>>(renamed)
      .Case("ABCD,ADCE->ABCE", 4)
      .Case("ABC,CBD->ABD", 3)
      .Default(std::nullopt);
}

int64_t scaleExtent(int64_t extent, double factor) {
  // The product is rounded to fp32 first, so 10 * 1.3f is 13 and not 12.
  float scaled =
      std::floor(static_cast<float>(extent) * static_cast<float>(factor));
  return isKnown(extent) && scaled >= 0 && scaled < 0x1p62F
             ? static_cast<int64_t>(scaled)
             : dynamicExtent;
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

/// The `count` elements of an integer parameter, each `fallback` without it.
static absl::StatusOr<Extents> readPerAxis(Operation *op, StringRef param,
                                           size_t count, int64_t fallback,
                                           int64_t least) {
  Value value = argumentOf(op, param);
  Extents values = matchInts(value).value_or(
      Extents(count, value ? dynamicExtent : fallback));
  if (values.size() != count)
    return invalid("{} is {}; expected {} element{}", param, spellShape(values),
                   count, count == 1 ? "" : "s");
  if (llvm::any_of(values, [&](int64_t v) { return isKnown(v) && v < least; }))
    return invalid("{} is {}; expected elements of {} or more", param,
                   spellShape(values), least);
  return values;
}

static absl::StatusOr<PadType> readPadType(Operation *op) {
  Value value = argumentOf(op, "pad_type");
  StringRef name = value ? matchString(value).value_or("") : "valid";
  auto type = llvm::StringSwitch<std::optional<PadType>>(name)
                  .CaseLower("valid", PadType::Valid)
                  .CaseLower("custom", PadType::Custom)
                  .CaseLower("same", PadType::Same)
                  .CaseLower("same_lower", PadType::SameLower)
                  .Default(std::nullopt);
  if (!type)
    return invalid(
        "pad_type is \"{}\"; expected one of valid, custom, same, same_lower",
        name);
  return *type;
}

static int64_t subtractExtents(int64_t a, int64_t b) {
  return addExtents(a, multiplyExtents(b, -1));
}

static bool isSame(PadType type) {
  return type == PadType::Same || type == PadType::SameLower;
}

/// Shares the padding of `same` between the two ends.
static void splitPadding(WindowAxis &axis, int64_t total, PadType type) {
  if (isKnown(total))
    total = std::max<int64_t>(total, 0);
  axis.padBefore =
      divideExtent(addExtents(total, type == PadType::SameLower), 2);
  axis.padAfter = subtractExtents(total, axis.padBefore);
}

/// The extent that `count` windows cover.
static int64_t coverage(const WindowAxis &axis, int64_t count) {
  return addExtents(multiplyExtents(addExtents(count, -1), axis.stride),
                    axis.span());
}

static void placeWindows(WindowAxis &axis, PadType type, bool ceilMode) {
  int64_t almostStride = addExtents(axis.stride, -1);
  if (isSame(type)) {
    axis.output =
        divideExtent(addExtents(axis.input, almostStride), axis.stride);
    splitPadding(axis,
                 axis.stride == 1
                     ? addExtents(axis.span(), -1)
                     : subtractExtents(coverage(axis, axis.output), axis.input),
                 type);
    return;
  }
  int64_t padding = addExtents(axis.padBefore, axis.padAfter);
  int64_t room = subtractExtents(addExtents(axis.input, padding), axis.span());
  if (ceilMode)
    room = addExtents(room, almostStride);
  axis.output =
      isNegative(room) ? 0 : addExtents(divideExtent(room, axis.stride), 1);
  if (ceilMode && isKnown(axis.output) && axis.output > 0 && padding > 0 &&
      (axis.output - 1) * axis.stride >= axis.input + axis.padBefore)
    --axis.output;
}

static void placeTransposedWindows(WindowAxis &axis, PadType type,
                                   std::optional<int64_t> output) {
  int64_t full = coverage(axis, axis.input);
  if (isSame(type)) {
    axis.output = output.value_or(multiplyExtents(axis.input, axis.stride));
    splitPadding(axis,
                 output ? subtractExtents(full, *output)
                        : subtractExtents(axis.span(), axis.stride),
                 type);
  } else {
    axis.output = output.value_or(
        subtractExtents(full, addExtents(axis.padBefore, axis.padAfter)));
  }
  int64_t after =
      subtractExtents(full, addExtents(axis.output, axis.padBefore));
  if (output || isKnown(after))
    axis.padAfter = after;
}

static absl::StatusOr<Extents> readKernel(Operation *op, size_t count,
                                          ArrayRef<int64_t> weight) {
  Value value = argumentOf(op, "weight");
  if (!value)
    return readPerAxis(op, "kernel_sizes", count, 1, 1);
  if (weight.empty())
    weight = shapeOf(value);
  if (weight.size() != count + 2 || llvm::is_contained(weight.drop_front(2), 0))
    return invalid(
        "weight has shape {}; expected rank {} and a kernel that is not empty",
        spellShape(weight), count + 2);
  return Extents(weight.drop_front(2));
}

absl::StatusOr<Window> resolveWindow(Operation *op, ArrayRef<int64_t> input,
                                     ArrayRef<int64_t> weight) {
  if (input.size() < 3)
    return invalid("x has shape {}; expected rank 3 or more",
                   spellShape(input));
  size_t count = input.size() - 2;
  absl::StatusOr<PadType> type = readPadType(op);
  MIL_RETURN_IF_ERROR(type.status());
  absl::StatusOr<Extents> kernel = readKernel(op, count, weight);
  absl::StatusOr<Extents> strides = readPerAxis(op, "strides", count, 1, 1);
  absl::StatusOr<Extents> dilations = readPerAxis(op, "dilations", count, 1, 1);
  absl::StatusOr<Extents> outputs =
      readPerAxis(op, "output_shape", count + 2, 0, 0);
  absl::StatusOr<Extents> pad = *type == PadType::Custom
                                    ? readPerAxis(op, "pad", 2 * count, 0, 0)
                                    : Extents(2 * count);
  for (const auto *read : {&kernel, &strides, &dilations, &outputs, &pad})
    MIL_RETURN_IF_ERROR(read->status());

  Window window{
      *type, matchBool(argumentOf(op, "ceil_mode")).value_or(false), {}};
  for (size_t i = 0; i < count; ++i) {
    WindowAxis axis{.input = input[i + 2],
                    .kernel = (*kernel)[i],
                    .stride = (*strides)[i],
                    .dilation = (*dilations)[i],
                    .padBefore = (*pad)[2 * i],
                    .padAfter = (*pad)[2 * i + 1]};
    if (auto transposed = dyn_cast<ConvTransposeOp>(op))
      placeTransposedWindows(axis, *type,
                             transposed.getOutputShape()
                                 ? std::optional((*outputs)[i + 2])
                                 : std::nullopt);
    else
      placeWindows(axis, *type, window.ceilMode);
    if (isKnown(axis.output) && axis.output < 1)
      return invalid("a kernel of {} gives no output along axis {} of {}; "
                     "expected at least one",
                     spellShape(*kernel), i + 2, spellShape(input));
    window.axes.push_back(axis);
  }
  return window;
}

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

SliceAxis resolvePythonSlice(int64_t extent, std::optional<int64_t> begin,
                             std::optional<int64_t> end, int64_t stride) {
  if (!isKnown(stride))
    return {dynamicExtent, dynamicExtent, stride};
  bool forward = stride > 0;
  int64_t lowest = forward ? 0 : -1;
  int64_t highest = addExtents(extent, lowest);
  auto place = [&](std::optional<int64_t> bound, int64_t omitted) {
    if (!bound)
      return omitted;
    if (forward && *bound == 0)
      return *bound;
    if (!isKnown(*bound) || !isKnown(extent))
      return dynamicExtent;
    return std::clamp(*bound < 0 ? *bound + extent : *bound, lowest, highest);
  };
  int64_t first = place(begin, forward ? lowest : highest);
  int64_t stop = place(end, forward ? highest : lowest);
  if (!isKnown(first) || !isKnown(stop))
    return {first, dynamicExtent, stride};
  int64_t distance = forward ? stop - first : first - stop;
  // An empty slice starts at 0, so that its offset is always valid.
  if (distance <= 0)
    return {0, 0, stride};
  return {first, (distance - 1) / std::abs(stride) + 1, stride};
}

/// `size` elements from `begin`, all of which must exist.
static absl::StatusOr<SliceAxis> resolveExactSlice(ArrayRef<int64_t> input,
                                                   size_t axis, int64_t begin,
                                                   int64_t size) {
  int64_t extent = input[axis];
  int64_t first = isNegative(begin) ? addExtents(begin, extent) : begin;
  int64_t count = size == -1 ? subtractExtents(extent, first) : size;
  int64_t stop = addExtents(eitherExtent(first, 0), eitherExtent(count, 0));
  if (isNegative(first) || isNegative(count) ||
      isNegative(subtractExtents(extent, stop)))
    return invalid("a slice of size {} at {} leaves axis {} of {}; expected it "
                   "to lie inside",
                   spellShape(size), spellShape(begin), axis,
                   spellShape(input));
  return SliceAxis{first, count};
}

absl::StatusOr<Slice> resolveSlice(Operation *op, ArrayRef<int64_t> input,
                                   ArrayRef<int64_t> begin,
                                   ArrayRef<int64_t> endOrSize) {
  size_t rank = input.size();
  bool bySize = isa<SliceBySizeOp>(op);
  if (begin.size() != rank || endOrSize.size() != rank)
    return invalid(
        "begin has {} elements and {} has {}; expected one for each axis of {}",
        begin.size(), bySize ? "size" : "end", endOrSize.size(),
        spellShape(input));
  absl::StatusOr<Extents> strides =
      readPerAxis(op, "stride", rank, 1, INT32_MIN);
  absl::StatusOr<Extents> noBegin = readPerAxis(op, "begin_mask", rank, 0, -1);
  absl::StatusOr<Extents> noEnd = readPerAxis(op, "end_mask", rank, 0, -1);
  absl::StatusOr<Extents> squeeze =
      readPerAxis(op, "squeeze_mask", rank, 0, -1);
  for (const auto *read : {&strides, &noBegin, &noEnd, &squeeze})
    MIL_RETURN_IF_ERROR(read->status());
  for (const auto *mask : {&noBegin, &noEnd, &squeeze})
    if (!llvm::all_of(**mask, isKnown))
      return invalid("a mask has no readable value; expected a constant");

  Slice slice;
  for (size_t i = 0; i < rank; ++i) {
    auto first = (*noBegin)[i] ? std::nullopt : std::optional(begin[i]);
    auto end = (*noEnd)[i] ? std::nullopt : std::optional(endOrSize[i]);
    if (bySize || (*squeeze)[i]) {
      absl::StatusOr<SliceAxis> axis = resolveExactSlice(
          input, i, first.value_or(0), bySize ? endOrSize[i] : 1);
      MIL_RETURN_IF_ERROR(axis.status());
      axis->squeezed = !bySize;
      slice.push_back(*axis);
    } else if ((*strides)[i] == 0) {
      return invalid("stride is {}; expected no 0", spellShape(*strides));
    } else {
      slice.push_back(resolvePythonSlice(input[i], first, end, (*strides)[i]));
    }
  }
  return slice;
}

absl::StatusOr<Slice> resolveSlice(Operation *op) {
  ArrayRef<int64_t> input = shapeOf(argumentOf(op, "x"));
  auto read = [&](StringRef param) {
    return matchPartialInts(argumentOf(op, param))
        .value_or(Extents(input.size(), dynamicExtent));
  };
  return resolveSlice(op, input, read("begin"),
                      read(isa<SliceBySizeOp>(op) ? "size" : "end"));
}

Extents slicedShape(const Slice &slice) {
  Extents shape;
  for (const SliceAxis &axis : slice)
    if (!axis.squeezed)
      shape.push_back(axis.size);
  return shape;
}

} // namespace mil
