//===- PackedWeights.cpp - Weights in the order that kernels read ---------===//

#include "lib/runtime/PackedWeights.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace mil::runtime {

int StripFormat::paletteBytes() const {
  if (lookup == Lookup::Planes)
    return planes * planeBytes();
  return lookup == Lookup::Gather ? tables * (4 << bits) : 0;
}

int StripFormat::placeOfCode(int k, int lane) const {
  // Planes are joined by the interleaves that CPUs have, which work within
  // each 16 bytes. The codes are placed so that the values come out in order.
  if (lookup != Lookup::Planes)
    return 4 * lane + k;
  if (planes == 4)
    return 16 * (lane / 4) + 4 * k + lane % 4;
  if (hasPairs())
    return 16 * (lane / 4) + 8 * (k % 2) + 2 * (lane % 4) + k / 2;
  int half = k % 2 * lanes + lane;
  return 16 * (half / 8) + 8 * (k / 2) + half % 8;
}

namespace {

class StripPacker {
public:
  StripPacker(const MatrixSource &source, const StripFormat &format,
              int64_t strip)
      : source(source), format(format), first(strip * format.lanes),
        depth(static_cast<int64_t>(source.depthOffsets.size())) {
    // Padding comes last in a strip.
    while (lanes < format.lanes && source.columnOffsets[first + lanes] >= 0)
      ++lanes;
    for (int64_t k = 1; k < depth; ++k)
      isContiguous &= source.depthOffsets[k] == source.depthOffsets[0] + k;
  }

  void pack(std::byte *destination) {
    if (lanes == 0)
      return;
    std::byte *chunks = destination + format.headerBytes();
    if (format.bits == 16 && source.palette)
      return packEntries(reinterpret_cast<uint16_t *>(chunks));
    if (format.bits == 16)
      return packDense(reinterpret_cast<uint16_t *>(chunks));
    if (format.bits == 32)
      return packDense(reinterpret_cast<uint32_t *>(chunks));
    packPalette(destination);
    packScales(destination + format.paletteBytes());
    packCodes(reinterpret_cast<uint8_t *>(chunks));
  }

private:
  template <typename T>
  void packDense(T *destination) const {
    // Short runs of depth keep the destination in the first-level cache.
    constexpr int64_t run = 128;
    const int64_t *offsets = source.depthOffsets.data();
    const int64_t width = format.lanes;
    for (int64_t begin = 0; begin < depth; begin += run)
      for (int lane = 0; lane < lanes; ++lane) {
        const T *column =
            source.elements.as<T>().data() + source.columnOffsets[first + lane];
        for (int64_t k = begin, end = std::min(begin + run, depth); k < end;
             ++k)
          destination[k * width + lane] = column[offsets[k]];
      }
  }

  /// Padding takes the table of the last column.
  const float *tableOf(int lane) const {
    return source.palette.as<float>().data() +
           source.columnTables[first + std::min(lane, lanes - 1)] *
               source.entries;
  }

  /// Writes the fp16 values that a palette's codes stand for.
  void packEntries(uint16_t *destination) const {
    std::vector<uint8_t> codes(depth);
    std::vector<uint16_t> table(source.entries);
    const int64_t width = format.lanes;
    for (int lane = 0; lane < lanes; ++lane) {
      if (lane == 0 || tableOf(lane) != tableOf(lane - 1))
        std::transform(tableOf(lane), tableOf(lane) + source.entries,
                       table.begin(), floatToHalf);
      readCodes(source.columnOffsets[first + lane], codes.data());
      uint16_t *next = destination + lane;
      for (uint8_t code : codes) {
        *next = table[code];
        next += width;
      }
    }
  }

  /// The entry at one place of the planes. A short table repeats, since a
  /// lookup may read only its own 16 bytes.
  float entryAt(int place) const {
    if (format.tables == 1)
      return tableOf(0)[place % source.entries];
    int group = place % format.vectorBytes() / 16,
        index = place / format.vectorBytes() * 16 + place % 16,
        table = (index >> format.bits) % format.tablesOfGroup();
    return tableOf(4 * group +
                   4 * table / format.tablesOfGroup())[index % source.entries];
  }

  void packPalette(std::byte *destination) const {
    if (format.lookup == StripFormat::Lookup::Gather)
      for (int table = 0; table < format.tables; ++table)
        std::memcpy(destination + int64_t{table} * (4 << format.bits),
                    tableOf(table * format.lanes / format.tables),
                    sizeof(float) * source.entries);
    if (format.lookup != StripFormat::Lookup::Planes)
      return;
    for (int place = 0; place < format.planeBytes(); ++place) {
      float value = entryAt(place);
      uint32_t bits = std::bit_cast<uint32_t>(value);
      if (format.hasIntegerPalette)
        bits = static_cast<int32_t>(value);
      else if (format.planes == 2)
        bits = floatToHalf(value);
      for (int plane = 0; plane < format.planes; ++plane)
        destination[plane * format.planeBytes() + place] =
            static_cast<std::byte>(bits >> 8 * plane);
    }
  }

