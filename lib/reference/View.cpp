//===- View.cpp - Strided windows on tensors ------------------------------===//

#include "lib/reference/View.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <cstring>

namespace mil::reference {

int64_t volume(const Shape &shape, int64_t begin, int64_t end) {
  return elementCount(absl::MakeSpan(shape).subspan(begin, end - begin));
}

Shape joinShapes(llvm::ArrayRef<Shape> parts) {
  Shape joined;
  for (const Shape &part : parts)
    llvm::append_range(joined, part);
  return joined;
}

View::View(Tensor whole)
    : tensor(std::move(whole)), shape(tensor.shape()), strides(shape.size()) {
  int64_t stride = 1;
  for (int64_t axis = tensor.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
}

View View::slice(int64_t axis, int64_t begin, int64_t count,
                 int64_t step) const {
  View view = *this;
  view.offset += begin * strides[axis];
  view.shape[axis] = count;
  view.strides[axis] *= count > 1 ? step : 1;
  return view;
}

View View::permute(const Shape &order) const {
  View view = *this;
  for (auto [axis, source] : llvm::enumerate(order)) {
    view.shape[axis] = shape[source];
    view.strides[axis] = strides[source];
  }
  return view;
}

View View::broadcast(const Shape &target) const {
  View view = *this;
  view.shape = target;
  view.strides.assign(target.size(), 0);
  size_t added = target.size() - shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis)
    view.strides[added + axis] = shape[axis] == 1 ? 0 : strides[axis];
  return view;
}

namespace {
/// One loop of a copy.
struct Loop {
  int64_t count;
  int64_t toStride;
  int64_t fromStride;
};
} // namespace

/// The fewest loops that walk both views, outermost first; at least one.
static llvm::SmallVector<Loop> loopsOf(const View &to, const View &from) {
  llvm::SmallVector<Loop> loops;
  for (auto [count, toStride, fromStride] :
       llvm::zip(to.shape, to.strides, from.strides)) {
    if (count == 1)
      continue;
    if (!loops.empty() && loops.back().toStride == count * toStride &&
        loops.back().fromStride == count * fromStride)
      loops.back() = {loops.back().count * count, toStride, fromStride};
    else
      loops.push_back({count, toStride, fromStride});
  }
  if (loops.empty())
    loops.push_back({1, 1, 1});
  return loops;
}

template <typename T>
static void copyLoops(T *to, const T *from, llvm::ArrayRef<Loop> loops) {
  Loop loop = loops.front();
  if (loops.size() > 1) {
    for (int64_t i = 0; i < loop.count; ++i)
      copyLoops(to + i * loop.toStride, from + i * loop.fromStride,
                loops.drop_front());
  } else if (loop.toStride == 1 && loop.fromStride == 1) {
    std::copy_n(from, loop.count, to);
  } else if (loop.toStride == 1 && loop.fromStride == 0) {
    std::fill_n(to, loop.count, *from);
  } else {
    for (int64_t i = 0; i < loop.count; ++i)
      to[i * loop.toStride] = from[i * loop.fromStride];
  }
}

/// Calls `visit` with a value of a C++ type that stores one element. No op
/// moves sub-byte elements.
template <typename Visitor>
static void withStorageType(DType type, Visitor visit) {
  switch (bitWidth(type)) {
  case 0:
    return visit(std::string());
  case 8:
    return visit(uint8_t());
  case 16:
    return visit(uint16_t());
  case 32:
    return visit(uint32_t());
  case 64:
    return visit(uint64_t());
  default:
    llvm_unreachable("sub-byte elements are widened before they are moved");
  }
}

void View::assign(const View &source) const {
  if (llvm::is_contained(shape, 0))
    return;
  Tensor from = source.tensor.cast(tensor.dtype());
  withStorageType(tensor.dtype(), [&]<typename T>(const T &) {
    copyLoops(tensor.as<T>().data() + offset,
              from.as<T>().data() + source.offset, loopsOf(*this, source));
  });
}

Tensor View::dense() const {
  if (llvm::SmallVector<Loop> loops = loopsOf(*this, *this);
      offset == 0 && loops.size() == 1 && loops[0].fromStride == 1 &&
      loops[0].count == tensor.size())
    return tensor.reshaped(shape);
  Tensor copy(tensor.dtype(), shape);
  View(copy).assign(*this);
  return copy;
}

void copyElements(const Tensor &to, int64_t toIndex, const Tensor &from,
                  int64_t fromIndex, int64_t count) {
  withStorageType(to.dtype(), [&]<typename T>(const T &) {
    std::copy_n(from.as<T>().data() + fromIndex, count,
                to.as<T>().data() + toIndex);
  });
}

Tensor take(const Tensor &x, int64_t axis, const Shape &indices) {
  auto count = static_cast<int64_t>(indices.size());
  Tensor y(x.dtype(), withExtent(x.shape(), axis, count));
  int64_t inner = volume(x.shape(), axis + 1);
  for (int64_t outer = 0, next = 0; next < y.size(); ++outer) {
    for (int64_t index : indices) {
      copyElements(y, next, x, (outer * x.shape()[axis] + index) * inner,
                   inner);
      next += inner;
    }
  }
  return y;
}

DType commonType(llvm::ArrayRef<Tensor> tensors) {
  DType widest = tensors.front().dtype();
  for (const Tensor &tensor : tensors)
    if (bitWidth(tensor.dtype()) > bitWidth(widest))
      widest = tensor.dtype();
  return widest;
}

Rows::Rows(const Shape &original, const Shape &axes) {
  for (int64_t axis = 0; axis < std::ssize(original); ++axis)
    if (!llvm::is_contained(axes, axis))
      order.push_back(axis);
  kept = std::ssize(order);
  llvm::append_range(order, axes);
  for (int64_t axis : order)
    shape.push_back(original[axis]);
}

Tensor Rows::matrix(const Tensor &x) const {
  return View(x).permute(order).dense().reshaped({count(), length()});
}

Tensor Rows::restore(const Tensor &matrix) const {
  Shape permuted = shape;
  if (kept + 1 == std::ssize(shape))
    permuted.back() = matrix.shape().back();
  Shape inverse(order.size());
  for (auto [position, axis] : llvm::enumerate(order))
    inverse[axis] = static_cast<int64_t>(position);
  return View(matrix.reshaped(permuted)).permute(inverse).dense();
}

Shape Rows::reducedShape(bool keepDims) const {
  if (!keepDims)
    return subShape(shape, 0, kept);
  Shape reduced(shape.size(), 1);
  for (int64_t position = 0; position < kept; ++position)
    reduced[order[position]] = shape[position];
  return reduced;
}

} // namespace mil::reference
