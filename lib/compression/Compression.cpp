//===- Compression.cpp - Palettes and integer scales for weights ----------===//

#include "lib/compression/Compression.h"

#include "lib/compression/KMeans.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mil {
namespace {

using Row = absl::Span<const float>;

Row rowOf(const Tensor &matrix, int64_t row) {
  return matrix.as<const float>().subspan(row * matrix.shape()[1],
                                          matrix.shape()[1]);
}

/// `restored` is rounded to `type` first, as decompression does.
double relativeError(const Tensor &restored, DType type,
                     const Tensor &numbers) {
  Tensor rounded = restored.cast(type).cast(DType::Fp32);
  Row found = rounded.as<const float>(), wanted = numbers.as<const float>();
  double error = 0, norm = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    double difference = static_cast<double>(found[i]) - wanted[i];
    error += difference * difference;
    norm += static_cast<double>(wanted[i]) * wanted[i];
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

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
  float restore(float level) const { return scale * (level - zeroPoint); }

  double squaredError(Row row) const {
    // Separate sums let the loop vectorise without reordering any of them.
    constexpr size_t lanes = 8;
    double sums[lanes] = {};
    auto add = [&](size_t i, size_t lane) {
      double difference = restore(level(row[i])) - row[i];
      sums[lane] += difference * difference;
    };
    size_t i = 0;
    for (; i + lanes <= row.size(); i += lanes)
      for (size_t lane = 0; lane < lanes; ++lane)
        add(i + lane, lane);
    for (; i < row.size(); ++i)
      add(i, 0);
    return std::accumulate(sums, sums + lanes, 0.0);
  }
};

Grid chooseGrid(Row row, DType type, int bits, bool symmetric) {
  auto highest = static_cast<float>((1 << (bits - 1)) - 1);
  Grid grid{1, 0, -highest - 1, highest};
  float low = 0, high = 0;
  for (float value : row) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  if (low == high)
    return grid;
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
    if (double error = grid.squaredError(row); error < bestError) {
      best = grid;
      bestError = error;
    }
  }
  return best;
}

} // namespace

Palettized palettize(const Tensor &rows, int bits) {
  int64_t count = rows.shape()[0], length = rows.shape()[1];
  int entries = 1 << bits;
  Tensor numbers = rows.cast(DType::Fp32), restored(DType::Fp32, rows.shape());
  Palettized result{Tensor(DType::UInt8, rows.shape()),
                    Tensor(rows.dtype(), {count, entries})};
  for (int64_t r = 0; r < count; ++r) {
    Row row = rowOf(numbers, r);
    // Sorting a short row is quicker than scanning a table of all halves.
    bool isCounted = rows.dtype() == DType::Fp16 && length >= 2048;
    std::vector<double> palette = clusterMeans(
        isCounted
            ? countHalves(rows.as<const uint16_t>().subspan(r * length, length))
            : countFloats(row),
        entries);
    palette.resize(entries, palette.back());
    std::vector<double> lowerBounds(entries);
    for (int i = 0; i < entries; ++i) {
      palette[i] = roundTo(rows.dtype(), palette[i]);
      result.palettes.setFloat(r * entries + i, palette[i]);
      lowerBounds[i] = (palette[std::max(i - 1, 0)] + palette[i]) / 2;
    }

    uint8_t *indices = result.indices.as<uint8_t>().data() + r * length;
    float *values = restored.as<float>().data() + r * length;
    for (int64_t i = 0; i < length; ++i) {
      int index = 0;
      for (int step = entries / 2; step > 0; step /= 2)
        index += step & -static_cast<int>(row[i] > lowerBounds[index + step]);
      indices[i] = static_cast<uint8_t>(index);
      values[i] = static_cast<float>(palette[index]);
    }
  }
  result.error = relativeError(restored, DType::Fp32, numbers);
  return result;
}

Quantized quantize(const Tensor &rows, int bits, bool symmetric) {
  int64_t count = rows.shape()[0], length = rows.shape()[1];
  Tensor numbers = rows.cast(DType::Fp32), restored(DType::Fp32, rows.shape());
  Quantized result{Tensor(DType::Int8, rows.shape()),
                   Tensor(rows.dtype(), {count}), Tensor(DType::Int8, {count})};
  for (int64_t r = 0; r < count; ++r) {
    Row row = rowOf(numbers, r);
    Grid grid = chooseGrid(row, rows.dtype(), bits, symmetric);
    result.scales.setFloat(r, grid.scale);
    result.zeroPoints.setFloat(r, grid.zeroPoint);
    int8_t *data = result.data.as<int8_t>().data() + r * length;
    float *values = restored.as<float>().data() + r * length;
    for (int64_t i = 0; i < length; ++i) {
      float level = grid.level(row[i]);
      data[i] = static_cast<int8_t>(level);
      values[i] = grid.restore(level);
    }
  }
  result.error = relativeError(restored, rows.dtype(), numbers);
  return result;
}

bool isFinite(const Tensor &tensor) {
  if (!isFloat(tensor.dtype()))
    return true;
  Tensor numbers = tensor.cast(DType::Fp32);
  Row all = numbers.as<const float>();
  return std::all_of(all.begin(), all.end(),
                     [](float number) { return std::isfinite(number); });
}

} // namespace mil
