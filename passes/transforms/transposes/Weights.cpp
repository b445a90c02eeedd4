//===- Weights.cpp - Transposing constants ahead of time ------------------===//

#include "passes/transforms/transposes/Weights.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/views/Materialize.h"
#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {

Value reshapeConstant(Builder &builder, Value constant,
                      ArrayRef<int64_t> shape) {
  RankedTensorType type = tensorTypeOf(constant).clone(shape);
  TypedAttr stored = constant.getDefiningOp<ConstOp>().getVal();
  if (auto blob = dyn_cast<BlobAttr>(stored))
    return builder.constant(BlobAttr::get(type.getContext(), type,
                                          blob.getPath(), blob.getOffset()));
  return builder.constant(cast<DenseElementsAttr>(stored).reshape(type));
}

Value withUnitAxes(Builder &builder, Value value, ArrayRef<int64_t> shape) {
  if (shapeOf(value) == shape)
    return value;
  if (auto op = value.getDefiningOp<ConstOp>();
      op && isa<BlobAttr, DenseIntOrFPElementsAttr>(op.getVal()))
    return reshapeConstant(builder, value, shape);
  auto number = [](ArrayRef<int64_t> extents) {
    Groups groups;
    int64_t next = 0;
    for (int64_t extent : extents)
      groups.push_back(extent == 1 ? Extents{} : Extents{next++});
    return groups;
  };
  return rearrange(
      builder, value,
      llvm::filter_to_vector(shape, [](int64_t extent) { return extent != 1; }),
      number(shapeOf(value)), number(shape));
}

bool WeightTransposer::isShared(ConstOp op) {
  auto keyOf = [](BlobAttr blob) {
    return std::pair(Attribute(blob.getPath()), blob.getOffset());
  };
  auto blob = dyn_cast<BlobAttr>(op.getVal());
  if (!blob)
    return false;
  if (!references) {
    references.emplace();
    program->walk([&](ConstOp other) {
      if (auto otherBlob = dyn_cast<BlobAttr>(other.getVal()))
        (*references)[keyOf(otherBlob)] += !other->use_empty();
    });
  }
  return references->lookup(keyOf(blob)) > 1;
}

/// The operands that have an axis for each axis of the op's result.
static bool isShaped(OpOperand &operand) {
  return getParam(operand).kind == ParamKind::Tensor &&
         rankOf(operand.get()) >= rankOf(operand.getOwner()->getResult(0));
}

/// The operands that hold elements in the order of the op's result.
static bool isReordered(OpOperand &operand) {
  return isShaped(operand) ||
         llvm::is_contained({"indices", "mask", "nonzero_data"},
                            getParam(operand).name);
}

bool WeightTransposer::canTranspose(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto constant = dyn_cast_if_present<ConstOp>(op))
    return toDType(value.getType()) != DType::String && !isShared(constant);
  if (!isa_and_present<ConstexprAffineDequantizeOp, ConstexprCastOp,
                       ConstexprBlockwiseShiftScaleOp, ConstexprLutToDenseOp,
                       ConstexprSparseToDenseOp>(op) ||
      !hasKnownParameters(op))
    return false;
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    Value part = operand.get();
    if (!isReordered(operand))
      return true;
    // Packed data is rewritten element by element, so it must be stored.
    if (!part.getDefiningOp<ConstOp>() &&
        (!isShaped(operand) || isa<ConstexprSparseToDenseOp>(op)))
      return false;
    return part.hasOneUse() && canTranspose(part);
  });
}

static FailureOr<Tensor> readStored(Value value) {
  return readTensor(value.getDefiningOp<ConstOp>());
}

static Tensor reinterpret(const Tensor &tensor, DType type,
                          ArrayRef<int64_t> shape) {
  return Tensor::view(type, shape.vec(), tensor.bytes(),
                      std::make_shared<Tensor>(tensor));
}

