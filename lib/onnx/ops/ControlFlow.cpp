//===- ControlFlow.cpp - Branches, loops, state and lists -----------------===//
//
// A state that a block writes is one more result of its branch or loop. A list
// is a sequence, whose unwritten elements are zeros.
//
//===----------------------------------------------------------------------===//

#include "lib/onnx/Translator.h"
#include "lib/onnx/Writer.h"

using namespace mlir;

namespace mil::onnx {

static SmallVector<Value> statesWrittenIn(Operation *op) {
  llvm::SetVector<Value> states;
  op->walk([&](WriteStateOp write) { states.insert(write.getInput()); });
  return llvm::to_vector(states);
}

/// The ports through which `wires` pass as values of `types`, and after them
/// those of the states.
static std::vector<Port> portsOf(Translator &translator, ArrayRef<Wire> wires,
                                 TypeRange types, ArrayRef<Value> states) {
  std::vector<Port> ports;
  for (auto [wire, type] : llvm::zip(wires, types))
    ports.push_back({.wire = wire.to(translator.widened(*wireTypeOf(type))),
                     .isSequence = isa<ListType>(type)});
  for (Value state : states)
    ports.push_back({translator.wireOf(state)});
  return ports;
}

/// Takes the states' values from the end of `wires`, and gives the rest.
static Wires bindStates(Translator &translator, ArrayRef<Value> states,
                        ArrayRef<Wire> wires) {
  for (auto [state, wire] : llvm::zip(states, wires.take_back(states.size())))
    translator.bind(state, wire);
  return Wires(wires.drop_back(states.size()));
}

static Results cond(Site &s) {
  Translator &translator = s.translator;
  SmallVector<Value> states = statesWrittenIn(s.op);
  Wires before = llvm::map_to_vector<4>(
      states, [&](Value state) { return translator.wireOf(state); });
  SmallVector<std::shared_ptr<Body>> branches;
  for (Region &region : s.op->getRegions())
    branches.push_back(s.graph.nest({}, [&] {
      bindStates(translator, states, before);
      return portsOf(translator, translator.translate(region.front(), {}),
                     s.op->getResultTypes(), states);
    }));
  SmallVector<DType> types;
  for (const Port &port : branches[0]->outputs)
    types.push_back(port.wire.type);
  if (types.empty())
    return {};
  return bindStates(translator, states,
                    s.graph.addUnique("If", s["pred"], types,
                                      {{"then_branch", branches[0]},
                                       {"else_branch", branches[1]}}));
}

/// `Loop` is given its first condition, and its body computes the next.
static Results whileLoop(Site &s) {
  Translator &translator = s.translator;
  auto op = cast<WhileLoopOp>(s.op);
  SmallVector<Value> states = statesWrittenIn(op);
  auto test = [&](ArrayRef<Wire> variables) {
    Block &block = op.getCondRegion().front();
    Wire flag = translator.translate(block, variables).front();
    return rankOf(block.getTerminator()->getOperand(0)) ? flag.reshape({})
                                                        : flag;
  };
  Wires initial;
  for (Value value : op.getLoopVars())
    initial.push_back(translator.wireOf(value));
  Wire first = test(initial);
  Block &body = op.getBodyRegion().front();
  std::vector<Port> ports =
      portsOf(translator, initial, op.getResultTypes(), states);
  for (auto [port, value] :
       llvm::zip(ports, llvm::concat<Value>(ValueRange(body.getArguments()),
                                            ValueRange(states))))
    if (isa<RankedTensorType, StateType>(value.getType()))
      port.shape = dimensionsOf(shapeOf(value));
  Wires last = s.graph.loop({}, first, ports, [&](Wire, ArrayRef<Wire> now) {
    Wires next =
        translator.translate(body, bindStates(translator, states, now));
    Port goesOn{test(next)};
    std::vector<Port> outputs =
        portsOf(translator, next, op.getResultTypes(), states);
    outputs.insert(outputs.begin(), goesOn);
    return outputs;
  });
  return bindStates(translator, states, last);
}

static Results readState(Site &s) {
  Wire value = s["input"];
  s.translator.stateRows.try_emplace(value.id);
  return value;
}

static Results writeState(Site &s) {
  Wire value = s["data"].to(s["input"].type);
  s.translator.bind(s.value("input"), value);
  return {};
}

//===----------------------------------------------------------------------===//
// Lists
//===----------------------------------------------------------------------===//

static RankedTensorType elementOf(Value list) {
  return dyn_cast<RankedTensorType>(
      cast<ListType>(list.getType()).getElementType());
}

static Wire lengthOf(Wire list) {
  return list.graph->add("SequenceLength", list, DType::Int64);
}

static Wire scalarIndex(Site &s, StringRef name) {
  return s[name].to(DType::Int64).reshape({});
}

/// `list` with so many more elements, if that is positive.
static Wire extended(Site &s, Wire list, Wire count) {
  Shape shape = elementOf(s.result()).getShape().vec();
  llvm::replace(shape, dynamicExtent, int64_t{0});
  Wire zeros =
      s.graph.scalar(0, list.type).apply("Expand", s.graph.ints(shape));
  return s.graph.loop(
      maximum(count, 0), {}, Port{.wire = list, .isSequence = true},
      [&](Wire, ArrayRef<Wire> now) {
        Wire longer = now[0].apply("SequenceInsert", zeros);
        return std::vector<Port>{{.wire = longer, .isSequence = true}};
      })[0];
}

static Wire written(Site &s, Wire list, Wire index, Wire element) {
  return extended(s, list, index + 1 - lengthOf(list))
      .apply("SequenceErase", index)
      .apply("SequenceInsert", {element.to(list.type), index});
}

static Results makeList(Site &s) {
  DType type = s.translator.widened(s.resultType());
  Wire empty =
      s.graph.add("SequenceEmpty", {}, type, {{"dtype", *codeOf(type)}});
  return extended(s, empty,
                  s.has("init_length") ? scalarIndex(s, "init_length")
                                       : s.graph.scalar(1, DType::Int64));
}

static Results gatherList(Site &s) {
  Wire list = s["ls"], indices = s["indices"].to(DType::Int64);
  auto shape = dimensionsOf(shapeOf(s.result()).drop_front());
  return s.graph.loop(
      s.extent("indices", 0), {}, {}, [&](Wire i, ArrayRef<Wire>) {
        return std::vector<Port>{
            {list.apply("SequenceAt", indices.gather(i)), shape}};
      });
}

static Results scatterList(Site &s) {
  Wire indices = s["indices"].to(DType::Int64), values = s["value"];
  return s.graph.loop(
      s.extent("indices", 0), {}, Port{.wire = s["ls"], .isSequence = true},
      [&](Wire i, ArrayRef<Wire> now) {
        Wire index = indices.gather(i);
        Wire list = written(s, now[0], index, values.gather(i));
        return std::vector<Port>{{.wire = list, .isSequence = true}};
      });
}

void addControlFlow(Table &table) {
  table["cond"] = {cond};
  table["list_gather"] = {gatherList};
  table["list_length"] = {[](Site &s) -> Results { return lengthOf(s["ls"]); }};
  table["list_read"] = {[](Site &s) -> Results {
    return s["ls"].apply("SequenceAt", scalarIndex(s, "index"));
  }};
  table["list_scatter"] = {scatterList};
  table["list_write"] = {[](Site &s) -> Results {
    return written(s, s["ls"], scalarIndex(s, "index"), s["value"]);
  }};
  table["make_list"] = {makeList};
  table["read_state"] = {readState};
  table["while_loop"] = {whileLoop};
  table["write_state"] = {writeState};
}

} // namespace mil::onnx
