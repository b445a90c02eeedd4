//===- Activation.cpp - Nonlinearities ------------------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Activation.cpp.inc"

using namespace mlir;

namespace mil {

MIL_INFER_WITH(ClampedReluOp, inferLikeX)
MIL_INFER_WITH(EluOp, inferLikeX)
MIL_INFER_WITH(LeakyReluOp, inferLikeX)
MIL_INFER_WITH(LinearActivationOp, inferLikeX)
MIL_INFER_WITH(ReluOp, inferLikeX)
MIL_INFER_WITH(Relu6Op, inferLikeX)
MIL_INFER_WITH(ScaledTanhOp, inferLikeX)
MIL_INFER_WITH(SigmoidOp, inferLikeX)
MIL_INFER_WITH(SigmoidHardOp, inferLikeX)
MIL_INFER_WITH(SiluOp, inferLikeX)
MIL_INFER_WITH(SoftplusOp, inferLikeX)
MIL_INFER_WITH(SoftsignOp, inferLikeX)
MIL_INFER_WITH(ThresholdedReluOp, inferLikeX)

LogicalResult GeluOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkChoice(
      infer, "mode", {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"}));
  return inferLikeX(infer);
}

LogicalResult PreluOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 3, 5));
  MIL_CHECK(checkShape(infer, "alpha", shapeOf(getX())[1]));
  return inferLikeX(infer);
}

LogicalResult SoftmaxOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkAxis(infer, getAxisValue(), getX()));
  return inferLikeX(infer);
}

LogicalResult SoftplusParametricOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 3, anyRank));
  for (StringRef param : {"alpha", "beta"})
    MIL_CHECK(checkShape(infer, param, shapeOf(getX())[1]));
  return inferLikeX(infer);
}

void registerActivationOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Activation.cpp.inc"
      >(dialect);
}

} // namespace mil
