//===- Flags.h - The command line of mil-run ------------------------------===//

#ifndef MIL_TOOLS_MIL_RUN_FLAGS_H
#define MIL_TOOLS_MIL_RUN_FLAGS_H

#include "lib/engine/Engine.h"

namespace mil {

struct Flags {
  std::vector<std::filesystem::path> models;
  EngineOptions engine;

  /// One `.npz` for each sample.
  std::vector<std::string> samples;
  /// The name and file of each input given alone.
  std::vector<std::pair<std::string, std::filesystem::path>> inputs;
  bool randomInputs = false;
  uint64_t seed = 0;

  std::string outputs;
  std::string report;
  unsigned benchmark = 0;
};

absl::StatusOr<Flags> parseFlags(int argc, char **argv);

} // namespace mil

#endif // MIL_TOOLS_MIL_RUN_FLAGS_H
