//===- Lists.cpp - The ops on lists ---------------------------------------===//

#include "lib/reference/Lists.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "lib/reference/Arithmetic.h"
#include "lib/reference/View.h"

using namespace mlir;

namespace mil::reference {

using Values = SmallVector<RuntimeValue, 4>;

static LogicalResult resize(const Call &call, List &list, int64_t length) {
  if (!call.mayAllocate(DType::UInt8, {length, sizeof(Tensor)}))
    return failure();
  list.elements.resize(length);
  return success();
}

static LogicalResult checkIndex(const Call &call, const List &list,
                                int64_t index) {
  if (index >= 0 && index < std::ssize(list.elements))
    return success();
  call.error("index {} is out of range for a list of length {}", index,
             list.elements.size());
  return failure();
}

/// An element that was never written is zeros, if its type gives a shape.
static Tensor readElement(const Call &call, const List &list, int64_t index) {
  if (failed(checkIndex(call, list, index)))
    return {};
  if (list.elements[index])
    return list.elements[index];
  auto type = cast<RankedTensorType>(
      cast<ListType>(call.value("ls").getType()).getElementType());
  if (!type.hasStaticShape())
    return call.error("element {} has not been written", index);
  return call.allocate(*toDType(type), type.getShape().vec());
}

static LogicalResult writeElement(const Call &call, List &list, int64_t index,
                                  const Tensor &value) {
  auto type = cast<ListType>(call.value("ls").getType());
  if (ArrayRef<int64_t> shape =
          cast<RankedTensorType>(type.getElementType()).getShape();
      failed(verifyCompatibleShape(shape, value.shape()))) {
    call.error("an element has shape {}; expected {}",
               spellShape(value.shape()), spellShape(shape));
    return failure();
  }
  if (list.grows && index >= std::ssize(list.elements) &&
      failed(resize(call, list, index + 1)))
    return failure();
  if (failed(checkIndex(call, list, index)))
    return failure();
  list.elements[index] = value;
  return success();
}

static Tensor gather(const Call &call, const List &list) {
  std::vector<Tensor> elements;
  for (int64_t index : call.integers("indices")) {
    elements.push_back(readElement(call, list, index));
    if (!elements.back())
      return {};
    if (elements.back().shape() != elements.front().shape())
      return call.error("element {} has shape {}; expected {}", index,
                        spellShape(elements.back().shape()),
                        spellShape(elements.front().shape()));
  }
  if (elements.empty()) {
    Shape shape = shapeOf(call.getOp()->getResult(0)).vec();
    llvm::replace(shape, ShapedType::kDynamic, int64_t{0});
    return call.allocate(call.resultType(), shape);
  }
  int64_t size = elements.front().size();
  Tensor y = call.allocate(
      commonType(elements),
      joinShapes({{std::ssize(elements)}, elements.front().shape()}));
  for (int64_t i = 0; y && i < std::ssize(elements); ++i)
    copyElements(y, i * size, elements[i].cast(y.dtype()), 0, size);
  return y;
}

static LogicalResult scatter(const Call &call, List &list) {
  Tensor value = call.tensor("value");
  if (!call.expectSize("indices", value.shape()[0]))
    return failure();
  for (int64_t row = 0; int64_t index : call.integers("indices"))
    if (failed(writeElement(
            call, list, index,
            take(value, 0, {row++}).reshaped(subShape(value.shape(), 1)))))
      return failure();
  return success();
}

/// The first of the likeliest classes, and the probabilities of all.
static FailureOr<Values> classify(const Call &call, const List &classes) {
  Tensor probabilities = call.floats("probabilities");
  if (!call.expectSize("probabilities", std::ssize(classes.elements)) ||
      failed(checkIndex(call, classes, 0)))
    return failure();
  int64_t best = indexOfBest(probabilities.as<float>());
  auto dictionary = cast<DictType>(call.getOp()->getResult(1).getType());
  DType type = toDType(dictionary.getValueType()).value_or(DType::Fp64);
  return Values{{classes.elements[best]},
                {probabilities.reshaped({probabilities.size()}).cast(type)}};
}

bool isListOp(Operation *op) {
  return isa<MakeListOp, ListLengthOp, ListReadOp, ListGatherOp, ListWriteOp,
             ListScatterOp, ClassifyOp>(op);
}

FailureOr<Values> runListOp(Operation *op, ArrayRef<RuntimeValue> operands) {
  std::vector<Tensor> tensors;
  std::shared_ptr<List> list;
  bool shared = false;
  for (const RuntimeValue &operand : operands) {
    tensors.push_back(operand.tensor);
    if (operand.list) {
      shared = operand.list.use_count() > 1;
      list = operand.list;
    }
  }
  Call call(op, tensors);
  auto giveList = [&](LogicalResult status) -> FailureOr<Values> {
    if (failed(status))
      return failure();
    return Values{{.list = list}};
  };
  auto giveTensor = [](const Tensor &tensor) -> FailureOr<Values> {
    if (!tensor)
      return failure();
    return Values{{tensor}};
  };

  if (isa<MakeListOp>(op)) {
    list = std::make_shared<List>(List{{}, call.flag("dynamic_length")});
    return giveList(resize(call, *list, call.integer("init_length")));
  }
  if (isa<ClassifyOp>(op))
    return classify(call, *list);
  if (isa<ListLengthOp>(op))
    return giveTensor(
        Tensor::fromInts(DType::Int32, {}, {std::ssize(list->elements)}));
  if (isa<ListReadOp>(op))
    return giveTensor(readElement(call, *list, call.integer("index")));
  if (isa<ListGatherOp>(op))
    return giveTensor(gather(call, *list));

  if (shared)
    list = std::make_shared<List>(*list);
  if (isa<ListScatterOp>(op))
    return giveList(scatter(call, *list));
  return giveList(
      writeElement(call, *list, call.integer("index"), call.tensor("value")));
}

FailureOr<RuntimeValue> readList(ConstOp op) {
  auto list = std::make_shared<List>();
  for (Attribute element : cast<AggregateAttr>(op.getVal()).getElements()) {
    FailureOr<Tensor> tensor = readTensor(cast<TypedAttr>(element), op);
    if (failed(tensor))
      return failure();
    list->elements.push_back(*tensor);
  }
  return RuntimeValue{.list = list};
}

} // namespace mil::reference
