//===- Speed.cpp - Checks for what is slow on the Neural Engine -----------===//

#include "dialect/Canonicalize.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "dialect/ops/Geometry.h"
#include "passes/analysis/Weights.h"
#include "passes/lint/Checks.h"
#include "passes/lint/Stakes.h"

using namespace mlir;

namespace mil::lint {

static bool holdsFloats(Value value) {
  return isa<FloatType>(elementTypeOf(value));
}

/// The Neural Engine holds every float as fp16.
static int64_t bytesOf(ArrayRef<int64_t> shape) {
  return multiplyExtents(productOf(shape), 2);
}

void checkLastAxis(Operation *op, Inspection &in) {
  constexpr int64_t alignment = 64;
  for (Value value : activationsOf(op)) {
    ArrayRef<int64_t> shape = shapeOf(value);
    if (!holdsFloats(value) || shape.empty() || shape.back() <= 0 ||
        productOf(shape.drop_back()) == 1)
      continue;
    int64_t row = bytesOf(shape.back());
    double growth = static_cast<double>(llvm::alignTo(row, alignment)) /
                    static_cast<double>(row);
    if (growth >= 1.25)
      return void(in.report(op, "{} takes {:.3g} times its size",
                            spellShape(shape), growth)
                      .bytes = nominalBytes(value) * (growth - 1));
  }
}

void checkLayout(Operation *op, Inspection &in) {
  auto matmul = dyn_cast<MatmulOp>(op);
  auto isMatrix = [](Value value) {
    return isConstant(value) && rankOf(value) == 2;
  };
  if ((isa<LinearOp>(op) ||
       (isa<LayerNormOp>(op) && rankOf(op->getResult(0)) == 3) ||
       (matmul && (isMatrix(matmul.getX()) || isMatrix(matmul.getY())))) &&
      holdsFloats(op->getResult(0)))
    in.report(
        op, "on {}",
        spellShape(shapeOf(op->getOperand(matmul && isMatrix(matmul.getX())))));
}

void checkCopy(Operation *op, Inspection &in) {
  auto transpose = dyn_cast<TransposeOp>(op);
  if ((!transpose && !isReshape(op)) || isConstant(op->getOperand(0)) ||
      !holdsFloats(op->getResult(0)))
    return;
  ArrayRef<int64_t> from = shapeOf(op->getOperand(0)),
                    to = shapeOf(op->getResult(0));
  if (from.empty() || to.empty())
    return;
  std::optional<Extents> perm =
      transpose ? transpose.getPermValue() : std::nullopt;
  if (from.back() != to.back() ||
      (perm && from.back() != 1 &&
       positiveAxis(perm->back(), std::ssize(from)) != std::ssize(from) - 1))
    in.report(op, "from {} to {}", spellShape(from), spellShape(to));
}

void checkHeads(Operation *op, Inspection &in) {
  constexpr int64_t longSoftmax = 1024;
  if (!isa<SoftmaxOp, ScaledDotProductAttentionOp>(op) ||
      rankOf(op->getResult(0)) < 3)
    return;
  ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
  auto softmax = dyn_cast<SoftmaxOp>(op);
  if (shape[shape.size() - 3] != 1 &&
      (!softmax || llvm::any_of(op->getUsers(), llvm::IsaPred<MatmulOp>)))
    return void(in.report(op, "{} holds several heads", spellShape(shape)));
  if (!softmax || !softmax.getAxisValue())
    return;
  int64_t axis = positiveAxis(*softmax.getAxisValue(), std::ssize(shape));
  if (axis != channelAxis(std::ssize(shape)) && shape[axis] >= longSoftmax)
    in.report(op, "along axis {} of {}", axis, spellShape(shape));
}

void checkConv8x8(Operation *op, Inspection &in) {
  auto conv = dyn_cast<ConvOp>(op);
  auto isRow = [](Value value) {
    return shapeOf(value).drop_front(2).equals({1, 64});
  };
  if (conv && isRow(conv.getX()) && isRow(conv) &&
      shapeOf(conv.getWeight()).drop_front(2).equals({1, 1}))
    in.report(op, "on {}", spellShape(shapeOf(conv.getX())));
}

void checkTile(Operation *op, Inspection &in) {
  constexpr int64_t onChip = 2 << 20;
  for (Value value : activationsOf(op))
    if (int64_t bytes = bytesOf(shapeOf(value));
        holdsFloats(value) && bytes > onChip)
      return void(in.report(op, "{} is {}", spellShape(shapeOf(value)),
                            spellBytes(static_cast<double>(bytes)))
                      .bytes = static_cast<double>(bytes));
}

static bool isPalettized(Value weight) {
  if (auto scaled = weight.getDefiningOp<ConstexprBlockwiseShiftScaleOp>())
    weight = scaled.getData();
  return weight.getDefiningOp<ConstexprLutToDenseOp>();
}

void checkStride(Operation *op, Inspection &in) {
  auto conv = dyn_cast<ConvOp>(op);
  std::optional<Extents> strides = conv ? conv.getStridesValue() : std::nullopt;
  for (int64_t stride : strides.value_or(Extents())) {
    int64_t rest = stride;
    for (int64_t factor : {2, 3})
      while (rest > 1 && rest % factor == 0)
        rest /= factor;
    if (rest > 1 || (stride > 2 && isPalettized(conv.getWeight())))
      return void(in.report(op, "strides are {}", spellShape(*strides)));
  }
}

void checkBlocks(Operation *op, Inspection &in) {
  if (!isa<ConstexprBlockwiseShiftScaleOp,
           ConstexprSparseBlockwiseShiftScaleOp>(op))
    return;
  ArrayRef<int64_t> data = shapeOf(op->getOperand(0));
  ArrayRef<int64_t> scale = shapeOf(getArgument(op, "scale")[0].get());
  int64_t count = productOf(scale);
  if (count != 1 && llvm::none_of(llvm::zip(data, scale), [&](auto extents) {
        return extents == std::tuple(count, count);
      }))
    in.report(op, "{} scales for {}", spellShape(scale), spellShape(data));
}

void checkScaledPalette(Operation *op, Inspection &in) {
  if (!isa<LinearOp, ConvOp, MatmulOp>(op))
    return;
  auto scaled =
      op->getOperand(1).getDefiningOp<ConstexprBlockwiseShiftScaleOp>();
  if (scaled && isPalettized(scaled) && holdsFloats(scaled.getData()))
    in.report(op, "");
}

} // namespace mil::lint
