//===- Ranges.cpp - The numbers that each value takes on samples ----------===//

#include "passes/numerics/Ranges.h"

#include "dialect/Constants.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/reference/Interpreter.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "lib/tensor/Conversion.h"
#include "llvm/ADT/StringSet.h"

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

static std::string listInputs(func::FuncOp function) {
  std::string text = "the function's inputs are:";
  for (BlockArgument input : function.getArguments())
    text += fmt::format("\n  {}: {}", inputName(function, input.getArgNumber()),
                        spell(input.getType()));
  return text;
}

/// A state that has no array starts as zeros, which would hide a misspelling.
static void warnOfMisspeltState(func::FuncOp function,
                                const TensorMap &arrays) {
  llvm::StringSet<> known;
  for (auto any : function->getParentOfType<ModuleOp>().getOps<func::FuncOp>())
    for (unsigned index : llvm::seq(any.getNumArguments()))
      known.insert(inputName(any, index));
  auto stray = llvm::find_if(
      arrays, [&](const auto &array) { return !known.contains(array.first); });
  if (stray == arrays.end())
    return;
  for (unsigned index : llvm::seq(function.getNumArguments()))
    if (std::string name = inputName(function, index); !arrays.contains(name))
      emitWarning(
          UnknownLoc::get(function.getContext()),
          fmt::format("'{}' is not an input, and state '{}' starts as zeros",
                      stray->first, name));
}

static absl::StatusOr<Tensor> bindArgument(func::FuncOp function,
                                           BlockArgument argument,
                                           const TensorMap &arrays) {
  std::string name = inputName(function, argument.getArgNumber());
  std::optional<DType> type = toDType(argument.getType());
  if (!type || !isa<RankedTensorType, StateType>(argument.getType()))
    return invalid("input '{}' is {}; expected a tensor", name,
                   spell(argument.getType()));
  Shape shape = shapeOf(argument).vec();
  auto found = arrays.find(name);
  if (found == arrays.end()) {
    std::optional<int64_t> count = checkedElementCount(shape);
    if (!isa<StateType>(argument.getType()) || !count)
      return invalid("there is no array for input '{}'; {}", name,
                     listInputs(function));
    MIL_RETURN_IF_ERROR(checkAllocation(name, byteSize(*type, *count)));
    return Tensor(*type, shape);
  }
  Tensor array = found->second;
  // Core ML gives a scalar as a vector of one element.
  if (array.size() == 1 && array.rank() + shape.size() == 1)
    array = array.reshaped(Shape(shape.size(), 1));
  if (failed(verifyCompatibleShape(shape, array.shape())) ||
      (array.dtype() == DType::String) != (type == DType::String))
    return invalid("input '{}' is {}; expected {}", name, array.typeName(),
                   spell(argument.getType()));
  return convertInput(fmt::format("input '{}'", name), array, *type);
}

absl::StatusOr<Arguments> bindArguments(func::FuncOp function,
                                        const TensorMap &arrays) {
  Arguments arguments;
  for (BlockArgument argument : function.getArguments()) {
    absl::StatusOr<Tensor> tensor = bindArgument(function, argument, arrays);
    MIL_RETURN_IF_ERROR(tensor.status());
    arguments.push_back(*tensor);
  }
  warnOfMisspeltState(function, arrays);
  return arguments;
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
