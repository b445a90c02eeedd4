//===- Distance.cpp - How far a tensor is from a baseline -----------------===//

#include "lib/tensor/Distance.h"

#include <algorithm>
#include <cmath>

namespace mil {

Distance measureDistance(const Tensor &value, const Tensor &baseline) {
  Distance result;
  for (int64_t i = 0; i < value.size(); ++i) {
    double got = value.getFloat(i), want = baseline.getFloat(i);
    if (std::isfinite(got))
      result.magnitude = std::max(result.magnitude, std::abs(got));
    if (std::isfinite(want)) {
      result.baselineMagnitude =
          std::max(result.baselineMagnitude, std::abs(want));
      result.squaredNorm += want * want;
    }
    if (got == want || (std::isnan(got) && std::isnan(want)))
      continue;
    double error = std::isnan(got - want) ? INFINITY : std::abs(got - want);
    result.squaredError += error * error;
    result.maxError = std::max(result.maxError, error);
  }
  return result;
}

double relativeError(double squaredError, double squaredNorm, int64_t count) {
  if (squaredError == 0)
    return 0;
  return std::sqrt(squaredError / (squaredNorm > 0
                                       ? squaredNorm
                                       : static_cast<double>(count)));
}

} // namespace mil
