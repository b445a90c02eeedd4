//===- Inputs.h - The arrays that the flags name --------------------------===//

#ifndef MIL_TOOLS_MIL_RUN_INPUTS_H
#define MIL_TOOLS_MIL_RUN_INPUTS_H

#include "lib/engine/Sample.h"
#include "tools/mil-run/Flags.h"

namespace mil {

/// Files are read before the model is compiled, so a wrong path shows at once.
struct InputFiles {
  /// At least one, and each includes the arrays given alone.
  std::vector<TensorMap> samples;
  TensorMap pictures;
  TensorMap expected;
};

absl::StatusOr<InputFiles> readInputFiles(const Flags &flags);

/// Fits the files to the model, and adds any random inputs.
absl::StatusOr<std::vector<Sample>>
makeSamples(InputFiles files, const Engine &engine, const Flags &flags);

} // namespace mil

#endif // MIL_TOOLS_MIL_RUN_INPUTS_H
