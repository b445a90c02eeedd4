//===- PrintGraph.cpp - Draws a program for Graphviz ----------------------===//

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Notices.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "mlir/Pass/Pass.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace mil {

#define GEN_PASS_DECL_PRINTGRAPHPASS
#define GEN_PASS_DEF_PRINTGRAPHPASS
#include "passes/analysis/PrintGraph.h.inc"

namespace {

/// An op, an argument of a block, or an output of a function.
struct Node {
  std::vector<std::string> lines;
  StringRef style;
  SmallVector<unsigned> neighbours;
  bool isShown = true;
};

struct Edge {
  unsigned from, to;
  StringRef label;
};

/// A function or a nested block.
struct Frame {
  std::string title;
  SmallVector<unsigned> nodes;
  std::vector<Frame> frames;
};

class Graph {
public:
  void addFunction(func::FuncOp function);
  /// Gives false if no value has the name.
  bool keepNear(StringRef name, unsigned radius);
  void print(raw_ostream &stream) const;

private:
  unsigned addNode(Frame &frame, std::vector<std::string> lines,
                   StringRef style);
  void addEdge(Value from, unsigned to, StringRef label = "");
  void addOp(Frame &frame, Operation *op);
  /// What the block yields goes to `owner`.
  Frame addBlock(Block &block, std::string title,
                 std::optional<unsigned> owner);
  void print(const Frame &frame, raw_ostream &stream, unsigned &count) const;

  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<Frame> functions;
  DenseMap<Value, unsigned> makers;
  /// The nodes that make or read a value of each name.
  llvm::StringMap<SmallVector<unsigned>> named;
};

} // namespace

constexpr StringLiteral opStyle = "";
constexpr StringLiteral portStyle =
    R"(, style="rounded,filled", fillcolor="#e3ecf7")";
constexpr StringLiteral centreStyle =
    R"(, style="filled,bold", fillcolor="#ffe9b3")";
constexpr StringLiteral borderStyle =
    R"(, style=dashed, color=gray50, fontcolor=gray40)";

/// Names come from the model, so nothing in them may end the string.
static std::string quote(ArrayRef<std::string> lines) {
  std::string text = "\"";
  for (const std::string &line : lines) {
    for (char c : line) {
      if (c == '"' || c == '\\')
        text += '\\';
      bool isControl = llvm::isASCII(c) && !llvm::isPrint(c);
      text += c == '&' ? "&amp;" : std::string(1, isControl ? ' ' : c);
    }
    text += "\\l";
  }
  return text + '"';
}

/// The elements of a short constant, and else its type and how it is stored.
static std::string spellConstant(Value value) {
  constexpr int64_t longest = 8;
  Operation *op = value.getDefiningOp();
  if (!isa<ConstOp>(op))
    return fmt::format("{} from {}", spell(value.getType()), kindOf(op));
  auto dense = dyn_cast<DenseElementsAttr>(cast<ConstOp>(op).getVal());
  if (!dense || dense.size() > longest)
    return spell(value.getType());
  FailureOr<Tensor> tensor = readTensor(dense, op);
  if (failed(tensor))
    return spell(value.getType());
  std::vector<std::string> elements;
  for (int64_t i = 0; i < tensor->size(); ++i) {
    if (tensor->dtype() == DType::String)
      elements.push_back(
          fmt::format("\"{:.60}\"", tensor->as<std::string>()[i]));
    else if (tensor->dtype() == DType::Bool)
      elements.push_back(fmt::to_string(tensor->getInt(i) != 0));
    else if (isFloat(tensor->dtype()))
      elements.push_back(fmt::format("{:.5g}", tensor->getFloat(i)));
    else
      elements.push_back(fmt::to_string(tensor->getInt(i)));
  }
  return tensor->rank() == 0 ? elements[0]
                             : fmt::format("[{}]", fmt::join(elements, ", "));
}

static std::string declare(StringRef name, Type type) {
  return name.empty() ? spell(type) : fmt::format("{}: {}", name, spell(type));
}

unsigned Graph::addNode(Frame &frame, std::vector<std::string> lines,
                        StringRef style) {
  frame.nodes.push_back(nodes.size());
  nodes.push_back({std::move(lines), style});
  return frame.nodes.back();
}

void Graph::addEdge(Value from, unsigned to, StringRef label) {
  unsigned maker = makers.lookup(from);
  edges.push_back({maker, to, label});
  nodes[maker].neighbours.push_back(to);
  nodes[to].neighbours.push_back(maker);
}

void Graph::addOp(Frame &frame, Operation *op) {
  unsigned line = sourceLine(op->getLoc());
  unsigned node = addNode(frame,
                          {line ? fmt::format("{}  (line {})", kindOf(op), line)
                                : kindOf(op).str()},
                          opStyle);
  for (Value result : op->getResults()) {
    nodes[node].lines.push_back(declare(nameOf(result), result.getType()));
    makers[result] = node;
    named[nameOf(result)].push_back(node);
  }
  bool hasSeveral =
      llvm::count_if(op->getOperands(), std::not_fn(isConstant)) > 1;
  auto arguments = isa<MILOp, OpaqueOp>(op)
                       ? getArguments(op)
                       : SmallVector<Argument>{{"", op->getOperands()}};
  for (const Argument &argument : arguments) {
    for (Value value : argument.values) {
      if (!isConstant(value)) {
        addEdge(value, node, hasSeveral ? argument.name : "");
        continue;
      }
      nodes[node].lines.push_back(
          fmt::format("  {} = {}", argument.name, spellConstant(value)));
      named[nameOf(value)].push_back(node);
    }
  }
  for (auto [index, region] : llvm::enumerate(op->getRegions())) {
    StringRef role = isa<CondOp>(op)        ? (index ? "if false" : "if true")
                     : isa<WhileLoopOp>(op) ? (index ? "body" : "condition")
                                            : "block";
    for (Block &block : region)
      frame.frames.push_back(
          addBlock(block, fmt::format("{}: {}", describe(op), role), node));
  }
}

