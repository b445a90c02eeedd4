//===- Linear.cpp - Matrix products ---------------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Linear.cpp.inc"

using namespace mlir;

namespace mil {

void registerLinearOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Linear.cpp.inc"
      >(dialect);
}

} // namespace mil
