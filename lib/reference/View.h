//===- View.h - Strided windows on tensors --------------------------------===//
//
// The ops that move elements describe what they read or write as a view, so
// that one copy loop serves them all.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_REFERENCE_VIEW_H
#define MIL_LIB_REFERENCE_VIEW_H

#include "lib/tensor/Tensor.h"
#include "llvm/ADT/ArrayRef.h"

namespace mil::reference {

/// The product of the extents from `begin` up to `end`.
int64_t volume(const Shape &shape, int64_t begin, int64_t end);
inline int64_t volume(const Shape &shape, int64_t begin) {
  return volume(shape, begin, static_cast<int64_t>(shape.size()));
}

/// Extents `begin` up to `end`.
inline Shape subShape(const Shape &shape, int64_t begin, int64_t end) {
  return {shape.begin() + begin, shape.begin() + end};
}
inline Shape subShape(const Shape &shape, int64_t begin) {
  return {shape.begin() + begin, shape.end()};
}
Shape joinShapes(llvm::ArrayRef<Shape> parts);
inline Shape withExtent(Shape shape, int64_t axis, int64_t extent) {
  shape[axis] = extent;
  return shape;
}

struct View {
  /// The whole tensor.
  View(Tensor tensor);

  /// `count` elements along `axis`, from `begin` and `step` apart.
  View slice(int64_t axis, int64_t begin, int64_t count,
             int64_t step = 1) const;
  /// Axis `i` becomes this view's axis `order[i]`.
  View permute(const Shape &order) const;
  /// Repeats axes of extent 1, and adds leading axes.
  View broadcast(const Shape &target) const;

  /// Writes the elements of `source`, which has the same shape.
  void assign(const View &source) const;
  /// The elements as a dense tensor, shared if the view is all of one.
  Tensor dense() const;

  Tensor tensor;
  Shape shape;
  Shape strides;
  int64_t offset = 0;
};

/// Copies `count` consecutive elements between tensors of one element type.
void copyElements(const Tensor &to, int64_t toIndex, const Tensor &from,
                  int64_t fromIndex, int64_t count);

/// The slices of `x` along `axis` at `indices`, which are in range.
Tensor take(const Tensor &x, int64_t axis, const Shape &indices);

/// The element type that holds them all: fp32 if fp16 values are held both
/// ways.
DType commonType(llvm::ArrayRef<Tensor> tensors);

/// Sees a tensor as a matrix with one row for each slice along some axes.
class Rows {
public:
  /// `axes` are in rising order.
  Rows(const Shape &shape, const Shape &axes);

  int64_t count() const { return volume(shape, 0, kept); }
  int64_t length() const { return volume(shape, kept); }

  /// A tensor of the original shape, as the matrix.
  Tensor matrix(const Tensor &x) const;
  /// Undoes `matrix`. Rows along one axis may have changed their length.
  Tensor restore(const Tensor &matrix) const;
  /// The shape with one element for each row.
  Shape reducedShape(bool keepDims) const;

private:
  /// The other axes, then the rows' axes, and the extents in that order.
  Shape order;
  Shape shape;
  int64_t kept;
};

/// Row `row` of a matrix.
template <typename T>
absl::Span<T> rowOf(const Tensor &matrix, int64_t row) {
  int64_t length = matrix.shape().back();
  return {matrix.as<T>().data() + row * length, static_cast<size_t>(length)};
}

} // namespace mil::reference

#endif // MIL_LIB_REFERENCE_VIEW_H
