//===- Ranges.cpp - The numbers that each value takes on samples ----------===//

#include "passes/numerics/Ranges.h"

#include "dialect/Constants.h"
#include "lib/reference/Interpreter.h"

using namespace mlir;

namespace mil {

void NumberRange::merge(const NumberRange &other) {
  low = std::min(low, other.low);
  high = std::max(high, other.high);
  smallest = std::min(smallest, other.smallest);
  hasNaN |= other.hasNaN;
  hasPositiveInfinity |= other.hasPositiveInfinity;
  hasNegativeInfinity |= other.hasNegativeInfinity;
}

std::string NumberRange::spell() const {
  std::vector<std::string> parts;
  if (low <= high)
    parts.push_back(fmt::format("[{:.5g}, {:.5g}]", low, high));
  for (auto [present, name] : {std::pair(hasNegativeInfinity, "-inf"),
                               {hasPositiveInfinity, "inf"},
                               {hasNaN, "NaN"}})
    if (present)
      parts.emplace_back(name);
  return parts.empty() ? "nothing"
                       : fmt::format("{}", fmt::join(parts, " and "));
}

NumberRange rangeOf(const Tensor &tensor) {
  NumberRange range;
  if (!tensor || tensor.dtype() == DType::String)
    return range;
  Tensor floats = tensor.cast(DType::Fp32);
  float low = INFINITY, high = -INFINITY, smallest = INFINITY;
  for (float x : floats.as<float>()) {
    if (!std::isfinite(x)) {
      (std::isnan(x) ? range.hasNaN
       : x > 0       ? range.hasPositiveInfinity
                     : range.hasNegativeInfinity) = true;
      continue;
    }
    low = std::min(low, x);
    high = std::max(high, x);
    smallest = std::min(smallest, x == 0 ? INFINITY : std::abs(x));
  }
  range.merge({low, high, smallest});
  return range;
}

FailureOr<RangeMap>
measureRanges(func::FuncOp function, ArrayRef<Arguments> samples,
              function_ref<void(int64_t, int64_t)> progress) {
  RangeMap ranges;
  auto listen = [&](const reference::Step &step) {
    for (auto [value, tensor] :
         llvm::zip(step.op->getOperands(), step.operands))
      if (tensor && (isa<BlockArgument>(value) ||
                     (isConstant(value) && !ranges.contains(value))))
        ranges[value].merge(rangeOf(tensor));
    for (auto [value, tensor] : llvm::zip(step.op->getResults(), step.results))
      if (tensor)
        ranges[value].merge(rangeOf(tensor));
  };
  reference::Interpreter interpreter(function, reference::Rounding::None,
                                     listen);
  int64_t done = 0;
  int64_t total =
      (std::ssize(function.front().getOperations()) - 1) * std::ssize(samples);
  auto count = [&] {
    if (progress)
      progress(++done, total);
  };
  for (const Arguments &arguments : samples)
    if (failed(interpreter.runBody(arguments, count)))
      return failure();
  return ranges;
}

} // namespace mil