Frame Graph::addBlock(Block &block, std::string title,
                      std::optional<unsigned> owner) {
  Frame frame{std::move(title)};
  auto function = dyn_cast<func::FuncOp>(block.getParentOp());
  for (BlockArgument argument : block.getArguments()) {
    std::string name = function ? inputName(function, argument.getArgNumber())
                                : nameOf(argument).str();
    makers[argument] =
        addNode(frame, {declare(name, argument.getType())}, portStyle);
    named[name].push_back(makers[argument]);
  }
  for (Operation &op : block.without_terminator())
    if (op.getNumResults() == 0 || !isConstant(op.getResult(0)))
      addOp(frame, &op);

  for (auto [index, value] :
       llvm::enumerate(block.getTerminator()->getOperands())) {
    unsigned node = owner.value_or(nodes.size());
    if (function) {
      addNode(frame, {"output " + outputName(function, index)}, portStyle);
      named[outputName(function, index)].push_back(node);
    }
    if (isConstant(value))
      nodes[node].lines.push_back("  gives " + spellConstant(value));
    else
      addEdge(value, node, function ? "" : "yields");
  }
  return frame;
}

void Graph::addFunction(func::FuncOp function) {
  for (Block &block : function.getBody())
    functions.push_back(
        addBlock(block, "function " + function.getName().str(), std::nullopt));
}

bool Graph::keepNear(StringRef name, unsigned radius) {
  DenseMap<unsigned, unsigned> distances;
  llvm::SetVector<unsigned> reached;
  reached.insert_range(named.lookup(name));
  for (size_t i = 0; i < reached.size(); ++i) {
    unsigned node = reached[i], distance = distances.lookup(node);
    if (distance == 0)
      nodes[node].style = centreStyle;
    if (distance > radius) {
      nodes[node].style = borderStyle;
      nodes[node].lines.resize(std::min<size_t>(nodes[node].lines.size(), 2));
      continue;
    }
    for (unsigned next : nodes[node].neighbours)
      if (reached.insert(next))
        distances[next] = distance + 1;
  }
  for (auto [index, node] : llvm::enumerate(nodes))
    node.isShown = reached.contains(index);
  return !reached.empty();
}

void Graph::print(const Frame &frame, raw_ostream &stream,
                  unsigned &count) const {
  stream << fmt::format("subgraph cluster{} {{\n  label={}\n", count++,
                        quote(frame.title));
  for (unsigned node : frame.nodes)
    if (nodes[node].isShown)
      stream << fmt::format("  n{} [label={}{}]\n", node,
                            quote(nodes[node].lines), nodes[node].style);
  for (const Frame &inner : frame.frames)
    print(inner, stream, count);
  stream << "}\n";
}

void Graph::print(raw_ostream &stream) const {
  stream << "digraph mil {\n"
            "graph [fontname=Helvetica, labeljust=l, color=gray70]\n"
            "node [shape=box, fontname=Helvetica, fontsize=11]\n"
            "edge [fontname=Helvetica, fontsize=10]\n";
  unsigned count = 0;
  for (const Frame &function : functions)
    print(function, stream, count);
  for (const Edge &edge : edges)
    if (nodes[edge.from].isShown && nodes[edge.to].isShown)
      stream << fmt::format(
          "n{} -> n{}{}\n", edge.from, edge.to,
          edge.label.empty()
              ? ""
              : fmt::format(" [label={}]", quote(" " + edge.label.str())));
  stream << "}\n";
}

namespace {

struct PrintGraph : impl::PrintGraphPassBase<PrintGraph> {
  using PrintGraphPassBase::PrintGraphPassBase;

  void runOnOperation() override {
    markAllAnalysesPreserved();
    Graph graph;
    SmallVector<StringRef> names;
    for (auto candidate : getOperation().getOps<func::FuncOp>()) {
      names.push_back(candidate.getName());
      if (function.empty() || candidate.getName() == function)
        graph.addFunction(candidate);
    }
    if (!function.empty() && !llvm::is_contained(names, function))
      return fail(fmt::format("there is no function '{}'; expected one of {}",
                              function.getValue(), fmt::join(names, ", ")));
    if (!around.empty() && !graph.keepNear(around, radius))
      return fail(fmt::format("no value is named '{}'", around.getValue()));
    graph.print(*Notices::of(&getContext()).reports);
  }

  void fail(const std::string &message) {
    emitError(UnknownLoc::get(&getContext()), "--mil-print-graph: " + message);
    signalPassFailure();
  }
};

} // namespace
} // namespace mil
