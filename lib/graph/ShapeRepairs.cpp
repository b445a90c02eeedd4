//===- ShapeRepairs.cpp - Changes the constants that held an old extent ---===//

#include "lib/graph/ShapeRepairs.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/ops/Checks.h"
#include "lib/reference/Evaluator.h"
#include "lib/support/Status.h"

#include <cmath>

using namespace mlir;

namespace mil::graph {

namespace {
/// Builds just before an op, in a way that can be undone.
struct BuilderBefore {
  BuilderBefore(Operation *op, Journal &journal)
      : ops(op, &journal), build(ops, op->getLoc()) {}
  Builder *operator->() { return &build; }

  OpBuilder ops;
  Builder build;
};
} // namespace

template <typename... Args>
static LogicalResult refuse(Operation *op, fmt::format_string<Args...> format,
                            Args &&...args) {
  return emitOpError(op, fmt::format(format, std::forward<Args>(args)...));
}

/// The product of the factors: -1 for none, and flexible if one of them is.
static int64_t extentOf(const Factors &factors) {
  int64_t extent = factors.empty() ? -1 : 1;
  for (const Factor &factor : factors)
    extent = multiplyExtents(
        extent, factor.now ? constantOf(factor.now).value_or(dynamicExtent)
                           : factor.before);
  return extent;
}

/// Whether the axis had one element for something that now has more.
static bool hasFormerUnit(const Factors &factors) {
  return llvm::any_of(factors, [](const Factor &factor) {
    return factor.isNew() && factor.before == 1;
  });
}

/// A position past the middle of an axis, or at it, may have been computed from
/// its extent. One near the front, as of a class token, was not.
static bool countsFromFront(int64_t position, int64_t extent) {
  return 2 * position < extent;
}

ShapeRepairs::ShapeRepairs(func::FuncOp function, FormerShapes former,
                           Journal &journal)
    : journal(journal), factors(function, std::move(former)) {
  for (Value input : function.getArguments())
    noteOldExtents(input);
}

void ShapeRepairs::noteOldExtents(Value value) {
  if (factors.formerOf(value))
    for (int64_t axis : llvm::seq(rankOf(value)))
      if (factors.isNew(value, axis) && isKnown(formerExtent(value, axis)))
        oldExtents.insert(formerExtent(value, axis));
}

Value ShapeRepairs::buildExtents(Operation *user, ArrayRef<Factors> axes) {
  BuilderBefore build(user, journal);
  Extents extents(llvm::map_range(axes, extentOf));
  if (llvm::all_of(extents, isKnown))
    return build->integers(extents);
  SmallVector<Value> pieces;
  for (const Factors &axis : axes) {
    Value product;
    auto multiply = [&](Value by) {
      product = product ? build->binary<MulOp>(product, by) : by;
    };
    int64_t fixed = axis.empty() ? -1 : 1;
    for (const Factor &factor : axis) {
      if (int64_t extent = extentOf({factor}); isKnown(extent))
        fixed *= extent;
      else
        multiply(build->slice(build->unary<ShapeOp>(factor.holder), 0,
                              factor.axis, factor.axis + 1));
    }
    if (!product || fixed != 1)
      multiply(build->integers(fixed));
    pieces.push_back(product);
  }
  return build->concat(pieces, 0);
}

//===----------------------------------------------------------------------===//
// Shapes and positions
//===----------------------------------------------------------------------===//

LogicalResult ShapeRepairs::repairReshape(ReshapeOp op) {
  FailureOr<SmallVector<Factors>> axes = factors.regroup(op);
  MIL_CHECK(axes);
  regrouped = *axes;
  Extents needed(llvm::map_range(*axes, extentOf));
  // Later ops would take such an axis for one that has not changed.
  for (auto [axis, extent, old] :
       llvm::zip(*axes, needed, factors.formerOf(op.getResult())->extents))
    if (extent == old && llvm::any_of(axis, std::mem_fn(&Factor::isNew)))
      return refuse(op,
                    "merges extents that change while their product stays {}; "
                    "expected them to change one at a time",
                    old);
  if (!llvm::is_contained(needed, -1) &&
      llvm::count(needed, dynamicExtent) == 1) {
    int64_t *open = llvm::find(needed, dynamicExtent);
    (*axes)[open - needed.begin()].clear();
    *open = -1;
  }
  auto suits = [](int64_t written, int64_t extent) {
    return written == extent || written == -1;
  };
  if (std::optional<Extents> written = matchInts(op.getShape());
      !written || !llvm::equal(*written, needed, suits))
    journal.setOperand(op.getShapeMutable(), buildExtents(op, *axes));
  return success();
}

LogicalResult ShapeRepairs::repairSlice(MILOp op) {
  Value x = argumentOf(op, "x");
  size_t rank = rankOf(x);
  bool bySize = isa<SliceBySizeOp>(op);
  auto read = [&](StringRef param) {
    return matchPartialInts(argumentOf(op, param))
        .value_or(Extents(rank, dynamicExtent));
  };
  auto readMask = [&](StringRef param) {
    return matchBools(argumentOf(op, param))
        .value_or(SmallVector<bool>(rank, false));
  };
  Extents begins = read("begin"), ends = read(bySize ? "size" : "end");
  SmallVector<bool> fromStart = readMask("begin_mask"),
                    toEnd = readMask("end_mask"),
                    squeezed = readMask("squeeze_mask");
  bool changed = false;
  for (int64_t axis : llvm::seq(rankOf(x))) {
    if (!factors.isNew(x, axis))
      continue;
    int64_t old = formerExtent(x, axis);
    int64_t begin = fromStart[axis] ? 0 : begins[axis];
    // Like an end that is negative or computed, -1 needs no repair.
    int64_t end = toEnd[axis] ? -1 : ends[axis];
    if (squeezed[axis])
      end = begin < 0 ? -1 : begin + 1;
    else if (bySize && end >= 0)
      end = begin < 0 ? -1 : begin + end;
    bool reachesEnd = end == old && !squeezed[axis];
    bool allowsParts = !hasFormerUnit(factors.of(x, axis));
    for (int64_t bound : {begin, reachesEnd || end > old ? -1 : end})
      if (bound > 0 && (!allowsParts || !countsFromFront(bound, old)))
        return refuse(op,
                      "cannot tell whether the bound {} on axis {} of {} was "
                      "computed from its old extent, {}; expected a bound near "
                      "its start, a negative one or a mask",
                      bound, axis, describe(x), old);
    if (reachesEnd) {
      changed = toEnd[axis] = true;
      ends[axis] = -1;
    }
  }
  if (!changed)
    return success();
  BuilderBefore build(op, journal);
  if (!bySize)
    journal.rebind(op, {{"end_mask", build->booleans(toEnd)}});
  else if (llvm::all_of(ends, isKnown))
    journal.rebind(op, {{"size", build->integers(ends)}});
  else
    return refuse(op, "its size is computed, and holds an old extent; expected "
                      "a constant or a -1");
  return success();
}

LogicalResult ShapeRepairs::repairSqueeze(SqueezeOp op) {
  Value x = op.getX();
  Extents named = sortedAxes(op.getAxesValue(), rankOf(x));
  Extents dropped;
  for (int64_t axis : named) {
    if (formerExtent(x, axis) != 1)
      continue;
    if (factors.isNew(x, axis))
      return refuse(op, "drops axis {} of {}; expected it to stay 1", axis,
                    describe(x));
    dropped.push_back(axis);
  }
  // An axis that has become 1 must not go with them.
  if (dropped != named && !dropped.empty())
    journal.rebind(op,
                   {{"axes", BuilderBefore(op, journal)->integers(dropped)}});
  return success();
}

LogicalResult ShapeRepairs::repairOutputShape(ConvTransposeOp op) {
  std::optional<Extents> shape = op.getOutputShapeValue();
  if (!shape)
    return success();
  Extents old = factors.formerOf(op.getX())->extents;
  ArrayRef<int64_t> now = shapeOf(op.getX());
  journal.rebind(op, {{"output_shape", Value()}});
  absl::StatusOr<Window> window = resolveWindow(op, old);
  if (!window.ok())
    return emitOpError(op, messageOf(window.status()));
  bool isImplied = true;
  (*shape)[0] = now[0];
  for (auto [axis, extent, input] : llvm::zip(
           window->axes, llvm::drop_begin(*shape, 2), now.drop_front(2))) {
    isImplied &= extent == axis.output;
    int64_t growth = addExtents(input, multiplyExtents(axis.input, -1));
    extent = addExtents(extent, multiplyExtents(growth, axis.stride));
  }
  if (llvm::all_of(*shape, isKnown))
    journal.rebind(
        op, {{"output_shape", BuilderBefore(op, journal)->integers(*shape)}});
  else if (!isImplied)
    return refuse(op, "its output_shape pads the result, and must be a "
                      "constant; expected fixed extents");
  return success();
}

LogicalResult ShapeRepairs::checkIndices(MILOp op) {
  Value x = op->getOperand(0), indices = argumentOf(op, "indices");
  if (!factors.formerOf(x))
    return success();
  int64_t first = 0, count = 1;
  if (isa<GatherNdOp, ScatterNdOp>(op)) {
    first = matchInt(argumentOf(op, "batch_dims")).value_or(0);
    count = eitherExtent(shapeOf(indices).back(), rankOf(x));
  } else {
    first =
        positiveAxis(matchInt(argumentOf(op, "axis")).value_or(0), rankOf(x));
  }
  for (int64_t axis = first; axis < std::min(first + count, rankOf(x));
       ++axis) {
    if (!factors.isNew(x, axis))
      continue;
    int64_t old = formerExtent(x, axis);
    auto isSafe = [&](int64_t index) {
      return index < 0 || countsFromFront(index + 1, old);
    };
    if (hasFormerUnit(factors.of(x, axis)) ||
        !llvm::all_of(matchInts(indices).value_or(Extents()), isSafe))
      return refuse(op,
                    "its indices pick along axis {} of {}, and were made for "
                    "its old extent, {}; expected that axis to stay",
                    axis, describe(x), old);
  }
  return success();
}

/// The number of trips is a constant somewhere else.
LogicalResult ShapeRepairs::checkLoop(MILOp op) {
  auto loop = dyn_cast<WhileLoopOp>(*op);
  if (!loop && !(loop = op->getParentOfType<WhileLoopOp>()))
    return success();
  for (Value operand : op->getOperands())
    for (int64_t axis :
         llvm::seq(factors.formerOf(operand) ? rankOf(operand) : 0))
      for (const Factor &factor : factors.of(operand, axis))
        if (factor.isNew() && factor.before != 1)
          return refuse(loop,
                        "cannot tell whether its trips were counted by the old "
                        "extent, {}, of {}; expected it to stay",
                        factor.before, describe(operand));
  return success();
}

/// Exporters write a global pool with the extents that they saw.
LogicalResult ShapeRepairs::checkPool(MILOp op) {
  Value x = op->getOperand(0);
  Extents kernel =
      matchInts(argumentOf(op, "kernel_sizes")).value_or(Extents());
  for (auto [size, axis] : llvm::zip(kernel, llvm::seq<int64_t>(2, rankOf(x))))
    if (size > 1 && factors.isNew(x, axis) && size == formerExtent(x, axis))
      return refuse(op,
                    "cannot tell whether its kernel of {} stands for all of "
                    "axis {} of {}; expected a reduction, if it does",
                    size, axis, describe(x));
  return success();
}

/// Exporters write a target size as its ratio to the extent that they saw.
static LogicalResult checkScales(MILOp op, AxisFactors &factors) {
  Value x = op->getOperand(0);
  int64_t axis = rankOf(x) - 2;
  for (StringRef param : {"scale_factor_height", "scale_factor_width"}) {
    Value given = argumentOf(op, param);
    double scale = given ? matchSplat(given).value_or(1) : 1;
    if (factors.isNew(x, axis) && std::fmod(scale, 0.125) != 0)
      return refuse(
          op,
          "cannot tell whether its scale, {:g}, was computed from the "
          "old extent of axis {} of {}; expected a multiple of 1/8",
          scale, axis, describe(x));
    ++axis;
  }
  return success();
}

LogicalResult ShapeRepairs::checkResize(MILOp op) {
  Value x = op->getOperand(0), result = op->getResult(0);
  for (int64_t axis : llvm::seq(rankOf(x)))
    if (int64_t size = shapeOf(result)[axis];
        factors.isNew(x, axis) && !factors.isNew(result, axis) &&
        isKnown(size) && oldExtents.contains(size))
      return refuse(op,
                    "cannot tell whether its target size, {}, stands for an "
                    "extent that has changed; expected a scale factor",
                    size);
  return success();
}

//===----------------------------------------------------------------------===//
// Operands that must agree
//===----------------------------------------------------------------------===//

static bool repeatsAlong(const Tensor &tensor, int64_t axis) {
  int64_t stride = productOf(ArrayRef(tensor.shape()).drop_front(axis + 1));
  for (int64_t i = 0; i < tensor.size(); ++i)
    if (i / stride % tensor.shape()[axis] != 0 &&
        tensor.getFloat(i) != tensor.getFloat(i - stride))
      return false;
  return true;
}

/// Whether `value` is the same at each position of an axis.
static bool isUniform(Value value, int64_t axis, int depth = 8) {
  Operation *op = value.getDefiningOp();
  if (axis < 0 || shapeOf(value)[axis] == 1 ||
      isa_and_present<FillOp, FillLikeOp>(op))
    return true;
  if (isAvailable(value)) {
    FailureOr<Tensor> tensor = evaluateConstant(value);
    return succeeded(tensor) && tensor->dtype() != DType::String &&
           repeatsAlong(*tensor, axis);
  }
  if (isa_and_present<UpsampleBilinearOp, UpsampleNearestNeighborOp,
                      ResizeBilinearOp, ResizeNearestNeighborOp>(op))
    return shapeOf(op->getOperand(0))[axis] == 1;
  bool keepsAxes = isa_and_present<TileOp, SliceByIndexOp>(op) &&
                   rankOf(op->getOperand(0)) == rankOf(value);
  if (!op || depth == 0 || !(keepsAxes || op->hasTrait<Elementwise>()))
    return false;
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &use) {
    return getParam(use).kind != ParamKind::Tensor ||
           isUniform(use.get(), axis - rankOf(value) + rankOf(use.get()),
                     depth - 1);
  });
}

