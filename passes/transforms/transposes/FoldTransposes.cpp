//===- FoldTransposes.cpp - Removing transposes ---------------------------===//

#include "passes/transforms/transposes/FoldTransposes.h"

#include "dialect/Types.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/transposes/Search.h"
#include "passes/transforms/views/Materialize.h"
#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {

#define GEN_PASS_DEF_FOLDTRANSPOSESPASS
#include "passes/transforms/transposes/FoldTransposes.h.inc"

/// transpose(transpose(x)) -> transpose(x), or x.
static LogicalResult compose(TransposeOp op, PatternRewriter &rewriter) {
  auto [base, layout] = stripTransposes(op);
  if (base == op.getX() && !isIdentityPermutation(layout))
    return rewriter.notifyMatchFailure(op, "a single transpose");
  Builder builder(rewriter, op.getLoc());
  substitute(rewriter, op, inLayout(builder, op, identityLayout(rankOf(op))));
  return success();
}

/// Whether one `reshape` with a constant shape can move the axes of extent 1.
static bool takesOneReshape(Value x) {
  return canRearrange(x) && tensorTypeOf(x).getNumDynamicDims() <= 1;
}

/// A transpose that moves only axes of extent 1 -> a reshape.
static LogicalResult toReshape(TransposeOp op, PatternRewriter &rewriter) {
  Extents shape = applyPermutation(shapeOf(op.getX()), *permutationOf(op));
  if (movesElements(shapeOf(op.getX()), *permutationOf(op)) ||
      !takesOneReshape(op.getX()))
    return rewriter.notifyMatchFailure(op, "moves elements");
  Builder builder(rewriter, op.getLoc());
  substitute(rewriter, op, withUnitAxes(builder, op.getX(), shape));
  return success();
}

/// Two transposes of one value into the same order -> one.
static LogicalResult mergeWithSibling(TransposeOp op,
                                      PatternRewriter &rewriter) {
  constexpr int mostUsers = 256;
  Value x = op.getX();
  Layout layout = *permutationOf(op);
  if (x.hasNUsesOrMore(mostUsers) || !movesElements(shapeOf(x), layout) ||
      !canRearrange(x))
    return rewriter.notifyMatchFailure(op, "not worth looking for a sibling");
  for (Operation *user : x.getUsers()) {
    auto sibling = dyn_cast<TransposeOp>(user);
    std::optional<Layout> other =
        sibling && sibling != op ? permutationOf(sibling) : std::nullopt;
    if (!other ||
        !(takesOneReshape(x) ? sameOrder : sameStorage)(x, layout, *other))
      continue;
    // Only there is it sure to come before the users of both.
    rewriter.setInsertionPointAfterValue(x);
    Builder builder(rewriter, sibling.getLoc());
    Value merged = builder.transpose(x, *other);
    rewriter.setInsertionPoint(op);
    Value reshaped =
        withUnitAxes(builder, merged, applyPermutation(shapeOf(x), layout));
    substitute(rewriter, sibling, merged);
    substitute(rewriter, op, reshaped);
    return success();
  }
  return rewriter.notifyMatchFailure(op, "has no sibling");
}

static LogicalResult absorbIntoConstant(TransposeOp op,
                                        WeightTransposer &weights,
                                        PatternRewriter &rewriter) {
  Value x = op.getX();
  if (!x.hasOneUse() || !weights.canTranspose(x) || !requireWeights(x))
    return rewriter.notifyMatchFailure(op, "not a constant of its own");
  Builder builder(rewriter, op.getLoc());
  FailureOr<Value> stored = weights.transpose(builder, x, *permutationOf(op));
  if (failed(stored))
    return failure();
  substitute(rewriter, op, *stored);
  return success();
}

