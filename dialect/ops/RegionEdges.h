//===- RegionEdges.h - Control-flow edges in MLIR 21 and 22 ---------------===//
//
// MLIR 22 names an edge's ends by its terminator and its op, and MLIR 21 by
// their regions.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_OPS_REGIONEDGES_H
#define MIL_DIALECT_OPS_REGIONEDGES_H

#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "llvm/Config/llvm-config.h"

namespace mil {

#if LLVM_VERSION_MAJOR >= 22
using EdgeTarget = mlir::RegionSuccessor;

inline mlir::RegionSuccessor exitTo(mlir::Operation *op,
                                    mlir::ResultRange results) {
  return {op, results};
}

inline mlir::RegionBranchPoint edgeFrom(mlir::Operation *terminator) {
  return llvm::cast<mlir::RegionBranchTerminatorOpInterface>(terminator);
}

/// Null for the edge that enters the op.
inline mlir::Region *regionLeftBy(mlir::RegionBranchPoint point) {
  mlir::Operation *terminator = point.getTerminatorPredecessorOrNull();
  return terminator ? terminator->getParentRegion() : nullptr;
}
#else
using EdgeTarget = mlir::RegionBranchPoint;

inline mlir::RegionSuccessor exitTo(mlir::Operation *,
                                    mlir::ResultRange results) {
  return results;
}

inline mlir::RegionBranchPoint edgeFrom(mlir::Operation *terminator) {
  return terminator->getParentRegion();
}

inline mlir::Region *regionLeftBy(mlir::RegionBranchPoint point) {
  return point.getRegionOrNull();
}
#endif

} // namespace mil

#endif // MIL_DIALECT_OPS_REGIONEDGES_H
