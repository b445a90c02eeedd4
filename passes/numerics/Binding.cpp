//===- Binding.cpp - From a sample to a function's arguments --------------===//

#include "passes/numerics/Binding.h"

#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/model/OpenModels.h"
#include "lib/package/Description.h"
#include "lib/samples/MakePort.h"
#include "lib/support/Status.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace mil {

static bool isState(const Port &port) {
  return port.feature.kind == FeatureKind::State;
}

static std::string typeNameOf(const Port &port) {
  return isState(port) ? fmt::format("state<{}>", port.typeName())
                       : port.typeName();
}

static std::string listInputs(ArrayRef<Port> ports) {
  std::string text = "the function's inputs are:";
  for (const Port &port : ports)
    text += fmt::format("\n  {}: {}{}", port.name(), typeNameOf(port),
                        port.feature.optional ? " (optional)" : "");
  return text;
}

static std::vector<Feature> describeInputs(func::FuncOp function) {
  auto program = function->getParentOfType<ModuleOp>();
  const Specification *holder = modelHolding(program);
  if (!holder)
    return {};
  Specification model = *holder;
  reconcile(model);
  std::vector<Feature> features;
  // A pipeline may describe as a picture what its stage calls an array.
  if (model.isPipeline())
    for (const Feature &feature : describedInterface(model).inputs)
      if (feature.kind == FeatureKind::Image)
        features.push_back(feature);
  model.walk([&](const Specification &stage) {
    if (stage.program() == program)
      llvm::append_range(features,
                         describedInterface(stage, function.getName()).inputs);
  });
  return features;
}

absl::StatusOr<std::vector<Port>> portsOf(func::FuncOp function) {
  std::vector<Feature> described = describeInputs(function);
  std::vector<Port> ports;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    std::string name = inputName(function, index);
    FailureOr<Port> port = makePort(name, type, described);
    if (failed(port) || isa<DictType>(type))
      return invalid("input '{}' is {}; expected a tensor", name, spell(type));
    ports.push_back(*port);
  }
  return ports;
}

static absl::StatusOr<Tensor> bindArgument(const Port &port,
                                           const Tensor &array) {
  bool isScalar = array.size() == 1 && array.rank() + port.shape.size() == 1;
  if (!isScalar && failed(verifyCompatibleShape(port.shape, array.shape())))
    return invalid("input '{}' is {}; expected {}", port.name(),
                   array.typeName(), typeNameOf(port));
  return port.conform(array);
}

absl::StatusOr<Arguments> bindArguments(ArrayRef<Port> ports,
                                        const TensorMap &arrays) {
  Arguments arguments;
  for (const Port &port : ports) {
    auto found = arrays.find(port.name());
    if (found == arrays.end() && !isState(port) && !port.feature.optional)
      return invalid("there is no array for input '{}'; {}", port.name(),
                     listInputs(ports));
    absl::StatusOr<Tensor> tensor = found == arrays.end()
                                        ? port.defaultValue()
                                        : bindArgument(port, found->second);
    MIL_RETURN_IF_ERROR(tensor.status());
    arguments.push_back(*tensor);
  }
  return arguments;
}

absl::Status checkSpelling(func::FuncOp function, ArrayRef<Port> ports,
                           const TensorMap &arrays) {
  auto program = function->getParentOfType<ModuleOp>();
  const Specification *model = modelHolding(program);
  // Other stages take arrays of their own.
  if (model && model->isPipeline())
    return absl::OkStatus();
  llvm::StringSet<> known;
  for (auto any : program.getOps<func::FuncOp>())
    for (unsigned index : llvm::seq(any.getNumArguments()))
      known.insert(inputName(any, index));
  auto stray = llvm::find_if(
      arrays, [&](const auto &array) { return !known.contains(array.first); });
  for (const Port &port : ports) {
    if (stray == arrays.end() || arrays.contains(port.name()))
      continue;
    if (!isState(port))
      return invalid("'{}' is not an input, and '{}' is missing; {}",
                     stray->first, port.name(), listInputs(ports));
    emitWarning(
        UnknownLoc::get(function.getContext()),
        fmt::format("'{}' is not an input, and state '{}' starts as zeros",
                    stray->first, port.name()));
  }
  return absl::OkStatus();
}

absl::StatusOr<Arguments> bindArguments(func::FuncOp function,
                                        const TensorMap &arrays) {
  absl::StatusOr<std::vector<Port>> ports = portsOf(function);
  MIL_RETURN_IF_ERROR(ports.status());
  absl::StatusOr<Arguments> arguments = bindArguments(*ports, arrays);
  if (arguments.ok())
    MIL_RETURN_IF_ERROR(checkSpelling(function, *ports, arrays));
  return arguments;
}

} // namespace mil
