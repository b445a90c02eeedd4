//===- Compression.cpp - Palettes and integer scales for weights ----------===//

#include "lib/compression/Compression.h"

#include "lib/compression/KMeans.h"
#include "lib/support/Interrupt.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mil {
namespace {

using Row = absl::Span<const float>;

/// Gives a matrix's rows as floats, one at a time, so that they stay in cache.
class RowReader {
public:
  explicit RowReader(const Tensor &matrix)
      : matrix(matrix), length(matrix.shape()[1]) {}

  absl::Span<const uint16_t> codes(int64_t row) const {
    return matrix.as<const uint16_t>().subspan(row * length, length);
  }

  Row floats(int64_t row) {
    if (matrix.dtype() == DType::Fp32)
      return matrix.as<const float>().subspan(row * length, length);
    static const std::vector<float> halves = [] {
      std::vector<float> table(1 << 16);
      for (size_t code = 0; code < table.size(); ++code)
        table[code] = halfToFloat(code);
      return table;
    }();
    buffer.resize(length);
    std::ranges::transform(codes(row), buffer.begin(),
                           [](uint16_t code) { return halves[code]; });
    return buffer;
  }

private:
  const Tensor &matrix;
  int64_t length;
  std::vector<float> buffer;
};

struct ErrorSum {
  double squaredError = 0;
  double squaredNorm = 0;

  double relative() const {
    return squaredError == 0 ? 0 : std::sqrt(squaredError / squaredNorm);
  }
};

class Palette {
public:
  Palette(absl::Span<const HistogramBin> bins, int size, DType type)
      : entries(clusterMeans(bins, size)) {
    entries.resize(size, entries.back());
    for (int i = 0; i < size; ++i) {
      entries[i] = roundTo(type, entries[i]);
      lowerBounds.push_back((entries[std::max(i - 1, 0)] + entries[i]) / 2);
    }
  }

  double operator[](size_t index) const { return entries[index]; }

  uint8_t nearest(double value) const {
    size_t index = 0;
    for (size_t step = entries.size() / 2; step > 0; step /= 2)
      index += value > lowerBounds[index + step] ? step : 0;
    return static_cast<uint8_t>(index);
  }

private:
  std::vector<double> entries;
  std::vector<double> lowerBounds;
};

void append(std::vector<HistogramBin> &bins, double value, double count) {
  if (bins.empty() || bins.back().value != value)
    bins.push_back({value, 0});
  bins.back().count += count;
}

std::vector<HistogramBin> countHalves(absl::Span<const uint16_t> codes) {
  constexpr int sign = 0x8000;
  std::vector<int64_t> counts(1 << 16);
  for (uint16_t code : codes)
    ++counts[code];
  std::vector<HistogramBin> bins;
  for (int place = -sign; place < sign; ++place)
    if (int code = place < 0 ? sign - 1 - place : place; counts[code])
      append(bins, halfToFloat(code), static_cast<double>(counts[code]));
  return bins;
}

/// Beyond as many distinct values as fp16 has, close neighbours share a bin.
std::vector<HistogramBin> countFloats(Row row) {
  std::vector<float> sorted(row.begin(), row.end());
  std::sort(sorted.begin(), sorted.end());
  std::vector<HistogramBin> bins;
  for (float value : sorted)
    append(bins, value, 1);
  constexpr size_t resolution = 1 << 15;
  if (bins.size() <= 2 * resolution)
    return bins;

  double maxWidth = (bins.back().value - bins.front().value) / resolution;
  size_t maxMembers = bins.size() / resolution;
  std::vector<HistogramBin> merged;
  for (size_t first = 0, next = 0; first < bins.size(); first = next) {
    double sum = 0, count = 0;
    for (; next < std::min(bins.size(), first + maxMembers) &&
           bins[next].value - bins[first].value <= maxWidth;
         ++next) {
      sum += bins[next].value * bins[next].count;
      count += bins[next].count;
    }
    merged.push_back({sum / count, count});
  }
  return merged;
}

struct Grid {
  float scale;
  float zeroPoint;
  float lowest;
  float highest;

  float level(float value) const {
    // Adding and taking away 1.5 * 2^23 rounds to even, and vectorises.
    constexpr float rounder = 0x1.8p23F;
    float clamped =
        std::min(std::max(value / scale + zeroPoint, lowest), highest);
    return clamped + rounder - rounder;
  }
  float restore(float value) const {
    return scale * (level(value) - zeroPoint);
  }
};

/// Separate sums let the loop vectorise without reordering any of them.
template <typename Term>
double sumOfSquares(Row row, Term term) {
  constexpr size_t lanes = 8;
  double sums[lanes] = {};
  auto square = [&](size_t i) {
    double number = term(row[i]);
    return number * number;
  };
  size_t i = 0;
  for (; i + lanes <= row.size(); i += lanes)
    for (size_t lane = 0; lane < lanes; ++lane)
      sums[lane] += square(i + lane);
  for (; i < row.size(); ++i)
    sums[0] += square(i);
  return std::accumulate(sums, sums + lanes, 0.0);
}

/// With its squared error, which is infinite if every grid would overflow.
std::pair<Grid, double> chooseGrid(Row row, DType type, int bits,
                                   bool symmetric) {
  auto highest = static_cast<float>((1 << (bits - 1)) - 1);
  Grid grid{1, 0, -highest - 1, highest};
  float low = 0, high = 0;
  for (float value : row) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  if (low == high)
    return {grid, 0};
  double spanning = std::max(high, -low) / highest;
  if (!symmetric) {
    spanning = (static_cast<double>(high) - low) / (grid.highest - grid.lowest);
    grid.zeroPoint =
        static_cast<float>(std::nearbyint(grid.lowest - low / spanning));
  }

  // With few levels, clipping more of the extremes pays.
  double step = bits <= 4 ? 0.055 : 0.006;
  double smallest = type == DType::Fp16 ? 0x1p-24 : 0x1p-149;
  Grid best = grid;
  double bestError = INFINITY;
  for (int i = 0; i < 8; ++i) {
    grid.scale = static_cast<float>(
        std::max(roundTo(type, spanning / (1 + i * step)), smallest));
    double error = sumOfSquares(
        row, [grid](float value) { return grid.restore(value) - value; });
    float extreme = std::max(grid.restore(high), -grid.restore(low));
    if (error < bestError && std::isfinite(roundTo(type, extreme))) {
      best = grid;
      bestError = error;
    }
  }
  return {best, bestError};
}

} // namespace

