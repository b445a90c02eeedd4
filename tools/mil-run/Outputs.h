//===- Outputs.h - The files that --outputs names -------------------------===//

#ifndef MIL_TOOLS_MIL_RUN_OUTPUTS_H
#define MIL_TOOLS_MIL_RUN_OUTPUTS_H

#include "tools/mil-run/Flags.h"

namespace mil {

/// Writes all the arrays as `.npz` or, if the name ends in `.png`, `.jpg` or
/// `.jpeg`, the image outputs as pictures. Several become `STEM.OUTPUT.png`.
absl::Status writeOutputs(const Flags &flags, const Engine &engine,
                          const TensorMap &outputs);

} // namespace mil

#endif // MIL_TOOLS_MIL_RUN_OUTPUTS_H