/// Whether `value` follows from constants in a few steps.
static bool ignoresInputs(Value value) {
  constexpr size_t mostSources = 256;
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    if (isConstant(sources[next]))
      continue;
    Operation *op = sources[next].getDefiningOp();
    if (!op || !isPure(op) || op->getNumRegions() != 0 || next > mostSources)
      return false;
    // These read extents, which the repair is about.
    if (!isa<FillOp, FillLikeOp>(op))
      sources.insert_range(op->getOperands());
  }
  return true;
}

LogicalResult ShapeRepairs::fit(OpOperand &use, int64_t axis, Value leader,
                                int64_t leaderAxis, bool broadcasts) {
  Value value = use.get();
  if (axis < 0 || !factors.formerOf(leader) ||
      !factors.isNew(leader, leaderAxis))
    return success();
  int64_t old = formerExtent(leader, leaderAxis);
  if (!isKnown(old) || shapeOf(value)[axis] != old ||
      factors.isNew(value, axis) || (broadcasts && old == 1))
    return success();
  Factors wanted = factors.of(leader, leaderAxis);
  // What no input affects is the same for each sample, unless it is the
  // sample's index.
  bool isPerSample =
      wanted.front().before == 1 &&
      llvm::none_of(llvm::drop_begin(wanted),
                    [](const Factor &factor) { return bool(factor.now); }) &&
      !elementTypeOf(value).isInteger(32) && ignoresInputs(value);
  bool isFlat = old != 1 && isUniform(value, axis);
  if (!isPerSample && !isFlat)
    return refuse(use.getOwner(),
                  "{} keeps the extent {} on axis {}; expected it to change "
                  "with {}",
                  describe(value), old, axis, describe(leader));

  BuilderBefore build(use.getOwner(), journal);
  Value fitted = isFlat ? build->slice(value, axis, 0, 1) : value;
  if (isFlat && broadcasts) {
    wanted = {Factor{1}};
  } else {
    SmallVector<Factors> reps(rankOf(value), Factors{Factor{1}});
    reps[axis] = isFlat ? wanted : Factors{wanted.front()};
    fitted =
        build
            ->create<TileOp>(
                {{"x", fitted}, {"reps", buildExtents(use.getOwner(), reps)}})
            .getResult();
  }
  factors.setLike(fitted, value, axis, wanted);
  journal.setOperand(use, fitted);
  return success();
}

