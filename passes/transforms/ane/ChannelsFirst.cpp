//===- ChannelsFirst.cpp - The (B, C, 1, S) layout ------------------------===//
//
//
// Each op that moves is rebuilt in the new layout, and its result rearranged
// back. The next op traces its operands through that rearrangement, and through
// the program's own reshapes, transposes and slices, so these die unused.
//
//===----------------------------------------------------------------------===//

#include "dialect/Constants.h"
#include "dialect/Defaults.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Pass/Pass.h"
#include "passes/numerics/Narrowing.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/ane/Kernels.h"
#include "passes/transforms/ane/Placement.h"
#include "passes/transforms/ane/Projection.h"
#include "passes/transforms/attention/Emitters.h"
#include "passes/transforms/attention/Matcher.h"
#include "passes/transforms/transposes/Heads.h"
#include "passes/transforms/transposes/Weights.h"
#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DEF_CHANNELSFIRSTPASS
#include "passes/transforms/ane/ChannelsFirst.h.inc"

namespace {

class Mover {
public:
  explicit Mover(func::FuncOp function)
      : function(function), rewriter(function.getContext()),
        transposer(function->getParentOp()) {}

  LogicalResult run();

private:
  void findWanted();
  std::optional<Placement> choosePlacement(Operation *op) const;
  Value place(Builder &builder, Value value, Placement placement);
  Value placeConstant(Builder &builder, Value value,
                      const Placement &placement);
  void convolve(Operation *op, const Projection &projection);
  void move(Operation *op, const Placement &placement);
  void finish(Builder &builder, Operation *op, Value result,
              const Placement &placement);

  func::FuncOp function;
  IRRewriter rewriter;
  WeightTransposer transposer;
  Kernels ofMatrices{2}, ofRows{1};
  /// Ops that lead up to a projection, with the layout that it will want.
  DenseMap<Operation *, Placement> wanted;
  DenseSet<Value> stored;
  DenseMap<std::pair<Value, Block *>,
           SmallVector<std::pair<Placement, Value>, 1>>
      placed;
  bool unreadable = false;
};

} // namespace

static bool isReduction(Operation *op) {
  return isa<ReduceL1NormOp, ReduceL2NormOp, ReduceLogSumOp, ReduceLogSumExpOp,
             ReduceMaxOp, ReduceMeanOp, ReduceMinOp, ReduceProdOp, ReduceSumOp,
             ReduceSumSquareOp>(op);
}

/// The operands that take the layout of the op's result; none if it cannot
/// move.
static MutableArrayRef<OpOperand> dataOf(Operation *op) {
  if (isa<ConcatOp>(op))
    return getArgument(op, "values");
  if (isa<LayerNormOp, SoftmaxOp>(op) ||
      (isReduction(op) &&
       rankOf(op->getResult(0)) == rankOf(op->getOperand(0))))
    return getArgument(op, "x");
  if (!op->hasTrait<Elementwise>())
    return {};
  // The interface is often fp32, and is best transposed on the fp16 side.
  if (isa<CastOp>(op) &&
      (isa<BlockArgument>(op->getOperand(0)) ||
       llvm::any_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>)))
    return {};
  return op->getOpOperands().take_while([](OpOperand &operand) {
    return getParam(operand).kind == ParamKind::Tensor;
  });
}

/// The distinct operands that are neither constant nor broadcast.
static SetVector<Value> fullOperandsOf(Operation *op) {
  SetVector<Value> values;
  for (OpOperand &operand : dataOf(op))
    if (Value value = operand.get();
        !isConstant(value) && !llvm::is_contained(shapeOf(value), 0) &&
        (!op->hasTrait<Elementwise>() ||
         shapeOf(value) == shapeOf(op->getResult(0))))
      values.insert(value);
  return values;
}

/// Moves the first transpose up past the norms, to where the residual starts.
void Mover::findWanted() {
  function.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (std::optional<Projection> projection =
            matchProjection(op, transposer)) {
      if (rankOf(projection->x) < largestRank)
        wanted.try_emplace(projection->x.getDefiningOp(),
                           projection->inputPlacement());
      return;
    }
    auto found = wanted.find(op);
    if (found == wanted.end())
      return;
    // With two full operands, one transpose would become two.
    if (fullOperandsOf(op).size() != 1)
      return wanted.erase(found);
    Placement placement = found->second;
    for (OpOperand &operand : dataOf(op))
      if (rankOf(operand.get()) == rankOf(op->getResult(0)))
        wanted.try_emplace(operand.get().getDefiningOp(), placement);
  });
}

std::optional<Placement> Mover::choosePlacement(Operation *op) const {
  std::optional<Placement> chosen;
  for (Value operand : fullOperandsOf(op)) {
    View view = origin(View::of(operand));
    std::optional<Placement> placement =
        stored.contains(view.source) ? placementOf(view) : std::nullopt;
    // Appending one token is no reason to transpose a whole cache.
    if (!placement && isa<ConcatOp>(op))
      return std::nullopt;
    if (!chosen)
      chosen = placement;
  }
  auto found = wanted.find(op);
  return chosen || found == wanted.end() ? chosen : found->second;
}

