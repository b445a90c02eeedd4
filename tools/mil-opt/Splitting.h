//===- Splitting.h - The flags that split a model -------------------------===//

#ifndef MIL_TOOLS_MIL_OPT_SPLITTING_H
#define MIL_TOOLS_MIL_OPT_SPLITTING_H

#include "lib/model/Model.h"

namespace mil {

/// Whether the flags ask for parts.
bool wantsParts();

/// Refuses flags for parts that contradict each other or the output path.
mlir::LogicalResult checkSplitFlags(llvm::StringRef output);

/// For `OUT.mlmodelc`, saves `OUT.part1.mlmodelc` and so on, and lists them.
mlir::LogicalResult saveParts(Model &model, llvm::StringRef output,
                              const OnnxOptions &onnx);

} // namespace mil

#endif // MIL_TOOLS_MIL_OPT_SPLITTING_H
