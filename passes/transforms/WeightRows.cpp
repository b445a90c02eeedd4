//===- WeightRows.cpp - Cutting a weight in its own encoding --------------===//

#include "passes/transforms/WeightRows.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "passes/transforms/Rewriting.h"

#include <numeric>

using namespace mlir;

namespace mil {

/// Rows that start at a multiple of this start on a byte, whatever their bits.
constexpr int64_t byteRows = 8;

/// Whether a part of a compressed weight has an entry for each row of it, or
/// for each block of rows.
static bool followsRows(OpOperand &part) {
  Operation *op = part.getOwner();
  Value value = part.get();
  if (getParam(part).kind != ParamKind::Tensor || rankOf(value) == 0 ||
      shapeOf(value).front() == 1)
    return false;
  if (auto affine = dyn_cast<ConstexprAffineDequantizeOp>(op);
      affine && value != affine.getQuantizedData())
    return positiveAxis(*affine.getAxisValue(), rankOf(affine)) == 0;
  // The older palette is one for all rows.
  return getParam(part).name != "lut" || getArgument(op, "shape").empty();
}

std::optional<int64_t> rowGranule(Value weight) {
  Operation *op = weight.getDefiningOp();
  if (isa_and_present<ConstOp>(op))
    return byteRows;
  if (!isa_and_present<ConstexprAffineDequantizeOp, ConstexprCastOp,
                       ConstexprBlockwiseShiftScaleOp, ConstexprLutToDenseOp>(
          op) ||
      !hasKnownParameters(op))
    return std::nullopt;
  int64_t granule = byteRows;
  for (OpOperand &part : op->getOpOperands()) {
    if (!followsRows(part))
      continue;
    // The older form's indices are flat bytes.
    if (!getArgument(op, "shape").empty())
      return part.get().getDefiningOp<ConstOp>() ? std::optional(byteRows)
                                                 : std::nullopt;
    std::optional<int64_t> own = rowGranule(part.get());
    if (!own)
      return std::nullopt;
    if (part.get().getDefiningOp<ConstOp>() &&
        bitWidth(*toDType(part.get().getType())) >= 8)
      own = 1;
    granule = std::lcm(granule, *own * (shapeOf(weight).front() /
                                        shapeOf(part.get()).front()));
  }
  return granule;
}

static FailureOr<Value> takeStoredRows(Builder &builder, ConstOp op,
                                       int64_t begin, int64_t end) {
  FailureOr<Tensor> whole = readTensor(op);
  if (failed(whole))
    return failure();
  Shape shape = whole->shape();
  int64_t skipped = begin * (whole->size() / shape.front());
  shape.front() = end - begin;
  return builder.constant(Tensor::view(
      whole->dtype(), shape, whole->bytes() + byteSize(whole->dtype(), skipped),
      std::make_shared<Tensor>(*whole)));
}

FailureOr<Value> takeRows(Builder &builder, Value weight, int64_t begin,
                          int64_t end) {
  Operation *op = weight.getDefiningOp();
  if (auto stored = dyn_cast<ConstOp>(op))
    return takeStoredRows(builder, stored, begin, end);

  Shape shape = shapeOf(weight);
  int64_t rows = std::exchange(shape.front(), end - begin);
  auto palettized = dyn_cast<ConstexprLutToDenseOp>(op);
  bool isFlat = palettized && palettized.getShape();
  auto cut = [&](OpOperand &part) -> FailureOr<Value> {
    if (getParam(part).name == "shape")
      return builder.constant(
          Tensor::fromInts(DType::UInt32, {std::ssize(shape)}, shape));
    if (!followsRows(part))
      return part.get();
    if (isFlat) {
      int64_t bits = elementCount(shape) / (end - begin) *
                     llvm::Log2_64(shapeOf(palettized.getLut()).front());
      return takeRows(builder, part.get(), begin * bits / 8,
                      llvm::divideCeilSigned(end * bits, 8));
    }
    int64_t block = rows / shapeOf(part.get()).front();
    return takeRows(builder, part.get(), begin / block, end / block);
  };
  SmallVector<Argument> changes;
  for (OpOperand &part : op->getOpOperands()) {
    FailureOr<Value> piece = cut(part);
    if (failed(piece))
      return failure();
    changes.emplace_back(getParam(part).name, *piece);
  }
  return builder.recreate(op, changes, Type(tensorTypeOf(weight).clone(shape)))
      ->getResult(0);
}

} // namespace mil
