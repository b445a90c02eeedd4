//===- Recurrent.cpp - Recurrent layers -----------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Recurrent.cpp.inc"

using namespace mlir;

namespace mil {

void registerRecurrentOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Recurrent.cpp.inc"
      >(dialect);
}

} // namespace mil
