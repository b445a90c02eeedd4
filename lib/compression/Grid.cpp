//===- Grid.cpp - The numbers that a compressed weight can hold -----------===//

#include "lib/compression/Grid.h"

#include "lib/compression/KMeans.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace mil {

/// Columns whose scales are searched together, in vectors.
constexpr int64_t searchWidth = 64;

static float nearestLevel(float value, float lowest, float highest) {
  // Adding and taking away 1.5 * 2^23 rounds to even, and vectorises.
  constexpr float rounder = 0x1.8p23F;
  value = value > lowest ? value : lowest;
  return (value < highest ? value : highest) + rounder - rounder;
}

Grid::Grid(Algebra &algebra, const Setting &setting, DType type, int64_t taps,
           const Matrix &values, const Matrix &costs)
    : setting(setting), type(type),
      groupSize(setting.groupSize ? setting.groupSize : values.columns()),
      blockRows(setting.blockSize ? setting.blockSize * taps : values.rows()),
      lowest(-std::ldexp(1.0F, static_cast<int>(setting.bits) - 1)),
      highest(-lowest - 1), scales(values.rows() / blockRows, values.columns()),
      inverses(scales.clone()), zeroPoints(scales.clone()) {
  if (setting.isPalette()) {
    fitChannelScales(values);
    entries = Matrix(values.columns() / groupSize, int64_t{1} << setting.bits);
    bounds = entries.clone();
    algebra.forEach(entries.rows(),
                    [&](int64_t group) { fitPalette(group, values, costs); });
    return;
  }
  int64_t strips = (values.columns() + searchWidth - 1) / searchWidth;
  algebra.forEach(scales.rows() * strips, [&](int64_t item) {
    fitBlock(item / strips, item % strips * searchWidth, values, costs);
  });
}

float Grid::storable(double number) const {
  double largest = type == DType::Fp16 ? 65504 : FLT_MAX;
  return static_cast<float>(
      roundTo(type, static_cast<float>(std::clamp(number, -largest, largest))));
}

void Grid::fitChannelScales(const Matrix &values) {
  int64_t columns = values.columns();
  std::vector<double> squares(columns);
  for (int64_t row = 0; setting.channelScales && row < values.rows(); ++row)
    for (int64_t i = 0; i < columns; ++i)
      squares[i] += double{values[row][i]} * values[row][i];
  for (int64_t i = 0; i < columns; ++i) {
    float scale = setting.channelScales
                      ? storable(std::sqrt(squares[i] /
                                           static_cast<double>(values.rows())))
                      : 1;
    scales[0][i] = scale;
    inverses[0][i] = scale >= FLT_MIN ? 1 / scale : 0;
  }
}

void Grid::fitPalette(int64_t group, const Matrix &values,
                      const Matrix &costs) {
  int64_t first = group * groupSize, size = entries.columns();
  const float *scale = scales[0] + first, *inverse = inverses[0] + first;
  std::vector<float> lows(groupSize, INFINITY), highs(groupSize, -INFINITY);
  for (int64_t row = 0; row < values.rows(); ++row) {
    const float *value = values[row] + first;
    for (int64_t i = 0; i < groupSize; ++i) {
      lows[i] = std::min(lows[i], value[i] * inverse[i]);
      highs[i] = std::max(highs[i], value[i] * inverse[i]);
    }
  }
  double low = std::ranges::min(lows), high = std::ranges::max(highs);

  // A large group reaches further into its tails, and has time for more bins.
  int64_t count = std::clamp<int64_t>(values.rows() * groupSize / 128,
                                      std::max<int64_t>(24 * size, 384), 16384);
  auto last = static_cast<double>(count - 1);
  double perUnit = high > low ? last / (high - low) : 0;
  std::vector<HistogramBin> bins(count);
  for (int64_t row = 0; row < values.rows(); ++row) {
    const float *value = values[row] + first, *cost = costs[row] + first;
    for (int64_t i = 0; i < groupSize; ++i) {
      double number = value[i] * inverse[i];
      double weight = double{cost[i]} * scale[i] * scale[i];
      double place = (number - low) * perUnit;
      HistogramBin &bin =
          bins[static_cast<int64_t>(place > 0 ? std::min(place, last) : 0)];
      bin.value += number * weight;
      bin.count += weight;
    }
  }
  // The clustering subtracts running sums, in which no bin may vanish.
  double total = 0;
  for (const HistogramBin &bin : bins)
    total += bin.count;
  std::erase_if(bins, [](const HistogramBin &bin) {
    return !(bin.count > 0 && std::isfinite(bin.value));
  });
  for (HistogramBin &bin : bins)
    bin = {bin.value / bin.count, std::max(bin.count / total, 1e-11)};

  std::vector<double> means = clusterMeans(bins, static_cast<int>(size));
  means.resize(size, means.empty() ? 0 : means.back());
  float *entry = entries[group];
  for (int64_t i = 0; i < size; ++i) {
    entry[i] = storable(means[i]);
    bounds[group][i] = entry[std::max<int64_t>(i - 1, 0)] / 2 + entry[i] / 2;
  }
}

