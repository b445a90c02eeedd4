//===- Product.cpp - The matrix product behind every contraction ----------===//
//
// The three loops of the definition, cut into tiles that the compiler
// vectorises, since real models take trillions of operations.
//
//===----------------------------------------------------------------------===//

#include "lib/reference/Product.h"

#include "lib/support/Interrupt.h"

#include <algorithm>

// Lets one binary use the vector units of whichever machine runs it.
#if defined(__x86_64__) && defined(__GLIBC__)
#define MIL_FOR_EACH_CPU                                                       \
  __attribute__((target_clones("avx512f", "fma", "default")))
#else
#define MIL_FOR_EACH_CPU
#endif

namespace mil::reference {

constexpr int64_t tileRows = 4;
constexpr int64_t tileColumns = 32;
/// A panel of this depth stays in the first-level cache. Summing in pieces also
/// keeps the rounding error of long sums small.
constexpr int64_t panelDepth = 192;

using TileRow = float __attribute__((vector_size(tileColumns * sizeof(float))));

/// `c += a * panel`, where `c` is at most one tile wide.
MIL_FOR_EACH_CPU
static void addPanelProduct(const Matrix<float> &c, const Matrix<float> &a,
                            const TileRow *panel) {
  for (int64_t top = 0; top < c.rows; top += tileRows) {
    // The last tile repeats a row where it has too few.
    const float *rows[tileRows];
    for (int64_t i = 0; i < tileRows; ++i)
      rows[i] = &a.at(std::min(top + i, c.rows - 1), 0);

    TileRow sums[tileRows] = {};
    for (int64_t k = 0; k < a.columns; ++k)
      for (int64_t i = 0; i < tileRows; ++i)
        sums[i] += rows[i][k * a.columnStride] * panel[k];

    float tile[tileRows][tileColumns];
    __builtin_memcpy(tile, sums, sizeof(tile));
    for (int64_t i = 0; i < std::min(tileRows, c.rows - top); ++i) {
      float *row = &c.at(top + i, 0);
      for (int64_t j = 0; j < c.columns; ++j)
        row[j * c.columnStride] += tile[i][j];
    }
  }
}

void addProduct(Matrix<float> c, Matrix<float> a, Matrix<float> b) {
  // A narrow product would leave most of each tile empty.
  if (c.columns < tileColumns && c.rows > c.columns)
    return addProduct(c.transposed(), b.transposed(), a.transposed());

  TileRow panel[panelDepth];
  for (int64_t k = 0; k < b.rows; k += panelDepth) {
    int64_t depth = std::min(panelDepth, b.rows - k);
    for (int64_t left = 0; left < c.columns && !isInterrupted();
         left += tileColumns) {
      int64_t width = std::min(tileColumns, c.columns - left);
      if (width < tileColumns)
        std::fill_n(panel, depth, TileRow{});
      for (int64_t j = 0; j < width; ++j)
        for (int64_t i = 0; i < depth; ++i)
          reinterpret_cast<float *>(panel + i)[j] = b.at(k + i, left + j);
      addPanelProduct(
          {&c.at(0, left), c.rows, width, c.rowStride, c.columnStride},
          {&a.at(0, k), a.rows, depth, a.rowStride, a.columnStride}, panel);
    }
  }
}

void addProduct(Matrix<int32_t> c, Matrix<int32_t> a, Matrix<int32_t> b) {
  for (int64_t i = 0; i < c.rows && !isInterrupted(); ++i)
    for (int64_t j = 0; j < c.columns; ++j)
      for (int64_t k = 0; k < a.columns; ++k)
        c.at(i, j) =
            static_cast<int32_t>(c.at(i, j) + int64_t{a.at(i, k)} * b.at(k, j));
}

} // namespace mil::reference
