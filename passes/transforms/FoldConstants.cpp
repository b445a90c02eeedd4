//===- FoldConstants.cpp - Computes ops on constants ahead of time --------===//

#include "passes/transforms/FoldConstants.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/FlexibleTypes.h"
#include "dialect/TypeInference.h"
#include "dialect/Types.h"
#include "lib/compression/Compression.h"
#include "lib/reference/Evaluator.h"
#include "lib/support/Sum.h"
#include "mlir/Pass/Pass.h"
#include "passes/analysis/Flops.h"
#include "passes/analysis/Weights.h"
#include "passes/transforms/PinSqueezes.h"
#include "passes/transforms/Rewriting.h"
#include "llvm/ADT/SetVector.h"

#include <cmath>

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_FOLDCONSTANTSPASS
#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "passes/transforms/FoldConstants.h.inc"

namespace {

/// The evaluator's plain loops take about a second for this many.
constexpr double maxFlops = 1e9;

bool isStaticNumbers(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() &&
         !isa<StringType>(tensor.getElementType());
}

bool isDense(Value value) {
  return value.getDefiningOp<ConstOp>() &&
         isa<RankedTensorType>(value.getType());
}

bool isFoldable(Operation *op) {
  // `dequantize` of a constant is one more form of compressed weight.
  return llvm::all_of(op->getOperands(), isDense) && isa<MILOp>(op) &&
         isPure(op) && !op->hasTrait<Constexpr>() && !isa<DequantizeOp>(op) &&
         op->getNumRegions() == 0 &&
         llvm::all_of(op->getResultTypes(), isStaticNumbers) &&
         productFlops(op) <= maxFlops;
}

/// A double, since a model may declare more bytes than an integer counts.
double resultBytes(Operation *op) {
  double bytes = 0;
  for (Value result : op->getResults())
    bytes += elementCountOf(result) * bitWidth(*toDType(result.getType())) / 8;
  return bytes;
}

/// An op that cannot run may be on a path that never does, so it is no error.
FailureOr<std::vector<Tensor>> evaluateQuietly(Operation *op,
                                               ArrayRef<Tensor> operands) {
  ScopedDiagnosticHandler silence(op->getContext(),
                                  [](Diagnostic &) { return success(); });
  return evaluateOp(op, operands, Precision::Fp16);
}

/// The `shape` op that `op` only picks entries from, or null.
ShapeOp pickedShape(Operation *op) {
  if (!isa<GatherOp, SliceByIndexOp, SliceBySizeOp>(op) ||
      !llvm::all_of(op->getOperands().drop_front(), isDense))
    return nullptr;
  return op->getOperand(0).getDefiningOp<ShapeOp>();
}

/// The extents of the operand, with -1 for those that are unknown.
Tensor knownExtents(ShapeOp op) {
  Shape extents = shapeOf(op.getX());
  llvm::replace(extents, ShapedType::kDynamic, int64_t{-1});
  return Tensor::fromInts(DType::Int32, {std::ssize(extents)}, extents);
}

class Folder {
public:
  Folder(Operation *root, int64_t maxGrowth)
      : root(root), maxGrowth(static_cast<double>(maxGrowth)),
        rewriter(root->getContext()) {}

  LogicalResult run() {
    do {
      changed = false;
      removeDeadOps(root);
      std::vector<Operation *> ops;
      root->walk([&](Operation *op) { ops.push_back(op); });
      shares.clear();
      findReplaceableWeights(ops);
      if (sweep(*root).wasInterrupted() || failed(followNewConstants()))
        return failure();
    } while (changed);
    root->walk(updateResultTypes);
    return success();
  }

private:
  struct Share {
    /// The weight's size less that of what would replace it.
    double spareBytes = -1;
    size_t readers = 0;
  };

  template <typename Scope>
  WalkResult sweep(Scope &scope) {
    return scope.template walk<WalkOrder::PreOrder>(
        [&](Operation *op) { return visit(op); });
  }

  /// Folds what waited for the weights just made, so that a chain of ops on a
  /// weight does not cost a sweep for each.
  LogicalResult followNewConstants() {
    while (!newConstants.empty()) {
      SetVector<Operation *> users;
      for (Value constant : std::exchange(newConstants, {}))
        users.insert_range(constant.getUsers());
      findReplaceableWeights(users.getArrayRef());
      for (Operation *user : users)
        if (isFoldable(user) && visit(user).wasInterrupted())
          return failure();
    }
    return success();
  }

  bool isLarge(Value value) const {
    return isDense(value) && isStaticNumbers(value.getType()) &&
           static_cast<double>(byteSizeOf(value)) > maxGrowth;
  }

  /// The distinct large constants that `op` reads, with their sizes.
  llvm::SmallDenseMap<Attribute, double> weightsReadBy(Operation *op) const {
    llvm::SmallDenseMap<Attribute, double> weights;
    for (Value operand : op->getOperands())
      if (isLarge(operand))
        weights[operand.getDefiningOp<ConstOp>().getVal()] =
            byteSizeOf(operand);
    return weights;
  }

