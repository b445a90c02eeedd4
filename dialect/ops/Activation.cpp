//===- Activation.cpp - Nonlinearities ------------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Activation.cpp.inc"

using namespace mlir;

namespace mil {

void registerActivationOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Activation.cpp.inc"
      >(dialect);
}

} // namespace mil
