//===- InputShapes.h - The shapes that a subgraph's inputs take -----------===//

#ifndef MIL_PASSES_TRANSFORMS_PARTITION_INPUTSHAPES_H
#define MIL_PASSES_TRANSFORMS_PARTITION_INPUTSHAPES_H

#include "dialect/FlexibleShapes.h"
#include "dialect/extents/ExtentAnalysis.h"
#include "passes/transforms/partition/Subgraph.h"

namespace mil {

/// Whether each extent of `value` has an upper bound, as Core ML needs of an
/// input.
bool isBounded(ExtentAnalysis &extents, mlir::Value value);

/// The shapes that values of `source` have while its inputs have theirs, in a
/// form that Core ML allows the inputs of one function. They are enumerated if
/// those of `source` are and the opset has room, and are ranges otherwise.
mlir::FailureOr<FlexibleShapes>
inferFlexibleShapes(mlir::func::FuncOp source,
                    llvm::ArrayRef<NamedValue> inputs);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_PARTITION_INPUTSHAPES_H
