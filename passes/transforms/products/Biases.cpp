//===- Biases.cpp - Biases that need not be added -------------------------===//
//
// A bias that all keys share adds one number to each row of scores, which
// softmax ignores. One that all values share passes through attention as it
// is, because each row of weights sums to 1.
//
//===----------------------------------------------------------------------===//

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "dialect/extents/ExtentAnalysis.h"
#include "dialect/ops/Checks.h"
#include "passes/transforms/Affine.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/attention/Product.h"
#include "passes/transforms/attention/Scores.h"
#include "passes/transforms/products/Dense.h"
#include "passes/transforms/products/Folds.h"
#include "passes/transforms/products/WeightChange.h"
#include "passes/transforms/views/Trace.h"

#include <cmath>

using namespace mlir;

namespace mil {
namespace {

/// The ops on the way back to a bias, whose values change if it goes.
using Path = SmallVector<Operation *>;

struct Bias {
  /// The bias that each element of some view has in it.
  View view;
  /// Ends in the op that adds the bias.
  Path path;
};

} // namespace

/// The origin of `view`, also past a scaling, if nothing else sees the values
/// on the way.
static std::optional<View> privateOrigin(const View &view, Path &path) {
  SmallVector<View, 0> steps = trace(view, /*throughScale=*/true);
  for (const View &step : steps) {
    if (!step.producer() || !step.producer()->hasOneUse())
      return std::nullopt;
    path.push_back(step.producer());
  }
  return steps.back();
}

/// The bias in `view`, if it is the same along the view's last axis.
static std::optional<Bias> findBias(const View &view, Path path) {
  std::optional<View> sum = privateOrigin(view, path), bias;
  Operation *op = sum ? sum->producer() : nullptr;
  if (isa_and_present<LinearOp, ConvOp>(op) && argumentOf(op, "bias")) {
    Extents axes(rankOf(sum->source), -1);
    axes[isa<ConvOp>(op) ? 1 : axes.size() - 1] = 0;
    bias = sum->onto(argumentOf(op, "bias"), axes);
  } else if (isa_and_present<AddOp>(op)) {
    bool isFirst = isConstant(op->getOperand(0));
    if (op->getOperand(isFirst).getType() == sum->source.getType() &&
        !isConstant(op->getOperand(isFirst)))
      bias = sum->onto(op->getOperand(!isFirst));
  }
  if (!bias || !isa_and_present<ConstOp>(bias->producer()) ||
      !bias->isBroadcast(bias->rank() - 1) || isZeroBias(bias->source))
    return std::nullopt;
  return Bias{std::move(*bias), std::move(path)};
}

static LogicalResult remove(const Bias &bias, ExtentAnalysis &extents) {
  llvm::for_each(bias.path, forgetName);
  Operation *op = bias.path.back();
  extents.forget(op);
  if (!isa<AddOp>(op))
    return setBias(op, Tensor());
  IRRewriter(op).replaceOp(op, op->getOperand(isConstant(op->getOperand(0))));
  return success();
}

/// A view of all of `value`, with `axis` last.
static View withLastAxis(Value value, int64_t axis) {
  View view = View::of(value);
  std::rotate(view.axes.begin() + axis, view.axes.begin() + axis + 1,
              view.axes.end());
  return view;
}

/// The operands through which a shift of the scores passes to the result.
static SmallVector<Value, 2> shiftedOperands(Operation *op) {
  auto hides = [](Value fill) { return matchSplat(fill) == -INFINITY; };
  if (auto select = dyn_cast<SelectOp>(op)) {
    if (hides(select.getA()) || hides(select.getB()))
      return {hides(select.getA()) ? select.getB() : select.getA()};
    return {};
  }
  if (isa<AddOp, SubOp>(op))
    return op->getOperands();
  if (isa<CastOp>(op) && isa<FloatType>(elementTypeOf(op->getOperand(0))) &&
      isa<FloatType>(elementTypeOf(op->getResult(0))))
    return {op->getOperand(0)};
  return {};
}

/// The last axis of `scores` is that of the softmax.
static std::optional<Bias> findKeyBias(const View &scores, Path path = {},
                                       int masksLeft = 4) {
  std::optional<View> view = privateOrigin(scores, path);
  if (!view)
    return std::nullopt;
  view->scale = 1;
  if (std::optional<Product> product = matchProduct(view->producer())) {
    std::optional<View> keys = product->operands[0].read(*view),
                        queries = product->operands[1].read(*view);
    int64_t axis = view->rank() - 1;
    if (keys && keys->isBroadcast(axis))
      std::swap(keys, queries);
    if (!keys || !queries || !queries->isBroadcast(axis))
      return std::nullopt;
    std::swap(keys->axes[axis], keys->axes.back());
    return findBias(*keys, path);
  }
  for (Value operand : shiftedOperands(view->producer()))
    if (std::optional<View> inner = view->onto(operand); inner && masksLeft > 0)
      if (std::optional<Bias> bias = findKeyBias(*inner, path, masksLeft - 1))
        return bias;
  return std::nullopt;
}

static std::optional<Bias> findKeyBias(Operation *op, ExtentAnalysis &extents) {
  if (auto fused = dyn_cast<ScaledDotProductAttentionOp>(op))
    return findBias(
        withLastAxis(fused.getKey(), rankOf(fused) - 2).with(&extents), {});
  auto softmax = dyn_cast<SoftmaxOp>(op);
  if (!softmax || !softmax.getAxisValue())
    return std::nullopt;
  return findKeyBias(
      withLastAxis(softmax.getX(),
                   positiveAxis(*softmax.getAxisValue(), rankOf(softmax)))
          .with(&extents));
}

/// Whether the last axis of `weights` is all of a softmax's.
static bool sumsToOne(const View &weights) {
  View view = originPastCasts(weights, weights.elementType()).canonical();
  auto softmax = dyn_cast_if_present<SoftmaxOp>(view.producer());
  return softmax && softmax.getAxisValue() &&
         view.axes.back() ==
             view.whole(positiveAxis(*softmax.getAxisValue(), rankOf(softmax)));
}

/// The values that each element of `result` averages, along a new last axis.
static std::optional<View> averagedValues(const View &result) {
  if (auto fused = dyn_cast<ScaledDotProductAttentionOp>(result.producer())) {
    int64_t length = rankOf(fused) - 2;
    Extents axes = llvm::to_vector(llvm::seq(rankOf(fused)));
    axes[length] = -1;
    return ProductOperand{fused.getValue(), axes, length, length + 1}.read(
        result);
  }
  std::optional<Product> product = matchProduct(result.producer());
  for (int side = 0; product && side < 2; ++side)
    if (std::optional<View> weights = product->operands[side].read(result);
        weights && sumsToOne(*weights))
      return product->operands[1 - side].read(result);
  return std::nullopt;
}

/// The element of the view's source at each position along `axis`.
static FailureOr<std::vector<double>> readAlong(const View &view,
                                                int64_t axis) {
  FailureOr<Tensor> source = readTensor(cast<ConstOp>(view.producer()));
  if (failed(source))
    return failure();
  std::vector<double> numbers;
  for (int64_t index : llvm::seq(view.extent(axis))) {
    Extents position = view.offsets;
    for (const Digit &digit : llvm::reverse(view.axes[axis])) {
      if (!digit.isBroadcast())
        position[digit.axis] += index % digit.size * digit.stride;
      index /= digit.size;
    }
    int64_t flat = 0;
    for (auto [place, extent] : llvm::zip(position, view.sourceShape()))
      flat = flat * extent + place;
    numbers.push_back(view.scale * source->getFloat(flat));
  }
  return numbers;
}

static FailureOr<bool> foldValueBias(const DenseProduct &projection,
                                     ExtentAnalysis &extents) {
  Path path;
  std::optional<View> result =
      privateOrigin(View::of(projection.x).with(&extents), path);
  std::optional<View> values = result ? averagedValues(*result) : std::nullopt;
  std::optional<Bias> bias = values ? findBias(*values, path) : std::nullopt;
  if (!bias ||
      !llvm::all_of(llvm::seq(bias->view.rank()),
                    [&](int64_t axis) {
                      return axis == projection.axis ||
                             bias->view.isBroadcast(axis);
                    }) ||
      !requireWeights(bias->view.source) || !requireConstants(projection.op))
    return false;
  FailureOr<std::vector<double>> shift = readAlong(bias->view, projection.axis);
  if (failed(shift))
    return failure();
  FailureOr<Tensor> moved = projection.biasWithout(*shift);
  if (failed(moved))
    return failure();
  if (!*moved)
    return false;
  markFolded(projection.weight);
  extents.forget(projection.op);
  if (failed(remove(*bias, extents)) || failed(setBias(projection.op, *moved)))
    return failure();
  return true;
}

static bool dropNeutralParameters(Operation *op, ExtentAnalysis &extents) {
  bool changed = false;
  for (auto [name, neutral] : {std::pair("bias", 0), {"beta", 0}, {"gamma", 1}})
    // A layer_norm's beta needs a gamma, which the builder would write again.
    if (matchSplat(argumentOf(op, name)) == neutral &&
        !(isa<LayerNormOp>(op) && StringRef(name) == "gamma" &&
          argumentOf(op, "beta"))) {
      IRRewriter rewriter(op, &extents);
      Operation *plain =
          Builder(rewriter, op->getLoc())
              .recreate(op, {{name, Value()}}, op->getResultTypes());
      replace(rewriter, std::exchange(op, plain), plain->getResults());
      changed = true;
    }
  return changed;
}

/// Erases no op but `op` and earlier ones.
static FailureOr<bool> foldBias(Operation *op, ExtentAnalysis &extents) {
  if (std::optional<Bias> bias = findKeyBias(op, extents)) {
    if (failed(remove(*bias, extents)))
      return failure();
    return true;
  }
  if (std::optional<DenseProduct> projection = matchDenseProduct(op))
    if (FailureOr<bool> folded = foldValueBias(*projection, extents);
        failed(folded) || *folded)
      return folded;
  return isa<ConvOp, ConvTransposeOp, LayerNormOp, InstanceNormOp, BatchNormOp>(
             op) &&
         dropNeutralParameters(op, extents);
}

FailureOr<bool> foldBiases(ModuleOp program) {
  bool changed = false;
  for (auto function : program.getOps<func::FuncOp>()) {
    ExtentAnalysis extents(function, {.ignoresEmptyInputs = true});
    WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
      FailureOr<bool> folded = foldBias(op, extents);
      changed |= folded.value_or(false);
      return LogicalResult(folded);
    });
    if (walk.wasInterrupted())
      return failure();
  }
  return changed;
}

} // namespace mil
