//===- Graph.cpp - An ONNX graph while it is being built ------------------===//

#include "lib/onnx/Graph.h"

#include "lib/onnx/Writer.h"

#include <fmt/ranges.h>

using namespace mlir;

namespace mil::onnx {

/// Constants up to this many elements are compared, cast and folded here.
constexpr int64_t longestShort = 16;

Graph::Graph() : scopes{{&main}} {}

Wire Graph::named(DType type, StringRef role) {
  names.push_back({fmt::format("{}/{}", stem, role.str())});
  return {this, static_cast<int>(names.size()) - 1, type};
}

Wire Graph::fresh(DType type) { return named(type, "input"); }

Wires Graph::addUnique(StringRef kind, ArrayRef<Wire> inputs,
                       ArrayRef<DType> types, Settings settings) {
  Node node{.kind = kind.str(), .settings = settings.vec()};
  for (Wire input : inputs)
    node.inputs.push_back(input.id);
  while (!node.inputs.empty() && node.inputs.back() < 0)
    node.inputs.pop_back();
  Wires outputs;
  for (DType type : types)
    node.outputs.push_back(outputs.emplace_back(named(type, kind)).id);
  scopes.back().body->nodes.push_back(std::move(node));
  return outputs;
}

Wire Graph::add(StringRef kind, ArrayRef<Wire> inputs, DType type,
                Settings settings) {
  std::string key = kind.str();
  for (Wire input : inputs)
    key += fmt::format(" {}", input.id);
  for (const Setting &setting : settings)
    std::visit(
        [&]<typename T>(const T &value) {
          if constexpr (std::is_same_v<T, std::shared_ptr<Body>>)
            key += fmt::format(" {}", fmt::ptr(value.get()));
          else
            key += fmt::format(" {}={}", setting.name, value);
        },
        setting.value);
  for (const Scope &scope : scopes)
    if (Wire equal = scope.nodes.lookup(key))
      return equal;
  return scopes.back().nodes[key] = addUnique(kind, inputs, type, settings)[0];
}

Wire Graph::concat(ArrayRef<Wire> parts, int64_t axis) {
  if (parts.size() == 1)
    return parts.front();
  Shape elements;
  for (Wire part : parts) {
    const Tensor *value = valueOf(part);
    if (!value || value->rank() != 1 || part.type != DType::Int64)
      return add("Concat", parts, part.type, {{"axis", axis}});
    llvm::append_range(elements, value->toInts());
  }
  return ints(elements);
}

Wire Graph::constant(const Tensor &tensor) {
  auto define = [&] {
    Wire wire = named(tensor.dtype(), "const");
    initializers[wire.id] = {tensor.dtype(), tensor.shape(),
                             [tensor] { return FailureOr<Tensor>(tensor); }};
    return wire;
  };
  if (tensor.size() > longestShort || tensor.dtype() == DType::String)
    return define();
  std::string key = tensor.typeName();
  key.append(reinterpret_cast<const char *>(tensor.bytes()), tensor.byteSize());
  Wire &wire = constants[key];
  if (!wire) {
    wire = define();
    shortValues[wire.id] = tensor;
  }
  return wire;
}

Wire Graph::stored(const void *origin, Initializer initializer,
                   bool isTransposed) {
  if (elementCount(initializer.shape) <= longestShort)
    if (FailureOr<Tensor> tensor = initializer.read(); succeeded(tensor))
      return constant(*tensor);
  Wire &wire =
      constants[fmt::format("{} {} {} {}", origin, nameOf(initializer.type),
                            initializer.shape, isTransposed)];
  if (!wire) {
    wire = named(initializer.type, "const");
    initializers[wire.id] = std::move(initializer);
  }
  return wire;
}

Wire Graph::scalar(double value, DType type) {
  return constant(Tensor::fromFloats(type, {}, {value}));
}

Wire Graph::ints(Ints values) {
  return constant(Tensor::fromInts(DType::Int64, {std::ssize(values)}, values));
}

const Tensor *Graph::valueOf(Wire wire) const {
  auto found = wire ? shortValues.find(wire.id) : shortValues.end();
  return found == shortValues.end() ? nullptr : &found->second;
}

std::shared_ptr<Body> Graph::nest(std::vector<Port> inputs,
                                  function_ref<std::vector<Port>()> build) {
  auto body = std::make_shared<Body>(Body{.inputs = std::move(inputs)});
  scopes.push_back({body.get()});
  body->outputs = build();
  // Each output must come from a node of its own, inside the body.
  for (Port &port : body->outputs)
    port.wire = addUnique("Identity", port.wire, port.wire.type)[0];
  scopes.pop_back();
  return body;
}

Wires Graph::loop(Wire trips, Wire condition, ArrayRef<Port> variables,
                  function_ref<std::vector<Port>(Wire, ArrayRef<Wire>)> step) {
  Port trip{fresh(DType::Int64), std::vector<Dimension>()};
  Port goesOn{fresh(DType::Bool), std::vector<Dimension>()};
  std::vector<Port> ports = {trip, goesOn};
  Wires inner, inputs = {trips ? trips.reshape({}) : trips,
                         condition ? condition : scalar(1, DType::Bool)};
  for (Port port : variables) {
    inputs.push_back(port.wire);
    port.wire = inner.emplace_back(fresh(port.wire.type));
    ports.push_back(std::move(port));
  }
  std::shared_ptr<Body> body = nest(ports, [&] {
    std::vector<Port> next = step(trip.wire, inner);
    if (!condition)
      next.insert(next.begin(), goesOn);
    return next;
  });
  SmallVector<DType> types;
  for (const Port &port : llvm::drop_begin(body->outputs))
    types.push_back(port.wire.type);
  return addUnique("Loop", inputs, types, {{"body", body}});
}

void Graph::addInput(const Port &port, const Tensor &byDefault) {
  names[port.wire.id] = {port.name, Name::Interface};
  main.inputs.push_back(port);
  if (byDefault)
    initializers[port.wire.id] = {
        byDefault.dtype(), byDefault.shape(),
        [byDefault] { return FailureOr<Tensor>(byDefault); }};
}

void Graph::addOutput(Port port) {
  const Name &name = names[port.wire.id];
  if (name.claim == Name::Interface ? name.text != port.name
                                    : initializers.contains(port.wire.id))
    port.wire = addUnique("Identity", port.wire, port.wire.type)[0];
  names[port.wire.id] = {port.name, Name::Interface};
  main.outputs.push_back(std::move(port));
}

void Graph::suggestName(Wire wire, StringRef name) {
  if (!name.empty() && names[wire.id].claim == Name::Derived)
    names[wire.id] = {name.str(), Name::Suggested};
}

//===----------------------------------------------------------------------===//
// Wires
//===----------------------------------------------------------------------===//

Wire Wire::apply(StringRef kind, ArrayRef<Wire> others,
                 Settings settings) const {
  Wires inputs = {*this};
  llvm::append_range(inputs, others);
  return graph->add(kind, inputs, type, settings);
}

std::optional<Shape> Wire::known() const {
  const Tensor *value = graph->valueOf(*this);
  return value && !isFloat(type) ? std::optional(value->toInts())
                                 : std::nullopt;
}

Wire Wire::to(DType target) const {
  if (!graph || type == target)
    return *this;
  if (const Tensor *value = graph->valueOf(*this))
    return graph->constant(value->cast(target));
  Wire result = graph->add("Cast", *this, target, {{"to", *codeOf(target)}});
  graph->casts.insert(result.id);
  return result;
}

Wire Wire::reshape(Ints shape) const {
  const Tensor *value = graph->valueOf(*this);
  if (value && llvm::all_of(shape, [](int64_t n) { return n > 0; }) &&
      elementCount(shape) == value->size())
    return graph->constant(value->reshaped(shape.vec()));
  return apply("Reshape", graph->ints(shape));
}

Wire Wire::reshapeTo(Wire shape) const {
  if (std::optional<Shape> fixed = shape.known();
      fixed && !llvm::is_contained(*fixed, 0))
    return reshape(*fixed);
  return apply("Reshape", shape, {{"allowzero", 1}});
}

Wire Wire::transpose(Ints permutation) const {
  if (llvm::is_sorted(permutation))
    return *this;
  if (Wire source = graph->transposes.lookup(id))
    return source;
  Wire result = apply("Transpose", {}, {{"perm", permutation}});
  if (permutation.size() == 2)
    graph->transposes[result.id] = *this;
  return result;
}

Wire Wire::unsqueeze(Ints axes) const {
  return axes.empty() ? *this : apply("Unsqueeze", graph->ints(axes));
}

Wire Wire::squeeze(Ints axes) const {
  return axes.empty() ? *this : apply("Squeeze", graph->ints(axes));
}

Wire Wire::gather(Wire indices, int64_t axis) const {
  return apply("Gather", indices, {{"axis", axis}});
}

Wire Wire::slice(int64_t axis, Wire begin, Wire end, int64_t stride) const {
  return apply("Slice", {begin, end, graph->ints(axis), graph->ints(stride)});
}

Wire Wire::reverse(int64_t axis) const {
  return slice(axis, graph->ints(-1), graph->ints(INT64_MIN), -1);
}

Wire Wire::pad(ArrayRef<Wire> amounts, double value) const {
  if (llvm::all_of(amounts, [](Wire n) { return n.known() == Shape{0}; }))
    return *this;
  return apply("Pad", {graph->concat(amounts), graph->scalar(value, type)});
}

Wire Wire::shape() const { return graph->add("Shape", *this, DType::Int64); }

Wire Wire::extent(int64_t axis) const {
  return graph->add("Shape", *this, DType::Int64,
                    {{"start", axis}, {"end", axis + 1}});
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// Of two operands, at least one is a wire.
static std::pair<Wire, Wire> typed(const Operand &x, const Operand &y) {
  Wire either = x.wire ? x.wire : y.wire;
  auto make = [&](const Operand &operand) {
    return operand.wire ? operand.wire
                        : either.graph->scalar(operand.number, either.type);
  };
  return {make(x), make(y)};
}

/// The value of an int64 constant of one element. Sums and products of those
/// that are given cannot overflow.
static std::optional<int64_t> foldable(Wire wire) {
  const Tensor *value = wire.graph->valueOf(wire);
  if (!value || wire.type != DType::Int64 || value->size() != 1 ||
      !llvm::isInt<32>(value->getInt(0)))
    return std::nullopt;
  return value->getInt(0);
}

/// `fold` is null where it must not be called. A number `y` that is `neutral`
/// changes nothing.
static Wire combine(StringRef kind, const Operand &x, const Operand &y,
                    int64_t (*fold)(int64_t, int64_t),
                    std::optional<double> neutral = std::nullopt) {
  if (!y.wire && y.number == neutral)
    return x.wire;
  auto [left, right] = typed(x, y);
  Graph &graph = *left.graph;
  DType type = kind == "Less" || kind == "Equal" ? DType::Bool : left.type;
  std::optional<int64_t> a = foldable(left), b = foldable(right);
  if (!a || !b)
    return graph.add(kind, {left, right}, type);
  Shape shape(
      std::max(graph.valueOf(left)->rank(), graph.valueOf(right)->rank()), 1);
  return graph.constant(Tensor::fromInts(type, shape, {fold(*a, *b)}));
}

Wire operator+(Operand x, Operand y) {
  return combine("Add", x, y, [](int64_t a, int64_t b) { return a + b; }, 0);
}

Wire operator-(Operand x, Operand y) {
  return combine("Sub", x, y, [](int64_t a, int64_t b) { return a - b; }, 0);
}

Wire operator*(Operand x, Operand y) {
  return combine("Mul", x, y, [](int64_t a, int64_t b) { return a * b; }, 1);
}

Wire operator/(Operand x, Operand y) {
  return combine(
      "Div", x, y, [](int64_t a, int64_t b) { return b ? a / b : 0; }, 1);
}

Wire operator%(Operand x, Operand y) {
  return combine("Mod", x, y,
                 [](int64_t a, int64_t b) { return b ? (a % b + b) % b : 0; });
}

Wire minimum(Operand x, Operand y) {
  return combine("Min", x, y,
                 [](int64_t a, int64_t b) { return std::min(a, b); });
}

Wire maximum(Operand x, Operand y) {
  return combine("Max", x, y,
                 [](int64_t a, int64_t b) { return std::max(a, b); });
}

Wire less(Operand x, Operand y) {
  return combine("Less", x, y,
                 [](int64_t a, int64_t b) -> int64_t { return a < b; });
}

Wire equal(Operand x, Operand y) {
  return combine("Equal", x, y,
                 [](int64_t a, int64_t b) -> int64_t { return a == b; });
}

Wire where(Wire condition, Operand a, Operand b) {
  auto [first, second] = typed(a, b);
  if (std::optional<Shape> known = condition.known();
      known && known->size() == 1)
    return known->front() ? first : second;
  return condition.graph->add("Where", {condition, first, second}, first.type);
}

Wire iota(Wire count) {
  Graph &graph = *count.graph;
  return graph.scalar(0, DType::Int64)
      .apply("Range", {count.reshape({}), graph.scalar(1, DType::Int64)});
}

std::vector<Dimension> dimensionsOf(Ints shape) {
  std::vector<Dimension> dimensions;
  for (int64_t extent : shape)
    dimensions.push_back({std::max<int64_t>(extent, -1)});
  return dimensions;
}

Shape movingAxis(int64_t rank, int64_t from, int64_t to) {
  Shape order;
  llvm::append_range(order, llvm::seq(rank));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return order;
}

} // namespace mil::onnx
