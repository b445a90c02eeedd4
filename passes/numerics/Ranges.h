//===- Ranges.h - The numbers that each value takes on samples ------------===//

#ifndef MIL_PASSES_NUMERICS_RANGES_H
#define MIL_PASSES_NUMERICS_RANGES_H

#include "absl/status/statusor.h"
#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"

#include <cmath>

namespace mil {

constexpr double largestFp16 = 65504;
constexpr double smallestNormalFp16 = 0x1p-14;
constexpr double smallestFp16 = 0x1p-24;

struct NumberRange {
  /// Of the finite numbers. If there is none, `low` is above `high`.
  double low = INFINITY;
  double high = -INFINITY;
  /// The smallest magnitude other than zero.
  double smallest = INFINITY;
  bool hasNaN = false;
  bool hasPositiveInfinity = false;
  bool hasNegativeInfinity = false;

  /// The largest finite magnitude, or 0.
  double magnitude() const { return low > high ? 0 : std::max(-low, high); }
  bool isFinite() const {
    return !hasNaN && !hasPositiveInfinity && !hasNegativeInfinity;
  }
  void merge(const NumberRange &other);
  /// `[-3.2, 410]`, `[0, 1] and NaN`
  std::string spell() const;
};

/// Empty for no tensor, and for strings.
NumberRange rangeOf(const Tensor &tensor);

/// A tensor for each argument of a function, of its declared type.
using Arguments = std::vector<Tensor>;

/// Picks a function's arguments from `arrays` by name, and converts them. A
/// state that is absent is zeros.
absl::StatusOr<Arguments> bindArguments(mlir::func::FuncOp function,
                                        const TensorMap &arrays);

/// Has each tensor that a run computed or read, constants among them.
using RangeMap = llvm::DenseMap<mlir::Value, NumberRange>;

/// Runs the function on each sample with nothing rounded to fp16, not even by a
/// `cast`, so a range says what a value needs whatever its declared type.
/// `progress` hears how many of all the ops have run.
mlir::FailureOr<RangeMap> measureRanges(
    mlir::func::FuncOp function, llvm::ArrayRef<Arguments> samples,
    llvm::function_ref<void(int64_t done, int64_t total)> progress = nullptr);

} // namespace mil

#endif // MIL_PASSES_NUMERICS_RANGES_H