LogicalResult ShapeRepairs::align(MutableArrayRef<OpOperand> uses,
                                  int64_t ownAxes, bool broadcasts) {
  auto isData = [](OpOperand &use) {
    return getParam(use).kind == ParamKind::Tensor;
  };
  for (OpOperand &leader : llvm::make_filter_range(uses, isData))
    for (OpOperand &use : llvm::make_filter_range(uses, isData))
      for (int64_t axis = 0; axis < rankOf(leader.get()) - ownAxes; ++axis)
        MIL_CHECK(fit(use, axis - rankOf(leader.get()) + rankOf(use.get()),
                      leader.get(), axis, broadcasts));
  return success();
}

LogicalResult ShapeRepairs::repairJoin(MILOp op) {
  MutableArrayRef<OpOperand> values = getArgument(op, "values");
  int64_t rank = rankOf(values.front().get());
  int64_t joined =
      isa<StackOp>(op)
          ? -1
          : positiveAxis(matchInt(argumentOf(op, "axis")).value_or(0), rank);
  for (int64_t axis : llvm::seq(rank)) {
    OpOperand *leader = llvm::find_if(
        values, [&](OpOperand &use) { return factors.isNew(use.get(), axis); });
    if (axis != joined && leader != values.end())
      for (OpOperand &use : values)
        MIL_CHECK(fit(use, axis, leader->get(), axis, /*broadcasts=*/false));
  }
  return success();
}

