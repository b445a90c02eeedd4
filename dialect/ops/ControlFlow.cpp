//===- ControlFlow.cpp - Branches and loops -------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/ControlFlow.cpp.inc"

using namespace mlir;

namespace mil {

void registerControlFlowOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/ControlFlow.cpp.inc"
      >(dialect);
}

} // namespace mil
