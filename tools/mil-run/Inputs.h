//===- Inputs.h - The arrays that the flags name --------------------------===//

#ifndef MIL_TOOLS_MIL_RUN_INPUTS_H
#define MIL_TOOLS_MIL_RUN_INPUTS_H

#include "lib/engine/Sample.h"
#include "lib/samples/SampleFiles.h"
#include "tools/mil-run/Flags.h"

namespace mil {

/// Files are opened before the model is compiled, so a wrong path shows at
/// once.
struct InputFiles {
  SampleFiles samples;
  /// The first sample, which is empty if the flags name none.
  RawSample first;
  TensorMap expected;
};

absl::StatusOr<InputFiles> openInputFiles(const Flags &flags);

/// Fits a sample to the model, and adds any random inputs.
absl::StatusOr<Sample> fitSample(const RawSample &raw, const Engine &engine,
                                 const Flags &flags);

} // namespace mil

#endif // MIL_TOOLS_MIL_RUN_INPUTS_H
