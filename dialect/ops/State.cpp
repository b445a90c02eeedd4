//===- State.cpp - Values kept between calls ------------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/State.cpp.inc"

using namespace mlir;

namespace mil {

LogicalResult ReadStateOp::inferTypes(TypeInference &infer) {
  return infer.result(tensorTypeOf(getInput()));
}

LogicalResult WriteStateOp::inferTypes(TypeInference &infer) {
  Type held = tensorTypeOf(getInput());
  return joinTypes(getData().getType(), held)
             ? success()
             : mismatch(infer, "data", spell(held));
}

void registerStateOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/State.cpp.inc"
      >(dialect);
}

} // namespace mil
