//===- PlanStructured.cpp - linalg ops ------------------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Transforms/RegionUtils.h"
#include "passes/codegen/planner/Forms.h"
#include "passes/codegen/planner/Planner.h"

using namespace mlir;

namespace mil::codegen {

Sizes Planner::loopExtents(linalg::LinalgOp op) {
  SmallVector<std::optional<Size>> extents(op.getNumLoops());
  // The results come last, and their extents win unless an input's is static.
  for (auto [operand, map] :
       llvm::zip(op->getOperands(), op.getIndexingMapsArray()))
    for (auto [subscript, extent] :
         llvm::zip(map.getResults(), at(operand).extents))
      if (auto dim = dyn_cast<AffineDimExpr>(subscript))
        if (std::optional<Size> &known = extents[dim.getPosition()];
            !known || !known->isStatic())
          known = extent;
  return llvm::map_to_vector<5>(extents, [](const std::optional<Size> &extent) {
    return extent.value_or(1);
  });
}

void Planner::plan(linalg::LinalgOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (!llvm::all_of(maps, isLinear))
    return refuse(op, "an indexing map is not linear");
  Sizes extents = loopExtents(op);
  if (op.getNumReductionLoops() == 0 &&
      llvm::all_of(ArrayRef(maps).drop_front(op.getNumDpsInputs()),
                   [](AffineMap map) { return map.isPermutation(); }))
    return planElementwise(op, extents);
  if (planReduction(op, extents))
    return;
  writeWaitingPad(op);
  planSequential(op, op.getDpsInits(), extents);
}

void Planner::planElementwise(linalg::LinalgOp op, const Sizes &extents) {
  Scalars known;
  Lazy result{extents};
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    BlockArgument argument = op.getMatchingBlockArgument(operand);
    if (argument.use_empty())
      continue;
    AffineMap map = op.getMatchingIndexingMap(operand);
    Lazy &value = at(operand->get());
    // One kernel absorbs what follows one reduction, at one point of it.
    bool isReadTwice = llvm::any_of(op->getOpOperands(), [&](OpOperand &other) {
      return other.get() == operand->get() &&
             op.getMatchingIndexingMap(&other) != map;
    });
    if (value.pending && ((result.pending && result.pending != value.pending) ||
                          isReadTwice || op->getNumResults() > 1))
      force(value);
    Lazy input = indexBy(value, map, extents);
    known[argument] =
        input.expr
            ? input.expr
            : constantScalar(mlir::Builder(op).getZeroAttr(argument.getType()));
    if (input.pending) {
      result.pending = input.pending;
      result.loops = input.loops;
    }
  }
  for (auto [init, yielded] :
       llvm::zip(op.getDpsInitsMutable(),
                 op.getBlock()->getTerminator()->getOperands())) {
    Lazy value = result;
    value.expr = translate(yielded, *op.getBlock(), known);
    if (AffineMap map = op.getMatchingIndexingMap(&init); !map.isIdentity())
      value = indexBy(value, inversePermutation(map),
                      applyPermutationMap<Size>(map, extents));
    define(op.getTiedOpResult(&init), std::move(value));
  }
}

/// The `mulf` of a body's two inputs, with nothing else but widening, if that
/// is `term`.
static arith::MulFOp matchMultiply(linalg::LinalgOp op, Value term) {
  auto multiply = term.getDefiningOp<arith::MulFOp>();
  if (!multiply || op.getNumDpsInputs() != 2 || !term.getType().isF32())
    return {};
  auto source = [](Value factor) {
    auto widen = factor.getDefiningOp<arith::ExtFOp>();
    return widen ? widen.getIn() : factor;
  };
  std::array<Value, 2> factors = {source(multiply.getLhs()),
                                  source(multiply.getRhs())};
  bool usesBoth = llvm::is_contained(factors, op.getBlock()->getArgument(0)) &&
                  llvm::is_contained(factors, op.getBlock()->getArgument(1));
  return usesBoth ? multiply : arith::MulFOp();
}

