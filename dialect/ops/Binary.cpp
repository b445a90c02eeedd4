//===- Binary.cpp - Functions of broadcast operands -----------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Binary.cpp.inc"

using namespace mlir;

namespace mil {

static LogicalResult inferBroadcast(TypeInference &infer, Type elementType) {
  absl::StatusOr<Extents> shape = Extents();
  for (Value operand : infer.getOp()->getOperands()) {
    shape = broadcastShapes(*shape, shapeOf(operand));
    MIL_CHECK(checkStatus(infer, shape.status()));
  }
  return infer.result(*shape, elementType);
}

static LogicalResult inferArithmetic(TypeInference &infer) {
  return inferBroadcast(infer,
                        elementTypeOf(infer.getOp()->getOperands().back()));
}

static LogicalResult inferTest(TypeInference &infer) {
  return inferBroadcast(infer,
                        IntegerType::get(infer.getOp()->getContext(), 1));
}

MIL_INFER_WITH(AddOp, inferArithmetic)
MIL_INFER_WITH(FloorDivOp, inferArithmetic)
MIL_INFER_WITH(MaximumOp, inferArithmetic)
MIL_INFER_WITH(MinimumOp, inferArithmetic)
MIL_INFER_WITH(ModOp, inferArithmetic)
MIL_INFER_WITH(MulOp, inferArithmetic)
MIL_INFER_WITH(PowOp, inferArithmetic)
MIL_INFER_WITH(RealDivOp, inferArithmetic)
MIL_INFER_WITH(SelectOp, inferArithmetic)
MIL_INFER_WITH(SubOp, inferArithmetic)

MIL_INFER_WITH(EqualOp, inferTest)
MIL_INFER_WITH(GreaterOp, inferTest)
MIL_INFER_WITH(GreaterEqualOp, inferTest)
MIL_INFER_WITH(LessOp, inferTest)
MIL_INFER_WITH(LessEqualOp, inferTest)
MIL_INFER_WITH(LogicalAndOp, inferTest)
MIL_INFER_WITH(LogicalOrOp, inferTest)
MIL_INFER_WITH(LogicalXorOp, inferTest)
MIL_INFER_WITH(NotEqualOp, inferTest)

void registerBinaryOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Binary.cpp.inc"
      >(dialect);
}

} // namespace mil
