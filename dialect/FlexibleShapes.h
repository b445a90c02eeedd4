//===- FlexibleShapes.h - The shapes that a function's inputs may take ----===//
//
// MIL text lists them in the function attribute `FlexibleShapeInformation`, and
// a package in its description. In the IR the attribute is the one authority.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_FLEXIBLESHAPES_H
#define MIL_DIALECT_FLEXIBLESHAPES_H

#include "dialect/Ops.h"
#include "lib/tensor/Shapes.h"

#include <map>

namespace mil {

/// The key among the function's MIL attributes.
constexpr llvm::StringLiteral flexibleShapesKey = "FlexibleShapeInformation";

/// By input name. It lists only the flexible inputs.
using FlexibleShapes = std::map<std::string, Shapes>;

/// What the attribute says of inputs that the function still has and whose type
/// still admits those shapes. Enumerated shapes go together by position.
FlexibleShapes getFlexibleShapes(mlir::func::FuncOp function);

/// Writes the attribute as Apple's compiler does, or removes it if `shapes` is
/// empty. The function must be in its module, whose version decides the keys.
void setFlexibleShapes(mlir::func::FuncOp function,
                       const FlexibleShapes &shapes);

/// Rewrites the attribute if a pass has changed the inputs that it speaks of.
void pruneFlexibleShapes(mlir::func::FuncOp function);

/// Whether a tensor with the extents `declared` can have each of the shapes.
bool admits(llvm::ArrayRef<int64_t> declared, const Shapes &shapes);

} // namespace mil

#endif // MIL_DIALECT_FLEXIBLESHAPES_H
