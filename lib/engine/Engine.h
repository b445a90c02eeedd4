//===- Engine.h - Loads, compiles and runs models -------------------------===//
//
// The public API for running a model:
//
//   auto engine = mil::Engine::load({"Encoder.mlmodelc"});
//   auto outputs = (*engine)->predict({{"mel", mel}});
//
// Errors are statuses that hold the tools' messages. Any number of threads may
// use one engine; their calls into a model take turns.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_ENGINE_ENGINE_H
#define MIL_LIB_ENGINE_ENGINE_H

#include "lib/engine/LoadedModel.h"
#include "lib/engine/Port.h"
#include "lib/jit/Jit.h"

namespace mil {

class Step;

enum class Backend : uint8_t { Jit, Reference };

struct EngineOptions {
  /// Empty is each model's default function.
  std::string function;
  Backend backend = Backend::Jit;
  /// The reference evaluator reads only the precision.
  JitOptions jit;
  /// Inner values to add to the outputs; see `NamePatterns`.
  std::vector<std::string> dump;
  /// A seed from which to fill in the weights whose file is absent.
  std::optional<uint64_t> randomWeights;
  /// If set, is used in place of `backend`.
  Compiler compiler;
};

/// The tensors that a model keeps between calls. Engines for several functions
/// of one model can share one.
class State {
public:
  State(State &&) = default;
  State &operator=(State &&) = default;

  /// Later calls change these in place.
  const TensorMap &values() const { return tensors; }
  /// Copies values in, by name.
  absl::Status write(const TensorMap &values);

private:
  friend class Engine;
  State() = default;

  std::vector<Port> ports;
  TensorMap tensors;
};

class Engine {
public:
  using Models = std::vector<std::shared_ptr<LoadedModel>>;

  /// Several models run in order, as the parts of a split model do. Each reads
  /// the outputs of earlier ones by name, and states of one name are one state.
  static absl::StatusOr<std::unique_ptr<Engine>>
  create(const Models &models, const EngineOptions &options = {});
  static absl::StatusOr<std::unique_ptr<Engine>>
  load(const std::vector<std::filesystem::path> &paths,
       const EngineOptions &options = {});
  static absl::StatusOr<Models>
  loadModels(const std::vector<std::filesystem::path> &paths);
  Engine(const Engine &) = delete;
  ~Engine();

  const std::vector<Port> &inputs() const { return inputPorts; }
  const std::vector<Port> &states() const { return statePorts; }
  /// A dictionary is two outputs: its values, and its keys as `NAME.keys`.
  const std::vector<Port> &outputs() const { return outputPorts; }
  /// Lines that list the inputs and states, for messages.
  std::string describeInputs() const;

  /// States start as zeros, apart from those in `initial`.
  absl::StatusOr<State> makeState(const TensorMap &initial = {}) const;

  /// Inputs of the declared type are not copied, and never written; others are
  /// converted, see `Port::conform`. Without `state`, a call starts from zeros.
  absl::StatusOr<TensorMap> predict(const TensorMap &inputs,
                                    State *state = nullptr) const;

  /// Runs as `predict` does, and times each kernel. It needs the JIT.
  absl::StatusOr<std::vector<KernelEvent>>
  profile(const TensorMap &inputs, State *state = nullptr) const;

private:
  Engine() = default;
  absl::Status addModel(const std::shared_ptr<LoadedModel> &model,
                        const EngineOptions &options);
  absl::Status addStep(std::unique_ptr<Step> step, const Interface &outer);
  absl::Status checkNames(const TensorMap &inputs) const;
  absl::StatusOr<TensorMap> run(const TensorMap &inputs, State *state,
                                std::vector<KernelEvent> *events) const;

  std::vector<std::unique_ptr<Step>> steps;
  std::vector<Port> inputPorts, statePorts, outputPorts;
};

} // namespace mil

#endif // MIL_LIB_ENGINE_ENGINE_H
