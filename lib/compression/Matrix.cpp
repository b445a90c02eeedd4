//===- Matrix.cpp - Dense algebra on borrowed products --------------------===//

#include "lib/compression/Matrix.h"

#include <algorithm>
#include <cmath>

namespace mil {

/// Rows that are settled one by one, between two products.
constexpr int64_t blockRows = 64;

Matrix transposed(const MatrixBlock &block) {
  Matrix result(block.columns, block.rows);
  transpose(block[0], block.stride, block.rows, block.columns, result[0],
            block.rows);
  return result;
}

float dot(const float *a, const float *b, int64_t count) {
  // Separate sums let the loop vectorise without reordering any of them.
  constexpr int64_t lanes = 16;
  float sums[lanes] = {}, total = 0;
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes)
    for (int64_t lane = 0; lane < lanes; ++lane)
      sums[lane] += a[i + lane] * b[i + lane];
  for (; i < count; ++i)
    total += a[i] * b[i];
  for (float sum : sums)
    total += sum;
  return total;
}

void addScaled(float *to, const float *from, float factor, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    to[i] += factor * from[i];
}

bool factorize(Algebra &algebra, const Matrix &matrix) {
  int64_t size = matrix.rows();
  for (int64_t begin = 0; begin < size; begin += blockRows) {
    int64_t count = std::min(blockRows, size - begin), width = size - begin;
    if (begin > 0) {
      Matrix known =
          algebra.multiply(transposed(matrix.block(0, begin, begin, count)),
                           matrix.block(0, begin, begin, width));
      for (int64_t row = 0; row < count; ++row)
        addScaled(matrix[begin + row] + begin, known[row], -1, width);
    }
    for (int64_t row = begin; row < begin + count; ++row) {
      float *rest = matrix[row] + row;
      for (int64_t above = begin; above < row; ++above)
        addScaled(rest, matrix[above] + row, -matrix[above][row], size - row);
      if (!(rest[0] > 0 && std::isfinite(rest[0])))
        return false;
      float inverse = 1 / std::sqrt(rest[0]);
      for (int64_t i = 0; i < size - row; ++i)
        rest[i] *= inverse;
    }
  }
  return true;
}

using Strip = float[substitutionWidth];

/// `sums += factors * rows`, with the sums in registers.
static void addProducts(Strip &sums, const float *factors, const Strip *rows,
                        int64_t count) {
  constexpr int64_t lanes = 32;
  for (int64_t first = 0; first < substitutionWidth; first += lanes) {
    float held[lanes];
    std::copy_n(sums + first, lanes, held);
    for (int64_t row = 0; row < count; ++row)
#pragma GCC unroll 32
      for (int64_t lane = 0; lane < lanes; ++lane)
        held[lane] += factors[row] * rows[row][first + lane];
    std::copy_n(held, lanes, sums + first);
  }
}

void substitute(Algebra &algebra, const Matrix &matrix, Triangle triangle,
                const Matrix &unknowns, Substitution choose) {
  int64_t size = matrix.rows(), columns = unknowns.columns();
  bool upwards = triangle == Triangle::Upper;
  for (int64_t done = 0; done < size; done += blockRows) {
    int64_t count = std::min(blockRows, size - done);
    int64_t begin = upwards ? size - done - count : done;
    int64_t firstDone = upwards ? size - done : 0;
    Matrix known =
        done == 0
            ? Matrix(count, columns)
            : algebra.multiply(matrix.block(begin, count, firstDone, done),
                               unknowns.block(firstDone, done, 0, columns));
    auto settle = [&](int64_t strip) {
      int64_t first = strip * substitutionWidth;
      int64_t width = std::min(substitutionWidth, columns - first);
      Strip chosen[blockRows] = {}, sums = {};
      for (int64_t step = 0; step < count; ++step) {
        int64_t row = upwards ? count - 1 - step : step;
        int64_t from = upwards ? row + 1 : 0;
        std::copy_n(known[row] + first, width, sums);
        addProducts(sums, matrix[begin + row] + begin + from, chosen + from,
                    step);
        choose(begin + row, first, width, sums, chosen[row]);
        std::copy_n(chosen[row], width, unknowns[begin + row] + first);
      }
    };
    algebra.forEach((columns + substitutionWidth - 1) / substitutionWidth,
                    settle);
  }
}

void solve(Algebra &algebra, const Matrix &matrix, Triangle triangle,
           const Matrix &sides) {
  substitute(algebra, matrix, triangle, sides,
             [&](int64_t row, int64_t first, int64_t count, const float *known,
                 float *chosen) {
               float inverse = 1 / matrix[row][row];
               const float *side = sides[row] + first;
               for (int64_t i = 0; i < count; ++i)
                 chosen[i] = (side[i] - known[i]) * inverse;
             });
}

} // namespace mil