Palettized palettize(const Tensor &rows, int bits) {
  int64_t count = rows.shape()[0], length = rows.shape()[1];
  int size = 1 << bits;
  Palettized result{Tensor(DType::UInt8, rows.shape()),
                    Tensor(rows.dtype(), {count, size})};
  // Sorting a short row is quicker than scanning a table of all halves.
  bool usesTable = rows.dtype() == DType::Fp16 && length >= 2048;
  RowReader reader(rows);
  ErrorSum error;
  for (int64_t r = 0; r < count && !isInterrupted(); ++r) {
    std::vector<HistogramBin> bins = usesTable ? countHalves(reader.codes(r))
                                               : countFloats(reader.floats(r));
    Palette palette(bins, size, rows.dtype());
    for (int i = 0; i < size; ++i)
      result.palettes.setFloat(r * size + i, palette[i]);

    std::vector<uint8_t> table(usesTable ? 1 << 16 : 0);
    for (auto [value, occurrences] : bins) {
      uint8_t index = palette.nearest(value);
      error.squaredError +=
          (palette[index] - value) * (palette[index] - value) * occurrences;
      error.squaredNorm += value * value * occurrences;
      if (usesTable)
        table[floatToHalf(static_cast<float>(value))] = index;
    }
    uint8_t *indices = result.indices.as<uint8_t>().data() + r * length;
    if (usesTable) {
      // The two zeros share a bin.
      table[floatToHalf(0.0F)] = table[floatToHalf(-0.0F)] = palette.nearest(0);
      std::ranges::transform(reader.codes(r), indices,
                             [&](uint16_t code) { return table[code]; });
    } else {
      std::ranges::transform(reader.floats(r), indices, [&](float value) {
        return palette.nearest(value);
      });
    }
  }
  result.error = error.relative();
  return result;
}

Quantized quantize(const Tensor &rows, int bits, bool symmetric) {
  int64_t count = rows.shape()[0], length = rows.shape()[1];
  Quantized result{Tensor(DType::Int8, rows.shape()),
                   Tensor(rows.dtype(), {count}), Tensor(DType::Int8, {count})};
  RowReader reader(rows);
  ErrorSum error;
  for (int64_t r = 0; r < count && !isInterrupted(); ++r) {
    Row row = reader.floats(r);
    auto [grid, squaredError] = chooseGrid(row, rows.dtype(), bits, symmetric);
    result.scales.setFloat(r, grid.scale);
    result.zeroPoints.setFloat(r, grid.zeroPoint);
    std::ranges::transform(
        row, result.data.as<int8_t>().data() + r * length,
        [grid](float value) { return static_cast<int8_t>(grid.level(value)); });
    error.squaredError += squaredError;
    error.squaredNorm += sumOfSquares(row, [](float value) { return value; });
  }
  result.error = error.relative();
  return result;
}

Tensor pack(const Tensor &bytes, DType type) {
  int bits = bitWidth(type);
  if (bits == 8)
    return bytes;
  Tensor packed(type, bytes.shape());
  std::byte *next = packed.bytes();
  unsigned pending = 0;
  int pendingBits = 0;
  for (uint8_t value : bytes.as<const uint8_t>()) {
    pending |= (value & ((1U << bits) - 1)) << pendingBits;
    if ((pendingBits += bits) >= 8) {
      *next++ = static_cast<std::byte>(pending);
      pending >>= 8;
      pendingBits -= 8;
    }
  }
  if (pendingBits > 0)
    *next = static_cast<std::byte>(pending);
  return packed;
}

bool isFinite(const Tensor &tensor) {
  constexpr uint16_t halfExponent = 0x7C00;
  if (tensor.dtype() == DType::Fp16)
    return std::ranges::none_of(tensor.as<const uint16_t>(), [](uint16_t code) {
      return (code & halfExponent) == halfExponent;
    });
  if (!isFloat(tensor.dtype()))
    return true;
  Tensor numbers = tensor.cast(DType::Fp32);
  return std::ranges::all_of(numbers.as<const float>(), [](float number) {
    return std::isfinite(number);
  });
}

} // namespace mil
