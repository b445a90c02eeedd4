//===- Unary.cpp - Functions of one element -------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Unary.cpp.inc"

using namespace mlir;

namespace mil {

void registerUnaryOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Unary.cpp.inc"
      >(dialect);
}

} // namespace mil
