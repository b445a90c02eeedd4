//===- Random.cpp - Random tensors ----------------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Random.cpp.inc"

using namespace mlir;

namespace mil {

void registerRandomOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Random.cpp.inc"
      >(dialect);
}

} // namespace mil