  void packScales(std::byte *destination) const {
    for (int64_t block = 0; block < format.blocks;
         ++block, destination += format.blockBytes())
      for (int lane = 0; lane < lanes; ++lane) {
        int64_t index =
            source.columnScales[first + lane] + source.blockScales[block];
        float scale = source.scales.as<float>()[index];
        if (format.hasIntegerPalette)
          scale *= source.tableScales[source.columnTables[first + lane]];
        if (format.isHalf)
          reinterpret_cast<uint16_t *>(destination)[lane] = floatToHalf(scale);
        else
          reinterpret_cast<float *>(destination)[lane] = scale;
        if (format.storesZero)
          reinterpret_cast<float *>(destination + format.scaleBytes())[lane] =
              source.zeros.as<float>()[index] +
              static_cast<float>(format.fixedZero);
      }
  }

  /// One byte for each code of a column. Signed codes are raised by
  /// `fixedZero`.
  void readCodes(int64_t column, uint8_t *codes) const {
    const auto *bytes =
        reinterpret_cast<const uint8_t *>(source.elements.bytes());
    const int width = bitWidth(source.elements.dtype());
    const unsigned mask = (1U << width) - 1;
    const auto flip = static_cast<uint8_t>(format.fixedZero);
    int64_t k = 0;
    if (int64_t start = column + source.depthOffsets[0];
        isContiguous && start % 8 == 0) {
      // Eight codes fill whole bytes; the word that holds them must not pass
      // the end.
      const uint8_t *next = bytes + start / 8 * width,
                    *end = bytes + source.elements.byteSize();
      for (const int64_t count = depth; k + 8 <= count && end - next >= 8;
           k += 8, next += width) {
        uint64_t word;
        std::memcpy(&word, next, 8);
        if (width < 8) {
          // Halves move apart three times, until each code has a byte.
          uint64_t four = (uint64_t{1} << 4 * width) - 1,
                   two = ((uint64_t{1} << 2 * width) - 1) * 0x100000001,
                   one = mask * 0x1000100010001;
          word = (word & four) | (word >> 4 * width & four) << 32;
          word = (word & two) | (word >> 2 * width & two) << 16;
          word = (word & one) | (word >> width & one) << 8;
        }
        word ^= flip * 0x0101010101010101U;
        std::memcpy(codes + k, &word, 8);
      }
    }
    for (; k < depth; ++k) {
      int64_t bit = (column + source.depthOffsets[k]) * width;
      unsigned window = bytes[bit / 8];
      if (bit % 8 + width > 8)
        window |= bytes[bit / 8 + 1] << 8;
      codes[k] = (window >> bit % 8 & mask) ^ flip;
    }
  }

  void packCodes(uint8_t *destination) const {
    const int chunkDepth = format.chunkDepth();
    const int64_t chunks = (depth + chunkDepth - 1) / chunkDepth,
                  width = format.vectorBytes();
    const int64_t vectors = chunks * chunkDepth / StripFormat::depthOfCodes;
    std::vector<uint8_t> column(chunks * chunkDepth), placed(vectors * width);
    for (int lane = 0; lane < lanes; ++lane) {
      readCodes(source.columnOffsets[first + lane], column.data());
      for (int k = 0; k < StripFormat::depthOfCodes; ++k) {
        uint8_t *to = placed.data() + format.placeOfCode(k, lane);
        const uint8_t *from = column.data() + k;
        for (int64_t vector = 0; vector < vectors; ++vector)
          to[vector * width] = from[vector * StripFormat::depthOfCodes];
      }
    }

    const int bits = format.bits;
    const uint8_t *codes = placed.data();
    for (int64_t chunk = 0; chunk < chunks;
         ++chunk, codes += int64_t{chunkDepth} * format.lanes) {
      if (bits == 6) {
        // The fourth vector's codes are spread over the top bits of the other
        // three.
        for (int vector = 0; vector < 3; ++vector, destination += width)
          for (int64_t i = 0; i < width; ++i)
            destination[i] = codes[vector * width + i] |
                             codes[3 * width + i] >> 2 * vector << 6;
        continue;
      }
      for (int vector = 0; vector < 8 / bits; ++vector)
        for (int64_t i = 0; i < width; ++i)
          destination[i] |= codes[vector * width + i] << vector * bits;
      destination += width;
    }
  }

  const MatrixSource &source;
  const StripFormat &format;
  int64_t first, depth;
  int lanes = 0;
  bool isContiguous = true;
};

} // namespace

void packStrip(const MatrixSource &source, const StripFormat &format,
               int64_t strip, std::byte *destination) {
  StripPacker(source, format, strip).pack(destination);
}

} // namespace mil::runtime