void Planner::prepareLeft(Lazy &value, AffineMap map, const Nest &nest,
                          const Size &rows) {
  // Rows are read along the depth, so an axis of depth should be innermost.
  Order order = naturalOrder(value), depth;
  for (unsigned axis : order)
    if (auto dim = dyn_cast<AffineDimExpr>(map.getResult(axis));
        dim && nest.isReduced[dim.getPosition()] && value.extents[axis] != 1)
      depth.push_back(axis);
  Type single = Float32Type::get(unit.context);
  bool isReady = value.isView() && value.expr->buffer->storage == single;
  if (depth.empty()) {
    if (!isReady)
      moveTo(value, allocate(single, value.extents, order));
    return;
  }

  // Many rows that lie a multiple of one way apart would compete for one set
  // of the cache.
  const Caches &caches = unit.options.target.caches;
  const int64_t line = caches.lineBytes / storageBytes(single),
                setSpan = caches.firstLevelBytes / caches.firstLevelWays /
                          storageBytes(single);
  constexpr int64_t manyColumns = 128;
  bool wouldConflict =
      rows.isStatic() && rows.getFactor() > caches.firstLevelWays &&
      rows.getFactor() <= maxRowsInRegisters(unit.options.target);
  auto conflicts = [&](const Size &stride) {
    return wouldConflict && stride != 0 && stride.divideExactly(setSpan / 2);
  };
  if (isReady && llvm::none_of(value.expr->layout.strides, conflicts) &&
      (value.expr->layout.stride(depth.back()) == 1 ||
       nest.extents[nest.columnLoop].estimate() < manyColumns))
    return;
  llvm::erase(order, depth.back());
  order.push_back(depth.back());
  Sizes padded = value.extents;
  if (conflicts(padded[depth.back()]))
    padded[depth.back()] = builder.add(padded[depth.back()], line);
  moveTo(value, allocate(single, padded, order));
}

/// A flexible axis of depth has been checked to equal the weight's. With that
/// number in the strides, they are seen to be whole rows.
static const Expr *withKnownDepth(ExprPool &pool, const Expr *operand,
                                  ArrayRef<Size> extents, AffineMap map,
                                  const Nest &nest) {
  for (auto [extent, subscript] : llvm::zip(extents, map.getResults())) {
    auto dim = dyn_cast<AffineDimExpr>(subscript);
    if (!dim || extent.isStatic() || !nest.isReduced[dim.getPosition()] ||
        !nest.extents[dim.getPosition()].isStatic())
      continue;
    operand = pool.remap(operand, [&](Layout layout) {
      for (Size &stride : layout.strides)
        if (std::optional<Size> rows = stride.divideExactly(extent))
          stride = *rows * nest.extents[dim.getPosition()];
      return layout;
    });
  }
  return operand;
}

bool Planner::bindProduct(linalg::LinalgOp op, Value term, Nest &nest,
                          Scalars &known) {
  if (!isa<arith::AddFOp>(nest.combiner) || !matchMultiply(op, term) ||
      nest.initial->kind != Expr::Constant ||
      !nest.initial->constant.getValue().isZero())
    return false;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  std::array<Lazy *, 2> inputs = {&at(op->getOperand(0)),
                                  &at(op->getOperand(1))};
  if (!inputs[0]->expr || !inputs[1]->expr ||
      inputs[0]->expr->kind == Expr::Constant ||
      inputs[1]->expr->kind == Expr::Constant)
    return false;
  // For each input, the loops that only it follows: their trips, and the
  // longest.
  std::array<Size, 2> trips = {1, 1};
  std::array<int, 2> longest = {-1, -1};
  Size depth = 1;
  for (auto [loop, extent] : llvm::enumerate(nest.extents)) {
    std::array<bool, 2> follows = {maps[0].isFunctionOfDim(loop),
                                   maps[1].isFunctionOfDim(loop)};
    if (nest.isReduced[loop])
      depth = depth * extent;
    if (nest.isReduced[loop] || follows[0] == follows[1] || extent == 1)
      continue;
    int side = follows[1];
    trips[side] = trips[side] * extent;
    if (longest[side] < 0 ||
        extent.estimate() >= nest.extents[longest[side]].estimate())
      longest[side] = static_cast<int>(loop);
  }

  // The side that gives the columns is a weight if there is one, else the
  // wider.
  auto isWeight = [&](int side) {
    return inputs[side]->isView() && inputs[side]->expr->buffer->constant;
  };
  auto columns = [&](int side) {
    return longest[side] < 0 ? 1 : nest.extents[longest[side]].estimate();
  };
  constexpr double fewestRows = 4;
  int right =
      columns(1) < unit.options.target.lanes && columns(0) > columns(1) ? 0 : 1;
  if (isWeight(0) != isWeight(1) && columns(isWeight(1)) >= fewestColumns)
    right = isWeight(1);
  int left = 1 - right;
  if (columns(right) < fewestColumns || depth.estimate() < 2 ||
      (!isWeight(right) && trips[left].estimate() < fewestRows))
    return false;

  nest.columnLoop = longest[right];
  prepareLeft(*inputs[left], maps[left], nest, trips[left]);
  force(*inputs[right]);
  for (int side : {0, 1})
    known[op.getBlock()->getArgument(side)] =
        indexBy(*inputs[side], maps[side], nest.extents).expr;
  nest.left = withKnownDepth(pool, known.at(op.getBlock()->getArgument(left)),
                             inputs[left]->extents, maps[left], nest);
  nest.right = known.at(op.getBlock()->getArgument(right));
  return true;
}

