//===- PlanWindows.cpp - Convolutions and pools ---------------------------===//
//
// Padding that only a reduction reads waits for it. If a kernel can leave out
// the taps that fall there, it is never written.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "passes/codegen/plan/Weights.h"
#include "passes/codegen/planner/Planner.h"

using namespace mlir;

namespace mil::codegen {

/// Fewer would leave most lanes of a vector empty.
constexpr int64_t fewestChannels = 8;

/// How a reduction reads its first input.
struct Planner::Windowed {
  /// The input, less any padding that waits.
  Lazy *source;
  tensor::PadOp pad;
  AffineMap map;
  SmallVector<WindowAxis, 0> windows;
  /// The last axis that has no window.
  unsigned channelAxis = 0;

  unsigned channelLoop() const { return map.getDimPosition(channelAxis); }
};

bool waitsForReader(tensor::PadOp op) {
  if (!op->hasOneUse() || op->use_begin()->getOperandNumber() != 0)
    return false;
  auto reader = dyn_cast<linalg::LinalgOp>(*op->user_begin());
  return reader && reader->getBlock() == op->getBlock() &&
         reader.getNumDpsInputs() == 2 && reader.getNumReductionLoops() > 0;
}

static tensor::PadOp waitingPad(linalg::LinalgOp op) {
  auto pad = op->getOperand(0).getDefiningOp<tensor::PadOp>();
  return pad && waitsForReader(pad) ? pad : tensor::PadOp();
}

void Planner::writeWaitingPad(linalg::LinalgOp op) {
  if (tensor::PadOp pad = waitingPad(op); pad && !at(pad).expr)
    writePadded(pad);
}

/// Whether `value` is this argument of the body, perhaps widened.
static bool isArgument(Value value, unsigned number) {
  if (auto widen = value.getDefiningOp<arith::ExtFOp>())
    value = widen.getIn();
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && argument.getArgNumber() == number;
}

/// `subscript` as `output * stride + tap * dilation`.
static std::optional<WindowAxis> matchWindow(AffineExpr subscript,
                                             const Nest &nest) {
  int64_t constant = 0;
  SmallVector<int64_t, 8> steps(nest.extents.size());
  addTerms(subscript, 1, constant, steps);
  WindowAxis window{.position = {0, Sizes(steps.begin(), steps.end())}};
  for (unsigned loop = 0; loop < steps.size(); ++loop) {
    if (steps[loop] == 0)
      continue;
    (nest.isReduced[loop] ? window.tap : window.output) = loop;
    (nest.isReduced[loop] ? window.dilation : window.stride) = steps[loop];
  }
  if (constant != 0 || window.stride <= 0 || window.dilation <= 0 ||
      llvm::count(steps, 0) + 2 != std::ssize(steps) ||
      !nest.extents[window.tap].isStatic())
    return std::nullopt;
  return window;
}

/// Whether terms of the padding would leave a sum, or a maximum, as it is.
static bool isNeutral(tensor::PadOp pad, const Nest &nest) {
  FloatAttr padding;
  if (!matchPattern(pad.getConstantPaddingValue(), m_Constant(&padding)))
    return false;
  double value = padding.getValueAsDouble();
  return value == nest.initial->constant.getValueAsDouble() &&
         (isa<arith::MaximumFOp>(nest.combiner) || value == 0);
}

std::optional<Planner::Windowed> Planner::matchWindows(linalg::LinalgOp op,
                                                       const Nest &nest) {
  tensor::PadOp pad = waitingPad(op);
  if (pad && !isNeutral(pad, nest)) {
    writePadded(pad);
    pad = {};
  }
  Windowed input{&at(pad ? pad.getSource() : op->getOperand(0)), pad,
                 op.getIndexingMapsArray().front()};
  const Sizes &extents = input.source->extents;
  Sizes before = pad ? sizesOf(pad.getMixedLowPad()) : Sizes(extents.size());
  for (unsigned axis = 0; axis < extents.size(); ++axis) {
    AffineExpr subscript = input.map.getResult(axis);
    if (isa<AffineDimExpr>(subscript)) {
      if (extents[axis] != at(op->getOperand(0)).extents[axis])
        return std::nullopt;
      // Depthwise, the channels are the groups.
      if (nest.extents[input.map.getDimPosition(axis)] != 1 || axis == 0)
        input.channelAxis = axis;
      continue;
    }
    std::optional<WindowAxis> window = matchWindow(subscript, nest);
    if (!window)
      return std::nullopt;
    window->position.offset = before[axis] * -1;
    window->extent = extents[axis];
    // An axis of one element, read by one tap, needs no window.
    if (extents[axis] != 1 || at(op->getOperand(0)).extents[axis] != 1)
      input.windows.push_back(*window);
  }
  if (input.windows.empty() || input.windows.size() > maxWindowAxes ||
      !input.source->expr ||
      !isa<AffineDimExpr>(input.map.getResult(input.channelAxis)))
    return std::nullopt;
  return input;
}

/// The input at each point of the loops, which in the padding is out of range.
const Expr *Planner::readThroughPadding(const Windowed &input,
                                        const Nest &nest) {
  View view = input.source->expr->getView();
  if (tensor::PadOp pad = input.pad)
    for (auto [axis, before] : llvm::enumerate(sizesOf(pad.getMixedLowPad())))
      view.layout.offset = builder.compute(Opcode::Sub, view.layout.offset,
                                           before * view.layout.stride(axis));
  Lazy shifted{input.source->extents, pool.load(view)};
  return indexBy(shifted, input.map, nest.extents).expr;
}

static int64_t countTaps(ArrayRef<WindowAxis> windows, const Nest &nest) {
  Size taps = 1;
  for (const WindowAxis &window : windows)
    taps = taps * nest.extents[window.tap];
  return taps.getFactor();
}

const Expr *Planner::bindChannelwise(const Windowed &input, const Expr *weight,
                                     Nest &nest) {
  // A tile's code grows with a row of taps, and scratch memory with all of
  // them.
  constexpr int64_t longestRow = 32, mostTaps = 1024, fewestOutputs = 4;
  Lazy &source = *input.source;
  unsigned channel = input.channelLoop();
  const Size &channels = nest.extents[channel];
  const WindowAxis &last = input.windows.back();
  int64_t taps = countTaps(input.windows, nest);
  if (!channels.isStatic() || channels.getFactor() < fewestChannels ||
      taps < 1 || taps > mostTaps ||
      nest.extents[last.tap].getFactor() > longestRow ||
      nest.extents[last.output].estimate() < fewestOutputs)
    return nullptr;
  SmallVector<unsigned> weightLoops = {channel};
  for (const WindowAxis &window : input.windows)
    weightLoops.push_back(window.tap);
  for (unsigned loop = 0; loop < nest.extents.size(); ++loop)
    if (nest.extents[loop] != 1 && !llvm::is_contained(weightLoops, loop) &&
        (nest.isReduced[loop] || (weight && weight->layout.stride(loop) != 0)))
      return nullptr;
  if (weight && !isPackable(weight->getView(), nest.extents, weightLoops))
    return nullptr;

  // In any other order, vectors are better laid along the rows.
  Layout stored = source.isView()
                      ? source.expr->layout
                      : denseLayout(source.extents, naturalOrder(source));
  if (stored.stride(input.channelAxis) != 1)
    return nullptr;
  force(source);
  nest.windows = input.windows;
  nest.columnLoop = static_cast<int>(channel);
  return readThroughPadding(input, nest);
}

/// Roughly, the share of all taps that fall inside the input.
static double shareInside(ArrayRef<WindowAxis> windows, const Nest &nest) {
  double share = 1;
  for (const WindowAxis &window : windows) {
    if (!window.extent.isStatic() || !window.position.offset.isStatic())
      continue;
    double taps = nest.extents[window.tap].estimate(),
           extent = window.extent.estimate();
    double meanShift = static_cast<double>(window.dilation) *
                       std::floor(taps * taps / 4) / taps;
    if (window.position.offset != 0)
      share *= std::max(1 / taps, 1 - meanShift / extent);
  }
  return share;
}

const Expr *Planner::bindConvolution(linalg::LinalgOp op, const Windowed &input,
                                     const Expr *weight, Nest &nest) {
  // The columns: the loop that only the weight follows, of any extent.
  AffineMap weightMap = op.getIndexingMapsArray()[1];
  auto columns = llvm::filter_to_vector(
      llvm::seq<unsigned>(nest.extents.size()), [&](unsigned loop) {
        return !nest.isReduced[loop] && weightMap.isFunctionOfDim(loop) &&
               !input.map.isFunctionOfDim(loop);
      });
  Lazy &source = *input.source;
  double channels = nest.extents[input.channelLoop()].estimate();
  if (columns.size() != 1 || channels < fewestChannels ||
      countTaps(input.windows, nest) < 2)
    return nullptr;

  // Each tap becomes a segment of the depth, which must repay its test. Integer
  // products read their padding, and are twice as fast.
  constexpr double shortestSegment = 64, mostlyPadding = 0.5;
  double share = shareInside(input.windows, nest);
  bool skipsPadding = input.pad &&
                      llvm::none_of(input.windows,
                                    [](const WindowAxis &window) {
                                      return window.extent == 1;
                                    }) &&
                      (share < mostlyPadding ||
                       (!unit.options.fast && channels >= shortestSegment));
  Nest windowed = nest;
  windowed.windows = input.windows;
  windowed.right = weight;
  windowed.columnLoop = static_cast<int>(columns[0]);
  skipsPadding |= suitsWinograd(unit.options, windowed);
  // Plain loops would gather the weights of even one column.
  if (!skipsPadding && nest.extents[columns[0]].estimate() >= fewestColumns)
    return nullptr;

  nest.columnLoop = static_cast<int>(columns[0]);
  if (skipsPadding) {
    Type single = Float32Type::get(unit.context);
    Order order = naturalOrder(source);
    llvm::erase(order, input.channelAxis);
    order.push_back(input.channelAxis);
    if (!denseOrder(source) || source.expr->buffer->storage != single ||
        source.expr->layout.stride(input.channelAxis) != 1)
      moveTo(source, allocate(single, source.extents, order));
    nest.left = readThroughPadding(input, nest);
    nest.windows = input.windows;
  } else {
    writeWaitingPad(op);
    Lazy &padded = at(op->getOperand(0));
    prepareLeft(padded, input.map, nest, /*rows=*/0);
    nest.left = indexBy(padded, input.map, nest.extents).expr;
  }
  nest.right = weight;
  return nest.left;
}

bool Planner::bindWindows(linalg::LinalgOp op, Value term, Nest &nest,
                          Scalars &known) {
  if (op.getNumDpsInputs() != 2 || !term.getType().isF32() ||
      nest.initial->kind != Expr::Constant ||
      !isa<arith::AddFOp, arith::MaximumFOp>(nest.combiner))
    return false;
  Lazy &second = at(op->getOperand(1));
  auto multiply = term.getDefiningOp<arith::MulFOp>();
  bool isWeighted = multiply && isArgument(multiply.getLhs(), 0) &&
                    isArgument(multiply.getRhs(), 1) &&
                    isa<arith::AddFOp>(nest.combiner) &&
                    nest.initial->constant.getValue().isZero() &&
                    second.isView() && second.expr->buffer->constant;
  if (!isWeighted && !isArgument(term, 0))
    return false;
  std::optional<Windowed> input = matchWindows(op, nest);
  if (!input)
    return false;

  const Expr *element = nullptr, *weight = nullptr;
  if (isWeighted)
    weight = indexBy(second, op.getIndexingMapsArray()[1], nest.extents).expr;
  if (!nest.isReduced[input->channelLoop()])
    element = bindChannelwise(*input, weight, nest);
  else if (weight)
    element = bindConvolution(op, *input, weight, nest);
  if (!element)
    return false;
  known[op.getBlock()->getArgument(0)] = element;
  if (weight)
    known[op.getBlock()->getArgument(1)] = weight;
  return true;
}

} // namespace mil::codegen
