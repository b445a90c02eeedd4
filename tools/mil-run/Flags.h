//===- Flags.h - The command line of mil-run ------------------------------===//

#ifndef MIL_TOOLS_MIL_RUN_FLAGS_H
#define MIL_TOOLS_MIL_RUN_FLAGS_H

#include "lib/engine/Engine.h"

namespace mil {

struct Flags {
  std::vector<std::filesystem::path> models;
  /// Whether the built-in model takes their place.
  bool demo = false;
  EngineOptions engine;

  /// An `.npz` or a picture for each sample, or folders of them.
  std::vector<std::filesystem::path> samples;
  /// The name and file of each input given alone.
  std::vector<std::pair<std::string, std::filesystem::path>> inputs;
  bool randomInputs = false;
  uint64_t seed = 0;

  std::string outputs;
  std::string report;
  std::string html;
  std::string trace;

  /// If set, the kernels are printed and nothing runs.
  std::optional<KernelForm> emit;
  unsigned benchmark = 0;
  bool profile = false;
  bool drift = false;
  unsigned calls = 1;
  std::vector<std::filesystem::path> compare;
  std::optional<bool> innerValues;
  std::vector<std::string> logits;
  std::string expect;
  double tolerance = 0;
  bool toleranceGiven = false;

  /// Whether the results of a plain call are written, checked or summarized.
  bool needsOutputs() const {
    return !outputs.empty() || !expect.empty() || !engine.dump.empty() ||
           benchmark > 0 || (!profile && !drift && compare.empty());
  }
};

absl::StatusOr<Flags> parseFlags(int argc, char **argv);

} // namespace mil

#endif // MIL_TOOLS_MIL_RUN_FLAGS_H