bool Planner::planReduction(linalg::LinalgOp op, const Sizes &extents) {
  if (op->getNumResults() != 1)
    return false;
  Block &body = *op.getBlock();
  BlockArgument accumulator = body.getArguments().back();
  Operation *combiner = body.getTerminator()->getOperand(0).getDefiningOp();
  const Lazy &init = at(op.getDpsInits()[0]);
  AffineMap resultMap = op.getIndexingMapsArray().back();
  if (!accumulator.hasOneUse() || *accumulator.user_begin() != combiner ||
      accumulator.getType().isF16() || !arith::getNeutralElement(combiner) ||
      !init.expr || init.pending || !layoutsOf(init.expr).empty() ||
      !resultMap.isProjectedPermutation() ||
      resultMap.getNumResults() != op.getNumParallelLoops())
    return false;

  Nest &nest = nests.emplace_back(
      Nest{extents,
           llvm::map_to_vector(op.getIteratorTypesArray(),
                               [](utils::IteratorType type) {
                                 return type == utils::IteratorType::reduction;
                               }),
           combiner});
  nest.initial = init.expr;
  Value term = combiner->getOperand(combiner->getOperand(0) == accumulator);
  Scalars known;
  bool hasWindows = bindWindows(op, term, nest, known);
  if (!hasWindows)
    writeWaitingPad(op);
  if (!hasWindows && !bindProduct(op, term, nest, known))
    for (OpOperand *input : op.getDpsInputOperands()) {
      Lazy &value = at(input->get());
      if (value.pending)
        force(value);
      BlockArgument argument = op.getMatchingBlockArgument(input);
      const Expr *expr =
          indexBy(value, op.getMatchingIndexingMap(input), extents).expr;
      known[argument] = expr ? expr
                             : constantScalar(mlir::Builder(op).getZeroAttr(
                                   argument.getType()));
    }
  nest.term = translate(term, body, known);

  Lazy result{
      .expr = pool.make(Expr{.kind = Expr::Reduced, .type = nest.term->type}),
      .pending = &nest};
  for (unsigned axis = 0; axis < resultMap.getNumResults(); ++axis) {
    result.loops.push_back(static_cast<int>(resultMap.getDimPosition(axis)));
    result.extents.push_back(extents[result.loops.back()]);
  }
  define(op->getResult(0), std::move(result));
  return true;
}

void Planner::planSequential(Operation *op, ValueRange inits,
                             const Sizes &extents) {
  Sequential sequential{.op = op, .loopExtents = extents};
  auto capture = [&](Value value) {
    Lazy &lazy = readable(value);
    if (isa<TensorType>(value.getType()))
      sequential.tensors.insert({value, {force(lazy), lazy.extents}});
    else
      sequential.scalars.insert({value, lazy.expr});
  };
  for (Value operand : op->getOperands().drop_back(inits.size()))
    capture(operand);
  visitUsedValuesDefinedAbove(op->getRegions(),
                              [&](OpOperand *use) { capture(use->get()); });
  for (Value init : inits) {
    Sizes shape = at(init).extents;
    if (isa<TensorType>(init.getType())) {
      sequential.results.push_back(
          {writable(init, rowMajor(shape.size())), shape});
      continue;
    }
    capture(init);
    sequential.results.push_back(
        {allocate(registerType(init.getType()), {}, {})});
  }
  launchSequential(unit, sequential);
  for (auto [result, memory] :
       llvm::zip(op->getResults(), sequential.results)) {
    const Expr *expr = pool.load(memory.view);
    define(result,
           {memory.extents, result.getType().isIntOrIndex()
                                ? pool.integer(expr->type, {hostValue(expr)})
                                : expr});
  }
}

} // namespace mil::codegen
