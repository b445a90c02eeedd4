//===- Unary.cpp - Functions of one element -------------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Unary.cpp.inc"

using namespace mlir;

namespace mil {

MIL_INFER_WITH(AbsOp, inferLikeX)
MIL_INFER_WITH(AcosOp, inferLikeX)
MIL_INFER_WITH(AsinOp, inferLikeX)
MIL_INFER_WITH(AtanOp, inferLikeX)
MIL_INFER_WITH(AtanhOp, inferLikeX)
MIL_INFER_WITH(CeilOp, inferLikeX)
MIL_INFER_WITH(ClipOp, inferLikeX)
MIL_INFER_WITH(CosOp, inferLikeX)
MIL_INFER_WITH(CoshOp, inferLikeX)
MIL_INFER_WITH(ErfOp, inferLikeX)
MIL_INFER_WITH(ExpOp, inferLikeX)
MIL_INFER_WITH(Exp2Op, inferLikeX)
MIL_INFER_WITH(FloorOp, inferLikeX)
MIL_INFER_WITH(InverseOp, inferLikeX)
MIL_INFER_WITH(LogOp, inferLikeX)
MIL_INFER_WITH(LogicalNotOp, inferLikeX)
MIL_INFER_WITH(RoundOp, inferLikeX)
MIL_INFER_WITH(RsqrtOp, inferLikeX)
MIL_INFER_WITH(SignOp, inferLikeX)
MIL_INFER_WITH(SinOp, inferLikeX)
MIL_INFER_WITH(SinhOp, inferLikeX)
MIL_INFER_WITH(SqrtOp, inferLikeX)
MIL_INFER_WITH(SquareOp, inferLikeX)
MIL_INFER_WITH(TanOp, inferLikeX)
MIL_INFER_WITH(TanhOp, inferLikeX)
MIL_INFER_WITH(ThresholdOp, inferLikeX)

LogicalResult CastOp::inferTypes(TypeInference &infer) {
  SmallVector<StringRef, 8> choices = {"fp16", "fp32", "int32", "bool"};
  if (opsetOf(*this) >= Opset::ios17)
    choices.append({"int8", "uint8", "int16", "uint16"});
  FailureOr<Type> type = namedElementType(infer, "dtype", choices, DType::Fp32);
  MIL_CHECK(type);
  return infer.result(shapeOf(getX()), *type);
}

void registerUnaryOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Unary.cpp.inc"
      >(dialect);
}

} // namespace mil
