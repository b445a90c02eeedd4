//===- PackedWeights.h - Weights in the order that kernels read -----------===//
//
// A matrix of `depth` by `columns` is cut into strips, each as wide as one
// vector of fp32. A strip is read front to back: its palette, the scales and
// zero points of each block of its depth, then chunks of values or of codes.
// Compressed weights stay compressed; kernels/StripDecoder.cpp is the reader.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_RUNTIME_PACKEDWEIGHTS_H
#define MIL_LIB_RUNTIME_PACKEDWEIGHTS_H

#include "lib/tensor/Tensor.h"

#include <vector>

namespace mil::runtime {

struct StripFormat {
  enum class Lookup : uint8_t {
    /// The codes are integers.
    None,
    /// The palette is split into planes of bytes, looked up in registers.
    /// With several tables, each 16 bytes of a vector hold those of 4 lanes.
    Planes,
    /// The palette is fp32, with one table after another.
    Gather,
  };

  int lanes = 0;
  /// 16 or 32 for dense floats; 1, 2, 4, 6 or 8 for codes.
  int bits = 0;
  Lookup lookup = Lookup::None;
  int planes = 0;
  /// There is one for every `lanes / tables` lanes.
  int tables = 1;
  /// Values are `scale * (x - zero)` if there are blocks.
  int64_t blocks = 0, blockDepth = 0;
  /// Without a stored zero point, it is `fixedZero`.
  bool storesZero = false;
  int fixedZero = 0;
  /// Whether scales, and so the scaled values, are fp16.
  bool isHalf = false;
  /// Whether two planes hold integers, up to `largestEntry`, in place of fp16.
  bool hasIntegerPalette = false;
  static constexpr int largestEntry = 16383;

  /// Whether the values are integers times their scales.
  bool isIntegers() const {
    return hasIntegerPalette ||
           (lookup == Lookup::None && blocks && 8 % bits == 0);
  }
  int largestInteger() const {
    return hasIntegerPalette ? largestEntry : (1 << bits) - 1;
  }
  /// Whether two planes join into words in which each lane has two depths.
  bool hasPairs() const {
    return lookup == Lookup::Planes && planes == 2 &&
           (hasIntegerPalette || tables > 1);
  }
  /// The tables that 4 neighbouring lanes use.
  int tablesOfGroup() const { return std::max(4 * tables / lanes, 1); }
  bool isDense() const { return bits > 8; }
  /// A vector of bytes holds the codes for this much depth.
  static constexpr int depthOfCodes = 4;
  int vectorBytes() const { return 4 * lanes; }
  int chunkDepth() const {
    return depthOfCodes * (isDense() ? 1 : bits == 6 ? 4 : 8 / bits);
  }
  int chunkBytes() const { return chunkDepth() * lanes * bits / 8; }
  /// A plane fills whole vectors, so that a lookup loads no other bytes.
  int planeBytes() const {
    return tables > 1
               ? std::max((tablesOfGroup() << bits) / 16, 1) * vectorBytes()
               : std::max(1 << bits, vectorBytes());
  }
  int paletteBytes() const;
  int scaleBytes() const { return lanes * (isHalf ? 2 : 4); }
  int blockBytes() const { return scaleBytes() + (storesZero ? 4 * lanes : 0); }
  int64_t headerBytes() const {
    return (paletteBytes() + blocks * blockBytes() + 63) / 64 * 64;
  }
  int64_t stripBytes(int64_t depth) const {
    return headerBytes() +
           (depth + chunkDepth() - 1) / chunkDepth() * chunkBytes();
  }
  /// The byte of a vector of codes that decodes to `lane` at depth `k`.
  int placeOfCode(int k, int lane) const;
};

/// Where each element of the matrix comes from. Offsets of a column and of a
/// depth add up. A column at a negative offset is padding.
struct MatrixSource {
  /// Floats or codes. A palette's codes may be packed as dense fp16.
  Tensor elements;
  std::vector<int64_t> columnOffsets, depthOffsets;
  /// fp32 tables, and the one for each column.
  Tensor palette;
  int entries = 0;
  std::vector<int64_t> columnTables;
  /// For a palette of integers: what each table was divided by.
  std::vector<float> tableScales;
  /// fp32, with the zero points laid out as the scales are.
  Tensor scales, zeros;
  std::vector<int64_t> columnScales, blockScales;
};

/// Writes strip `strip` to `destination`, which holds zeros.
void packStrip(const MatrixSource &source, const StripFormat &format,
               int64_t strip, std::byte *destination);

} // namespace mil::runtime

#endif // MIL_LIB_RUNTIME_PACKEDWEIGHTS_H
