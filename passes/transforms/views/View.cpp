//===- View.cpp - Tensors as strided views of other values ----------------===//

#include "passes/transforms/views/View.h"

#include "dialect/Types.h"
#include "dialect/extents/ExtentAnalysis.h"

using namespace mlir;

namespace mil {

View View::of(Value value) {
  View view;
  view.source = value;
  view.offsets.resize(rankOf(value));
  for (int64_t axis : llvm::seq(rankOf(value)))
    view.axes.push_back(view.whole(axis));
  return view;
}

View View::with(ExtentAnalysis *analysis) const {
  View result = *this;
  result.extents = analysis;
  return result;
}

int64_t View::extent(int64_t axis) const {
  int64_t product = 1;
  for (const Digit &digit : axes[axis])
    product = multiplyExtents(product, digit.size);
  return product;
}

AffineExpr View::symbolicExtent(ExtentAnalysis &analysis, int64_t axis) const {
  Exprs factors;
  for (const Digit &digit : axes[axis]) {
    if (isKnown(digit.size))
      factors.push_back(analysis.constant(digit.size));
    else if (digit.isBroadcast())
      return nullptr;
    else if (source)
      factors.push_back(analysis.extentOf(source, digit.axis));
    else
      factors.push_back(parts->views[0].symbolicExtent(analysis, digit.axis));
  }
  return analysis.product(factors);
}

Extents View::shape() const {
  Extents result;
  for (int64_t axis : llvm::seq(rank()))
    result.push_back(extent(axis));
  return result;
}

ArrayRef<int64_t> View::sourceShape() const {
  return source ? shapeOf(source) : ArrayRef(parts->shape);
}

Type View::elementType() const {
  return source ? elementTypeOf(source) : parts->views.front().elementType();
}

Operation *View::producer() const {
  return source ? source.getDefiningOp() : nullptr;
}

bool View::isBroadcast(int64_t axis) const {
  return llvm::all_of(axes[axis], [](const Digit &digit) {
    return digit.isBroadcast() || digit.size == 1;
  });
}

std::optional<int64_t> View::findAxis(int64_t sourceAxis) const {
  for (int64_t axis : llvm::reverse(llvm::seq(rank())))
    for (const Digit &digit : axes[axis])
      if (digit.axis == sourceAxis)
        return axis;
  return std::nullopt;
}

Digits View::whole(int64_t sourceAxis) const {
  return {Digit{sourceAxis, sourceShape()[sourceAxis], 1}};
}

View View::canonical() const {
  View result = *this;
  for (Digits &digits : result.axes) {
    Digits merged;
    for (const Digit &digit : digits) {
      if (digit.size == 1)
        continue;
      if (!merged.empty() && merged.back().axis == digit.axis &&
          isKnown(digit.size) && isKnown(merged.back().size) &&
          merged.back().stride == digit.stride * digit.size)
        merged.back() = {digit.axis, merged.back().size * digit.size,
                         digit.stride};
      else
        merged.push_back(digit);
    }
    digits = std::move(merged);
  }
  return result;
}

std::optional<View> View::split(int64_t axis, int64_t inner) const {
  View result = *this;
  Digits &outer = result.axes[axis];
  Digits taken;
  while (inner != 1) {
    if (outer.empty() || !isKnown(outer.back().size))
      return std::nullopt;
    Digit digit = outer.pop_back_val();
    if (inner % digit.size != 0) {
      if (digit.size % inner != 0)
        return std::nullopt;
      outer.push_back({digit.axis, digit.size / inner, digit.stride * inner});
      digit.size = inner;
    }
    taken.insert(taken.begin(), digit);
    inner /= digit.size;
  }
  result.axes.insert(result.axes.begin() + axis + 1, taken);
  return result;
}

View View::grouped(ArrayRef<Extents> groups) const {
  View result = *this;
  result.axes.assign(groups.size(), {});
  for (auto [digits, group] : llvm::zip(result.axes, groups))
    for (int64_t axis : group)
      llvm::append_range(digits, axes[axis]);
  return result.canonical();
}

View View::withoutBroadcast(int64_t count) const {
  View result = *this;
  for (int64_t axis : llvm::seq(count))
    if (isBroadcast(axis))
      result.axes[axis].clear();
  return result;
}

std::optional<View> View::onto(Value operand,
                               ArrayRef<int64_t> operandAxes) const {
  ArrayRef<int64_t> from = sourceShape(), to = shapeOf(operand);
  View result = *this;
  result.source = operand;
  result.offsets.assign(to.size(), 0);
  Extents targets(operandAxes);
  for (auto [axis, target] : llvm::enumerate(targets)) {
    if (target >= 0 && to[target] == from[axis])
      result.offsets[target] = offsets[axis];
    else if (target < 0 || to[target] == 1)
      target = Digit::broadcast;
    else // Only one of the two is dynamic, so either may be broadcast.
      return std::nullopt;
  }
  for (Digits &digits : result.axes)
    for (Digit &digit : digits)
      if (!digit.isBroadcast()) {
        digit.axis = targets[digit.axis];
        if (digit.isBroadcast())
          digit.stride = 0;
      }
  return result;
}

std::optional<View> View::onto(Value operand) const {
  int64_t missing = static_cast<int64_t>(offsets.size()) - rankOf(operand);
  return onto(operand, llvm::to_vector(llvm::seq(-missing, rankOf(operand))));
}

/// Row-major strides of the static axes alone; dynamic axes get 0.
static Extents staticStrides(ArrayRef<int64_t> shape) {
  Extents strides(shape.size());
  int64_t stride = 1;
  for (size_t axis : llvm::reverse(llvm::seq(shape.size())))
    if (isKnown(shape[axis])) {
      strides[axis] = stride;
      stride *= shape[axis];
    }
  return strides;
}

/// Appends the digits that take `size` steps of `stride` elements in `shape`.
static bool distribute(int64_t size, int64_t stride, ArrayRef<int64_t> shape,
                       ArrayRef<int64_t> strides, Digits &digits) {
  for (int64_t axis : llvm::seq<int64_t>(shape.size())) {
    if (!isKnown(shape[axis]) || stride < strides[axis] ||
        stride >= strides[axis] * shape[axis])
      continue;
    if (stride % strides[axis] != 0)
      return false;
    int64_t step = stride / strides[axis];
    if ((size - 1) * step >= shape[axis]) {
      int64_t inner = shape[axis] / step;
      if (shape[axis] % step != 0 || size % inner != 0 ||
          !distribute(size / inner, stride * inner, shape, strides, digits))
        return false;
      size = inner;
    }
    digits.push_back({axis, size, step});
    return true;
  }
  return false;
}

std::optional<View> View::reshapedSource(ArrayRef<int64_t> from,
                                         ArrayRef<int64_t> to) const {
  if (llvm::is_contained(from, 0))
    return std::nullopt;
  Extents fromStrides = staticStrides(from), toStrides = staticStrides(to);
  Extents dynamicAxes;
  for (auto [axis, extent] : llvm::enumerate(to))
    if (!isKnown(extent))
      dynamicAxes.push_back(static_cast<int64_t>(axis));

  // First all static axes become one, so that digits merge across them.
  View flat = *this;
  for (Digits &digits : flat.axes)
    for (Digit &digit : digits) {
      if (digit.isBroadcast())
        continue;
      if (isKnown(digit.size))
        digit = {0, digit.size, digit.stride * fromStrides[digit.axis]};
      else
        digit.axis = dynamicAxes[llvm::count(from.take_front(digit.axis),
                                             dynamicExtent)];
    }
  View result = flat.canonical();
  int64_t offset = 0;
  for (auto [position, stride] : llvm::zip(offsets, fromStrides))
    offset += position * stride;
  result.offsets.assign(to.size(), 0);
  for (auto [position, extent, stride] :
       llvm::zip(result.offsets, to, toStrides))
    if (isKnown(extent))
      position = offset / stride % extent;

  Extents last = result.offsets;
  for (Digits &digits : result.axes) {
    Digits spread;
    for (const Digit &digit : digits)
      if (digit.isBroadcast() || !isKnown(digit.size))
        spread.push_back(digit);
      else if (!distribute(digit.size, digit.stride, to, toStrides, spread))
        return std::nullopt;
    digits = std::move(spread);
    // A position must never carry into the next axis.
    for (const Digit &digit : digits)
      if (!digit.isBroadcast() && isKnown(digit.size) &&
          (last[digit.axis] += (digit.size - 1) * digit.stride) >=
              to[digit.axis])
        return std::nullopt;
  }
  return result;
}

bool View::operator==(const View &other) const {
  if (source != other.source || offsets != other.offsets ||
      scale != other.scale)
    return false;
  if (parts != other.parts &&
      (parts->axis != other.parts->axis || parts->views != other.parts->views))
    return false;
  return axes == other.axes || canonical().axes == other.canonical().axes;
}

} // namespace mil
