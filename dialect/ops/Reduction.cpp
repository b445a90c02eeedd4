//===- Reduction.cpp - Reductions along axes ------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Reduction.cpp.inc"

using namespace mlir;

namespace mil {

void registerReductionOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Reduction.cpp.inc"
      >(dialect);
}

} // namespace mil