  /// A weight is replaceable if all its users fold, and its share of their
  /// results is no larger than itself. Judges those that only `ops` read.
  void findReplaceableWeights(ArrayRef<Operation *> ops) {
    DenseMap<Attribute, Share> found;
    DenseSet<Attribute> counted;
    for (Operation *op : ops) {
      llvm::SmallDenseMap<Attribute, double> weights = weightsReadBy(op);
      if (weights.empty())
        continue;
      double added = INFINITY;
      // Equal ops in several functions give one new weight.
      if (isFoldable(op))
        added = counted.insert(constantKey(op)).second ? resultBytes(op) : 0;
      double read = sumOf(llvm::make_second_range(weights), 0.0);
      for (auto [weight, bytes] : weights) {
        Share &share =
            found.try_emplace(weight, Share{bytes + maxGrowth}).first->second;
        share.spareBytes -= added * bytes / read;
        ++share.readers;
      }
    }
    for (auto [weight, share] : found)
      if (share.readers >= shares[weight].readers)
        shares[weight] = share;
  }

  bool keepsSize(Operation *op) const {
    if (resultBytes(op) <= maxGrowth)
      return true;
    llvm::SmallDenseMap<Attribute, double> weights = weightsReadBy(op);
    double read = sumOf(llvm::make_second_range(weights), 0.0);
    // A new weight waits until all functions have had their turn to make it.
    return resultBytes(op) <= read + maxGrowth &&
           llvm::all_of(llvm::make_first_range(weights), [&](Attribute weight) {
             return shares.lookup(weight).spareBytes >= 0;
           });
  }

  WalkResult visit(Operation *op) {
    if (!isa<MILOp>(op))
      return WalkResult::advance();
    if (auto cond = dyn_cast<CondOp>(op))
      if (std::optional<bool> taken = matchBool(cond.getPred()))
        return inlineBranch(cond, cond->getRegion(*taken ? 0 : 1).front());
    if (llvm::any_of(op->getResultTypes(), isFlexible))
      changed |= refineResultTypes(op);

    if (auto shape = dyn_cast<ShapeOp>(op)) {
      if (!isa<RankedTensorType>(shape.getX().getType()) ||
          !tensorTypeOf(shape.getX()).hasStaticShape())
        return WalkResult::advance();
      return replaceWith(op, knownExtents(shape));
    }
    ShapeOp shape = pickedShape(op);
    if (shape ? !isa<RankedTensorType>(shape.getX().getType())
              : !isFoldable(op) || !keepsSize(op))
      return WalkResult::advance();
    return fold(op, shape);
  }

  /// `shape`, if not null, stands for the first operand.
  WalkResult fold(Operation *op, ShapeOp shape) {
    SmallVector<Tensor> operands;
    if (shape)
      operands.push_back(knownExtents(shape));
    for (Value operand : op->getOperands().drop_front(operands.size())) {
      if (!requireWeights(operand))
        return WalkResult::advance();
      FailureOr<Tensor> tensor = readTensor(operand.getDefiningOp<ConstOp>());
      if (failed(tensor))
        return WalkResult::interrupt();
      operands.push_back(*tensor);
    }
    FailureOr<std::vector<Tensor>> results = evaluateQuietly(op, operands);
    if (failed(results) ||
        (shape && llvm::is_contained(results->front().toInts(), -1)))
      return WalkResult::advance();
    // What overflows fp16 here may be finite in an engine that computes wider.
    if (!llvm::all_of(*results, isFinite) && llvm::all_of(operands, isFinite))
      return WalkResult::advance();
    return replaceWith(op, *results);
  }

  WalkResult replaceWith(Operation *op, ArrayRef<Tensor> tensors) {
    rewriter.setInsertionPoint(op);
    Builder build(rewriter, op->getLoc());
    SmallVector<Value> constants;
    for (const Tensor &tensor : tensors) {
      FailureOr<Value> constant = build.constant(tensor);
      if (failed(constant))
        return WalkResult::interrupt();
      constants.push_back(*constant);
    }
    replace(rewriter, op, constants);
    llvm::append_range(newConstants, constants);
    changed = true;
    return WalkResult::skip();
  }

  WalkResult inlineBranch(Operation *op, Block &branch) {
    // Its results may decide the next `cond`.
    if (sweep(branch).wasInterrupted())
      return WalkResult::interrupt();
    Operation *yield = branch.getTerminator();
    SmallVector<Value> results = yield->getOperands();
    rewriter.eraseOp(yield);
    rewriter.inlineBlockBefore(&branch, op);
    substitute(rewriter, op, results);
    changed = true;
    return WalkResult::skip();
  }

  Operation *root;
  double maxGrowth;
  IRRewriter rewriter;
  /// For each large constant.
  DenseMap<Attribute, Share> shares;
  std::vector<Value> newConstants;
  bool changed = false;
};

struct FoldConstantsPass : impl::FoldConstantsPassBase<FoldConstantsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(foldConstants(getOperation(), maxGrowth)))
      signalPassFailure();
  }
};

} // namespace

LogicalResult foldConstants(Operation *root, int64_t maxGrowth) {
  pinSqueezes(root);
  return Folder(root, maxGrowth).run();
}

} // namespace mil
