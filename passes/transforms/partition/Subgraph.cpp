//===- Subgraph.cpp - Part of a function as one of its own ----------------===//

#include "passes/transforms/partition/Subgraph.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/FlexibleShapes.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"
#include "passes/transforms/RaiseOpset.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/partition/InputShapes.h"

using namespace mlir;

namespace mil {

SmallVector<Value> valuesUsedBy(Operation *op) {
  SetVector<Value> values(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return SmallVector<Value>(values.getArrayRef());
}

SmallVector<Value> statesWrittenBy(Operation *op) {
  SmallVector<Value> states;
  op->walk([&](Operation *inner) {
    for (Value operand : inner->getOperands())
      if (isa<StateType>(operand.getType()) && !isa<ReadStateOp>(inner))
        states.push_back(operand);
  });
  return states;
}

bool canCrossModels(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  std::optional<DType> element = type ? toDType(type) : std::nullopt;
  return element && llvm::is_contained({DType::Fp16, DType::Fp32, DType::Int32,
                                        DType::Bool, DType::Int8, DType::UInt8,
                                        DType::Int16, DType::UInt16},
                                       *element);
}

Type carrierElementOf(Value value, func::FuncOp function) {
  mlir::Builder builder(value.getContext());
  if (!isa<FloatType>(elementTypeOf(value)))
    return builder.getI32Type();
  return opsetOf(function) < Opset::ios16 ? builder.getF32Type()
                                          : elementTypeOf(value);
}

/// The type in which `value` passes between models.
static Type carrierOf(Value value, func::FuncOp source) {
  if (isa<BlockArgument>(value) || !canCrossModels(value) ||
      llvm::is_contained(source.front().getTerminator()->getOperands(), value))
    return value.getType();
  return tensorTypeOf(value).clone(carrierElementOf(value, source));
}

/// Core ML takes no input of rank 0.
static Type withAnAxis(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 0 ? tensor.clone({1}) : type;
}

/// Changes a value's elements, and a scalar to [1] or back, to give it `type`.
static Value convert(OpBuilder &builder, Value value, Type type) {
  if (value.getType() == type)
    return value;
  Builder build(builder, value.getLoc());
  auto wanted = cast<RankedTensorType>(type);
  if (rankOf(value) > wanted.getRank())
    value =
        build.create<SqueezeOp>({{"x", value}, {"axes", build.integers({0})}});
  value = build.cast(value, wanted.getElementType());
  if (rankOf(value) < wanted.getRank())
    value = build.create<ExpandDimsOp>(
        {{"x", value}, {"axes", build.integers({0})}});
  return value;
}

static void copyConstant(Value value, OpBuilder &builder, IRMapping &copies) {
  if (copies.contains(value))
    return;
  for (Value operand : value.getDefiningOp()->getOperands())
    copyConstant(operand, builder, copies);
  builder.clone(*value.getDefiningOp(), copies);
}

LogicalResult buildSubgraph(func::FuncOp source, const Subgraph &subgraph,
                            ModuleOp program) {
  for (Operation &op : source.getOps())
    if (llvm::any_of(op.getResultTypes(), llvm::IsaPred<StateType>))
      return emitOpError(&op, "gives a state, so what reads and writes it "
                              "cannot be told; expected only inputs as states");
  FailureOr<FlexibleShapes> flexible =
      inferFlexibleShapes(source, subgraph.inputs);
  if (failed(flexible))
    return failure();
  OpBuilder builder = OpBuilder::atBlockEnd(program.getBody());
  auto function =
      func::FuncOp::create(builder, source.getLoc(), source.getName(),
                           builder.getFunctionType({}, {}));
  function->setDiscardableAttrs(source->getDiscardableAttrDictionary());
  Block *body = function.addEntryBlock();
  builder.setInsertionPointToEnd(body);

  IRMapping copies;
  for (const auto &[value, name] : subgraph.inputs) {
    Value input = body->addArgument(withAnAxis(carrierOf(value, source)),
                                    sourceLoc(value.getLoc()));
    copies.map(value, convert(builder, input, value.getType()));
  }
  const IRMapping inputs = copies;
  for (Operation *op : subgraph.ops) {
    for (Value value : valuesUsedBy(op))
      copyConstant(value, builder, copies);
    builder.clone(*op, copies);
    // An op may be needed for one result while another is an input.
    for (Value result : op->getResults())
      if (inputs.contains(result))
        copies.map(result, inputs.lookup(result));
  }
  SmallVector<Value> results;
  for (const auto &[value, name] : subgraph.outputs) {
    copyConstant(value, builder, copies);
    results.push_back(
        convert(builder, copies.lookup(value), carrierOf(value, source)));
  }
  for (const auto &[value, name] : subgraph.links)
    results.push_back(convert(builder, copies.lookup(value),
                              withAnAxis(carrierOf(value, source))));
  func::ReturnOp::create(builder, source.front().getTerminator()->getLoc(),
                         results);

  updateResultTypes(function);
  for (auto [index, input] : llvm::enumerate(subgraph.inputs))
    function.setArgAttr(index, nameAttrName, builder.getStringAttr(input.name));
  for (auto [index, output] : llvm::enumerate(
           llvm::concat<const NamedValue>(subgraph.outputs, subgraph.links)))
    function.setResultAttr(index, nameAttrName,
                           builder.getStringAttr(output.name));
  setFlexibleShapes(function, *flexible);
  return success();
}

LogicalResult raiseIfInputless(ModuleOp program) {
  for (auto function : program.getOps<func::FuncOp>())
    if (function.getNumArguments() == 0)
      return requireIos18(program, "a model with no input");
  return success();
}

} // namespace mil
