//===- Random.cpp - Random tensors ----------------------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Random.cpp.inc"

using namespace mlir;

namespace mil {

static LogicalResult inferDistribution(TypeInference &infer) {
  return inferFromShapeParam(
      infer, boundElementType(infer, {"prob", "mean", "stddev", "low", "high"},
                              DType::Fp32));
}

MIL_INFER_WITH(RandomBernoulliOp, inferDistribution)
MIL_INFER_WITH(RandomNormalOp, inferDistribution)
MIL_INFER_WITH(RandomUniformOp, inferDistribution)

LogicalResult RandomCategoricalOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 1, anyRank));
  MIL_CHECK(checkChoice(infer, "mode", {"logits", "probs"}));
  MIL_CHECK(checkAtLeast(infer, "size", 0));
  Extents shape(shapeOf(getX()));
  shape.back() = getSizeValue().value_or(dynamicExtent);
  return infer.result(shape, elementTypeOf(getX()));
}

void registerRandomOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Random.cpp.inc"
      >(dialect);
}

} // namespace mil
