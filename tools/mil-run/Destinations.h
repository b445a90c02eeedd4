//===- Destinations.h - The files that mil-run would replace --------------===//

#ifndef MIL_TOOLS_MIL_RUN_DESTINATIONS_H
#define MIL_TOOLS_MIL_RUN_DESTINATIONS_H

#include "tools/mil-run/Flags.h"

namespace mil {

/// Refuses to write over a file of one of the models, an input or another
/// output. Only `--outputs` may name `--inputs`, which carries states forward.
absl::Status checkDestinations(const Flags &flags,
                               const Engine::Models &models);

/// For a picture that `--outputs` leads to: refuses one that `--input` names.
absl::Status checkNotAnInput(const Flags &flags,
                             const std::filesystem::path &picture);

} // namespace mil

#endif // MIL_TOOLS_MIL_RUN_DESTINATIONS_H
