//===- Weights.cpp - The weights behind a value ---------------------------===//

#include "passes/analysis/Weights.h"

#include "dialect/Constants.h"
#include "dialect/Defaults.h"
#include "dialect/Types.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace mil {

/// The ops that a constant comes from, outermost first.
static SetVector<Operation *> chainOf(Value constant) {
  SetVector<Operation *> chain;
  if (isConstant(constant))
    chain.insert(constant.getDefiningOp());
  for (size_t i = 0; i < chain.size(); ++i)
    for (Value operand : chain[i]->getOperands())
      if (isConstant(operand))
        chain.insert(operand.getDefiningOp());
  return chain;
}

static bool holdsWeights(ConstOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getType());
  if (!type || !type.hasStaticShape() ||
      !type.getElementType().isIntOrFloat() || isDefaultBias(op))
    return false;
  // No list of axes or pads is longer than this.
  constexpr int64_t longestParameter = 10;
  return isa<BlobAttr>(op.getVal()) ||
         type.getNumElements() >
             (isa<FloatType>(type.getElementType()) ? 1 : longestParameter);
}

SmallVector<ConstOp> storageOf(Value value) {
  SmallVector<ConstOp> storage;
  for (Operation *op : chainOf(value))
    if (auto constant = dyn_cast<ConstOp>(op);
        constant && holdsWeights(constant))
      storage.push_back(constant);
  return storage;
}

Attribute storageKey(ConstOp op) {
  // One record may be read under several shapes.
  if (auto blob = dyn_cast<BlobAttr>(op.getVal()))
    return BlobAttr::get(op.getContext(), NoneType::get(op.getContext()),
                         blob.getPath(), blob.getOffset());
  return op.getVal();
}

int64_t byteSizeOf(Value value) {
  return byteSize(*toDType(value.getType()),
                  tensorTypeOf(value).getNumElements());
}

static std::string stepOf(Operation *op) {
  if (isa<ConstexprLutToDenseOp, ConstexprLutToSparseOp>(op)) {
    ArrayRef<int64_t> lut = shapeOf(getArgument(op, "lut").front().get());
    return fmt::format("{}-bit palette",
                       llvm::Log2_64(lut.take_back(2).front()));
  }
  if (isa<ConstexprSparseToDenseOp>(op))
    return "sparse";
  if (isa<ConstexprCastOp>(op))
    return spell(elementTypeOf(op->getOperand(0)));
  Value data = op->getOperand(isa<ConstexprSparseBlockwiseShiftScaleOp>(op));
  Type element = elementTypeOf(data);
  return isa<FloatType>(element) ? "scaled" : spell(element) + " quantized";
}

std::string encodingOf(Value constant) {
  SmallVector<std::string> steps;
  for (Operation *op : chainOf(constant))
    if (op->hasTrait<Constexpr>())
      steps.push_back(stepOf(op));
  return steps.empty() ? spell(elementTypeOf(constant))
                       : fmt::format("{}", fmt::join(steps, ", "));
}

std::string spellBytes(double bytes) {
  for (auto [size, unit] : {std::pair(1e9, "GB"), {1e6, "MB"}, {1e3, "kB"}})
    if (std::abs(bytes) >= size)
      return fmt::format("{:.1f} {}", bytes / size, unit);
  return fmt::format("{:.0f} B", bytes);
}

} // namespace mil
