//===- Placement.h - Keeps each value ahead of its uses -------------------===//

#ifndef MIL_LIB_GRAPH_PLACEMENT_H
#define MIL_LIB_GRAPH_PLACEMENT_H

#include "lib/graph/Journal.h"

namespace mil::graph {

using InsertPoint = mlir::OpBuilder::InsertPoint;

/// The first place at which all of `values` exist, or with `atEnd` the last in
/// that block. An error starts with `what`.
mlir::FailureOr<InsertPoint> placeAfter(mlir::func::FuncOp function,
                                        llvm::ArrayRef<mlir::Value> values,
                                        bool atEnd, llvm::StringRef what);

bool isVisibleAt(mlir::Value value, InsertPoint place);

/// Moves up the ops that compute `value` until `users` can read it. Those that
/// it is computed from cannot, and are left out of the result.
mlir::FailureOr<llvm::DenseSet<mlir::Operation *>>
makeVisibleTo(Journal &journal, mlir::Value value,
              llvm::ArrayRef<mlir::Operation *> users);

} // namespace mil::graph

#endif // MIL_LIB_GRAPH_PLACEMENT_H
