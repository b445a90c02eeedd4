//===- Placement.cpp - Checks for what leaves the Neural Engine -----------===//

#include "dialect/Constants.h"
#include "dialect/FlexibleShapes.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "dialect/ops/Geometry.h"
#include "lib/support/Sum.h"
#include "passes/analysis/MovingCache.h"
#include "passes/analysis/Weights.h"
#include "passes/lint/Checks.h"

using namespace mlir;

namespace mil::lint {

SmallVector<Value, 1> activationsOf(Operation *op) {
  SmallVector<Value, 1> values;
  if (isa<MILOp>(op) && !op->hasTrait<Constexpr>())
    for (Value result : op->getResults())
      if (isa<RankedTensorType>(result.getType()))
        values.push_back(result);
  return values;
}

void checkFp32(Operation *op, Inspection &in) {
  if (!computesInFp32(op))
    return;
  if (!in.narrowing)
    in.narrowing.emplace(in.root, in.ranges);
  StringRef obstacle = in.narrowing->findObstacle(op);
  in.report(op, "{}", obstacle).mayBeFixed = obstacle.empty();
}

void checkDynamic(Operation *op, Inspection &in) {
  auto function = dyn_cast<func::FuncOp>(op);
  if (!function || function.isExternal())
    return;
  // With its shapes fixed, such a model could not generate.
  bool mayBeFixed = !findMovingCache(function);
  function.walk([&](ReshapeOp reshape) {
    if (!isConstant(reshape.getShape()))
      in.report(reshape, "its shape is computed").mayBeFixed = mayBeFixed;
  });
  FlexibleShapes flexible = getFlexibleShapes(function);
  for (BlockArgument input : function.getArguments())
    if (auto type = dyn_cast<RankedTensorType>(input.getType());
        type && !type.hasStaticShape() &&
        flexible[inputName(function, input.getArgNumber())]
            .enumerated.empty()) {
      Hit &hit =
          in.report(op, "{} is not enumerated", spellShape(type.getShape()));
      hit.value = input;
      hit.mayBeFixed = mayBeFixed;
    }
}

void checkCache(Operation *op, Inspection &in) {
  auto function = dyn_cast<func::FuncOp>(op);
  if (std::optional<MovingCache> cache =
          function ? findMovingCache(function) : std::nullopt)
    in.report(cache->write, "its position follows from the length of '{}'",
              inputName(function, cache->total.front().input));
}

void checkRank(Operation *op, Inspection &in) {
  for (Value value : activationsOf(op))
    if (rankOf(value) > 5)
      return void(in.report(op, "{}", spellShape(shapeOf(value))));
}

void checkExtent(Operation *op, Inspection &in) {
  constexpr int64_t mostChannels = 65536;
  for (Value value : activationsOf(op)) {
    ArrayRef<int64_t> shape = shapeOf(value);
    int64_t channels = channelAxis(rankOf(value));
    if ((channels >= 0 && shape[channels] > mostChannels) ||
        llvm::any_of(shape.take_back(2),
                     [&](int64_t side) { return side > longestSide(in.chip); }))
      return void(in.report(op, "{}", spellShape(shape)));
  }
}

void checkWide(Operation *op, Inspection &in) {
  if (!isa<LinearOp, MatmulOp, ConvOp>(op) || !isConstant(op->getOperand(1)))
    return;
  auto conv = dyn_cast<ConvOp>(op);
  if (conv ? conv.getGroupsValue() != 1 : rankOf(op->getOperand(1)) != 2)
    return;
  ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
  if (int64_t outputs = conv ? shape[1] : shape.back();
      outputs > longestSide(in.chip))
    in.report(op, "{} outputs", outputs);
}

void checkWeights(Operation *op, Inspection &in) {
  constexpr int64_t gigabyte = 1'000'000'000;
  if (!isa<ModuleOp>(op))
    return;
  DenseMap<Attribute, int64_t> records;
  op->walk([&](ConstOp constant) {
    if (isa<BlobAttr>(constant.getVal()))
      records[storageKey(constant)] = byteSizeOf(constant);
  });
  auto sizes = llvm::make_second_range(records);
  int64_t total = sumOf(sizes, int64_t{0});
  if (total > (in.chip.isIos ? gigabyte : int64_t{1} << 31))
    in.report(op, "{}", spellBytes(static_cast<double>(total))).mayBeFixed =
        *llvm::max_element(sizes) <= gigabyte;
}

void checkNoPath(Operation *op, Inspection &in) {
  if (isa<LstmOp, GruOp, RnnOp, ScatterOp, ScatterAlongAxisOp, ScatterNdOp,
          ReduceProdOp, ModOp, OneHotOp, BandPartOp, NonZeroOp, ShapeOp,
          LogicalAndOp, LogicalOrOp, LogicalXorOp, CondOp, WhileLoopOp>(op))
    in.report(op, "");
}

void checkGated(Operation *op, Inspection &in) {
  if (in.chip.generation < 2 && isa<TopkOp, ArgsortOp, ResampleOp, GatherOp,
                                    GatherAlongAxisOp, GatherNdOp>(op))
    in.report(op, "needs an M2");
  if (in.chip.generation < 3 && isa<SinOp, CosOp>(op))
    in.report(op, "needs an M3");
}

void checkKernel(Operation *op, Inspection &in) {
  if (auto conv = dyn_cast<ConvOp>(op);
      conv && shapeOf(conv.getWeight()).back() > widestKernel(in.chip))
    in.report(op, "its kernel is {} wide", shapeOf(conv.getWeight()).back());
}

void checkDynamicConv(Operation *op, Inspection &in) {
  if (auto conv = dyn_cast<ConvOp>(op); conv && !isConstant(conv.getWeight()) &&
                                        shapeOf(conv.getX()).front() != 1)
    in.report(op, "x is {}", spellShape(shapeOf(conv.getX())));
}

void checkArgmax(Operation *op, Inspection &in) {
  auto check = [&](auto reduce) {
    Value x = reduce.getX();
    if (std::optional<int64_t> axis = reduce.getAxisValue();
        axis && rankOf(x) != 0)
      if (int64_t extent = shapeOf(x)[positiveAxis(*axis, rankOf(x))];
          extent > longestArgmax)
        in.report(op, "over {} elements", extent);
  };
  if (auto largest = dyn_cast<ReduceArgmaxOp>(op))
    check(largest);
  if (auto smallest = dyn_cast<ReduceArgminOp>(op))
    check(smallest);
}

void checkLinearRank(Operation *op, Inspection &in) {
  if (auto linear = dyn_cast<LinearOp>(op);
      linear && rankOf(linear.getX()) >= 5)
    in.report(op, "x is {}", spellShape(shapeOf(linear.getX())));
}

void checkPad(Operation *op, Inspection &in) {
  auto pad = dyn_cast<PadOp>(op);
  std::optional<Extents> amounts = pad ? pad.getPadValue() : std::nullopt;
  if (!amounts || channelAxis(rankOf(pad)) < 0)
    return;
  int64_t first =
      std::ssize(*amounts) - 2 * (rankOf(pad) - channelAxis(rankOf(pad)));
  if (first >= 0 && (*amounts)[first] + (*amounts)[first + 1] != 0)
    in.report(op, "by {} and {}", (*amounts)[first], (*amounts)[first + 1]);
}

void checkState(Operation *op, Inspection &in) {
  auto function = dyn_cast<func::FuncOp>(op);
  if (!function || function.isExternal())
    return;
  for (BlockArgument state : function.getArguments())
    if (isa<StateType>(state.getType()) && rankOf(state) != 0 &&
        shapeOf(state).back() % 32 != 0)
      in.report(op, "{}", spellShape(shapeOf(state))).value = state;
}

void checkManyAttentions(Operation *op, Inspection &in) {
  // The report gives no bounds, except that heads of 256 with short keys pass.
  constexpr int64_t largeHead = 256, longKeys = 1024;
  if (!isa<func::FuncOp>(op))
    return;
  SmallVector<ScaledDotProductAttentionOp> large;
  op->walk([&](ScaledDotProductAttentionOp attention) {
    ArrayRef<int64_t> key = shapeOf(attention.getKey()).take_back(2);
    if (key[1] >= largeHead && (key[0] >= longKeys || !isKnown(key[0])))
      large.push_back(attention);
  });
  if (large.size() > 1)
    for (ScaledDotProductAttentionOp attention : large)
      in.report(attention, "key is {}",
                spellShape(shapeOf(attention.getKey())));
}

void checkEpsilon(Operation *op, Inspection &in) {
  if (isa<RsqrtOp, LogOp, InverseOp>(op) && getArgument(op, "epsilon").empty())
    in.report(op, "");
}

void checkConcat(Operation *op, Inspection &in) {
  if (isa<ConcatOp>(op))
    in.report(op, "");
}

void checkGelu(Operation *op, Inspection &in) {
  if (isa<GeluOp>(op))
    in.report(op, "");
}

void checkDilation(Operation *op, Inspection &in) {
  auto conv = dyn_cast<ConvOp>(op);
  std::optional<Extents> dilations =
      conv ? conv.getDilationsValue() : std::nullopt;
  if (dilations && productOf(*dilations) != 1)
    in.report(op, "by {}", spellShape(*dilations));
}

void checkFusedAttention(Operation *op, Inspection &in) {
  if (isa<ScaledDotProductAttentionOp>(op))
    in.report(op, "");
}

void checkTopk(Operation *op, Inspection &in) {
  if (isa<TopkOp>(op))
    in.report(op, "");
}

} // namespace mil::lint
