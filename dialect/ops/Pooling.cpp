//===- Pooling.cpp - Reductions over windows ------------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Pooling.cpp.inc"

using namespace mlir;

namespace mil {

static LogicalResult inferPool(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 3, 5));
  Value x = argumentOf(infer, "x");
  return inferWindowed(infer, shapeOf(x)[1]);
}

MIL_INFER_WITH(AvgPoolOp, inferPool)
MIL_INFER_WITH(L2PoolOp, inferPool)
MIL_INFER_WITH(MaxPoolOp, inferPool)

void registerPoolingOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Pooling.cpp.inc"
      >(dialect);
}

} // namespace mil
