//===- ResizeInputs.h - Gives a function's inputs other shapes ------------===//

#ifndef MIL_LIB_GRAPH_RESIZEINPUTS_H
#define MIL_LIB_GRAPH_RESIZEINPUTS_H

#include "dialect/FlexibleShapes.h"
#include "lib/graph/Journal.h"

namespace mil::graph {

/// Changes the types of the named inputs and states, their listed shapes, and
/// all that follows from them. Where flexible shapes give no default, or 0 for
/// an extent of it, that is the old one or the nearest. The caller undoes a
/// failure.
mlir::LogicalResult resizeInputs(mlir::func::FuncOp function,
                                 FlexibleShapes wanted, Journal &journal);

} // namespace mil::graph

#endif // MIL_LIB_GRAPH_RESIZEINPUTS_H
