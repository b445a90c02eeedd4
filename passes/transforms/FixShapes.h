//===- FixShapes.h - Turns flexible inputs into fixed ones ----------------===//

#ifndef MIL_PASSES_TRANSFORMS_FIXSHAPES_H
#define MIL_PASSES_TRANSFORMS_FIXSHAPES_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"

#include <map>

namespace mil {

using InputShapes = std::map<std::string, Shape>;

/// Gives those of the function's inputs that `shapes` names their shapes, which
/// their types must admit. `foldConstants` then narrows the other types.
mlir::LogicalResult setInputShapes(mlir::func::FuncOp function,
                                   const InputShapes &shapes);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_FIXSHAPES_H
