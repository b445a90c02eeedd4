//===- Binary.cpp - Functions of broadcast operands -----------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Binary.cpp.inc"

using namespace mlir;

namespace mil {

void registerBinaryOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Binary.cpp.inc"
      >(dialect);
}

} // namespace mil
