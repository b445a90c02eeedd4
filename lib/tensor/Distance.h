//===- Distance.h - How far a tensor is from a baseline -------------------===//

#ifndef MIL_LIB_TENSOR_DISTANCE_H
#define MIL_LIB_TENSOR_DISTANCE_H

#include "lib/tensor/Tensor.h"

namespace mil {

/// Equal infinities agree, and so do two NaNs. Any other element that is not
/// finite makes both errors infinite.
struct Distance {
  double squaredError = 0;
  double maxError = 0;
  /// Of the baseline's finite elements.
  double squaredNorm = 0;
  /// The largest finite magnitude on each side.
  double magnitude = 0;
  double baselineMagnitude = 0;
};

/// Both hold numbers, and as many.
Distance measureDistance(const Tensor &value, const Tensor &baseline);

/// The L2 norm of a difference over the baseline's. Against zeros, it is the
/// root mean square over the `count` elements.
double relativeError(double squaredError, double squaredNorm, int64_t count);

} // namespace mil

#endif // MIL_LIB_TENSOR_DISTANCE_H
