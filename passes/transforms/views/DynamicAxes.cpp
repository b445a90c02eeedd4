//===- DynamicAxes.cpp - What a reshape does to dynamic axes --------------===//

#include "passes/transforms/views/DynamicAxes.h"

#include "dialect/Types.h"
#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {

/// An axis of a tensor, or an element of a vector or a scalar.
using Place = std::pair<Value, int64_t>;

static Place pastTransposes(Place axis) {
  while (auto op = axis.first.getDefiningOp<TransposeOp>()) {
    std::optional<Extents> permutation = permutationOf(op);
    if (!permutation)
      break;
    axis = {op.getX(), (*permutation)[axis.second]};
  }
  return axis;
}

/// The element that `element` is a copy of.
static std::optional<Place> copiedFrom(Place element) {
  auto [value, index] = element;
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumOperands() == 0 || rankOf(value) > 1 ||
      !isa<CastOp, ConcatOp, GatherOp, SliceByIndexOp>(op) ||
      rankOf(op->getOperand(0)) > 1 ||
      !isa<IntegerType>(elementTypeOf(value)) ||
      elementTypeOf(value).getIntOrFloatBitWidth() < 16)
    return std::nullopt;
  Value x = op->getOperand(0);
  if (isa<CastOp>(op))
    return Place(x, index);
  if (auto gather = dyn_cast<GatherOp>(op)) {
    std::optional<Extents> indices = matchInts(gather.getIndices());
    if (!indices || (*indices)[index] < 0 || (*indices)[index] >= shapeOf(x)[0])
      return std::nullopt;
    return Place(x, (*indices)[index]);
  }
  if (auto concat = dyn_cast<ConcatOp>(op)) {
    for (Value part : concat.getValues()) {
      int64_t size = productOf(shapeOf(part));
      if (!isKnown(size) || concat.getInterleaveValue() != false)
        break;
      if (index < size)
        return Place(part, index);
      index -= size;
    }
    return std::nullopt;
  }
  absl::StatusOr<Slice> slice = resolveSlice(op);
  if (!slice.ok() || !isKnown(slice->front().begin) ||
      !isKnown(slice->front().size))
    return std::nullopt;
  return Place(x, slice->front().begin + index * slice->front().stride);
}

/// The axis whose extent `element` is.
static std::optional<Place> measuredAxis(std::optional<Place> element) {
  constexpr int mostSteps = 16;
  for (int step = 0; element && step < mostSteps; ++step) {
    if (auto shape = element->first.getDefiningOp<ShapeOp>())
      return pastTransposes({shape.getX(), element->second});
    element = copiedFrom(*element);
  }
  return std::nullopt;
}

static Extents dynamicAxesOf(Value value) {
  return llvm::filter_to_vector(llvm::seq(rankOf(value)), [&](int64_t axis) {
    return !isKnown(shapeOf(value)[axis]);
  });
}

bool keepsDynamicAxes(Operation *reshape) {
  Value x = reshape->getOperand(0);
  Extents from = dynamicAxesOf(x), to = dynamicAxesOf(reshape->getResult(0));
  if (from.size() <= 1 || isa<ExpandDimsOp, SqueezeOp>(reshape))
    return true;
  auto op = dyn_cast<ReshapeOp>(reshape);
  // The number of elements settles the last one.
  return op && llvm::count_if(llvm::zip(from, to), [&](auto axes) {
                 auto [before, after] = axes;
                 return measuredAxis(Place(op.getShape(), after)) !=
                        pastTransposes({x, before});
               }) <= 1;
}

} // namespace mil
