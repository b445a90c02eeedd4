//===- Size.h - Integers that the plan knows or computes ------------------===//

#ifndef MIL_PASSES_CODEGEN_PLAN_SIZE_H
#define MIL_PASSES_CODEGEN_PLAN_SIZE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <algorithm>
#include <cstdint>
#include <optional>

namespace mil::codegen {

/// A constant times some of the plan's registers. Strides are products of
/// extents, so this form can tell that two are equal without knowing either.
class Size {
public:
  Size(int64_t value = 0) : factor(value) {}
  static Size ofRegister(int32_t reg) {
    Size size(1);
    size.registers.push_back(reg);
    return size;
  }

  bool isStatic() const { return registers.empty(); }
  /// The value of a static size.
  int64_t getFactor() const { return factor; }
  llvm::ArrayRef<int32_t> getRegisters() const { return registers; }
  /// For heuristics alone: takes each unknown extent to be moderately large.
  double estimate() const;
  std::optional<Size> divideExactly(const Size &divisor) const;

  bool operator==(const Size &other) const = default;
  friend Size operator*(const Size &left, const Size &right);

private:
  int64_t factor;
  /// Sorted, and empty when the factor is 0.
  llvm::SmallVector<int32_t, 2> registers;
};

using Sizes = llvm::SmallVector<Size, 5>;

Size product(llvm::ArrayRef<Size> sizes);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_PLAN_SIZE_H