/// Before ios18, indices and masks are flat bytes. Transposes their elements.
static FailureOr<Value> transposePacked(Builder &builder, Value packed,
                                        unsigned bits, Value result,
                                        ArrayRef<int64_t> layout) {
  FailureOr<Tensor> bytes = readStored(packed);
  if (failed(bytes))
    return failure();
  DType type = *parseDType(fmt::format("uint{}", bits));
  Tensor elements = reinterpret(*bytes, type, shapeOf(result));
  return builder.constant(
      reinterpret(elements.transposed(layout), DType::UInt8, shapeOf(packed)));
}

/// The nonzero elements, in the order in which the transposed mask has them.
static FailureOr<Value> reorderNonzeros(Builder &builder,
                                        ConstexprSparseToDenseOp op,
                                        ArrayRef<int64_t> layout) {
  FailureOr<Tensor> stored = readStored(op.getMask());
  FailureOr<Tensor> nonzeros = readStored(op.getNonzeroData());
  if (failed(stored) || failed(nonzeros))
    return failure();
  Tensor mask = reinterpret(*stored, DType::UInt1, shapeOf(op));
  Tensor ordinals(DType::Int32, mask.shape());
  int64_t count = 0;
  for (int64_t i : llvm::seq(mask.size()))
    ordinals.setInt(i, mask.getInt(i) ? count++ : -1);
  if (count != nonzeros->size())
    return emitOpError(op, fmt::format("the mask has {} bits set; expected {}, "
                                       "one for each non-zero value",
                                       count, nonzeros->size()));
  ordinals = ordinals.transposed(layout);
  Tensor result(nonzeros->dtype(), nonzeros->shape());
  count = 0;
  for (int32_t ordinal : ordinals.as<int32_t>())
    if (ordinal >= 0)
      result.setFloat(count++, nonzeros->getFloat(ordinal));
  return builder.constant(result);
}

FailureOr<Value> WeightTransposer::transpose(Builder &builder, Value value,
                                             ArrayRef<int64_t> layout) {
  RankedTensorType type = typeInLayout(value, layout);
  Operation *op = value.getDefiningOp();
  if (isa<ConstOp>(op)) {
    if (!movesElements(shapeOf(value), layout))
      return withUnitAxes(builder, value, type.getShape());
    FailureOr<Tensor> tensor = readStored(value);
    if (failed(tensor))
      return failure();
    return builder.constant(tensor->transposed(layout));
  }

  auto rewrite = [&](OpOperand &operand) -> FailureOr<Value> {
    Value part = operand.get();
    StringRef name = getParam(operand).name;
    if (name == "shape")
      return builder.constant(
          Tensor::fromInts(DType::UInt32, {type.getRank()}, type.getShape()));
    if (name == "axis" || name == "vector_axis")
      return builder.integer(invertPermutationVector(
          layout)[positiveAxis(*matchInt(part), type.getRank())]);
    if (name == "nonzero_data")
      return reorderNonzeros(builder, cast<ConstexprSparseToDenseOp>(op),
                             layout);
    if (isShaped(operand)) {
      // A palette has two more axes, which stay last.
      Layout extended(layout);
      llvm::append_range(extended, llvm::seq(type.getRank(), rankOf(part)));
      return transpose(builder, part, extended);
    }
    if (!isReordered(operand))
      return part;
    auto palettized = dyn_cast<ConstexprLutToDenseOp>(op);
    unsigned bits =
        palettized ? llvm::Log2_64(shapeOf(palettized.getLut()).front()) : 1;
    return transposePacked(builder, part, bits, value, layout);
  };
  SmallVector<Argument> changes;
  for (OpOperand &operand : op->getOpOperands()) {
    FailureOr<Value> part = rewrite(operand);
    if (failed(part))
      return failure();
    changes.emplace_back(getParam(operand).name, *part);
  }
  return builder.recreate(op, changes, Type(type))->getResult(0);
}

} // namespace mil
