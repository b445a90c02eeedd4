//===- Core.cpp - Constants, block results and unknown ops ----------------===//

#include "dialect/Names.h"
#include "dialect/ops/Families.h"
#include "dialect/ops/RegionEdges.h"
#include "mlir/IR/Builders.h"

#define GET_OP_CLASSES
#include "dialect/ops/Core.cpp.inc"

using namespace mlir;

namespace mil {

OpFoldResult ConstOp::fold(FoldAdaptor) { return getVal(); }

MutableOperandRange YieldOp::getMutableSuccessorOperands(EdgeTarget) {
  // A loop's test decides where control goes, and is not passed on.
  auto loop = dyn_cast<WhileLoopOp>((*this)->getParentOp());
  if (loop && (*this)->getParentRegion() == &loop.getCondRegion())
    return getValuesMutable().slice(0, 0);
  return getValuesMutable();
}

void YieldOp::getSuccessorRegions(ArrayRef<Attribute>,
                                  SmallVectorImpl<RegionSuccessor> &regions) {
  // Where the blocks of an opaque op lead is unknown.
  if (auto parent = dyn_cast<RegionBranchOpInterface>((*this)->getParentOp()))
    parent.getSuccessorRegions(edgeFrom(*this), regions);
}

LogicalResult OpaqueOp::verify() {
  if (getParameters().size() == getInputs().size())
    return success();
  return mil::emitOpError(
      *this,
      fmt::format(
          "has {} operands; expected one for each of its {} parameter names",
          getInputs().size(), getParameters().size()));
}

void registerCoreOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Core.cpp.inc"
      >(dialect);
}

} // namespace mil
