//===- Tensor.cpp - Making and scanning tensors ---------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#include <cmath>

#define GET_OP_CLASSES
#include "dialect/ops/Tensor.cpp.inc"

using namespace mlir;

namespace mil {

LogicalResult BandPartOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 2, anyRank));
  return inferLikeX(infer);
}

LogicalResult CumsumOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkAxis(infer, getAxisValue(), getX()));
  return inferLikeX(infer);
}

LogicalResult FillOp::inferTypes(TypeInference &infer) {
  return inferFromShapeParam(infer,
                             boundElementType(infer, {"value"}, DType::Fp32));
}

LogicalResult FillLikeOp::inferTypes(TypeInference &infer) {
  return infer.result(shapeOf(getRefTensor()),
                      boundElementType(infer, {"value"}, DType::Fp32));
}

MIL_INFER_WITH(IdentityOp, inferLikeX)

LogicalResult NonZeroOp::inferTypes(TypeInference &infer) {
  return infer.result({dynamicExtent, rankOf(getX())},
                      IntegerType::get(getContext(), 32));
}

LogicalResult OneHotOp::inferTypes(TypeInference &infer) {
  std::optional<int64_t> axis = getAxisValue();
  MIL_CHECK(checkAxis(infer, axis, getIndices(), 1));
  MIL_CHECK(checkAtLeast(infer, "one_hot_vector_size", 0));
  Type type = boundElementType(infer, {"on_value", "off_value"}, DType::Int32);
  if (!axis)
    return infer.declaredResults(type);
  Extents shape(shapeOf(getIndices()));
  shape.insert(shape.begin() + positiveAxis(*axis, rankOf(getIndices()) + 1),
               getOneHotVectorSizeValue().value_or(dynamicExtent));
  return infer.result(shape, type);
}

/// A scalar that is a constant, or that follows from fixed extents.
static std::optional<double> matchBound(Value value) {
  if (std::optional<double> constant = matchFloat(value))
    return constant;
  std::optional<Extents> partial = matchPartialInts(value);
  if (partial && isKnown(partial->front()))
    return static_cast<double>(partial->front());
  return std::nullopt;
}

LogicalResult Range1dOp::inferTypes(TypeInference &infer) {
  std::optional<double> start = matchBound(getStart());
  std::optional<double> end = matchBound(getEnd());
  std::optional<double> step = matchBound(getStep());
  Type type = elementTypeOf(getStart());
  if (step == 0.0)
    return infer.error("step is 0; expected a step that moves");
  if (!start || !end || !step)
    return infer.result(dynamicExtent, type);
  double length = std::ceil((*end - *start) / *step);
  if (!(length <= INT32_MAX))
    return infer.error(
        "runs from {} to {} by {}; expected a length that fits int32", *start,
        *end, *step);
  // Converters divide in the element type. Where that matters, either will do.
  DType element = *toDType(type);
  if (isFloat(element) &&
      length !=
          std::ceil(roundTo(element, roundTo(element, *end - *start) / *step)))
    return infer.result(dynamicExtent, type);
  return infer.result(static_cast<int64_t>(std::max(length, 0.0)), type);
}

LogicalResult ShapeOp::inferTypes(TypeInference &infer) {
  return infer.result(rankOf(getX()), IntegerType::get(getContext(), 32));
}

void registerTensorOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Tensor.cpp.inc"
      >(dialect);
}

} // namespace mil
