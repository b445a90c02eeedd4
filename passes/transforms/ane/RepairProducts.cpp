//===- RepairProducts.cpp - Repairs of products and convolutions ----------===//

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "lib/support/Sum.h"
#include "passes/lint/Checks.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/ane/Repairs.h"
#include "passes/transforms/transposes/Weights.h"

using namespace mlir;

namespace mil {

/// Taps `begin` up to `end` of a dense kernel, along its last axis.
static FailureOr<Value> sliceKernel(Builder &b, const Tensor &kernel,
                                    int64_t begin, int64_t end) {
  Shape shape = kernel.shape();
  int64_t width = std::exchange(shape.back(), end - begin);
  Tensor part(kernel.dtype(), shape);
  for (int64_t i : llvm::seq(part.size()))
    part.setFloat(i, kernel.getFloat(i / shape.back() * width + begin +
                                     i % shape.back()));
  return b.constant(part);
}

LogicalResult splitKernel(RewriterBase &rewriter, Operation *op,
                          lint::Chip chip) {
  auto conv = cast<ConvOp>(op);
  auto weight = conv.getWeight().getDefiningOp<ConstOp>();
  absl::StatusOr<Window> window = resolveWindow(op, shapeOf(conv.getX()));
  if (!weight || !window.ok() ||
      llvm::any_of(
          window->axes,
          [](const WindowAxis &axis) { return !isKnown(axis.input); }) ||
      !requireWeights(weight))
    return success();
  FailureOr<Tensor> kernel = readTensor(weight);
  if (failed(kernel))
    return failure();

  Builder b(rewriter, op->getLoc());
  Extents pads;
  for (const WindowAxis &axis : window->axes)
    pads.append({axis.padBefore, axis.padAfter});
  Value x = conv.getX(), sum;
  if (sumOf(pads) != 0)
    x = b.create<PadOp>({{"x", x},
                         {"pad", b.integers(pads)},
                         {"mode", b.string("constant")},
                         {"constant_val", b.scalar(0, elementTypeOf(x))}});
  const WindowAxis &along = window->axes.back();
  int64_t step = llvm::divideCeilSigned(
      along.kernel,
      llvm::divideCeilSigned(along.kernel, lint::widestKernel(chip)));
  for (int64_t begin = 0; begin < along.kernel; begin += step) {
    int64_t end = std::min(begin + step, along.kernel);
    FailureOr<Value> taps = sliceKernel(b, *kernel, begin, end);
    if (failed(taps))
      return failure();
    Value seen = b.slice(x, -1, begin * along.dilation,
                         (along.output - 1) * along.stride +
                             (end - 1) * along.dilation + 1);
    Value term = b.recreate(op, {{"x", seen},
                                 {"weight", *taps},
                                 {"bias", sum ? Value() : conv.getBias()},
                                 {"pad_type", b.string("valid")},
                                 {"pad", b.integers(Extents(pads.size()))}})
                     ->getResult(0);
    sum = sum ? b.binary<AddOp>(sum, term) : term;
  }
  substitute(rewriter, op, sum);
  return success();
}

LogicalResult splitBatch(RewriterBase &rewriter, Operation *op, lint::Chip) {
  constexpr int64_t largestBatch = 1024;
  Value x = op->getOperand(0);
  int64_t batch = shapeOf(x).front();
  if (batch < 2 || batch > largestBatch)
    return success();
  Builder b(rewriter, op->getLoc());
  SmallVector<Value> items;
  for (int64_t item : llvm::seq(batch))
    items.push_back(
        b.recreate(op, {{"x", b.slice(x, 0, item, item + 1)}})->getResult(0));
  substitute(rewriter, op, b.concat(items, 0));
  return success();
}

LogicalResult flattenLinear(RewriterBase &rewriter, Operation *op, lint::Chip) {
  auto linear = cast<LinearOp>(op);
  ArrayRef<int64_t> shape = shapeOf(linear);
  if (llvm::count(shape, dynamicExtent) > 1 || llvm::is_contained(shape, 0) ||
      productOf(shape.drop_back()) > INT32_MAX ||
      shapeOf(linear.getWeight())[1] < 1)
    return success();
  Builder b(rewriter, op->getLoc());
  Value rows = b.reshape(linear.getX(), {productOf(shape.drop_back()),
                                         shapeOf(linear.getWeight())[1]});
  substitute(rewriter, op,
             b.reshape(b.recreate(op, {{"x", rows}})->getResult(0), shape));
  return success();
}

/// A number for each output channel, shaped to broadcast over the op's result.
static Value perChannel(Builder &b, Operation *op, Value numbers) {
  Extents shape(isa<ConvOp>(op) ? rankOf(op->getResult(0)) - 1 : 1, 1);
  shape.front() = productOf(shapeOf(numbers));
  return b.cast(withUnitAxes(b, numbers, shape),
                elementTypeOf(op->getResult(0)));
}

static Value biasOf(Operation *op) {
  MutableArrayRef<OpOperand> bias = getArgument(op, "bias");
  return bias.empty() ? Value() : bias[0].get();
}

LogicalResult scaleAfterProduct(RewriterBase &rewriter, Operation *op,
                                lint::Chip) {
  auto weight =
      op->getOperand(1).getDefiningOp<ConstexprBlockwiseShiftScaleOp>();
  ArrayRef<int64_t> scales = shapeOf(weight.getScale());
  if (isa<MatmulOp>(op) || weight.getOffset() ||
      weight.getData().getType() != weight.getType() ||
      productOf(scales.drop_front()) != 1 ||
      (scales.front() != 1 && scales.front() != shapeOf(weight).front()))
    return success();
  Builder b(rewriter, op->getLoc());
  Value result =
      b.recreate(op, {{"weight", weight.getData()}, {"bias", Value()}})
          ->getResult(0);
  result = b.binary<MulOp>(result, perChannel(b, op, weight.getScale()));
  if (Value bias = biasOf(op))
    result = b.binary<AddOp>(result, perChannel(b, op, bias));
  substitute(rewriter, op, result);
  return success();
}

LogicalResult scaleAroundProduct(RewriterBase &rewriter, Operation *op,
                                 lint::Chip) {
  // A power of two is exact. This one leaves room for partial sums.
  constexpr double factor = 4;
  Builder b(rewriter, op->getLoc());
  auto times = [&](Value x, double by) {
    return b.binary<MulOp>(x, b.scalar(by, elementTypeOf(x)));
  };
  Value bias = biasOf(op), smaller = times(op->getOperand(0), 1 / factor);
  Operation *product =
      bias ? b.recreate(op, {{"bias", Value()}}) : b.recreate(op, {});
  product->setOperand(0, smaller);
  Value result = product->getResult(0);
  if (bias)
    result =
        b.binary<AddOp>(result, times(perChannel(b, op, bias), 1 / factor));
  substitute(rewriter, op, times(result, factor));
  return success();
}

} // namespace mil
