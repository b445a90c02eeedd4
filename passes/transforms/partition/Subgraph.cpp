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
#include "passes/numerics/Probe.h"
#include "passes/transforms/FixShapes.h"
#include "passes/transforms/FoldConstants.h"
#include "passes/transforms/RaiseOpset.h"
#include "passes/transforms/Rewriting.h"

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

/// The type in which `value` passes between models.
static Type carrierOf(Value value, func::FuncOp source) {
  if (isa<BlockArgument>(value) || !canCrossModels(value) ||
      llvm::is_contained(source.front().getTerminator()->getOperands(), value))
    return value.getType();
  mlir::Builder builder(value.getContext());
  RankedTensorType type = tensorTypeOf(value);
  if (!isa<FloatType>(type.getElementType()))
    return type.clone(builder.getI32Type());
  return opsetOf(source) < Opset::ios16 ? type.clone(builder.getF32Type())
                                        : type;
}

/// The default shapes of the flexible inputs, then each enumerated set of them
/// or else one bound of their ranges, if they all have such.
static std::vector<InputShapes> sampleShapes(const FlexibleShapes &flexible,
                                             int64_t ExtentRange::*bound) {
  std::vector<InputShapes> samples(1);
  size_t count = 1;
  for (const auto &[name, shapes] : flexible) {
    samples.front()[name] = shapes.usual;
    count = std::max(count, shapes.enumerated.size());
  }
  for (size_t index : llvm::seq(count)) {
    InputShapes &sample = samples.emplace_back();
    for (const auto &[name, shapes] : flexible) {
      Shape shape;
      for (ExtentRange range : shapes.ranges)
        shape.push_back(range.*bound);
      if (!shapes.enumerated.empty())
        shape = shapes.enumerated[index % shapes.enumerated.size()];
      if (llvm::all_of(shape, [](int64_t extent) { return extent >= 0; }))
        sample[name] = shape;
    }
  }
  return samples;
}

/// `samples` holds an input's shape at each of `sampleShapes`, with the extents
/// that stay unknown there.
static Shapes shapesFrom(ArrayRef<int64_t> declared, ArrayRef<Shape> samples,
                         bool enumerates) {
  Shapes shapes{samples.front()};
  llvm::replace(shapes.usual, ShapedType::kDynamic, int64_t{1});
  if (enumerates) {
    shapes.enumerated = samples.drop_front();
    return shapes;
  }
  for (auto [axis, extent] : llvm::enumerate(declared)) {
    SmallVector<int64_t> seen = llvm::map_to_vector(
        samples, [&](const Shape &shape) { return shape[axis]; });
    if (ShapedType::isStatic(extent))
      shapes.ranges.push_back({extent, extent});
    else
      shapes.ranges.push_back(
          {0, ShapedType::isStaticShape(seen) ? *llvm::max_element(seen) : -1});
  }
  return shapes;
}

/// The shapes of `values` when the function's inputs have `shapes`.
static FailureOr<SmallVector<Shape>> shapesAt(func::FuncOp source,
                                              ArrayRef<Value> values,
                                              const InputShapes &shapes) {
  Probe probe(source, values);
  if (failed(setInputShapes(probe.function(), shapes)) ||
      failed(foldConstants(probe.function())))
    return failure();
  return llvm::map_to_vector(probe.function().getResultTypes(), [](Type type) {
    return Shape(cast<RankedTensorType>(type).getShape());
  });
}

/// Adds the shapes at the inputs' lower bounds, since an extent may shrink as
/// they grow, as padding to a fixed length does. A model need not work there.
static void addLowerBounds(func::FuncOp source, ArrayRef<Value> values,
                           const FlexibleShapes &listed,
                           MutableArrayRef<SmallVector<Shape>> samples) {
  ScopedDiagnosticHandler quiet(source.getContext(),
                                [](Diagnostic &) { return success(); });
  FailureOr<SmallVector<Shape>> found = shapesAt(
      source, values, sampleShapes(listed, &ExtentRange::lower).back());
  if (succeeded(found))
    for (auto [shape, own] : llvm::zip(*found, samples))
      if (ShapedType::isStaticShape(shape))
        own.push_back(shape);
}

/// Finds what shapes the subgraph's inputs take by fixing those of the source.
static FailureOr<FlexibleShapes>
inferFlexibleShapes(func::FuncOp source, ArrayRef<NamedValue> inputs) {
  SmallVector<NamedValue> dynamic =
      llvm::filter_to_vector(inputs, [](const NamedValue &input) {
        auto type = dyn_cast<RankedTensorType>(input.value.getType());
        return type && !type.hasStaticShape();
      });
  FlexibleShapes listed = getFlexibleShapes(source), inferred;
  if (dynamic.empty() || listed.empty())
    return inferred;

  bool enumerates = llvm::all_of(listed, [](const auto &entry) {
    return !entry.second.enumerated.empty();
  });
  SmallVector<SmallVector<Shape>> samples(dynamic.size());
  SmallVector<Value> values = llvm::map_to_vector(
      dynamic, [](const NamedValue &input) { return input.value; });
  bool hasRanges = !enumerates;
  for (const InputShapes &shapes : sampleShapes(listed, &ExtentRange::upper)) {
    FailureOr<SmallVector<Shape>> found = shapesAt(source, values, shapes);
    if (failed(found))
      return failure();
    for (auto [shape, own] : llvm::zip(*found, samples)) {
      own.push_back(shape);
      enumerates &= ShapedType::isStaticShape(shape);
    }
  }
  if (hasRanges)
    addLowerBounds(source, values, listed, samples);
  for (auto [input, own] : llvm::zip(dynamic, samples)) {
    bool keepsRanges = isa<BlockArgument>(input.value) &&
                       listed.contains(input.name) &&
                       !listed[input.name].ranges.empty();
    inferred[input.name] =
        keepsRanges ? listed[input.name]
                    : shapesFrom(shapeOf(input.value), own, enumerates);
  }
  return inferred;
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
  auto convert = [&](Value value, Type type) {
    return value.getType() == type
               ? value
               : Builder(builder, value.getLoc())
                     .cast(value, getElementTypeOrSelf(type));
  };

  IRMapping copies;
  for (const auto &[value, name] : subgraph.inputs)
    copies.map(value, convert(body->addArgument(carrierOf(value, source),
                                                sourceLoc(value.getLoc())),
                              value.getType()));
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
    results.push_back(convert(copies.lookup(value), carrierOf(value, source)));
  }
  func::ReturnOp::create(builder, source.front().getTerminator()->getLoc(),
                         results);

  updateResultTypes(function);
  for (auto [index, input] : llvm::enumerate(subgraph.inputs))
    function.setArgAttr(index, nameAttrName, builder.getStringAttr(input.name));
  for (auto [index, output] : llvm::enumerate(subgraph.outputs))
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
