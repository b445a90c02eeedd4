//===- Ranking.cpp - Ordering and choosing by score -----------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Ranking.cpp.inc"

using namespace mlir;

namespace mil {

LogicalResult ArgsortOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkAxis(infer, getAxisValue(), getX()));
  return infer.result(shapeOf(getX()), IntegerType::get(getContext(), 32));
}

LogicalResult TopkOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkAxis(infer, getAxisValue(), getX()));
  MIL_CHECK(checkAtLeast(infer, "k", opsetOf(*this) >= Opset::ios17 ? -1 : 0));
  FailureOr<Type> indexType = namedElementType(
      infer, "output_indices_dtype", {"int32", "uint16"}, DType::Int32);
  MIL_CHECK(indexType);
  std::optional<int64_t> k = getKValue();
  if (!k || !getAxisValue() || !getReturnIndicesValue()) {
    MIL_CHECK(infer.declaredResults(elementTypeOf(getX()), 1));
    return infer.declaredResults(*indexType, 1);
  }
  Extents shape(shapeOf(getX()));
  int64_t &extent = shape[positiveAxis(*getAxisValue(), rankOf(getX()))];
  if (isKnown(extent) && *k > extent)
    return infer.error("k is {}; expected at most {}, the extent of the axis",
                       *k, extent);
  if (*k != -1)
    extent = *k;
  MIL_CHECK(infer.result(shape, elementTypeOf(getX())));
  return *getReturnIndicesValue() ? infer.result(shape, *indexType) : success();
}

LogicalResult NonMaximumSuppressionOp::inferTypes(TypeInference &infer) {
  bool boxesLast = opsetOf(*this) >= Opset::ios17;
  MIL_CHECK(checkRank(infer, "scores", 3));
  MIL_CHECK(checkAtLeast(infer, "max_boxes", 0));
  ArrayRef<int64_t> scores = shapeOf(getScores());
  auto table = [&](int64_t boxes, int64_t fields) {
    return boxesLast ? Extents{scores[0], fields, boxes}
                     : Extents{scores[0], boxes, fields};
  };
  MIL_CHECK(checkShape(infer, "boxes", table(scores[boxesLast ? 2 : 1], 4)));

  int64_t kept = getMaxBoxesValue().value_or(dynamicExtent);
  Type type = elementTypeOf(getBoxes());
  Type int32 = IntegerType::get(getContext(), 32);
  MIL_CHECK(infer.result(table(kept, 4), type));
  MIL_CHECK(infer.result(table(kept, scores[boxesLast ? 1 : 2]), type));
  MIL_CHECK(infer.result({scores[0], kept}, int32));
  return boxesLast ? success() : infer.result(scores[0], int32);
}

LogicalResult ClassifyOp::inferTypes(TypeInference &infer) {
  auto classes = cast<ListType>(getClasses().getType());
  auto label = dyn_cast<RankedTensorType>(classes.getElementType());
  if (!label || label.getRank() != 0 ||
      (toDType(label) != DType::String && toDType(label) != DType::Int64))
    return mismatch(infer, "classes", "a list of string or int64");
  if (!mayEqual(classes.getLength(), productOf(shapeOf(getProbabilities()))))
    return mismatch(
        infer, "probabilities",
        fmt::format("one for each of the {} classes", classes.getLength()));
  MIL_CHECK(infer.result(label));
  return infer.result(
      DictType::get(getContext(), label,
                    RankedTensorType::get({}, Float64Type::get(getContext()))));
}

void registerRankingOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Ranking.cpp.inc"
      >(dialect);
}

} // namespace mil
