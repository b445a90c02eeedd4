//===- Parts.h - Splits a loaded model ------------------------------------===//

#ifndef MIL_LIB_ENGINE_PARTS_H
#define MIL_LIB_ENGINE_PARTS_H

#include "lib/engine/Engine.h"
#include "passes/transforms/partition/Split.h"

namespace mil {

/// The models that `splitProgram` makes, which `Engine::create` runs as one.
absl::StatusOr<Engine::Models> splitModel(LoadedModel &model,
                                          const SplitOptions &options);

} // namespace mil

#endif // MIL_LIB_ENGINE_PARTS_H
