//===- State.cpp - Values kept between calls ------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/State.cpp.inc"

using namespace mlir;

namespace mil {

void registerStateOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/State.cpp.inc"
      >(dialect);
}

} // namespace mil
