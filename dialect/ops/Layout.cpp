//===- Layout.cpp - Ops that rearrange elements ---------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Layout.cpp.inc"

using namespace mlir;

namespace mil {

void registerLayoutOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Layout.cpp.inc"
      >(dialect);
}

} // namespace mil
