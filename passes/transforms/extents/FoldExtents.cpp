//===- FoldExtents.cpp - Folds the arithmetic on extents ------------------===//
//
// A sweep visits the ops in order, and replaces each with one op at most. Dead
// ops stay until its end, so that any earlier value can stand for a later one.
//
//===----------------------------------------------------------------------===//

#include "passes/transforms/extents/FoldExtents.h"

#include "dialect/Canonicalize.h"
#include "dialect/Constants.h"
#include "dialect/FlexibleTypes.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/PinSqueezes.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/extents/Folds.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DEF_FOLDEXTENTSPASS
#include "passes/transforms/extents/FoldExtents.h.inc"

namespace {

bool touchesFlexible(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), isFlexible) ||
         llvm::any_of(op->getResultTypes(), isFlexible);
}

bool isPick(Operation *op) {
  return isa<GatherOp, SliceByIndexOp, SliceBySizeOp>(op);
}

/// Elements of an int32 vector, as a scalar if `rank` is 0.
Value gather(Builder &build, Value vector, ArrayRef<int64_t> indices,
             int64_t rank) {
  return build.create<GatherOp>(
      {{"x", vector},
       {"indices",
        rank == 0 ? build.integer(indices.front()) : build.integers(indices)}});
}

class Folder : public ExtentSweep {
public:
  Folder(func::FuncOp function, const FoldExtentsOptions &options)
      : ExtentSweep(function, options), function(function) {}

  /// Gives whether anything changed.
  FailureOr<bool> run();
  /// Erases what is dead after `run`, and has no checks to keep.
  void removeDead();

private:
  void refineTypes(Operation *op);
  bool isShapeArithmetic(Operation *op) const;
  bool foldUser(Operation *op);
  LogicalResult foldArithmetic(Operation *op, const Exprs &elements);
  Value recompute(Operation *op, const Exprs &elements);
  bool onlyFeedsExactCasts(Value value, const Exprs &elements);
  bool measureInputInstead(ShapeOp op);

  func::FuncOp function;
  /// The short values that follow from a `shape`. The others are data.
  DenseSet<Value> measured;
  bool changed = false;
};

void Folder::refineTypes(Operation *op) {
  for (Value result : op->getResults()) {
    if (!isFlexible(result.getType()))
      continue;
    SmallVector<int64_t> shape(shapeOf(result));
    for (auto [declared, extent] : llvm::zip(shape, extents.extentsOf(result)))
      if (constantOf(extent) >= 0)
        declared = *constantOf(extent);
    if (ArrayRef(shape) == shapeOf(result))
      continue;
    result.setType(tensorTypeOf(result).clone(shape));
    changed = true;
  }
}

bool Folder::isShapeArithmetic(Operation *op) const {
  auto isMeasured = [&](Value operand) { return measured.contains(operand); };
  return isa<ShapeOp>(op) ||
         (op->getNumResults() == 1 && isPure(op) &&
          llvm::any_of(op->getOperands(), isMeasured) &&
          llvm::all_of(op->getOperands(), [&](Value operand) {
            return isMeasured(operand) || isConstant(operand);
          }));
}

bool Folder::foldUser(Operation *op) {
  bool readsExtents = llvm::any_of(
      op->getOperands(), [&](Value value) { return measured.contains(value); });
  if (!touchesFlexible(op) && !readsExtents)
    return false;
  if (isReshape(op))
    return foldReshape(*this, op);
  if (isa<SliceByIndexOp, SliceBySizeOp>(op))
    return foldSlice(*this, op);
  if (auto concat = dyn_cast<ConcatOp>(op))
    return joinSlices(*this, concat);
  if (auto select = dyn_cast<SelectOp>(op);
      select && dropDecidedSelect(*this, select))
    return true;
  return (op->hasTrait<Elementwise>() ||
          isa<ScaledDotProductAttentionOp>(op)) &&
         dropExpansions(*this, op);
}

bool Folder::onlyFeedsExactCasts(Value value, const Exprs &elements) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    return isa<CastOp>(user) &&
           extents.elementsOf(user->getResult(0)) == elements;
  });
}

/// One op that gives the result from earlier holders, unless `op` is that op.
/// The result is int32, even where that of `op` was narrowed for a `gather`.
Value Folder::recompute(Operation *op, const Exprs &elements) {
  Value result = op->getResult(0);
  bool isInt32 = elementTypeOf(result).isSignlessInteger(32);
  if (rankOf(result) > 1 || isReshape(op) || isa<ConcatOp>(op) ||
      (!isInt32 && !(isPick(op) && onlyFeedsExactCasts(result, elements))))
    return nullptr;
  if (Value same = holders.find(
          tensorTypeOf(result).clone(rewriter.getI32Type()), elements, op))
    return same;
  Builder build(rewriter, op->getLoc());
  if (elements.size() > 1)
    return holders.costOfVector(elements, op)
               ? holders.buildVector(build, elements, op)
               : nullptr;
  auto [vector, index] = holders.findInVector(elements.front(), op);
  if (!vector || (isPick(op) && op->getOperand(0) == vector))
    return nullptr;
  return gather(build, vector, index, rankOf(result));
}

