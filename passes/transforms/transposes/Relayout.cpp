//===- Relayout.cpp - Ops that transposes can move across -----------------===//

#include "passes/transforms/transposes/Relayout.h"

#include "dialect/Types.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/transforms/transposes/Heads.h"
#include "passes/transforms/transposes/Weights.h"
#include "passes/transforms/views/Materialize.h"
#include "passes/transforms/views/Trace.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil {

static SmallVector<Type> resultTypesIn(Operation *op,
                                       ArrayRef<int64_t> layout) {
  return llvm::map_to_vector(op->getResults(), [&](Value result) -> Type {
    return typeInLayout(result, layout);
  });
}

/// The layout of a value that has only the axes `kept` of one in `layout`.
static Layout restrictTo(ArrayRef<int64_t> layout, ArrayRef<int64_t> kept) {
  Layout result;
  for (int64_t axis : layout)
    if (const int64_t *found = llvm::find(kept, axis); found != kept.end())
      result.push_back(found - kept.begin());
  return result;
}

/// The reverse, in which the other axes stay where they are.
static Layout extendTo(ArrayRef<int64_t> layout, ArrayRef<int64_t> kept,
                       int64_t rank) {
  Layout result = identityLayout(rank);
  for (auto [place, axis] : llvm::zip(kept, layout))
    result[place] = kept[axis];
  return result;
}

/// The axes that `value` has when it is broadcast to `rank`.
static Extents trailingAxes(Value value, int64_t rank) {
  return llvm::to_vector(llvm::seq(rank - rankOf(value), rank));
}

/// An operand of a lower rank needs the axes that it is broadcast along. Its
/// `extents` are in the order of `layout` already.
static Extents withBroadcastAxes(ArrayRef<int64_t> extents,
                                 ArrayRef<int64_t> layout) {
  Extents shape;
  const int64_t *extent = extents.begin();
  for (int64_t axis : layout)
    if (axis >= std::ssize(layout) - std::ssize(extents))
      shape.push_back(*extent++);
    else if (!shape.empty())
      shape.push_back(1);
  return shape;
}

static Relayout planElementwise(const LayoutRequest &request) {
  Operation *op = request.op;
  int64_t rank = rankOf(op->getResult(0));
  Layout layout =
      extendTo(request.layout, trailingAxes(request.value(), rank), rank);
  Relayout plan{{}, layout};
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    if (getParam(operand).kind != ParamKind::Tensor ||
        productOf(shapeOf(value)) == 1)
      continue;
    plan.operands.emplace_back(&operand,
                               restrictTo(layout, trailingAxes(value, rank)));
    if (std::ssize(withBroadcastAxes(shapeOf(value), layout)) !=
            rankOf(value) &&
        !value.getDefiningOp<ConstOp>())
      plan.cost += Cost::ofReshape(value);
  }
  plan.build = [=, operands = plan.operands](Builder &builder,
                                             ValueRange values) {
    SmallVector<Argument> changes;
    for (auto [operand, value] :
         llvm::zip(llvm::make_first_range(operands), values))
      changes.emplace_back(
          getParam(*operand).name,
          withUnitAxes(builder, value,
                       withBroadcastAxes(shapeOf(value), layout)));
    return builder.recreate(op, changes, resultTypesIn(op, layout))
        ->getResults();
  };
  return plan;
}

static std::optional<Relayout> planReshape(const LayoutRequest &request) {
  Operation *op = request.op;
  if (request.form == LinearForm::Heads)
    if (std::optional<Relayout> plan = planHeadProduct(request))
      return plan;
  std::optional<View> view =
      stepBack(View::of(op->getResult(0)).with(request.extents));
  std::optional<Rearrangement> change =
      view ? asRearrangement(*view) : std::nullopt;
  if (!change || rankOf(op->getResult(0)) > largestRank)
    return std::nullopt;
  const Groups &given = request.operand ? change->from : change->to;
  std::optional<Layout> other =
      orderLike(request.operand ? change->to : change->from,
                applyPermutation(given, request.layout));
  if (!other)
    return std::nullopt;
  Layout operand = request.operand ? request.layout : *other;
  Layout results = request.operand ? *other : request.layout;
  Relayout plan{{{&op->getOpOperand(0), operand}},
                results,
                [=](Builder &builder, ValueRange values) -> SmallVector<Value> {
                  return {rearrange(builder, values[0], change->sizes,
                                    applyPermutation(change->from, operand),
                                    applyPermutation(change->to, results))};
                }};
  // A `shape`, a slice of it and a `concat`.
  if (tensorTypeOf(op->getResult(0)).getNumDynamicDims() > 1) {
    plan.sharedCost.counts[Cost::Ops] = 3;
    plan.sharedCost.counts[Cost::Shapes] = 1;
  }
  return plan;
}