/// Null if the constant cannot be stored in that layout instead of its own.
Value Mover::placeConstant(Builder &builder, Value value,
                           const Placement &placement) {
  Extents layout;
  for (const Extents &axes : placement)
    llvm::append_range(layout, axes);
  for (int64_t axis : llvm::seq(rankOf(value)))
    if (!llvm::is_contained(layout, axis))
      layout.push_back(axis);
  Extents shape = storedShape(placement, shapeOf(value));
  if (movesElements(shapeOf(value), layout)) {
    if (!value.hasOneUse() || !transposer.canTranspose(value) ||
        !requireWeights(value))
      return nullptr;
    FailureOr<Value> transposed = transposer.transpose(builder, value, layout);
    unreadable |= failed(transposed);
    if (failed(transposed))
      return nullptr;
    value = *transposed;
  }
  return withUnitAxes(builder, value, shape);
}

Value Mover::place(Builder &builder, Value value, Placement placement) {
  for (Extents &axes : placement)
    llvm::erase_if(axes,
                   [&](int64_t axis) { return shapeOf(value)[axis] == 1; });
  auto &known = placed[{value, rewriter.getInsertionBlock()}];
  for (const auto &[other, result] : known)
    if (other == placement)
      return result;
  Value result;
  if (isConstant(value) &&
      llvm::all_of(placement, [](auto &axes) { return axes.size() <= 1; }))
    result = placeConstant(builder, value, placement);
  if (!result)
    result = materialize(builder, View::of(value).grouped(placement));
  known.emplace_back(placement, result);
  return result;
}

static Type storedType(Value value, const Placement &placement) {
  return tensorTypeOf(value).clone(storedShape(placement, shapeOf(value)));
}

void Mover::finish(Builder &builder, Operation *op, Value result,
                   const Placement &placement) {
  Value old = op->getResult(0);
  Value back = rearrange(builder, result, shapeOf(old), placement,
                         separateAxes(rankOf(old)));
  if (!back)
    return;
  if (back != result && !nameOf(old).empty())
    result.setLoc(namedLoc(op->getLoc(), {(nameOf(old) + "_nchw").str()}));
  if (isKeptInFp32(op))
    markKeptInFp32(result.getDefiningOp());
  stored.insert(result);
  substitute(rewriter, op, back);
}

void Mover::convolve(Operation *op, const Projection &projection) {
  Builder builder(rewriter, op->getLoc());
  Value x = place(builder, projection.x, projection.inputPlacement());
  Value weight = projection.isTransposed
                     ? placeConstant(builder, projection.weight, {{1}, {0}})
                     : projection.weight;
  if (!x || !weight)
    return;
  Placement placement = projection.resultPlacement();
  Value bias = projection.bias;
  if (bias)
    bias = isDefaultBias(bias)
               ? nullptr
               : withUnitAxes(builder, bias, shapeOf(weight).front());
  Kernels &kernels = rankOf(weight) == 2 ? ofMatrices : ofRows;
  Value result =
      builder.create<ConvOp>({{"x", x},
                              {"weight", kernels.of(rewriter, weight)},
                              {"bias", bias},
                              {"strides", builder.integers({1, 1})},
                              {"pad_type", builder.string("valid")},
                              {"pad", builder.integers({0, 0, 0, 0})},
                              {"dilations", builder.integers({1, 1})},
                              {"groups", builder.integer(1)}},
                             storedType(op->getResult(0), placement));
  finish(builder, op, result, placement);
}

/// The axes that the op works along.
static Extents axesOf(Operation *op) {
  if (op->hasTrait<Elementwise>())
    return {};
  bool takesOne = isa<ConcatOp, SoftmaxOp>(op);
  MutableArrayRef<OpOperand> given =
      getArgument(op, takesOne ? "axis" : "axes");
  std::optional<Extents> axes =
      takesOne ? std::optional(Extents{-1}) : std::nullopt;
  return sortedAxes(given.empty() ? axes : matchInts(given[0].get()),
                    rankOf(op->getResult(0)));
}

void Mover::move(Operation *op, const Placement &placement) {
  Value old = op->getResult(0);
  std::optional<Extents> axes = storedAxes(placement, axesOf(op));
  // To `reshape`, an extent of 0 means another.
  if (!axes || llvm::any_of(dataOf(op), [](OpOperand &operand) {
        return llvm::is_contained(shapeOf(operand.get()), 0);
      }))
    return;
  Builder builder(rewriter, op->getLoc());
  SmallVector<Argument> changes;
  for (OpOperand &operand : dataOf(op)) {
    Value value = operand.get();
    if (!isConstant(value) || !op->hasTrait<Elementwise>() ||
        productOf(shapeOf(value)) != 1 || rankOf(value) > std::ssize(placement))
      value = place(builder, value,
                    withoutLeadingAxes(placement, rankOf(old) - rankOf(value)));
    if (!value)
      return;
    StringRef name = getParam(operand).name;
    if (changes.empty() || changes.back().name != name)
      changes.emplace_back(name, ValueRange());
    changes.back().values.push_back(value);
  }
  if (isa<ConcatOp, SoftmaxOp>(op))
    changes.emplace_back("axis", builder.integer(axes->front()));
  else if (!op->hasTrait<Elementwise>())
    changes.emplace_back("axes", builder.integers(*axes));
  finish(
      builder, op,
      builder.recreate(op, changes, storedType(old, placement))->getResult(0),
      placement);
}

