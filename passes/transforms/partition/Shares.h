//===- Shares.h - Gives each part of a split its share of a cache ---------===//

#ifndef MIL_PASSES_TRANSFORMS_PARTITION_SHARES_H
#define MIL_PASSES_TRANSFORMS_PARTITION_SHARES_H

#include "passes/transforms/partition/Cuts.h"

namespace mil {

/// As `chooseCuts`, and replaces each cache of `program` with a state for each
/// part that uses it. `obstacles` gets the states that cannot be divided.
mlir::FailureOr<std::vector<FunctionCuts>>
cutAndShareCaches(mlir::ModuleOp program, const SplitOptions &options,
                  Obstacles &obstacles);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_PARTITION_SHARES_H
