//===- Split.h - Splits a model into parts that chain ---------------------===//

#ifndef MIL_PASSES_TRANSFORMS_PARTITION_SPLIT_H
#define MIL_PASSES_TRANSFORMS_PARTITION_SPLIT_H

#include "passes/transforms/partition/Cuts.h"

namespace mil {

/// Programs that, run in order, compute what `program` does. Each takes the
/// inputs and states that it needs, and values of earlier parts, by name. A
/// function with no ops in a part is left out of it. Fails if a part
/// would break a rule of Core ML that `program` keeps.
mlir::FailureOr<std::vector<mlir::OwningOpRef<mlir::ModuleOp>>>
splitProgram(mlir::ModuleOp program, const SplitOptions &options);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_PARTITION_SPLIT_H
