//===- Positions.cpp - Positions from an input, not a length --------------===//

#include "passes/transforms/cache/Positions.h"

#include "dialect/Builder.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "dialect/ops/Geometry.h"
#include "passes/transforms/Rewriting.h"

#include <map>

using namespace mlir;

namespace mil {

namespace {

/// `slopes * position + offsets`
struct Line {
  Extents slopes;
  Extents offsets;
};

/// Reads the whole function before it replaces anything, so that the analysis
/// speaks of the source throughout.
class PositionMover {
public:
  PositionMover(func::FuncOp function, ExtentAnalysis &extents,
                AffineExpr total, Value position, int64_t tokens,
                int64_t capacity)
      : function(function), extents(extents), total(total), position(position),
        tokens(tokens), capacity(capacity), rewriter(function.getContext()) {}

  LogicalResult run();

private:
  bool isPadded(Value value) {
    return isa<RankedTensorType>(value.getType()) &&
           llvm::is_contained(extents.extentsOf(value), total);
  }
  bool readsCount(Operation *op) const {
    return llvm::any_of(op->getOperands(),
                        [&](Value value) { return counts.contains(value); });
  }
  std::optional<Line> lineOf(ArrayRef<AffineExpr> elements);
  Value build(const Line &line, ArrayRef<int64_t> shape);
  /// `value` as it is in a run that has `position + tokens` tokens.
  Value trueValue(Value value);
  Value moveRange(Range1dOp op);
  LogicalResult moveSlice(Operation *op);
  LogicalResult visit(Operation *op);

