//===- Translator.cpp - From a function's ops to ONNX nodes ---------------===//

#include "lib/onnx/Translator.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/DeadOps.h"
#include "dialect/Names.h"
#include "lib/decompose/Decompose.h"
#include "lib/onnx/Writer.h"
#include "lib/reference/Evaluator.h"

using namespace mlir;

namespace mil::onnx {

/// Its `translate` is null unless ONNX has nodes for this very op.
static Translation translationOf(Operation *op) {
  static const Table table = [] {
    Table all;
    for (auto add :
         {addControlFlow, addElementwise, addIndexing, addLayers, addLayouts,
          addRanking, addSlicing, addWeights, addWindows})
      add(all);
    return all;
  }();
  Translation found = isa<MILOp>(op) ? table.lookup(kindOf(op)) : Translation();
  return !found.fits || found.fits(Parameters(op)) ? found : Translation();
}

std::optional<DType> wireTypeOf(Type type) {
  if (auto list = dyn_cast<ListType>(type))
    type = list.getElementType();
  // The probabilities of a classifier, which it computes in fp32.
  if (isa<DictType>(type))
    return DType::Fp32;
  std::optional<DType> element =
      isa<RankedTensorType, StateType>(type) ? toDType(type) : std::nullopt;
  // Few ops take integers narrower than a byte.
  if (element && isInteger(*element) && bitWidth(*element) < 8)
    return isSignedInteger(*element) ? DType::Int8 : DType::UInt8;
  return element && codeOf(*element) ? element : std::nullopt;
}

void unify(MutableArrayRef<Wire> wires) {
  if (llvm::any_of(wires, [](Wire wire) { return wire.type == DType::Fp32; }))
    for (Wire &wire : wires)
      wire = wire.to(DType::Fp32);
}

void Translator::refuse(Operation *op, const std::string &reason) {
  emitOpError(op, "has no form in ONNX: " + reason);
  hasFailed = true;
}

/// Decodes the axes, flags and scalars that are compressed constants, and
/// reports each op that no translation could read.
static LogicalResult makeReadable(func::FuncOp function) {
  bool isReadable = true;
  function.walk([&](Operation *op) {
    if (isa<OpaqueOp>(op)) {
      emitOpError(op, "has no form in ONNX: the op or one of its parameters "
                      "is unknown");
      isReadable = false;
    }
    while (OpOperand *operand = isReadable && isa<MILOp>(op)
                                    ? Parameters(op).findUnreadable()
                                    : nullptr) {
      FailureOr<Tensor> tensor = evaluateConstant(operand->get());
      if (!(isReadable = succeeded(tensor)))
        break;
      OpBuilder builder(op);
      operand->set(Builder(builder, op->getLoc())
                       .constant(toDenseAttr(op->getContext(), *tensor)));
    }
  });
  return success(isReadable);
}

FailureOr<Wires> Translator::translate(func::FuncOp function,
                                       ArrayRef<Wire> arguments, Graph &graph,
                                       const OnnxOptions &options) {
  removeDeadOps(function);
  if (failed(makeReadable(function)))
    return failure();
  llvm::DenseSet<Operation *> casts;
  function.walk([&](CastOp op) { casts.insert(op); });
  decompose(function,
            [](Operation *op) { return !translationOf(op).translate; });

  Translator translator(function, graph, options);
  translator.ownCasts = std::move(casts);
  Wires results = translator.translate(function.front(), arguments);
  if (translator.hasFailed)
    return failure();
  for (auto [result, type] : llvm::zip(results, function.getResultTypes()))
    result = result.to(*wireTypeOf(type));
  for (Value argument : function.getArguments())
    if (isa<StateType>(argument.getType()))
      results.push_back(translator.wireOf(argument));
  return results;
}

Wires Translator::translate(Block &block, ArrayRef<Wire> arguments) {
  std::string outerStem = graph.stem;
  for (auto [argument, wire] : llvm::zip(block.getArguments(), arguments)) {
    bind(argument, wire);
    graph.suggestName(wire, nameOf(argument));
  }
  for (Operation &op : block.without_terminator())
    if (!hasFailed && !isa<ConstOp>(op))
      translate(&op);
  graph.stem = outerStem;
  return llvm::map_to_vector<4>(block.getTerminator()->getOperands(),
                                [&](Value value) { return wireOf(value); });
}

static bool isEmptyTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() && tensor.getNumElements() == 0;
}

