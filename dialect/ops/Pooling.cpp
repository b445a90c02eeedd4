//===- Pooling.cpp - Reductions over windows ------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Pooling.cpp.inc"

using namespace mlir;

namespace mil {

void registerPoolingOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Pooling.cpp.inc"
      >(dialect);
}

} // namespace mil
