//===- Reduction.cpp - Reductions along axes ------------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Reduction.cpp.inc"

using namespace mlir;

namespace mil {

/// Reduces along the axes in `param`, or along `fallback` without it.
static LogicalResult inferReduced(TypeInference &infer, StringRef param,
                                  const std::optional<Extents> &fallback,
                                  Type elementType) {
  Value x = argumentOf(infer, "x");
  Value axesValue = argumentOf(infer, param);
  Value keepValue = argumentOf(infer, "keep_dims");
  std::optional<Extents> axes = axesValue ? matchInts(axesValue) : fallback;
  std::optional<bool> keepDims = keepValue ? matchBool(keepValue) : false;
  MIL_CHECK(checkAxes(infer, axes, x));
  if ((axesValue && !axes) || !keepDims)
    return infer.declaredResults(elementType);
  return infer.result(
      reducedShape(shapeOf(x), sortedAxes(axes, rankOf(x)), *keepDims),
      elementType);
}

static LogicalResult inferReduce(TypeInference &infer) {
  return inferReduced(infer, "axes", std::nullopt,
                      elementTypeOf(argumentOf(infer, "x")));
}

static LogicalResult inferArgReduce(TypeInference &infer) {
  FailureOr<Type> type = namedElementType(infer, "output_dtype",
                                          {"int32", "uint16"}, DType::Int32);
  MIL_CHECK(type);
  return inferReduced(infer, "axis", Extents{-1}, *type);
}

MIL_INFER_WITH(ReduceArgmaxOp, inferArgReduce)
MIL_INFER_WITH(ReduceArgminOp, inferArgReduce)

MIL_INFER_WITH(ReduceL1NormOp, inferReduce)
MIL_INFER_WITH(ReduceL2NormOp, inferReduce)
MIL_INFER_WITH(ReduceLogSumOp, inferReduce)
MIL_INFER_WITH(ReduceLogSumExpOp, inferReduce)
MIL_INFER_WITH(ReduceMaxOp, inferReduce)
MIL_INFER_WITH(ReduceMeanOp, inferReduce)
MIL_INFER_WITH(ReduceMinOp, inferReduce)
MIL_INFER_WITH(ReduceProdOp, inferReduce)
MIL_INFER_WITH(ReduceSumOp, inferReduce)
MIL_INFER_WITH(ReduceSumSquareOp, inferReduce)

void registerReductionOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Reduction.cpp.inc"
      >(dialect);
}

} // namespace mil