/// The extents of any layout only need putting back in order.
static std::optional<Relayout> planShape(const LayoutRequest &request) {
  if (!request.operand)
    return std::nullopt;
  Relayout plan{{{request.operand, request.layout}},
                identityLayout(1),
                [=](Builder &builder, ValueRange values) {
                  return builder
                      .create<GatherOp>(
                          {{"x", builder.unary<ShapeOp>(values[0])},
                           {"indices", builder.integers(invertPermutationVector(
                                           request.layout))},
                           {"axis", builder.integer(0)}})
                      ->getResults();
                }};
  plan.sharedCost.counts[Cost::Ops] = 1;
  return plan;
}

namespace {

/// The parameters of an op that name axes of its data.
struct AxisParams {
  std::optional<int64_t> axis;
  std::optional<Extents> axes;
  /// Those with `width` elements for each axis, the last axes if too few.
  SmallVector<StringRef> lists;
  int64_t width = 1;
  /// Axes that the result lacks.
  Extents dropped;
  /// Axes that must keep their order, and axes that must keep their place.
  Extents ordered, fixed;
};

} // namespace

static std::optional<AxisParams> describeSlice(Operation *op) {
  AxisParams params;
  for (OpOperand &operand : op->getOpOperands().drop_front()) {
    if (!matchInts(operand.get()))
      return std::nullopt;
    params.lists.push_back(getParam(operand).name);
  }
  if (auto slice = dyn_cast<SliceByIndexOp>(op);
      slice && slice.getSqueezeMask())
    for (auto [axis, squeezed] : llvm::enumerate(
             slice.getSqueezeMaskValue().value_or(SmallVector<bool>())))
      if (squeezed)
        params.dropped.push_back(static_cast<int64_t>(axis));
  return params;
}

static std::optional<AxisParams> describeAxes(Operation *op, int64_t rank) {
  using Result = std::optional<AxisParams>;
  bool dropsAxes = rankOf(op->getResult(0)) < rank;
  return TypeSwitch<Operation *, Result>(op)
      .Case<ConcatOp, SplitOp, SoftmaxOp, CumsumOp, ReduceArgmaxOp,
            ReduceArgminOp>([&](auto known) -> Result {
        if (!known.getAxisValue())
          return std::nullopt;
        int64_t axis = positiveAxis(*known.getAxisValue(), rank);
        return AxisParams{.axis = axis,
                          .dropped = dropsAxes ? Extents{axis} : Extents{}};
      })
      .Case<ReduceL1NormOp, ReduceL2NormOp, ReduceLogSumOp, ReduceLogSumExpOp,
            ReduceMaxOp, ReduceMeanOp, ReduceMinOp, ReduceProdOp, ReduceSumOp,
            ReduceSumSquareOp, ReverseOp, LayerNormOp>(
          [&](auto known) -> Result {
            if (known.getAxes() && !known.getAxesValue())
              return std::nullopt;
            Extents axes = sortedAxes(known.getAxesValue(), rank);
            // Gamma and beta have the shape of the axes, in their order.
            return AxisParams{.axes = axes,
                              .dropped = dropsAxes ? axes : Extents{},
                              .ordered =
                                  isa<LayerNormOp>(op) ? axes : Extents{}};
          })
      .Case<QuantizeOp, DequantizeOp>([&](auto known) -> Result {
        if (!known.getAxis())
          return AxisParams{};
        if (!known.getAxisValue())
          return std::nullopt;
        return AxisParams{.axis = positiveAxis(*known.getAxisValue(), rank)};
      })
      .Case<SliceByIndexOp, SliceBySizeOp, TileOp>(describeSlice)
      .Case([](PadOp pad) -> Result {
        // The other modes are for the last two axes only.
        if (pad.getModeValue() != "constant" || !pad.getPadValue())
          return std::nullopt;
        return AxisParams{.lists = {"pad"}, .width = 2};
      })
      .Case<BatchNormOp, InstanceNormOp, PreluOp>(
          [](auto) { return AxisParams{.fixed = {0, 1}}; })
      .Case([&](L2NormOp) {
        return AxisParams{.fixed = llvm::to_vector(
                              llvm::seq(std::max<int64_t>(rank - 3, 0)))};
      })
      .Default([](Operation *) { return std::nullopt; });
}