  func::FuncOp function;
  ExtentAnalysis &extents;
  AffineExpr total;
  Value position;
  int64_t tokens;
  int64_t capacity;
  IRRewriter rewriter;
  /// Short tensors that are computed from `total`.
  DenseSet<Value> counts;
  DenseMap<Value, Value> trueValues;
  std::map<Extents, Value> scaledPositions;
  SmallVector<std::pair<OpOperand *, Value>> newOperands;
  SmallVector<std::pair<Operation *, Value>> replacements;
};

} // namespace

static LogicalResult refuse(Operation *op) {
  return emitOpError(op, "cannot make the cache static: what it takes does not "
                         "move one step with each cached token");
}

std::optional<Line> PositionMover::lineOf(ArrayRef<AffineExpr> elements) {
  Line line;
  for (AffineExpr element : elements) {
    std::optional<int64_t> rest;
    for (int64_t slope : {0, 1, -1})
      if ((rest = constantOf(extents.difference(element, total * slope)))) {
        line.slopes.push_back(slope);
        line.offsets.push_back(*rest + slope * tokens);
        break;
      }
    if (!rest)
      return std::nullopt;
  }
  return line;
}

Value PositionMover::build(const Line &line, ArrayRef<int64_t> shape) {
  Builder b(rewriter, rewriter.getInsertionPoint()->getLoc());
  Value &scaled = scaledPositions[line.slopes];
  if (!scaled) {
    OpBuilder::InsertionGuard guard(rewriter);
    rewriter.setInsertionPointToStart(&function.front());
    scaled = line.slopes == Extents{1}
                 ? position
                 : b.binary<MulOp>(position, b.integers(line.slopes));
  }
  Value sum = llvm::all_of(line.offsets, std::logical_not())
                  ? scaled
                  : b.binary<AddOp>(scaled, b.integers(line.offsets));
  return shape.empty() ? b.unary<SqueezeOp>(sum) : b.reshape(sum, shape);
}

Value PositionMover::trueValue(Value value) {
  if (!counts.contains(value))
    return value;
  if (Value known = trueValues.lookup(value))
    return known;
  Operation *op = value.getDefiningOp();
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  Builder b(rewriter, op->getLoc());
  Value result;
  if (std::optional<Line> line = lineOf(*extents.elementsOf(value))) {
    Extents shape = llvm::map_to_vector(
        extents.extentsOf(value), [](AffineExpr e) { return *constantOf(e); });
    result = b.cast(build(*line, shape), elementTypeOf(value));
  } else if (auto range = dyn_cast<Range1dOp>(op)) {
    result = moveRange(range);
  } else {
    IRMapping operands;
    for (Value operand : op->getOperands())
      operands.map(operand, trueValue(operand));
    result = rewriter.clone(*op, operands)
                 ->getResult(cast<OpResult>(value).getResultNumber());
  }
  return trueValues[value] = result;
}

/// A range of a fixed length, as a ramp from its start.
Value PositionMover::moveRange(Range1dOp op) {
  Builder b(rewriter, op.getLoc());
  Value ramp = b.integers(
      llvm::to_vector(llvm::seq(*constantOf(extents.extentOf(op, 0)))));
  ramp = b.cast(ramp, elementTypeOf(op));
  if (matchFloat(op.getStep()) != 1)
    ramp = b.binary<MulOp>(ramp, trueValue(op.getStep()));
  return b.binary<AddOp>(ramp, trueValue(op.getStart()));
}

LogicalResult PositionMover::moveSlice(Operation *op) {
  std::optional<SymbolicSlice> slice = extents.sliceOf(op);
  if (!slice)
    return refuse(op);
  Exprs begins;
  Extents sizes, squeezed;
  for (auto [index, axis] : llvm::enumerate(*slice)) {
    if (axis.size == total && constantOf(axis.begin) != 0)
      return refuse(op);
    begins.push_back(axis.begin);
    sizes.push_back(constantOf(axis.size).value_or(capacity));
    if (axis.squeezed)
      squeezed.push_back(static_cast<int64_t>(index));
  }
  if (llvm::all_of(begins, constantOf))
    return success();
  std::optional<Line> line = lineOf(begins);
  if (!line || llvm::any_of(*slice, [](const SymbolicSliceAxis &axis) {
        return axis.stride != 1;
      }))
    return refuse(op);
  Builder b(rewriter, op->getLoc());
  Value x = op->getOperand(0);
  Value part = b.create<SliceBySizeOp>({{"x", trueValue(x)},
                                        {"begin", build(*line, {rankOf(x)})},
                                        {"size", b.integers(sizes)}});
  if (!squeezed.empty())
    part = b.create<SqueezeOp>({{"x", part}, {"axes", b.integers(squeezed)}});
  replacements.emplace_back(op, part);
  return success();
}

LogicalResult PositionMover::visit(Operation *op) {
  bool readsPadded = llvm::any_of(op->getOperands(),
                                  [&](Value value) { return isPadded(value); });
  if (!readsPadded && !readsCount(op))
    return success();
  auto isShort = [&](Value value) {
    return isa<RankedTensorType>(value.getType()) && extents.elementsOf(value);
  };
  auto isFixed = [&](Value value) {
    return isShort(value) &&
           llvm::all_of(*extents.elementsOf(value), constantOf);
  };
  // Arithmetic on counts waits for a use that tells what it is for.
  bool isArithmetic =
      isa<ShapeOp>(op) || (op->getNumRegions() == 0 &&
                           llvm::all_of(op->getOperands(), [&](Value value) {
                             return counts.contains(value) ||
                                    value.getDefiningOp<ConstOp>() ||
                                    isFixed(value);
                           }));
  if (isArithmetic && op->getNumResults() != 0 &&
      llvm::all_of(op->getResults(), isShort)) {
    for (Value result : op->getResults())
      if (!isFixed(result))
        counts.insert(result);
    return success();
  }

  rewriter.setInsertionPoint(op);
  if (isa<SliceByIndexOp, SliceBySizeOp>(op))
    return moveSlice(op);
  if (auto range = dyn_cast<Range1dOp>(op)) {
    if (!isPadded(range))
      replacements.emplace_back(op, moveRange(range));
    else if (counts.contains(range.getStart()) ||
             counts.contains(range.getStep()))
      return refuse(op);
    return success();
  }
  for (OpOperand &operand : op->getOpOperands()) {
    bool isExtent =
        isa<MILOp>(op) &&
        llvm::is_contained({"shape", "reps"}, getParam(operand).name);
    if (!isExtent && counts.contains(operand.get()))
      newOperands.emplace_back(&operand, trueValue(operand.get()));
  }
  return success();
}

LogicalResult PositionMover::run() {
  SmallVector<Operation *> ops;
  function.getBody().walk([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : ops)
    if (failed(visit(op)))
      return failure();
  for (auto [operand, value] : newOperands)
    operand->set(value);
  for (auto [op, value] : replacements)
    replace(rewriter, op, value);
  return success();
}

LogicalResult movePositions(func::FuncOp function, ExtentAnalysis &extents,
                            AffineExpr total, Value position, int64_t tokens,
                            int64_t capacity) {
  return PositionMover(function, extents, total, position, tokens, capacity)
      .run();
}

} // namespace mil
