//===- PlanFunction.cpp - Inputs, outputs and the choice by op ------------===//

#include "dialect/AttributeNames.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "lib/support/Interrupt.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "passes/codegen/planner/Planner.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil::codegen {

static Type storageOf(Type tensor) {
  Type element = getElementTypeOrSelf(tensor);
  return element.isF16() ? element : registerType(element);
}

static bool isStorable(Type tensor) {
  Type element = getElementTypeOrSelf(tensor);
  return isa<RankedTensorType>(tensor) &&
         (element.isF16() || element.isF32() || element.isF64() ||
          element.isSignlessInteger(1) ||
          (element.isInteger() && element.getIntOrFloatBitWidth() % 8 == 0));
}

void Planner::refuse(Operation *op, StringRef why) {
  if (!std::exchange(unit.hasFailed, true))
    emitError(sourceLoc(op->getLoc()))
        << fmt::format("cannot compile {}: {}", describe(op), why);
}

int32_t Planner::addMessage(Operation *op, std::string text) {
  unit.result.messages.emplace_back(sourceLoc(op->getLoc()), std::move(text));
  return static_cast<int32_t>(unit.result.messages.size() - 1);
}

void Planner::planConstant(Value result, TypedAttr value) {
  auto type = dyn_cast<RankedTensorType>(result.getType());
  if (!type)
    return define(result, {.expr = constantScalar(value)});
  // The others are parts of compressed weights, which are read from the IR.
  if (!isStorable(type))
    return;
  Sizes extents(type.getShape().begin(), type.getShape().end());
  if (auto splat = dyn_cast_if_present<SplatElementsAttr>(value))
    return define(result,
                  {extents, constantScalar(splat.getSplatValue<TypedAttr>())});
  Buffer *buffer = pool.make(Buffer{.storage = storageOf(type),
                                    .count = product(extents),
                                    .constant = result});
  define(result,
         {extents,
          pool.load({buffer, denseLayout(extents, rowMajor(extents.size()))})});
}

void Planner::plan(cf::AssertOp op) {
  Size condition = sizeOf(op.getArg());
  // What follows would be planned with sizes that no tensor has.
  if (condition == 0 && !std::exchange(unit.hasFailed, true))
    emitError(sourceLoc(op.getLoc()), op.getMsg());
  builder.check(condition, addMessage(op, op.getMsg().str()));
}

void Planner::planOp(Operation *op) {
  unit.current = op;
  if (isa<ConstOp>(op) || op->hasTrait<Constexpr>()) {
    for (Value result : op->getResults())
      planConstant(result, {});
    return;
  }
  if (!llvm::all_of(op->getOperands(),
                    [&](Value operand) { return values.contains(operand); }))
    return refuse(op,
                  "the CPU does not compute on the element type of an operand");

  llvm::TypeSwitch<Operation *>(op)
      .Case([&](arith::ConstantOp op) { planConstant(op, op.getValue()); })
      .Case([&](tensor::EmptyOp op) {
        define(op, {sizesOf(op.getMixedSizes())});
      })
      .Case<linalg::LinalgOp, tensor::CollapseShapeOp, tensor::ExtractSliceOp,
            tensor::InsertSliceOp, tensor::ConcatOp, tensor::PadOp,
            tensor::FromElementsOp, FusedAttentionOp, cf::AssertOp, scf::IfOp,
            scf::ForOp, scf::WhileOp>([&](auto op) { plan(op); })
      .Case([&](tensor::ExpandShapeOp op) {
        define(op, reshape(at(op.getSrc()), sizesOf(op.getMixedOutputShape())));
      })
      .Case<tensor::CastOp, UnrealizedConversionCastOp>([&](Operation *) {
        Lazy &source = at(op->getOperand(0));
        // An axis of extent 1 has no stride, and a waiting reduction needs one
        // for each of its loops.
        for (auto [extent, known] :
             llvm::zip(Sizes(source.extents), shapeOf(op->getResult(0))))
          if (source.pending && known == 1 && extent != 1)
            force(source);
        Lazy value = source;
        for (auto [extent, known] :
             llvm::zip(value.extents, shapeOf(op->getResult(0))))
          if (ShapedType::isStatic(known))
            extent = known;
        define(op->getResult(0), std::move(value));
      })
      .Default([&](Operation *) { planScalar(op); });
}

