//===- Grid.h - The numbers that a compressed weight can hold -------------===//

#ifndef MIL_LIB_COMPRESSION_GRID_H
#define MIL_LIB_COMPRESSION_GRID_H

#include "lib/compression/Matrix.h"
#include "lib/compression/Setting.h"

namespace mil {

/// Palettes or scales for a weight with a row for each input and a column for
/// each output.
class Grid {
public:
  /// Fits `values`, where each squared error counts as much as its `costs`.
  /// `taps` neighbouring rows make one input channel, and `type` holds the
  /// entries and scales.
  Grid(Algebra &algebra, const Setting &setting, DType type, int64_t taps,
       const Matrix &values, const Matrix &costs);

  /// Rounds `count` numbers of a row, from the column `first` on.
  void round(int64_t row, int64_t first, int64_t count, const float *wanted,
             float *stored, uint8_t *codes) const;

  /// All but the codes and the error.
  Rounded tables() const;

private:
  void fitChannelScales(const Matrix &values);
  void fitPalette(int64_t group, const Matrix &values, const Matrix &costs);
  void fitBlock(int64_t block, int64_t first, const Matrix &values,
                const Matrix &costs);
  float storable(double number) const;

  Setting setting;
  DType type;
  int64_t groupSize, blockRows;
  float lowest, highest;
  /// A row for each group: its entries, and the midpoint below each.
  Matrix entries, bounds;
  /// A row for each block, and a column for each output.
  Matrix scales, inverses, zeroPoints;
};

} // namespace mil

#endif // MIL_LIB_COMPRESSION_GRID_H
