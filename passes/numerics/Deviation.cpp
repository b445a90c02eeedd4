//===- Deviation.cpp - How one result in fp16 differs from fp32 -----------===//

#include "passes/numerics/Deviation.h"

#include "lib/tensor/Distance.h"
#include "passes/numerics/Ranges.h"

#include <bit>

namespace mil {

/// For elements that need not be finite. Equal infinities agree, and so do two
/// NaNs, and -inf with the large negative number of a mask.
static double squaredDistance(double value, double reference) {
  if (value == reference || (std::isnan(value) && std::isnan(reference)) ||
      (value == -INFINITY && reference < -largestFp16 / 2))
    return 0;
  double distance = value - reference;
  return std::isnan(distance) ? INFINITY : distance * distance;
}

Deviation::Deviation(const Tensor &baseline, const Tensor &unrounded,
                     const Tensor &rounded) {
  Tensor floats[] = {baseline.cast(DType::Fp32), unrounded.cast(DType::Fp32),
                     rounded.cast(DType::Fp32)};
  const float *exacts = floats[0].as<float>().data();
  const float *wides = floats[1].as<float>().data();
  const float *halves = floats[2].as<float>().data();
  // Locals stay in registers, where members would not.
  double norm = 0, wideNorm = 0, roundingSum = 0, inheritedSum = 0,
         totalSum = 0;
  int64_t flushed = 0, zeros = 0;
  for (int64_t i = 0, size = baseline.size(); i < size; ++i) {
    double exact = exacts[i], wide = wides[i], half = halves[i];
    if (std::isfinite(exact + half)) {
      norm += exact * exact;
      wideNorm += wide * wide;
      roundingSum += (half - wide) * (half - wide);
      inheritedSum += (wide - exact) * (wide - exact);
      totalSum += (half - exact) * (half - exact);
      flushed += (half == 0) & (wide != 0);
      zeros += (wide == 0) & (exact != 0);
      continue;
    }
    roundingSum += squaredDistance(half, wide);
    inheritedSum += squaredDistance(wide, exact);
    totalSum += squaredDistance(half, exact);
    if (!std::isfinite(wide)) {
      ++(std::isnan(wide) ? nans
         : wide > 0       ? positiveInfinities
                          : negativeInfinities);
      shared += !std::isfinite(exact);
    } else if (std::isinf(half)) {
      ++(half > 0 ? overflowsUp : overflowsDown);
    }
  }
  rounding = relativeError(roundingSum, wideNorm, baseline.size());
  inherited = relativeError(inheritedSum, norm, baseline.size());
  total = relativeError(totalSum, norm, baseline.size());
  baselineNorm = std::sqrt(norm);
  underflows = flushed;
  inheritedZeros = zeros;
}

double errorOfResult(const Tensor &baseline, const Tensor &found) {
  if (baseline.shape() != found.shape())
    return INFINITY;
  if (found && found.dtype() != DType::String)
    return Deviation(baseline, found, found).total;
  return baseline.as<std::string>() == found.as<std::string>() ? 0 : INFINITY;
}

Tensor roundWithoutOverflow(const Tensor &floats) {
  if (floats.dtype() != DType::Fp32)
    return floats;
  constexpr int dropped = 13;
  Tensor result = floats.clone();
  for (float &x : result.as<float>()) {
    if (std::abs(x) < smallestNormalFp16) {
      x = static_cast<float>(std::rint(x / smallestFp16) * smallestFp16);
      continue;
    }
    auto bits = std::bit_cast<uint32_t>(x);
    bits += (1U << (dropped - 1)) - 1 + (bits >> dropped & 1);
    x = std::isnan(x) ? x : std::bit_cast<float>(bits >> dropped << dropped);
  }
  return result;
}

} // namespace mil
