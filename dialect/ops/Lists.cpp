//===- Lists.cpp - Lists of tensors ---------------------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Lists.cpp.inc"

using namespace mlir;

namespace mil {

static Type elementOf(Value list) {
  return cast<ListType>(list.getType()).getElementType();
}

/// The type of the elements at `indices`, stacked.
static FailureOr<Type> stackedType(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "indices", 1));
  auto element = dyn_cast<RankedTensorType>(elementOf(argumentOf(infer, "ls")));
  if (!element)
    return mismatch(infer, "ls", "a list of tensors");
  Extents shape(shapeOf(argumentOf(infer, "indices")));
  llvm::append_range(shape, element.getShape());
  return Type(element.clone(shape));
}

static LogicalResult inferWrite(TypeInference &infer, Type expected) {
  if (!joinTypes(argumentOf(infer, "value").getType(), expected))
    return mismatch(infer, "value", spell(expected));
  return infer.result(argumentOf(infer, "ls").getType());
}

LogicalResult MakeListOp::inferTypes(TypeInference &infer) {
  Extents shape;
  for (Value value : getElemShape()) {
    std::optional<int64_t> extent = matchInt(value);
    if (!matchString(value) && !(extent && *extent >= 0))
      return infer.error(
          "elem_shape holds {}; expected a constant extent or name",
          describe(value));
    shape.push_back(extent.value_or(dynamicExtent));
  }
  FailureOr<Type> type = namedElementType(
      infer, "dtype", {"fp16", "fp32", "int32", "bool"}, DType::Fp32);
  MIL_CHECK(type);
  MIL_CHECK(checkAtLeast(infer, "init_length", 0));
  return infer.result(
      ListType::get(getContext(), RankedTensorType::get(shape, *type),
                    getInitLengthValue().value_or(dynamicExtent)));
}

LogicalResult ListLengthOp::inferTypes(TypeInference &infer) {
  return infer.result({}, IntegerType::get(getContext(), 32));
}

LogicalResult ListReadOp::inferTypes(TypeInference &infer) {
  return infer.result(elementOf(getLs()));
}

LogicalResult ListWriteOp::inferTypes(TypeInference &infer) {
  return inferWrite(infer, elementOf(getLs()));
}

LogicalResult ListGatherOp::inferTypes(TypeInference &infer) {
  FailureOr<Type> type = stackedType(infer);
  MIL_CHECK(type);
  return infer.result(*type);
}

LogicalResult ListScatterOp::inferTypes(TypeInference &infer) {
  FailureOr<Type> type = stackedType(infer);
  MIL_CHECK(type);
  return inferWrite(infer, *type);
}

void registerListsOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Lists.cpp.inc"
      >(dialect);
}

} // namespace mil