void Planner::planBlock(Block &block) {
  for (Operation &op : block.without_terminator()) {
    if (!unit.hasFailed && isInterrupted())
      unit.hasFailed = failed(emitError(op.getLoc(), interruptedMessage));
    if (!unit.hasFailed && !isOpTriviallyDead(&op))
      planOp(&op);
  }
}

void Planner::bindInput(BlockArgument argument, Type declared) {
  runtime::Plan::Port port{*toDType(declared), builder.newSlot()};
  Sizes extents;
  for (int64_t extent : shapeOf(argument)) {
    port.isFlexible.push_back(ShapedType::isDynamic(extent));
    port.extents.push_back(port.isFlexible.back() ? builder.newVariable()
                                                  : builder.registerOf(extent));
    extents.push_back(port.isFlexible.back()
                          ? Size::ofRegister(port.extents.back())
                          : extent);
  }
  Buffer *buffer = pool.make(Buffer{storageOf(argument.getType()),
                                    product(extents),
                                    port.slot,
                                    {},
                                    isa<StateType>(declared)});
  define(argument,
         {extents,
          pool.load({buffer, denseLayout(extents, rowMajor(extents.size()))})});
  unit.result.slots[port.slot] = {argument, buffer->storage};
  unit.result.plan.inputs.push_back(std::move(port));
}

runtime::Plan::Port Planner::bindOutput(Value value, Type declared,
                                        bool isState) {
  // Another result may be this same value, so it is left as it is.
  Lazy result = at(value);
  unit.current = value.getDefiningOp();
  View view = forceDense(result, storageOf(value.getType()));
  bool isPlain = isa<RankedTensorType>(declared) &&
                 !isa<StringType>(getElementTypeOrSelf(declared));
  runtime::Plan::Port port{*toDType(isPlain ? declared : value.getType()),
                           unit.slotOf(*view.buffer)};
  builder.keep(port.slot, /*isOutput=*/!isState);
  for (const Size &extent : result.extents)
    port.extents.push_back(builder.registerOf(extent));
  return port;
}

static void readLabels(func::FuncOp function, CompiledFunction &compiled) {
  for (unsigned index : llvm::seq(function.getNumResults())) {
    auto list =
        function.getResultAttrOfType<AggregateAttr>(index, labelsAttrName);
    if (!list)
      continue;
    std::vector<std::string> strings;
    for (auto label : list.getElements().getAsRange<DenseStringElementsAttr>())
      for (StringRef text : label.getRawStringData())
        strings.push_back(text.str());
    compiled.labels.emplace_back(index, std::move(strings));
  }
}

FailureOr<CompiledFunction> Planner::run(func::FuncOp function,
                                         FunctionType signature) {
  auto isPlannable = [&](Type type) {
    return isStorable(type) && toDType(type);
  };
  if (!llvm::all_of(function.getArgumentTypes(), isPlannable) ||
      !llvm::all_of(function.getResultTypes(), isPlannable))
    return function.emitError(
        fmt::format("cannot compile '{}': its inputs and outputs must be "
                    "tensors of numbers that fill whole bytes",
                    function.getName()));
  for (auto [argument, declared] :
       llvm::zip(function.getArguments(), signature.getInputs()))
    bindInput(argument, isa<RankedTensorType, StateType>(declared)
                            ? declared
                            : argument.getType());
  planBlock(function.front());

  Operation *end = function.front().getTerminator();
  if (!llvm::all_of(end->getOperands(),
                    [&](Value operand) { return values.contains(operand); }))
    refuse(end, "the CPU does not compute on the element type of a result");
  if (unit.hasFailed)
    return failure();
  runtime::Plan &plan = unit.result.plan;
  auto next = end->operand_begin();
  for (Type declared : signature.getResults())
    plan.outputs.push_back(bindOutput(*next++, declared, /*isState=*/false));
  for (auto [port, declared] : llvm::zip(plan.inputs, signature.getInputs()))
    if (isa<StateType>(declared))
      port.finalSlot = bindOutput(*next++, declared, /*isState=*/true).slot;
  if (unit.hasFailed)
    return failure();
  builder.finish();
  readLabels(function, unit.result);
  plan.scratchBytes = maxScratchBytes;
  return std::move(unit.result);
}

} // namespace mil::codegen