/// transpose(reshape(transpose(x))) -> one transpose between reshapes. This is
/// for a reshape that both splits and merges, which neither of them can cross.
static LogicalResult composeAcrossReshape(TransposeOp op,
                                          PatternRewriter &rewriter) {
  Operation *reshape = op.getX().getDefiningOp();
  if (!isReshape(reshape) || !reshape->hasOneUse() ||
      !reshape->getOperand(0).hasOneUse() ||
      !reshape->getOperand(0).getDefiningOp<TransposeOp>() ||
      !tensorTypeOf(op).hasStaticShape() || !canRearrange(op))
    return rewriter.notifyMatchFailure(op, "not a chain of three");
  std::optional<View> view = View::of(op);
  for (int step = 0; view && step < 3; ++step)
    view = stepBack(*view);
  std::optional<Rearrangement> change =
      view ? asRearrangement(*view) : std::nullopt;
  if (!change || std::ssize(change->sizes) > largestRank)
    return rewriter.notifyMatchFailure(op, "one transpose cannot do it");
  Builder builder(rewriter, op.getLoc());
  substitute(rewriter, op,
             rearrange(builder, view->source, change->sizes, change->from,
                       change->to));
  return success();
}

namespace {

/// Tries the steps from the simplest on, since the later assume the earlier.
class FoldTranspose : public OpRewritePattern<TransposeOp> {
public:
  FoldTranspose(MLIRContext *context, WeightTransposer &weights,
                ExtentAnalysis &extents, std::optional<Accounting> accounting,
                int64_t &moves)
      : OpRewritePattern(context), weights(weights), extents(extents),
        accounting(accounting), movesLeft(moves) {}

  LogicalResult matchAndRewrite(TransposeOp op,
                                PatternRewriter &rewriter) const override {
    if (!permutationOf(op))
      return rewriter.notifyMatchFailure(op, "the permutation is unknown");
    if (succeeded(compose(op, rewriter)))
      return success();
    // A reshape in this op's place would keep the two from cancelling.
    if (llvm::any_of(op->getUsers(), [](Operation *user) {
          return isa<TransposeOp>(user) &&
                 permutationOf(cast<TransposeOp>(user));
        }))
      return rewriter.notifyMatchFailure(op, "a user will compose with it");
    return success(succeeded(toReshape(op, rewriter)) ||
                   succeeded(mergeWithSibling(op, rewriter)) ||
                   succeeded(absorbIntoConstant(op, weights, rewriter)) ||
                   succeeded(move(op, rewriter)) ||
                   succeeded(composeAcrossReshape(op, rewriter)));
  }

private:
  LogicalResult move(TransposeOp op, PatternRewriter &rewriter) const {
    if (movesLeft == 0 ||
        failed(moveTranspose(op, weights, extents, accounting, rewriter)))
      return failure();
    --movesLeft;
    return success();
  }

  WeightTransposer &weights;
  ExtentAnalysis &extents;
  std::optional<Accounting> accounting;
  /// A move changes which extents are declared, and so its own cost. Where one
  /// type knows more than its neighbours, moves can then undo each other.
  int64_t &movesLeft;
};

struct FoldTransposesPass : impl::FoldTransposesPassBase<FoldTransposesPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(foldTransposes(function)))
        return signalPassFailure();
  }
};

} // namespace

/// The search visits uses in the order of their lists, which otherwise depends
/// on earlier rewrites. In program order, a second run sees what the first saw.
static void sortUseLists(func::FuncOp function) {
  function.walk([](Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      operand.set(operand.get());
  });
}

LogicalResult foldTransposes(func::FuncOp function,
                             std::optional<Accounting> accounting) {
  WeightTransposer weights(function->getParentOp());
  int64_t moves = 0;
  function.walk([&](MILOp) { moves += 2; });
  for (bool changed = true; changed;) {
    sortUseLists(function);
    // Afresh, since facts about a replaced value say nothing of its successor.
    ExtentAnalysis extents(function, {.ignoresEmptyInputs = true});
    RewritePatternSet patterns(function.getContext());
    patterns.add<FoldTranspose>(function.getContext(), weights, extents,
                                accounting, moves);
    populateReshapePatterns(patterns);
    FrozenRewritePatternSet frozen(std::move(patterns));
    if (failed(applyPatterns(function, frozen, &changed, &extents)))
      return failure();
  }
  updateResultTypes(function);
  return success();
}

} // namespace mil
