//===- Convolution.cpp - Convolutions -------------------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Convolution.cpp.inc"

using namespace mlir;

namespace mil {

/// Checks the ranks and the groups, whose number it gives.
static FailureOr<int64_t> checkGroups(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 3, 5));
  ArrayRef<int64_t> x = shapeOf(argumentOf(infer, "x"));
  MIL_CHECK(checkRank(infer, "weight", std::ssize(x)));
  MIL_CHECK(checkAtLeast(infer, "groups", 1));
  Value value = argumentOf(infer, "groups");
  int64_t groups = value ? matchInt(value).value_or(dynamicExtent) : 1;
  for (int64_t channels : {x[1], shapeOf(argumentOf(infer, "weight"))[0]})
    if (!mayDivide(groups, channels))
      return infer.error("groups is {}; expected a divisor of the {} channels",
                         groups, channels);
  return groups;
}

static LogicalResult inferConv(TypeInference &infer) {
  FailureOr<int64_t> groups = checkGroups(infer);
  MIL_CHECK(groups);
  Extents weight(shapeOf(argumentOf(infer, "weight")));
  weight[1] = divideExtent(shapeOf(argumentOf(infer, "x"))[1], *groups);
  MIL_CHECK(checkShape(infer, "weight", weight));
  MIL_CHECK(checkShape(infer, "bias", weight[0]));
  return inferWindowed(infer, weight[0]);
}

MIL_INFER_WITH(ConvOp, inferConv)

LogicalResult ConvQuantizedOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkChoice(infer, "quantization_type", {"linear", "lut"}));
  return inferConv(infer);
}

LogicalResult ConvTransposeOp::inferTypes(TypeInference &infer) {
  FailureOr<int64_t> groups = checkGroups(infer);
  MIL_CHECK(groups);
  Extents weight(shapeOf(getWeight()));
  weight[0] = shapeOf(getX())[1];
  MIL_CHECK(checkShape(infer, "weight", weight));
  int64_t channels = multiplyExtents(weight[1], *groups);
  MIL_CHECK(checkShape(infer, "bias", channels));
  if (std::optional<Extents> output = getOutputShapeValue()) {
    Extents expected(weight.size(), dynamicExtent);
    expected[0] = shapeOf(getX())[0];
    expected[1] = channels;
    if (!mayEqual(*output, expected))
      return infer.error("output_shape is {}; expected {}", spellShape(*output),
                         spellShape(expected));
  }
  return inferWindowed(infer, channels);
}

void registerConvolutionOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Convolution.cpp.inc"
      >(dialect);
}

} // namespace mil