LogicalResult Folder::foldArithmetic(Operation *op, const Exprs &elements) {
  auto mayBeEmpty = [&](AffineExpr element) {
    return isa<AffineSymbolExpr>(element) &&
           extents.rangeOf(element).contains(0);
  };
  Value result = op->getResult(0), same;
  if (llvm::all_of(elements, llvm::IsaPred<AffineConstantExpr>)) {
    auto numbers = llvm::map_to_vector(elements, [](AffineExpr element) {
      return static_cast<double>(*constantOf(element));
    });
    FailureOr<Value> constant =
        Builder(rewriter, op->getLoc())
            .constant(Tensor::fromFloats(
                *toDType(result.getType()),
                {shapeOf(result).begin(), shapeOf(result).end()}, numbers));
    if (failed(constant))
      return failure();
    same = *constant;
  } else if (options.keepsChecks && llvm::any_of(elements, mayBeEmpty)) {
    // It stays: the lowering refuses a 0 in a reshape's shape that it sees to
    // be an extent, and copies for any other.
  } else if (!(same = holders.find(result.getType(), elements, op))) {
    same = recompute(op, elements);
    holders.add(same ? same : result);
  }
  measured.insert(same ? same : result);
  if (same)
    replace(rewriter, op, same);
  changed |= bool(same);
  return success();
}

/// Takes the extents that are picked from a `shape` from an input that has them
/// all, which frees the measured value for other rewrites.
bool Folder::measureInputInstead(ShapeOp op) {
  SmallVector<Operation *> picks(op->getUsers());
  Exprs wanted;
  for (Operation *pick : picks) {
    std::optional<Exprs> elements =
        isPick(pick) &&
                llvm::all_of(pick->getOperands().drop_front(), isConstant)
            ? extents.elementsOf(pick->getResult(0))
            : std::nullopt;
    if (!elements || elements->empty() || rankOf(pick->getResult(0)) > 1)
      return false;
    wanted.append(*elements);
  }
  if (picks.empty() || llvm::is_contained(function.getArguments(), op.getX()))
    return false;
  for (Value input : function.getArguments()) {
    if (!isFlexible(input.getType()) ||
        !opsetAccepts<ShapeOp>(function, "x", elementTypeOf(input)))
      continue;
    Exprs given = extents.extentsOf(input);
    if (!llvm::all_of(wanted, [&](AffineExpr extent) {
          return llvm::is_contained(given, extent);
        }))
      continue;
    rewriter.setInsertionPoint(op);
    Builder build(rewriter, op.getLoc());
    Value shape = build.unary<ShapeOp>(input);
    for (Operation *pick : picks) {
      Value old = pick->getResult(0);
      auto indices =
          llvm::map_to_vector(*extents.elementsOf(old), [&](AffineExpr extent) {
            return int64_t{llvm::find(given, extent) - given.begin()};
          });
      rewriter.setInsertionPoint(pick);
      replace(rewriter, pick, gather(build, shape, indices, rankOf(old)));
    }
    return true;
  }
  return false;
}

FailureOr<bool> Folder::run() {
  WalkResult walk = function.walk([&](MILOp known) {
    Operation *op = known;
    if (op->getNumRegions() > 0)
      return WalkResult::advance();
    refineTypes(op);
    rewriter.setInsertionPoint(op);
    if (isShapeArithmetic(op))
      if (std::optional<Exprs> elements = extents.elementsOf(op->getResult(0)))
        return WalkResult(foldArithmetic(op, *elements));
    changed |= foldUser(op);
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();
  // This waits until only the picks that must stay are left.
  SmallVector<ShapeOp> shapes;
  if (!changed)
    function.walk([&](ShapeOp op) { shapes.push_back(op); });
  for (ShapeOp op : shapes)
    changed |= measureInputInstead(op);
  return changed;
}

void Folder::removeDead() {
  if (!options.keepsChecks) {
    removeDeadOps(function);
    return;
  }
  function.walk<WalkOrder::PostOrder, ReverseIterator>([&](MILOp known) {
    Operation *op = known;
    if (op->getNumResults() == 1 && op->use_empty() &&
        measured.contains(op->getResult(0)))
      op->erase();
  });
}

struct FoldExtentsPass : impl::FoldExtentsPassBase<FoldExtentsPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(foldExtents(function)))
        return signalPassFailure();
  }
};

} // namespace

LogicalResult foldExtents(func::FuncOp function,
                          const FoldExtentsOptions &options) {
  WalkResult flexible = function.walk([](Operation *op) {
    return touchesFlexible(op) ? WalkResult::interrupt()
                               : WalkResult::advance();
  });
  if (!flexible.wasInterrupted())
    return success();
  pinSqueezes(function);
  // Real models settle in five.
  constexpr int mostSweeps = 16;
  FailureOr<bool> changed = true;
  if (!options.keepsChecks)
    removeDeadOps(function);
  for (int sweep = 0; sweep < mostSweeps && changed.value_or(false); ++sweep) {
    Folder folder(function, options);
    changed = folder.run();
    folder.removeDead();
  }
  updateResultTypes(function);
  return success(succeeded(changed));
}

} // namespace mil