void Grid::fitBlock(int64_t block, int64_t first, const Matrix &values,
                    const Matrix &costs) {
  using Strip = float[searchWidth];
  int64_t width = std::min(searchWidth, values.columns() - first);
  int64_t begin = block * blockRows, end = begin + blockRows;
  Strip low = {}, high = {}, spanning = {}, zero = {}, best = {}, leastError;
  for (int64_t row = begin; row < end; ++row) {
    const float *value = values[row] + first;
    for (int64_t i = 0; i < width; ++i) {
      low[i] = std::min(low[i], value[i]);
      high[i] = std::max(high[i], value[i]);
    }
  }
  bool hasFewLevels = setting.bits <= 4;
  for (int64_t i = 0; i < width; ++i) {
    if (low[i] == high[i]) {
      spanning[i] = 1;
    } else if (!setting.symmetric) {
      spanning[i] = (high[i] - low[i]) / (highest - lowest);
      zero[i] = nearestLevel(lowest - low[i] / spanning[i], lowest, highest);
    } else if (hasFewLevels) {
      // The sign gives the extreme the side that has one level more.
      spanning[i] = (high[i] > -low[i] ? high[i] : low[i]) / lowest;
    } else {
      spanning[i] = std::max(high[i], -low[i]) / highest;
    }
    best[i] = spanning[i];
    leastError[i] = INFINITY;
  }

  // The fewer the levels and the longer the block, the more clipping pays.
  int tries = hasFewLevels ? 12 : 4;
  float widest = hasFewLevels ? 1.12F : 1;
  float narrowest = !hasFewLevels ? 0.9F : blockRows <= 64 ? 0.78F : 0.42F;
  for (int attempt = 0; attempt < tries; ++attempt) {
    float factor = widest * std::pow(narrowest / widest,
                                     static_cast<float>(attempt) /
                                         static_cast<float>(tries - 1));
    Strip scale, inverse, error = {};
    for (int64_t i = 0; i < width; ++i) {
      scale[i] = spanning[i] * factor;
      inverse[i] = 1 / scale[i];
    }
    const float bottom = lowest, top = highest;
    for (int64_t row = begin; row < end; ++row) {
      const float *value = values[row] + first, *cost = costs[row] + first;
      for (int64_t i = 0; i < width; ++i) {
        float level =
            nearestLevel(value[i] * inverse[i] + zero[i], bottom, top);
        float miss = (level - zero[i]) * scale[i] - value[i];
        error[i] += cost[i] * miss * miss;
      }
    }
    for (int64_t i = 0; i < width; ++i) {
      best[i] = error[i] < leastError[i] ? scale[i] : best[i];
      leastError[i] = std::min(leastError[i], error[i]);
    }
  }

  float smallest = type == DType::Fp16 ? 0x1p-24F : FLT_MIN;
  for (int64_t i = 0; i < width; ++i) {
    float scale =
        std::copysign(std::max(storable(std::abs(best[i])), smallest), best[i]);
    scales[block][first + i] = scale;
    inverses[block][first + i] = 1 / scale;
    zeroPoints[block][first + i] = zero[i];
  }
}

void Grid::round(int64_t row, int64_t first, int64_t count,
                 const float *__restrict wanted, float *__restrict stored,
                 uint8_t *__restrict codes) const {
  int64_t block = row / blockRows;
  const float *scale = scales[block] + first,
              *inverse = inverses[block] + first;
  if (!setting.isPalette()) {
    const float *zero = zeroPoints[block] + first;
    const float bottom = lowest, top = highest;
    for (int64_t i = 0; i < count; ++i) {
      float level = nearestLevel(wanted[i] * inverse[i] + zero[i], bottom, top);
      stored[i] = (level - zero[i]) * scale[i];
      codes[i] = static_cast<uint8_t>(static_cast<int>(level));
    }
    return;
  }
  const int64_t size = entries.columns();
  for (int64_t i = 0, group = first / groupSize; i < count; ++group) {
    const float *entry = entries[group], *bound = bounds[group];
    for (int64_t end = std::min(count, (group + 1) * groupSize - first);
         i < end; ++i) {
      float number = wanted[i] * inverse[i];
      int64_t index = 0;
      for (int64_t step = size / 2; step > 0; step /= 2)
        index += step & -static_cast<int64_t>(number > bound[index + step]);
      stored[i] = entry[index] * scale[i];
      codes[i] = static_cast<uint8_t>(index);
    }
  }
}

Rounded Grid::tables() const {
  auto as = [](DType wanted, const Matrix &matrix) {
    Tensor floats(DType::Fp32, {matrix.rows(), matrix.columns()});
    std::copy_n(matrix[0], matrix.size(), floats.as<float>().data());
    return floats.cast(wanted);
  };
  Rounded result;
  if (setting.isPalette())
    result.palettes = as(type, entries);
  if (!setting.isPalette() || setting.channelScales)
    result.scales = as(type, transposed(scales));
  if (!setting.isPalette() && !setting.symmetric)
    result.zeroPoints = as(DType::Int8, transposed(zeroPoints));
  return result;
}

} // namespace mil
