//===- Main.cpp - Rewrites a model, saves it and runs it ------------------===//

#include "UseSquare.h"

#include "lib/engine/Engine.h"
#include "lib/support/Status.h"
#include "passes/Passes.h"

static absl::Status rewriteAndRun(const char *source, const char *target) {
  auto original = mil::LoadedModel::load(source);
  MIL_RETURN_IF_ERROR(original.status());
  auto rewritten = (*original)->afterPasses("use-square,mil-remove-dead-ops");
  MIL_RETURN_IF_ERROR(rewritten.status());
  MIL_RETURN_IF_ERROR(
      (*rewritten)->use([&](mil::Model &model) { return model.save(target); }));

  auto engine = mil::Engine::create({*rewritten});
  MIL_RETURN_IF_ERROR(engine.status());
  mil::TensorMap inputs;
  for (const mil::Port &port : (*engine)->inputs()) {
    mil::Tensor ramp(port.dtype, port.usualShape());
    for (int64_t i = 0; i < ramp.size(); ++i)
      ramp.setInt(i, i + 1);
    inputs[port.name()] = ramp;
  }
  auto outputs = (*engine)->predict(inputs);
  MIL_RETURN_IF_ERROR(outputs.status());
  for (const auto &[name, tensor] : *outputs)
    fmt::print("{} is {} and ends with {:.3}\n", name, tensor.typeName(),
               tensor.getFloat(tensor.size() - 1));
  return absl::OkStatus();
}

int main(int argc, char **argv) {
  mil::registerPasses();
  registerUseSquare();
  absl::Status status = argc == 3
                            ? rewriteAndRun(argv[1], argv[2])
                            : mil::invalid("usage: {} MODEL OUTPUT", argv[0]);
  if (!status.ok())
    fmt::print(stderr, "{}\n", mil::messageOf(status));
  return status.ok() ? 0 : 1;
}
