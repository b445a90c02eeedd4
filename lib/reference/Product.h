//===- Product.h - The matrix product behind every contraction ------------===//

#ifndef MIL_LIB_REFERENCE_PRODUCT_H
#define MIL_LIB_REFERENCE_PRODUCT_H

#include <cstdint>

namespace mil::reference {

/// A strided matrix in someone else's memory.
template <typename T>
struct Matrix {
  /// Dense and row-major.
  static Matrix dense(T *data, int64_t rows, int64_t columns) {
    return {data, rows, columns, columns, 1};
  }
  Matrix transposed() const {
    return {data, columns, rows, columnStride, rowStride};
  }
  T &at(int64_t row, int64_t column) const {
    return data[row * rowStride + column * columnStride];
  }

  T *data;
  int64_t rows;
  int64_t columns;
  int64_t rowStride;
  int64_t columnStride;
};

/// `c += a * b`
void addProduct(Matrix<float> c, Matrix<float> a, Matrix<float> b);
void addProduct(Matrix<int32_t> c, Matrix<int32_t> a, Matrix<int32_t> b);

} // namespace mil::reference

#endif // MIL_LIB_REFERENCE_PRODUCT_H
