//===- Deviation.h - How one result in fp16 differs from fp32 -------------===//

#ifndef MIL_PASSES_NUMERICS_DEVIATION_H
#define MIL_PASSES_NUMERICS_DEVIATION_H

#include "lib/tensor/Tensor.h"

namespace mil {

/// Compares three versions of a result: the baseline's, what the op computed
/// from the operands of the run in fp16, and that after rounding.
struct Deviation {
  /// All three hold numbers and have one shape.
  Deviation(const Tensor &baseline, const Tensor &unrounded,
            const Tensor &rounded);

  // Relative L2 errors.
  double rounding = 0;
  double inherited = 0;
  double total = 0;
  /// The L2 norm of the baseline.
  double baselineNorm = 0;

  // Numbers of elements.

  /// Rounding made these +inf, -inf and zero.
  int64_t overflowsUp = 0;
  int64_t overflowsDown = 0;
  int64_t underflows = 0;
  /// These are zero before rounding, though not in the baseline.
  int64_t inheritedZeros = 0;
  /// These are not finite before rounding.
  int64_t nans = 0;
  int64_t positiveInfinities = 0;
  int64_t negativeInfinities = 0;
  /// Of the last three, those that are not finite in the baseline either.
  int64_t shared = 0;

  int64_t overflows() const { return overflowsUp + overflowsDown; }
  int64_t infinities() const { return positiveInfinities + negativeInfinities; }
  bool isFinite() const { return overflows() + infinities() + nans == 0; }
};

/// The relative L2 error of an output. It is infinite if shapes or strings
/// differ.
double errorOfResult(const Tensor &baseline, const Tensor &found);

/// Floats as fp16 would round them if it had no largest number.
Tensor roundWithoutOverflow(const Tensor &floats);

} // namespace mil

#endif // MIL_PASSES_NUMERICS_DEVIATION_H
