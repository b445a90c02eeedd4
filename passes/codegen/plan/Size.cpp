//===- Size.cpp - Integers that the plan knows or computes ----------------===//

#include "passes/codegen/plan/Size.h"

#include "lib/runtime/Plan.h"

#include <cmath>

namespace mil::codegen {

double Size::estimate() const {
  constexpr double typicalExtent = 128;
  return static_cast<double>(factor) *
         std::pow(typicalExtent, registers.size());
}

std::optional<Size> Size::divideExactly(const Size &divisor) const {
  if (divisor.factor <= 0 || factor % divisor.factor != 0 ||
      !std::ranges::includes(registers, divisor.registers))
    return std::nullopt;
  Size quotient(factor / divisor.factor);
  std::ranges::set_difference(registers, divisor.registers,
                              std::back_inserter(quotient.registers));
  return quotient;
}

Size operator*(const Size &left, const Size &right) {
  Size result(
      runtime::evaluate(runtime::Opcode::Scale, left.factor, right.factor, 0));
  if (result.factor != 0)
    std::ranges::merge(left.registers, right.registers,
                       std::back_inserter(result.registers));
  return result;
}

Size product(llvm::ArrayRef<Size> sizes) {
  Size result = 1;
  for (const Size &size : sizes)
    result = result * size;
  return result;
}

} // namespace mil::codegen
