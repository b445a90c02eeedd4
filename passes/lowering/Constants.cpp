//===- Constants.cpp - Constants and weights ------------------------------===//

#include "dialect/Constants.h"

#include "dialect/Names.h"
#include "lib/reference/Evaluator.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/AsmState.h"
#include "passes/lowering/Lowerer.h"

using namespace mlir;

namespace mil::lowering {

/// Above this many elements a constant is a resource, which is not copied into
/// the context and is printed at the end of the file.
constexpr int64_t maxInlineElements = 256;

/// The elements of `tensor` as a constant of the signless `type`.
static TypedAttr toConstant(Tensor tensor, RankedTensorType type,
                            StringRef name) {

  if (tensor.dtype() == DType::Bool)
    return toDenseAttr(type.getContext(), tensor);
  auto bytes = [&] {
    return ArrayRef(reinterpret_cast<const char *>(tensor.bytes()),
                    tensor.byteSize());
  };
  if (tensor.size() <= maxInlineElements)
    return DenseElementsAttr::getFromRawBuffer(type, bytes());
  constexpr size_t alignment = 8;
  if (!llvm::isAddrAligned(llvm::Align(alignment), tensor.bytes()))
    tensor = tensor.clone();
  // The deleter's copy of the handle keeps the elements alive.
  AsmResourceBlob blob = UnmanagedAsmResourceBlob::allocateWithAlign(
      bytes(), alignment, [tensor](void *, size_t, size_t) {});
  return DenseResourceElementsAttr::get(type, name.empty() ? "weight" : name,
                                        std::move(blob));
}

/// The numbers of a constant list, as one vector.
static DenseElementsAttr joinElements(AggregateAttr list,
                                      RankedTensorType type) {
  SmallVector<Attribute> elements;
  for (Attribute element : list.getElements()) {
    auto dense = dyn_cast<DenseElementsAttr>(element);
    if (!dense || dense.getType().getShape() != type.getShape().drop_front())
      return nullptr;
    llvm::append_range(elements, dense.getValues<Attribute>());
  }
  SmallVector<int64_t> shape(type.getShape());
  shape.front() = static_cast<int64_t>(list.getElements().size());
  return DenseElementsAttr::get(type.clone(shape), elements);
}

Value Lowerer::keepWeight(Value value) {
  if (!keptWeights.contains(value)) {
    Operation *op = value.getDefiningOp();
    for (Value operand : op->getOperands())
      keepWeight(operand);
    constants.push_back(op->clone(keptWeights));
  }
  return keptWeights.lookup(value);
}

/// Whether all that a weight is made from is constant, as it must be.
static bool isMadeOfConstants(Value value) {
  return isConstant(value) &&
         llvm::all_of(value.getDefiningOp()->getOperands(), isMadeOfConstants);
}

Array Lowerer::lowerConstant(Value value) {
  RankedTensorType declared = arrayTypeOf(value);
  Type type = declared.getElementType(), stored = storageType(type);
  auto refuse = [&] {
    fail(fmt::format("cannot compute with {}; expected a tensor of constants",
                     describe(value)));
    return empty(placeholderShape(value), type);
  };
  if (hasFailed() || !isMadeOfConstants(value))
    return refuse();

  auto op = value.getDefiningOp<ConstOp>();
  auto dense = op ? dyn_cast<DenseElementsAttr>(op.getVal()) : nullptr;
  if (op && !dense && !isa<BlobAttr>(op.getVal())) {
    auto list = dyn_cast<AggregateAttr>(op.getVal());
    dense = list && isa<ListType>(list.getType()) ? joinElements(list, declared)
                                                  : nullptr;
    if (!dense)
      return refuse();
  }

  OpBuilder builder(getContext());
  builder.setInsertionPointToEnd(&constants);

  Value result;
  if (dense) {
    result = arith::ConstantOp::create(builder, value.getLoc(),
                                       dense.bitcast(stored));
  } else if (options.keepForCodegen && declared.hasStaticShape()) {
    result = keepWeight(value);
    if (stored != type)
      result = UnrealizedConversionCastOp::create(
                   builder, value.getLoc(), declared.clone(stored), result)
                   .getResult(0);
  } else if (FailureOr<Tensor> tensor = evaluateConstant(value);
             succeeded(tensor)) {
    auto tensorType = RankedTensorType::get(tensor->shape(), stored);
    result = arith::ConstantOp::create(
        builder, value.getLoc(),
        toConstant(*tensor, tensorType, nameOf(value)));
  } else {
    markFailed();
    return refuse();
  }

  Array array = adopt(result, type);
  if (dense && dense.isSplat())
    checkSize(array, value);
  // A compressed weight may be decoded into more precision than its type has.
  array.rounded = static_cast<bool>(op);
  if (dense && fitsHost(type) && dense.size() <= maxHostElements)
    for (APInt element : dense.getValues<APInt>())
      array.elements.push_back(
          type.isSignlessInteger(1)  ? Scalar(element.getBoolValue())
          : type.isUnsignedInteger() ? Scalar(element.getZExtValue())
                                     : Scalar(element.getSExtValue()));
  return array;
}

} // namespace mil::lowering
