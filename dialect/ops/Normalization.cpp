//===- Normalization.cpp - Norms ------------------------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Normalization.cpp.inc"

using namespace mlir;

namespace mil {

static LogicalResult inferPerChannel(TypeInference &infer, int64_t leastRank) {
  MIL_CHECK(checkRank(infer, "x", leastRank, 5));
  int64_t channels = shapeOf(argumentOf(infer, "x"))[1];
  for (StringRef param : {"mean", "variance", "gamma", "beta"})
    MIL_CHECK(checkShape(infer, param, channels));
  return inferLikeX(infer);
}

LogicalResult BatchNormOp::inferTypes(TypeInference &infer) {
  return inferPerChannel(infer, 2);
}

LogicalResult InstanceNormOp::inferTypes(TypeInference &infer) {
  return inferPerChannel(infer, 3);
}

LogicalResult L2NormOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 3, anyRank));
  return inferLikeX(infer);
}

LogicalResult LayerNormOp::inferTypes(TypeInference &infer) {
  std::optional<Extents> axes = getAxesValue();
  MIL_CHECK(checkAxes(infer, axes, getX()));
  if (axes || !getAxes()) {
    Extents normalized = llvm::map_to_vector(
        sortedAxes(axes, rankOf(getX())),
        [&](int64_t axis) { return shapeOf(getX())[axis]; });
    for (StringRef param : {"gamma", "beta"})
      MIL_CHECK(checkShape(infer, param, normalized));
  }
  return inferLikeX(infer);
}

LogicalResult LocalResponseNormOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 3, anyRank));
  MIL_CHECK(checkAtLeast(infer, "size", 1));
  return inferLikeX(infer);
}

void registerNormalizationOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Normalization.cpp.inc"
      >(dialect);
}

} // namespace mil