void Translator::translate(Operation *op) {
  for (Type type : op->getResultTypes())
    if (!wireTypeOf(type) || isa<StateType>(type))
      return refuse(op, "it gives " + spell(type));
  StringRef name = op->getNumResults() ? nameOf(op->getResult(0)) : "";
  graph.stem = name.empty() ? kindOf(op) : name;

  Wires results;
  if (op->getNumResults() != 0 && op->getNumRegions() == 0 &&
      llvm::all_of(op->getResultTypes(), isEmptyTensor)) {
    for (Value result : op->getResults())
      results.push_back(graph.constant(
          Tensor(*wireTypeOf(result.getType()), shapeOf(result).vec())));
  } else if (Translation found = translationOf(op); found.translate) {
    Site site(*this, op);
    results = found.translate(site).wires;
  } else {
    return refuse(op, "an operand is empty, or a parameter's length or type "
                      "is open");
  }
  for (auto [result, wire] : llvm::zip(op->getResults(), results)) {
    DType declared = *wireTypeOf(result.getType());
    if (wire.type != declared)
      wire = wire.to(widened(declared));
    bind(result, wire);
    graph.suggestName(wire, nameOf(result));
  }
}

Tensor Translator::read(ConstOp op) {
  if (hasFailed)
    return {};
  FailureOr<Tensor> tensor = readTensor(op);
  hasFailed = failed(tensor);
  return tensor.value_or(Tensor());
}

Wire Translator::constant(ConstOp op) {
  std::optional<DType> type = wireTypeOf(op.getType());
  if (!type || isa<DictType>(op.getType())) {
    refuse(op, "it gives " + spell(op.getType()));
    return {};
  }
  if (auto list = dyn_cast<AggregateAttr>(op.getVal())) {
    DType held = widened(*type);
    Wires elements;
    for (Attribute element : list.getElements()) {
      FailureOr<Tensor> tensor = readTensor(cast<TypedAttr>(element), op);
      if (failed(tensor))
        return {};
      elements.push_back(graph.constant(*tensor).to(held));
    }
    return elements.empty() ? graph.add("SequenceEmpty", {}, held,
                                        {{"dtype", *codeOf(held)}})
                            : graph.add("SequenceConstruct", elements, held);
  }
  Tensor tensor = read(op);
  if (!tensor)
    return {};
  Wire wire = graph.stored(op.getVal().getAsOpaquePointer(),
                           {*type, tensor.shape(), [tensor, type] {
                              return FailureOr<Tensor>(tensor.cast(*type));
                            }});
  // Short constants are shared among all who use the same numbers.
  if (!graph.valueOf(wire))
    graph.suggestName(wire, nameOf(op.getResult()));
  return wire;
}

Wire Translator::wireOf(Value value) {
  auto op = value.getDefiningOp<ConstOp>();
  if (Wire wire = op ? constant(op) : wires.lookup(value))
    return wire;
  // The error has been reported. The op at hand still needs a wire to finish.
  hasFailed = true;
  return graph.fresh(DType::Fp32);
}

DType Site::arithmetic() const {
  DType type = DType::Int32;
  for (OpOperand &operand : op->getOpOperands())
    if (std::optional<DType> own = toDType(operand.get().getType());
        getParam(operand).kind == ParamKind::Tensor && own && isFloat(*own) &&
        type != DType::Fp32)
      type = *own;
  return translator.widened(type);
}

Wire Site::extent(StringRef name, int64_t axis) {
  int64_t declared = shape(name)[axis];
  return isKnown(declared) ? graph.ints(declared) : (*this)[name].extent(axis);
}

Wire Site::extents(StringRef name, int64_t begin, int64_t end) {
  Wires each;
  for (int64_t axis : llvm::seq(begin, end))
    each.push_back(extent(name, axis));
  return graph.concat(each);
}

Wire Site::element(StringRef name, int64_t index) {
  if (std::optional<Extents> partial = matchPartialInts(value(name));
      partial && index < std::ssize(*partial) && isKnown((*partial)[index]))
    return graph.ints((*partial)[index]);
  return (*this)[name].to(DType::Int64).gather(graph.ints(index));
}

} // namespace mil::onnx