LogicalResult ShapeRepairs::repair(MILOp op) {
  if (op->hasTrait<Elementwise>())
    return align(op->getOpOperands(), 0, /*broadcasts=*/true);
  if (isa<MatmulOp>(op))
    return align(op->getOpOperands(), 2, /*broadcasts=*/true);
  if (isa<ScaledDotProductAttentionOp>(op))
    MIL_CHECK(
        align(op->getOpOperands().take_front(3), 2, /*broadcasts=*/false));
  if (isa<ConcatOp, StackOp>(op))
    return repairJoin(op);
  if (isa<GatherOp, GatherAlongAxisOp, GatherNdOp, ScatterOp,
          ScatterAlongAxisOp, ScatterNdOp>(op))
    return checkIndices(op);
  Value x = op->getOperand(0);
  if (!factors.hasNew(x))
    return success();
  if (isa<SliceByIndexOp, SliceBySizeOp, SliceUpdateOp>(op))
    return repairSlice(op);
  if (isa<AvgPoolOp, L2PoolOp, MaxPoolOp>(op))
    return checkPool(op);
  if (isa<UpsampleBilinearOp, UpsampleNearestNeighborOp>(op))
    return checkScales(op, factors);
  if (auto reshape = dyn_cast<ReshapeOp>(*op))
    return repairReshape(reshape);
  if (auto squeeze = dyn_cast<SqueezeOp>(*op))
    return repairSqueeze(squeeze);
  if (auto conv = dyn_cast<ConvTransposeOp>(*op))
    return repairOutputShape(conv);
  for (StringRef state : {"initial_h", "initial_c"})
    for (OpOperand &use : getArgument(op, state))
      MIL_CHECK(fit(use, 0, x, 1, /*broadcasts=*/false));
  for (OpOperand &mask : getArgument(op, "attn_mask")) {
    Value key = argumentOf(op, "key");
    int64_t rank = rankOf(mask.get());
    if (rank >= 2 && shapeOf(mask.get())[rank - 2] != 1)
      MIL_CHECK(fit(mask, rank - 2, x, rankOf(x) - 2, /*broadcasts=*/false));
    if (rank >= 1 && shapeOf(mask.get())[rank - 1] != 1)
      MIL_CHECK(
          fit(mask, rank - 1, key, rankOf(key) - 2, /*broadcasts=*/false));
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Places that a reshape left open
//===----------------------------------------------------------------------===//

/// Whether the op treats each position along an axis of its operand alone,
/// provided that its result keeps that axis.
static bool worksAlong(MILOp op, OpOperand &use, int64_t axis) {
  int64_t rank = rankOf(use.get());
  if (op->hasTrait<Elementwise>() ||
      isa<TransposeOp, ReshapeOp, ExpandDimsOp, SqueezeOp, IdentityOp, StackOp,
          SliceByIndexOp, SliceBySizeOp, TileOp, PadOp, MatmulOp, LinearOp,
          QuantizeOp, DequantizeOp>(op))
    return true;
  if (isa<ScaledDotProductAttentionOp>(op))
    return axis < rank - 2;
  if (isa<RnnOp, GruOp, LstmOp>(op))
    return axis == (use.getOperandNumber() == 0 ? 1 : 0);
  if (isa<GatherOp>(op) && use.getOperandNumber() == 1)
    return true;
  for (StringRef param : {"axis", "axes"})
    if (op.getSchema().find(param))
      return !llvm::is_contained(
          sortedAxes(matchInts(argumentOf(op, param)), rank), axis);
  return axis == 0 && rank > 2;
}

LogicalResult ShapeRepairs::checkChosenPlaces(MILOp op) {
  if (isa<ShapeOp>(op))
    return success();
  auto keepsOnce = [&](const Factor &factor) {
    return llvm::all_of(op->getResults(), [&](Value result) {
      size_t count = 0;
      for (int64_t axis :
           llvm::seq(factors.formerOf(result) ? rankOf(result) : 0))
        count += llvm::count_if(factors.of(result, axis), [&](const Factor &f) {
          return factors.areAlike(f, factor);
        });
      return count == 1;
    });
  };
  for (OpOperand &use : op->getOpOperands())
    for (int64_t axis :
         llvm::seq(factors.formerOf(use.get()) ? rankOf(use.get()) : 0))
      for (const Factor &factor : factors.of(use.get(), axis))
        if (factor.placedBy &&
            !(worksAlong(op, use, axis) && keepsOnce(factor)))
          return refuse(factor.placedBy,
                        "cannot tell which extent held the 1 that was axis {} "
                        "of '{}', and it matters to {}; expected expand_dims "
                        "or squeeze, which name their axes",
                        factor.axis, nameOf(factor.holder), describe(op));
  return success();
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

LogicalResult ShapeRepairs::beforeInference(MILOp op) {
  factors.extents().forget(op);
  regrouped.reset();
  // In a loop's later rounds, this may be an op that a repair made.
  if (op->getNumResults() != 0 && !factors.formerOf(op->getResult(0)) &&
      isa<RankedTensorType>(op->getResult(0).getType()))
    return success();
  MIL_CHECK(checkLoop(op));
  return repair(op);
}

LogicalResult ShapeRepairs::afterInference(MILOp op) {
  for (Value result : op->getResults()) {
    const FormerShape *former = factors.formerOf(result);
    if (!former)
      continue;
    if (rankOf(result) != former->declared.getRank())
      return refuse(op, "would give {}; expected rank {}, as before",
                    spell(result.getType()), former->declared.getRank());
    // The analysis sees further than inference, as the converter did.
    Extents shape(shapeOf(result));
    for (auto [axis, extent] : llvm::enumerate(shape)) {
      auto index = static_cast<int64_t>(axis);
      if (isKnown(extent))
        continue;
      int64_t found =
          constantOf(factors.extents().extentOf(result, index)).value_or(-1);
      if (found < 0 && regrouped)
        found = extentOf((*regrouped)[axis]);
      if (found >= 0)
        extent = found;
    }
    journal.setType(result, tensorTypeOf(result).clone(shape));
  }
  if (regrouped)
    factors.set(op->getResult(0), *regrouped);
  else
    factors.inherit(op);
  if (isa<ResizeOp, ResizeBilinearOp, ResizeNearestNeighborOp>(op))
    MIL_CHECK(checkResize(op));
  for (Value result : op->getResults())
    noteOldExtents(result);
  return checkChosenPlaces(op);
}

} // namespace mil::graph