/// A list with `width` elements for each axis, for the axes in `layout`.
static Value reorderList(Builder &builder, Value list, int64_t width,
                         ArrayRef<int64_t> layout) {
  Extents given = *matchInts(list), reordered;
  given.insert(given.begin(), layout.size() * width - given.size(), 0);
  for (int64_t axis : layout)
    llvm::append_range(reordered, ArrayRef(given).slice(axis * width, width));
  if (elementTypeOf(list).isInteger(1))
    return builder.booleans(
        SmallVector<bool>(reordered.begin(), reordered.end()));
  return builder.integers(reordered);
}

/// For ops that stay the same but for the axes that their parameters name.
static std::optional<Relayout> planAlongAxes(const LayoutRequest &request) {
  Operation *op = request.op;
  if (op->getNumOperands() == 0 ||
      !isa<RankedTensorType>(op->getOperand(0).getType()))
    return std::nullopt;
  MutableArrayRef<OpOperand> data = op->getOpOperands().take_front(
      isa<ConcatOp>(op) ? cast<ConcatOp>(op).getValues().size() : 1);
  int64_t rank = rankOf(op->getOperand(0));
  std::optional<AxisParams> params = describeAxes(op, rank);
  if (!params ||
      (request.operand && request.operand->getOperandNumber() >= data.size()))
    return std::nullopt;
  Extents kept = llvm::filter_to_vector(llvm::seq(rank), [&](int64_t axis) {
    return !llvm::is_contained(params->dropped, axis);
  });
  Layout layout =
      request.operand ? request.layout : extendTo(request.layout, kept, rank);
  if (!isIdentityPermutation(restrictTo(layout, params->ordered)) ||
      llvm::any_of(params->fixed,
                   [&](int64_t axis) { return layout[axis] != axis; }))
    return std::nullopt;

  Relayout plan{{}, restrictTo(layout, kept)};
  for (OpOperand &operand : data)
    plan.operands.emplace_back(&operand, layout);
  plan.build = [=, results = plan.results](Builder &builder,
                                           ValueRange values) {
    Layout places = invertPermutationVector(layout);
    SmallVector<Argument> changes{{getParam(data[0]).name, values}};
    if (params->axis)
      changes.emplace_back("axis", builder.integer(places[*params->axis]));
    if (params->axes) {
      Extents axes = llvm::map_to_vector(
          *params->axes, [&](int64_t axis) { return places[axis]; });
      llvm::sort(axes);
      changes.emplace_back("axes", builder.integers(axes));
    }
    for (StringRef name : params->lists)
      changes.emplace_back(name,
                           reorderList(builder, getArgument(op, name)[0].get(),
                                       params->width, layout));
    return builder.recreate(op, changes, resultTypesIn(op, results))
        ->getResults();
  };
  return plan;
}

std::optional<Relayout> planRelayout(const LayoutRequest &request) {
  Operation *op = request.op;
  if (!isa<MILOp>(op) || op->getNumResults() == 0 ||
      !isa<RankedTensorType>(op->getResult(0).getType()) ||
      (request.operand && getParam(*request.operand).kind != ParamKind::Tensor))
    return std::nullopt;
  if (op->hasTrait<Elementwise>())
    return planElementwise(request);
  if (isa<ShapeOp>(op))
    return planShape(request);
  if (isReshape(op))
    return planReshape(request);
  if (isa<MatmulOp, LinearOp, EinsumOp, ScaledDotProductAttentionOp>(op))
    return planProductRelayout(request);
  return planAlongAxes(request);
}

} // namespace mil
