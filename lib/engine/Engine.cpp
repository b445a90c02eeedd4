//===- Engine.cpp - Loads, compiles and runs models -----------------------===//

#include "lib/engine/Engine.h"

#include "lib/engine/InnerValues.h"
#include "lib/engine/SharedStates.h"
#include "lib/engine/Step.h"
#include "lib/support/Status.h"

#include <cstring>

namespace mil {
namespace {

bool isState(const Port &port) {
  return port.feature.kind == FeatureKind::State;
}

void copyElements(const Tensor &from, const Tensor &to) {
  if (to.dtype() == DType::String)
    std::ranges::copy(from.as<std::string>(), to.as<std::string>().begin());
  else
    std::memmove(to.bytes(), from.bytes(), to.byteSize());
}

absl::StatusOr<Tensor> stateFor(const Port &port, const TensorMap &states) {
  Tensor found = findState(port, states);
  if (!found || found.dtype() != port.dtype ||
      found.shape() != port.usualShape())
    return invalid("the state is another model's: it has no '{}' of {}",
                   port.name(), port.typeName());
  return found;
}

absl::StatusOr<Tensor> inputFor(const Port &port, const TensorMap &values) {
  auto found = values.find(port.name());
  return found != values.end() ? port.conform(found->second)
                               : port.defaultValue();
}

/// Appends the kernels of one step. It gets copies of the states, since it runs
/// again for its results.
absl::Status timeKernels(Step &step, std::vector<Tensor> arguments,
                         std::vector<KernelEvent> &events) {
  for (auto [port, value] : llvm::zip_equal(step.arguments, arguments))
    if (isState(port))
      value = value.clone();
  absl::StatusOr<std::vector<KernelEvent>> timed = step.profile(arguments);
  if (!timed.ok())
    return timed.status();
  double start = events.empty() ? 0
                                : events.back().startMicroseconds +
                                      events.back().microseconds;
  for (KernelEvent &event : *timed) {
    event.startMicroseconds += start;
    events.push_back(std::move(event));
  }
  return absl::OkStatus();
}

absl::Status checkDumped(llvm::ArrayRef<std::string> patterns,
                         llvm::ArrayRef<std::unique_ptr<Step>> steps) {
  llvm::StringSet<> dumped;
  for (const auto &step : steps)
    dumped.insert_range(step->dumped);
  for (const std::string &pattern : patterns) {
    NamePatterns matcher(pattern);
    if (!dumped.contains(pattern) &&
        llvm::none_of(dumped.keys(),
                      [&](auto name) { return matcher.matches(name); }))
      return invalid("no inner value matches '{}'; expected a name, a glob or "
                     "a regular expression for a whole name",
                     pattern);
  }
  return absl::OkStatus();
}

} // namespace

absl::Status State::write(const TensorMap &values) {
  // Nothing is written unless all of it fits.
  std::vector<std::pair<Tensor, Tensor>> copies;
  for (const auto &[name, value] : values) {
    const Port *port = findPort(ports, name);
    if (!port)
      return invalid("the model has no state '{}'", name);
    Port fixed = *port;
    fixed.shape = tensors.at(name).shape();
    absl::StatusOr<Tensor> conformed = fixed.conform(value);
    if (!conformed.ok())
      return conformed.status();
    copies.emplace_back(*conformed, tensors.at(name));
  }
  for (const auto &[from, to] : copies)
    copyElements(from, to);
  return absl::OkStatus();
}

Engine::~Engine() = default;

absl::StatusOr<Engine::Models>
Engine::loadModels(const std::vector<std::filesystem::path> &paths) {
  Models models;
  for (const std::filesystem::path &path : paths) {
    absl::StatusOr<std::shared_ptr<LoadedModel>> model =
        LoadedModel::load(path);
    if (!model.ok())
      return model.status();
    models.push_back(*model);
  }
  return models;
}

absl::StatusOr<std::unique_ptr<Engine>>
Engine::load(const std::vector<std::filesystem::path> &paths,
             const EngineOptions &options) {
  absl::StatusOr<Models> models = loadModels(paths);
  if (!models.ok())
    return models.status();
  return create(*models, options);
}

absl::StatusOr<std::unique_ptr<Engine>>
Engine::create(const Models &models, const EngineOptions &options) {
  std::unique_ptr<Engine> engine(new Engine);
  for (const std::shared_ptr<LoadedModel> &model : models)
    MIL_RETURN_IF_ERROR(engine->addModel(model, options));
  joinShares(engine->statePorts);
  MIL_RETURN_IF_ERROR(checkDumped(options.dump, engine->steps));
  return engine;
}

absl::Status Engine::addModel(const std::shared_ptr<LoadedModel> &loaded,
                              const EngineOptions &options) {
  std::vector<std::unique_ptr<Step>> added;
  Interface pipeline;
  MIL_RETURN_IF_ERROR(loaded->use([&](Model &model) -> mlir::LogicalResult {
    if (model.isPipeline())
      pipeline = model.interface();
    for (const Stage &stage : model.stages()) {
      if (!stage.program && !stage.nms)
        return mlir::emitError(mlir::UnknownLoc::get(&model.context()))
               << fmt::format("cannot run stage '{}', which is a {}; expected "
                              "a program or non-maximum suppression",
                              stage.name, stage.kind);
      added.push_back(
          stage.program ? makeProgramStep(loaded, model, stage.program, options)
                        : makeSuppressionStep(stage));
      if (!added.back())
        return mlir::failure();
    }
    return mlir::success();
  }));
  for (std::unique_ptr<Step> &step : added)
    MIL_RETURN_IF_ERROR(addStep(std::move(step), pipeline));
  return absl::OkStatus();
}

absl::Status Engine::addStep(std::unique_ptr<Step> step,
                             const Interface &outer) {
  for (Port &port : step->arguments) {
    if (isState(port)) {
      const Port *shared = findPort(statePorts, port.name());
      if (!shared)
        statePorts.push_back(port);
      else if (shared->typeName() != port.typeName())
        return invalid("state '{}' is {} in one model and {} in a later one",
                       port.name(), shared->typeName(), port.typeName());
      continue;
    }
    if (llvm::any_of(steps, [&](const auto &earlier) {
          return findPort(earlier->results, port.name()) &&
                 !earlier->inner.contains(port.name());
        }))
      continue;
    // A pipeline may describe as a picture what its stage calls an array.
    auto described =
        std::ranges::find(outer.inputs, port.name(), &Feature::name);
    if (described != outer.inputs.end() &&
        described->kind == FeatureKind::Image)
      port.feature = *described;
    if (!findPort(inputPorts, port.name()))
      inputPorts.push_back(port);
  }
  for (const Port &port : step->results) {
    // A pipeline shows only some of what its stages give.
    llvm::StringRef name = port.name();
    name.consume_back(".keys");
    if (!outer.outputs.empty() && !llvm::is_contained(step->dumped, name) &&
        std::ranges::count(outer.outputs, name.str(), &Feature::name) == 0)
      continue;
    std::erase_if(outputPorts, [&](const Port &earlier) {
      return earlier.name() == port.name();
    });
    outputPorts.push_back(port);
  }
  steps.push_back(std::move(step));
  return absl::OkStatus();
}

std::string Engine::describeInputs() const {
  std::string text = inputPorts.empty() && statePorts.empty()
                         ? "the model takes no inputs"
                         : "the model's inputs are:";
  for (const Port &port : llvm::concat<const Port>(inputPorts, statePorts))
    text += fmt::format("\n  {}: {}{}", port.name(), port.typeName(),
                        isState(port)                             ? " (state)"
                        : port.feature.kind == FeatureKind::Image ? " (image)"
                        : port.feature.optional ? " (optional)"
                                                : "");
  return text;
}

absl::Status Engine::checkNames(const TensorMap &inputs) const {
  for (const auto &[name, value] : inputs)
    if (!findPort(inputPorts, name))
      return invalid("'{}' is {}; {}", name,
                     findPort(statePorts, name) ? "a state, not an input"
                                                : "not an input",
                     describeInputs());
  for (const Port &port : inputPorts)
    if (!port.feature.optional && !inputs.contains(port.name()))
      return invalid("input '{}' is missing; {}", port.name(),
                     describeInputs());
  return absl::OkStatus();
}

absl::StatusOr<State> Engine::makeState(const TensorMap &initial) const {
  State state;
  state.ports = statePorts;
  for (const Port &port : statePorts) {
    absl::StatusOr<Tensor> zeros = port.defaultValue();
    if (!zeros.ok())
      return zeros.status();
    state.tensors[port.name()] = *zeros;
  }
  MIL_RETURN_IF_ERROR(state.write(initial));
  return state;
}

absl::StatusOr<TensorMap> Engine::run(const TensorMap &inputs, State *state,
                                      std::vector<KernelEvent> *events) const {
  if (!state) {
    absl::StatusOr<State> zeros = makeState();
    return zeros.ok() ? run(inputs, &*zeros, events) : zeros.status();
  }
  MIL_RETURN_IF_ERROR(checkNames(inputs));
  TensorMap values = inputs, computed;
  for (const std::unique_ptr<Step> &step : steps) {
    std::vector<Tensor> arguments;
    for (const Port &port : step->arguments) {
      absl::StatusOr<Tensor> value = isState(port)
                                         ? stateFor(port, state->tensors)
                                         : inputFor(port, values);
      if (!value.ok())
        return value.status();
      arguments.push_back(*std::move(value));
    }
    MIL_RETURN_IF_ERROR(checkEnumeratedTogether(step->arguments, arguments));
    if (events)
      MIL_RETURN_IF_ERROR(timeKernels(*step, arguments, *events));
    absl::StatusOr<std::vector<Tensor>> results = step->run(arguments);
    if (!results.ok())
      return results.status();
    for (auto [port, result] : llvm::zip_equal(step->results, *results)) {
      if (!step->inner.contains(port.name()))
        values[port.name()] = result;
      computed[port.name()] = std::move(result);
    }
  }
  TensorMap outputs;
  for (const Port &port : outputPorts)
    outputs.insert(computed.extract(port.name()));
  return outputs;
}

absl::StatusOr<TensorMap> Engine::predict(const TensorMap &inputs,
                                          State *state) const {
  return run(inputs, state, nullptr);
}

absl::StatusOr<std::vector<KernelEvent>>
Engine::profile(const TensorMap &inputs, State *state) const {
  std::vector<KernelEvent> events;
  MIL_RETURN_IF_ERROR(run(inputs, state, &events).status());
  return events;
}

} // namespace mil