LogicalResult Mover::run() {
  findWanted();
  std::vector<Operation *> ops;
  function.getBody().walk([&](Operation *op) {
    if (hasKnownParameters(op))
      ops.push_back(op);
  });
  for (Operation *op : ops) {
    rewriter.setInsertionPoint(op);
    if (std::optional<Projection> projection = matchProjection(op, transposer))
      convolve(op, *projection);
    else if (std::optional<Placement> placement = choosePlacement(op))
      move(op, *placement);
    if (unreadable)
      return failure();
  }
  return success();
}

/// For the operands of ops that did not move: a transpose of what was just
/// transposed back is one transpose, or none.
static void shortenTranspose(TransposeOp op) {
  auto moves = [](Operation *step) {
    auto transpose = dyn_cast_if_present<TransposeOp>(step);
    return transpose ? movesElements(shapeOf(transpose.getX()),
                                     *permutationOf(transpose))
                     : isa_and_present<TileOp>(step);
  };
  if (!permutationOf(op) || llvm::is_contained(shapeOf(op), 0))
    return;
  View view = View::of(op);
  SmallVector<View, 0> steps = trace(view);
  int64_t copies =
      llvm::count_if(ArrayRef(steps).drop_back(),
                     [&](const View &step) { return moves(step.producer()); });
  if (moves(op) && countCopies(view) >= copies)
    return;
  IRRewriter rewriter(op);
  Builder builder(rewriter, op.getLoc());
  // The declared result may know extents that the operand does not.
  Extents shape = applyPermutation(shapeOf(op.getX()), *permutationOf(op));
  Value shorter = moves(op) ? materialize(builder, view)
                            : withUnitAxes(builder, op.getX(), shape);
  if (shorter && shorter != op)
    substitute(rewriter, op, shorter);
}

static void splitAttentionsByHead(func::FuncOp function) {
  LocationAttr dynamicBatch;
  auto split = [&](Builder &builder, const Attention &attention) -> Verdict {
    // Its tiles were chosen for the Neural Engine.
    if (attention.layout == AttentionLayout::Einsum)
      return {};
    Arrangement arrangement(attention);
    int64_t heads = arrangement.extentOf(
        chain(arrangement.batch.back(), arrangement.group));
    if (!isKnown(heads) || heads > mostTiles)
      return {};
    if (!einsumTakesBatch(arrangement)) {
      dynamicBatch = sourceLoc(attention.results.front()->getLoc());
      return {};
    }
    return {
        emitTiles(builder, arrangement, AttentionLayout::Einsum, {.heads = 1})};
  };
  rewriteAttentions(function, /*mayCopyKeys=*/true, split);
  if (dynamicBatch)
    emitWarning(dynamicBatch,
                "attention is not written as einsum, whose dynamic batch "
                "coremltools refuses; run --mil-fix-shapes first");
}

/// Tracing one part of an uneven split adds up the extents before it, which is
/// quadratic over all the parts. A slice says where it starts.
static void sliceWideSplit(SplitOp op) {
  constexpr size_t widest = 256;
  if (op->getNumResults() <= widest || hasEqualParts(op) ||
      !hasKnownParameters(op))
    return;
  int64_t axis = positiveAxis(*op.getAxisValue(), rankOf(op.getX()));
  if (llvm::any_of(op.getParts(),
                   [&](Value part) { return shapeOf(part)[axis] <= 0; }))
    return;
  IRRewriter rewriter(op);
  Builder builder(rewriter, op.getLoc());
  SmallVector<Value> slices;
  int64_t end = 0;
  for (Value part : op.getParts()) {
    int64_t begin = std::exchange(end, end + shapeOf(part)[axis]);
    slices.push_back(builder.slice(op.getX(), axis, begin, end));
  }
  substitute(rewriter, op, slices);
}

static LogicalResult moveChannelsFirst(func::FuncOp function) {
  function.walk(sliceWideSplit);
  unfoldHeadProducts(function);
  splitAttentionsByHead(function);
  if (failed(Mover(function).run()))
    return failure();
  removeDeadOps(function);
  function.walk(shortenTranspose);
  RewritePatternSet patterns(function.getContext());
  populateReshapePatterns(patterns);
  return applyPatterns(function, std::move(patterns));
}

namespace {
struct ChannelsFirstPass : impl::ChannelsFirstPassBase<ChannelsFirstPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() && failed(moveChannelsFirst(function)))
        return signalPassFailure();
  }
};
} // namespace

} // namespace mil
