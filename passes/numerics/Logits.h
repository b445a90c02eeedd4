//===- Logits.h - Which outputs are scores of classes ---------------------===//

#ifndef MIL_PASSES_NUMERICS_LOGITS_H
#define MIL_PASSES_NUMERICS_LOGITS_H

#include "dialect/Ops.h"

namespace mil {

bool namesLogits(llvm::StringRef name);

/// Whether a softmax would make sense of an output: its name says so, or it
/// comes from a product that widens to a thousand classes or more.
bool givesLogits(mlir::func::FuncOp function, unsigned output);

} // namespace mil

#endif // MIL_PASSES_NUMERICS_LOGITS_H
