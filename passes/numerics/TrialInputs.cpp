//===- TrialInputs.cpp - What --mil-verify-numerics runs a function on ----===//

#include "passes/numerics/TrialInputs.h"

#include "dialect/FlexibleShapes.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "lib/tensor/Conversion.h"
#include "passes/numerics/Binding.h"
#include "llvm/Support/xxhash.h"

#include <cmath>
#include <random>

using namespace mlir;

namespace mil {

static Tensor seededTensor(StringRef name, DType type, const Shape &shape,
                           const SeedRange &range) {
  std::mt19937_64 random(llvm::xxh3_64bits(name));
  Tensor tensor(type, shape);
  for (int64_t i = 0; type != DType::String && i < tensor.size(); ++i) {
    double unit = static_cast<double>(random() >> 11) * 0x1p-53;
    tensor.setFloat(
        i, isFloat(type)
               ? std::lerp(range.lowestFloat, range.floatLimit, unit)
               : std::floor(unit *
                            (type == DType::Bool ? 2 : range.integerLimit)));
  }
  return tensor;
}

static bool fits(ArrayRef<int64_t> shape, Value input) {
  return succeeded(verifyCompatibleShape(shape, shapeOf(input)));
}

void TrialInputs::warnOfUnknownArrays(ArrayRef<func::FuncOp> functions,
                                      MLIRContext *context) const {
  std::set<std::string> known;
  for (func::FuncOp function : functions)
    for (unsigned index : llvm::seq(function.getNumArguments()))
      known.insert(inputName(function, index));
  RawSample first = samples.read(0).value_or(RawSample());
  for (const std::string &name : llvm::make_first_range(first.arrays))
    if (!known.contains(name))
      emitWarning(UnknownLoc::get(context)) << fmt::format(
          "no function has an input or a state '{}'; expected one of {}", name,
          fmt::join(known, ", "));
}

FailureOr<TensorMap> TrialInputs::readSample(size_t index,
                                             func::FuncOp function) {
  if (samples.size() == 0)
    return TensorMap();
  Location nowhere = UnknownLoc::get(function.getContext());
  auto warn = [&](const std::string &message) {
    if (warned.insert({"", message}).second)
      emitWarning(nowhere, message);
  };
  absl::StatusOr<RawSample> sample = samples.read(index);
  if (!sample.ok())
    return LogicalResult(emitError(nowhere, messageOf(sample.status())));
  std::vector<Port> ports = portsOf(function).value_or(std::vector<Port>());
  absl::StatusOr<TensorMap> fitted = sample->arraysFor(ports, warn);
  // A picture may be meant for another function of the model.
  if (!fitted.ok())
    warn(messageOf(fitted.status()));
  TensorMap arrays = fitted.value_or(sample->arrays);
  for (const Port &port : ports)
    if (port.feature.optional)
      if (absl::StatusOr<Tensor> value = port.defaultValue(); value.ok())
        arrays.try_emplace(port.name(), *value);
  return arrays;
}

FailureOr<Tensor> TrialInputs::makeInput(func::FuncOp function,
                                         BlockArgument input,
                                         const TensorMap &sample,
                                         const SeedRange &range) {
  std::string name = inputName(function, input.getArgNumber());
  std::optional<DType> type = toDType(input.getType());
  if (!type)
    return LogicalResult(emitError(sourceLoc(function.getLoc()))
                         << fmt::format("cannot make a value for the input {}",
                                        describe(input)));
  if (auto given = sample.find(name); given != sample.end()) {
    Tensor tensor = given->second;
    if (rankOf(input) == 0 && tensor.size() == 1)
      tensor = tensor.reshaped({});
    if (fits(tensor.shape(), input) &&
        (tensor.dtype() == DType::String) == (type == DType::String)) {
      absl::StatusOr<Tensor> converted =
          convertInput(fmt::format("input '{}'", name), tensor, *type);
      if (!converted.ok())
        return LogicalResult(emitError(sourceLoc(function.getLoc()))
                             << messageOf(converted.status()));
      return *converted;
    }
    // It may be meant for another function of the model.
    if (warned.insert({function.getName().str(), name}).second)
      emitWarning(sourceLoc(function.getLoc())) << fmt::format(
          "the given {} does not fit {} of function '{}', which gets seeded "
          "values",
          tensor.typeName(), describe(input), function.getName());
  }
  // Odd and above 1, so that a wrong broadcast or a ragged tile shows.
  constexpr int64_t anyExtent = 5;
  Shape shape = shapeOf(input);
  llvm::replace(shape, ShapedType::kDynamic, anyExtent);
  FlexibleShapes flexible = getFlexibleShapes(function);
  if (auto found = flexible.find(name);
      found != flexible.end() && fits(found->second.usual, input))
    shape = found->second.usual;
  int64_t bytes = byteSize(DType::Fp32,
                           checkedElementCount(shape).value_or(INT64_MAX / 64));
  if (absl::Status status = checkAllocation(describe(input), bytes);
      !status.ok())
    return LogicalResult(emitError(sourceLoc(function.getLoc()))
                         << messageOf(status));
  return seededTensor(name, *type, shape, range);
}

} // namespace mil
