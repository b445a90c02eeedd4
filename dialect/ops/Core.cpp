//===- Core.cpp - Constants, block results and unknown ops ----------------===//

#include "dialect/Names.h"
#include "dialect/ops/Families.h"
#include "mlir/IR/Builders.h"

#define GET_OP_CLASSES
#include "dialect/ops/Core.cpp.inc"

using namespace mlir;

namespace mil {

OpFoldResult ConstOp::fold(FoldAdaptor) { return getVal(); }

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
