//===- Quantization.cpp - Run-time quantization ---------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Quantization.cpp.inc"

using namespace mlir;

namespace mil {

LogicalResult QuantizeOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkAffineParams(infer, getInput()));
  FailureOr<Type> type =
      namedElementType(infer, "output_dtype", {"int8", "uint8"}, DType::Int8);
  MIL_CHECK(type);
  if (getZeroPoint() && elementTypeOf(getZeroPoint()) != *type)
    return mismatch(infer, "zero_point", "elements of " + spell(*type));
  return infer.result(shapeOf(getInput()), *type);
}

LogicalResult DequantizeOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkAffineParams(infer, getInput()));
  return infer.result(shapeOf(getInput()), elementTypeOf(getScale()));
}

void registerQuantizationOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Quantization.cpp.inc"
      >(dialect);
}

} // namespace mil
