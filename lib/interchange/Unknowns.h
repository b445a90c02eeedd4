//===- Unknowns.h - Known ops, used in ways that we do not know -----------===//

#ifndef MIL_LIB_INTERCHANGE_UNKNOWNS_H
#define MIL_LIB_INTERCHANGE_UNKNOWNS_H

#include "dialect/Ops.h"

namespace mil {

/// Turns an op into `mil.opaque` if it may be valid though we cannot tell what
/// it means: a later opset may allow what its constraints forbid, and an
/// unknown op may give it a parameter. Passes and engines then leave it alone.
void hideUnknownUses(mlir::func::FuncOp function);

} // namespace mil

#endif // MIL_LIB_INTERCHANGE_UNKNOWNS_H
