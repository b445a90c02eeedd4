//===- Linear.cpp - Matrix products ---------------------------------------===//

#include "dialect/Constants.h"
#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Linear.cpp.inc"

using namespace mlir;

namespace mil {

LogicalResult LinearOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 1, anyRank));
  MIL_CHECK(checkRank(infer, "weight", 2));
  Extents shape(shapeOf(getX()));
  int64_t outputs = shapeOf(getWeight())[0];
  MIL_CHECK(checkShape(infer, "weight", {outputs, shape.back()}));
  MIL_CHECK(checkShape(infer, "bias", outputs));
  shape.back() = outputs;
  return infer.result(shape, elementTypeOf(getX()));
}

/// The operand that gives the result its element type.
static FailureOr<Value> leadingOperand(MatmulOp op, TypeInference &infer) {
  if (elementTypeOf(op.getX()) == elementTypeOf(op.getY()))
    return op.getX();
  // Compressing or expanding a weight must not change the result's type.
  bool xIsConstant = isConstant(op.getX());
  if (opsetOf(op) < Opset::ios17 || (!xIsConstant && !isConstant(op.getY())))
    return mismatch(infer, "y",
                    "the element type of x, " + describe(op.getX()));
  if (!xIsConstant || !isConstant(op.getY()))
    return xIsConstant ? op.getY() : op.getX();
  // Folding can leave two constants, and the declared type then decides.
  bool declaresY =
      op->getNumResults() == 1 &&
      toDType(op->getResult(0).getType()) == toDType(op.getY().getType());
  return declaresY ? op.getY() : op.getX();
}

LogicalResult MatmulOp::inferTypes(TypeInference &infer) {
  FailureOr<Value> leader = leadingOperand(*this, infer);
  MIL_CHECK(leader);
  std::optional<bool> transposeX = getTransposeXValue();
  std::optional<bool> transposeY = getTransposeYValue();
  if (!transposeX || !transposeY)
    return infer.declaredResults(elementTypeOf(*leader));
  MIL_CHECK(checkRank(infer, "x", *transposeX ? 2 : 1, anyRank));
  MIL_CHECK(checkRank(infer, "y", *transposeY ? 2 : 1, anyRank));

  // Taking the matrices' extents off the shapes leaves the batch axes.
  Extents x(shapeOf(getX()));
  Extents y(shapeOf(getY()));
  if (*transposeX)
    std::swap(x.end()[-1], x.end()[-2]);
  if (y.size() > 1 && !*transposeY)
    std::swap(y.end()[-1], y.end()[-2]);
  int64_t depthX = x.pop_back_val();
  int64_t depthY = y.pop_back_val();
  if (!mayEqual(depthX, depthY))
    return infer.error("contracts an extent of {} in {} with {} in {}; "
                       "expected them to be equal",
                       depthX, describe(getX()), depthY, describe(getY()));
  Extents matrix;
  for (Extents *operand : {&x, &y})
    if (!operand->empty())
      matrix.push_back(operand->pop_back_val());
  absl::StatusOr<Extents> shape = broadcastShapes(x, y);
  MIL_CHECK(checkStatus(infer, shape.status()));
  shape->append(matrix);
  return infer.result(*shape, elementTypeOf(*leader));
}

LogicalResult EinsumOp::inferTypes(TypeInference &infer) {
  StringRef equation = getEquationValue().value_or("");
  std::optional<int64_t> rank = einsumRank(equation);
  if (!rank)
    return infer.error(
        "equation is \"{}\"; expected the form nchw,nwhu->nchu or chw,whr->chr",
        equation);
  if (getValues().size() != 2)
    return infer.error("has {} values; expected 2", getValues().size());
  for (Value value : getValues())
    if (rankOf(value) != *rank)
      return infer.error("a value is {}; expected rank {}", describe(value),
                         *rank);

  Extents x(shapeOf(getValues()[0]));
  Extents y(shapeOf(getValues()[1]));
  int64_t depthX = std::exchange(x.back(), 1);
  int64_t depthY = std::exchange(y[*rank - 3], 1);
  absl::StatusOr<Extents> shape = broadcastShapes(x, y);
  if (!mayEqual(depthX, depthY) || !shape.ok())
    return infer.error(
        "the values are {} and {}; expected extents that agree with \"{}\"",
        describe(getValues()[0]), describe(getValues()[1]), equation);
  return infer.result(*shape, elementTypeOf(getValues()[0]));
}

static bool broadcastsTo(Value mask, ArrayRef<int64_t> scores) {
  absl::StatusOr<Extents> masked = broadcastShapes(scores, shapeOf(mask));
  return masked.ok() && mayEqual(*masked, scores);
}

LogicalResult ScaledDotProductAttentionOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "query", 3, anyRank));
  ArrayRef<int64_t> query = shapeOf(getQuery());
  auto batched = [&](int64_t rows, int64_t columns) {
    Extents shape(query.drop_back(2));
    shape.append({rows, columns});
    return shape;
  };
  MIL_CHECK(checkShape(infer, "key", batched(dynamicExtent, query.back())));
  int64_t queries = query.end()[-2];
  int64_t keys = shapeOf(getKey()).end()[-2];
  MIL_CHECK(checkShape(infer, "value", batched(keys, dynamicExtent)));
  if (getAttnMask() && !broadcastsTo(getAttnMask(), batched(queries, keys)))
    return mismatch(infer, "attn_mask",
                    "a shape that broadcasts to " +
                        spellShape(batched(queries, keys)));
  return infer.result(batched(queries, shapeOf(getValue()).back()),
                      elementTypeOf(getQuery()));
}

LogicalResult FusedAttentionOp::verify() {
  auto refuse = [&](StringRef name, Value value, StringRef expected) {
    return mil::emitOpError(*this, fmt::format("{} is {}; expected {}", name,
                                               describe(value), expected));
  };
  ArrayRef<int64_t> query = shapeOf(getQuery());
  Type element = elementTypeOf(getQuery());
  if (query.size() < 3 || !isa<Float16Type, Float32Type>(element))
    return refuse("query", getQuery(), "floats of rank 3 or more");
  auto batched = [&](int64_t rows, int64_t columns) {
    Extents shape(query.drop_back(2));
    shape.append({rows, columns});
    return shape;
  };
  auto check = [&](StringRef name, Value value,
                   ArrayRef<int64_t> shape) -> LogicalResult {
    if (elementTypeOf(value) == element && mayEqual(shapeOf(value), shape))
      return success();
    return refuse(name, value, spell(RankedTensorType::get(shape, element)));
  };
  MIL_CHECK(check("key", getKey(), batched(dynamicExtent, query.back())));
  int64_t queries = query.end()[-2];
  int64_t keys = shapeOf(getKey()).end()[-2];
  MIL_CHECK(check("value", getValue(), batched(keys, dynamicExtent)));
  if (getAttnMask() && !broadcastsTo(getAttnMask(), batched(queries, keys)))
    return refuse("attn_mask", getAttnMask(),
                  "a shape that broadcasts to " +
                      spellShape(batched(queries, keys)));
  return check("the result", getResult(),
               batched(queries, shapeOf(getValue()).back()));
}

void registerLinearOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Linear.cpp.inc"
      >(dialect);
}

} // namespace mil
