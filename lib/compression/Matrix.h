//===- Matrix.h - Dense algebra on borrowed products ----------------------===//
//
// Nearly all the arithmetic of calibration is in matrix products, which the
// caller lends, so that they run at the speed of whatever CPU this is.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_COMPRESSION_MATRIX_H
#define MIL_LIB_COMPRESSION_MATRIX_H

#include "absl/functional/function_ref.h"
#include "lib/tensor/Tensor.h"

namespace mil {

/// A rectangle of a matrix that lives elsewhere.
struct MatrixBlock {
  /// The start of the whole row in which the block begins.
  const float *firstRow;
  int64_t stride;
  int64_t rows;
  int64_t firstColumn;
  int64_t columns;

  const float *operator[](int64_t row) const {
    return firstRow + row * stride + firstColumn;
  }
};

/// Row-major floats. Like a tensor, it is a handle: copies share their
/// elements.
class Matrix {
public:
  Matrix() = default;
  Matrix(int64_t rows, int64_t columns)
      : Matrix(Tensor(DType::Fp32, {rows, columns})) {}
  explicit Matrix(const Tensor &floats)
      : tensor(floats), height(floats.shape()[0]), width(floats.shape()[1]) {}

  explicit operator bool() const { return static_cast<bool>(tensor); }
  int64_t rows() const { return height; }
  int64_t columns() const { return width; }
  int64_t size() const { return height * width; }
  float *operator[](int64_t row) const {
    return tensor.as<float>().data() + row * width;
  }

  MatrixBlock block(int64_t firstRow, int64_t rows, int64_t firstColumn,
                    int64_t columns) const {
    return {(*this)[firstRow], width, rows, firstColumn, columns};
  }
  MatrixBlock top(int64_t rows) const { return block(0, rows, 0, width); }
  operator MatrixBlock() const { return top(height); }
  Matrix clone() const { return Matrix(tensor.clone()); }

private:
  Tensor tensor;
  int64_t height = 0;
  int64_t width = 0;
};

class Algebra {
public:
  virtual ~Algebra() = default;

  /// No extent is 0. After a failure, which the lender reports, it gives zeros.
  virtual Matrix multiply(const MatrixBlock &left,
                          const MatrixBlock &right) = 0;
  /// Calls `work` for each item, on any thread, unless it is interrupted.
  virtual void forEach(int64_t items,
                       absl::FunctionRef<void(int64_t)> work) = 0;
};

/// Writes `to[column][row]`, in tiles that stay in cache.
template <typename T>
void transpose(const T *from, int64_t fromStride, int64_t rows, int64_t columns,
               T *to, int64_t toStride) {
  constexpr int64_t tile = 8;
  for (int64_t top = 0; top < rows; top += tile) {
    int64_t bottom = std::min(top + tile, rows);
    for (int64_t column = 0; column < columns; ++column)
      for (int64_t row = top; row < bottom; ++row)
        to[column * toStride + row] = from[row * fromStride + column];
  }
}
Matrix transposed(const MatrixBlock &block);

float dot(const float *a, const float *b, int64_t count);
/// `to += factor * from`
void addScaled(float *to, const float *from, float factor, int64_t count);

/// Replaces the upper triangle of a symmetric matrix `A` with the `R` for which
/// `transpose(R) * R = A`. Fails if rounding makes it indefinite.
bool factorize(Algebra &algebra, const Matrix &matrix);

enum class Triangle : uint8_t { Lower, Upper };

/// Chooses `count` unknowns of one row, from the column `first` on. `known` is
/// the product of the triangle's row with the rows that are already chosen.
using Substitution =
    absl::FunctionRef<void(int64_t row, int64_t first, int64_t count,
                           const float *known, float *chosen)>;

/// The most columns that a `Substitution` is given at once. It starts at a
/// multiple of this, and calls for other columns may run at the same time.
constexpr int64_t substitutionWidth = 64;

/// Fills `unknowns` row by row: downwards for a lower triangle, else upwards.
void substitute(Algebra &algebra, const Matrix &matrix, Triangle triangle,
                const Matrix &unknowns, Substitution choose);
/// Replaces `B` with the `X` for which `matrix * X = B`.
void solve(Algebra &algebra, const Matrix &matrix, Triangle triangle,
           const Matrix &sides);

} // namespace mil

#endif // MIL_LIB_COMPRESSION_MATRIX_H
