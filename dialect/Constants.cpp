//===- Constants.cpp - Constants as host tensors --------------------------===//

#include "dialect/Constants.h"

#include "dialect/Names.h"
#include "dialect/Types.h"
#include "lib/support/Status.h"
#include "lib/weights/WeightStore.h"

#include <cmath>

using namespace mlir;

namespace mil {

WeightStore &weightsOf(MLIRContext *context) {
  return context->getLoadedDialect<MILDialect>()->getWeights();
}

bool isConstant(Value value) {
  Operation *op = value.getDefiningOp();
  return op && (isa<ConstOp>(op) || op->hasTrait<Constexpr>());
}

bool isAvailable(Value value) {
  if (auto op = value.getDefiningOp<ConstOp>()) {
    auto blob = dyn_cast<BlobAttr>(op.getVal());
    return !blob ||
           weightsOf(op.getContext()).hasFile(blob.getPath().getValue());
  }
  return isConstant(value) &&
         llvm::all_of(value.getDefiningOp()->getOperands(), isAvailable);
}

static Tensor fromDenseAttr(DenseElementsAttr dense, DType type) {
  Shape shape = dense.getType().getShape();
  // The context owns an attribute's bytes, but a tensor may outlive the
  // context.
  if (bitWidth(type) >= 8 && type != DType::Bool && !dense.isSplat() &&
      !dense.empty())
    return Tensor::view(type, shape, dense.getRawData().data(), nullptr)
        .clone();
  Tensor tensor(type, shape);
  int64_t index = 0;
  if (type == DType::String) {
    for (StringRef value : dense.getValues<StringRef>())
      tensor.as<std::string>()[index++] = value;
  } else if (isFloat(type)) {
    size_t size = bitWidth(type) / 8;
    for (; index < tensor.size(); ++index)
      std::memcpy(tensor.bytes() + index * size, dense.getRawData().data(),
                  size);
  } else {
    for (const APInt &value : dense.getValues<APInt>())
      tensor.setInt(index++, static_cast<int64_t>(value.getZExtValue()));
  }
  return tensor;
}

static absl::StatusOr<Tensor> tryRead(TypedAttr value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  std::optional<DType> element = toDType(value.getType());
  if (type && element && type.hasStaticShape()) {
    if (auto dense = dyn_cast<DenseElementsAttr>(value))
      return fromDenseAttr(dense, *element);
    if (auto blob = dyn_cast<BlobAttr>(value))
      return weightsOf(value.getContext())
          .read(blob.getPath().getValue(), blob.getOffset(), *element,
                type.getShape());
  }
  return invalid(
      "found a constant of type {}; expected a tensor of fixed shape",
      spell(value.getType()));
}

FailureOr<Tensor> readTensor(TypedAttr value, Operation *user) {
  absl::StatusOr<Tensor> tensor = tryRead(value);
  if (!tensor.ok())
    return LogicalResult(emitOpError(user, messageOf(tensor.status())));
  return *std::move(tensor);
}

DenseElementsAttr toDenseAttr(MLIRContext *context, const Tensor &tensor) {
  RankedTensorType type = typeOf(context, tensor);
  if (tensor.dtype() == DType::String) {
    absl::Span<std::string> strings = tensor.as<std::string>();
    return DenseElementsAttr::get(
        type, ArrayRef(SmallVector<StringRef>(strings.begin(), strings.end())));
  }
  if (type.getElementTypeBitWidth() >= 8)
    return DenseElementsAttr::getFromRawBuffer(
        type, ArrayRef(reinterpret_cast<const char *>(tensor.bytes()),
                       tensor.byteSize()));
  SmallVector<APInt> values;
  for (int64_t value : tensor.toInts())
    values.emplace_back(type.getElementTypeBitWidth(), value,
                        isSignedInteger(tensor.dtype()));
  return DenseElementsAttr::get(type, values);
}

FailureOr<TypedAttr> storeTensor(Location loc, const Tensor &tensor) {
  MLIRContext *context = loc.getContext();
  DType type = tensor.dtype();
  // Wider integers are left in the program, as weight files before iOS 18 lack
  // them.
  bool fitsFile = type == DType::Fp16 || type == DType::Fp32 ||
                  (isInteger(type) && bitWidth(type) <= 8);
  // The text has no known spelling for a literal of a sub-byte type.
  if (!fitsFile || tensor.size() == 0 ||
      (tensor.size() < 10 && bitWidth(type) >= 8))
    return cast<TypedAttr>(toDenseAttr(context, tensor));
  absl::StatusOr<BlobRef> blob = weightsOf(context).add(tensor);
  if (!blob.ok())
    return LogicalResult(emitError(sourceLoc(loc)) << messageOf(blob.status()));
  return cast<TypedAttr>(BlobAttr::get(context, typeOf(context, tensor),
                                       StringAttr::get(context, blob->path),
                                       blob->offset));
}

/// The numbers of a `const` with at most `limit` of them.
static std::optional<Tensor> matchNumbers(Value value,
                                          int64_t limit = INT64_MAX) {
  auto op = value ? value.getDefiningOp<ConstOp>() : ConstOp();
  auto type =
      op ? dyn_cast<RankedTensorType>(op.getType()) : RankedTensorType();
  if (!type || !type.hasStaticShape() || type.getNumElements() > limit ||
      isa<StringType>(type.getElementType()))
    return std::nullopt;
  absl::StatusOr<Tensor> tensor = tryRead(op.getVal());
  return tensor.ok() ? std::optional(*std::move(tensor)) : std::nullopt;
}

/// Nearly every parameter is a dense attribute, which is read without a copy.
static DenseElementsAttr matchDense(Value value) {
  auto op = value ? value.getDefiningOp<ConstOp>() : ConstOp();
  return op ? dyn_cast<DenseElementsAttr>(op.getVal()) : DenseElementsAttr();
}

std::optional<double> matchSplat(Value value) {
  constexpr int64_t largestScanned = 1 << 16;
  std::optional<Tensor> tensor = matchNumbers(value, largestScanned);
  if (!tensor || tensor->size() == 0)
    return std::nullopt;
  double first = tensor->getFloat(0);
  for (int64_t i = 1; i < tensor->size(); ++i)
    if (double other = tensor->getFloat(i);
        other != first || std::signbit(other) != std::signbit(first))
      return std::nullopt;
  return first;
}

std::optional<SmallVector<int64_t>> matchInts(Value value) {
  if (DenseElementsAttr dense = matchDense(value)) {
    if (dense.getElementType().isSignlessInteger(32))
      return llvm::to_vector_of<int64_t>(dense.getValues<int32_t>());
    if (dense.getElementType().isSignlessInteger(1))
      return llvm::to_vector_of<int64_t>(dense.getValues<bool>());
  }
  std::optional<Tensor> tensor = matchNumbers(value);
  if (!tensor || isFloat(tensor->dtype()))
    return std::nullopt;
  return llvm::to_vector(tensor->toInts());
}

std::optional<SmallVector<bool>> matchBools(Value value) {
  std::optional<SmallVector<int64_t>> values = matchInts(value);
  if (!values)
    return std::nullopt;
  // `to_vector_of<bool>` would make a list of its two iterators.
  return SmallVector<bool>(values->begin(), values->end());
}

std::optional<int64_t> matchInt(Value value) {
  auto type =
      value ? dyn_cast<RankedTensorType>(value.getType()) : RankedTensorType();
  if (!type || !type.hasStaticShape() || type.getNumElements() != 1)
    return std::nullopt;
  std::optional<SmallVector<int64_t>> values = matchInts(value);
  return values ? std::optional(values->front()) : std::nullopt;
}

std::optional<bool> matchBool(Value value) {
  std::optional<int64_t> number = matchInt(value);
  return number ? std::optional(*number != 0) : std::nullopt;
}

std::optional<double> matchFloat(Value value) {
  std::optional<Tensor> tensor = matchNumbers(value, 1);
  return tensor && tensor->size() == 1 ? std::optional(tensor->getFloat(0))
                                       : std::nullopt;
}

std::optional<StringRef> matchString(Value value) {
  auto strings =
      dyn_cast_if_present<DenseStringElementsAttr>(matchDense(value));
  if (!strings || strings.size() != 1)
    return std::nullopt;
  return strings.getRawStringData().front();
}

} // namespace mil
