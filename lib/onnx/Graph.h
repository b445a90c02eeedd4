//===- Graph.h - An ONNX graph while it is being built --------------------===//
//
// Equal nodes are made once, arithmetic on known extents is folded, and what no
// output needs is never written. So a translation may build a general form and
// leave it to the graph to drop what a fixed shape makes idle.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_ONNX_GRAPH_H
#define MIL_LIB_ONNX_GRAPH_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"
#include "llvm/ADT/StringMap.h"

#include <concepts>
#include <variant>

namespace mil::onnx {

class Graph;
struct Body;

using Ints = llvm::ArrayRef<int64_t>;

/// An attribute of a node.
struct Setting {
  template <std::integral T>
  Setting(const char *name, T integer)
      : name(name), value(static_cast<int64_t>(integer)) {}
  Setting(const char *name, double real)
      : name(name), value(static_cast<float>(real)) {}
  Setting(const char *name, llvm::StringRef text)
      : name(name), value(text.str()) {}
  Setting(const char *name, Ints integers)
      : name(name), value(integers.vec()) {}
  Setting(const char *name, llvm::ArrayRef<float> reals)
      : name(name), value(reals.vec()) {}
  Setting(const char *name, llvm::ArrayRef<std::string> texts)
      : name(name), value(texts.vec()) {}
  Setting(const char *name, std::shared_ptr<Body> body)
      : name(name), value(std::move(body)) {}

  const char *name;
  std::variant<int64_t, float, std::string, std::vector<int64_t>,
               std::vector<float>, std::vector<std::string>,
               std::shared_ptr<Body>>
      value;
};

using Settings = llvm::ArrayRef<Setting>;

/// A tensor or a sequence in the graph. A null one is an input left out.
struct Wire {
  Graph *graph = nullptr;
  int id = -1;
  DType type = DType::Fp32;

  explicit operator bool() const { return graph != nullptr; }

  /// A node that takes this and then `others`, and gives this element type.
  Wire apply(llvm::StringRef kind, llvm::ArrayRef<Wire> others = {},
             Settings settings = {}) const;
  /// The elements, if this is a short constant of integers.
  std::optional<Shape> known() const;

  // Those that would change nothing give this wire.
  Wire to(DType target) const;
  /// An extent of 0 copies that of the same axis.
  Wire reshape(Ints shape) const;
  /// An extent of 0 is one.
  Wire reshapeTo(Wire shape) const;
  Wire transpose(Ints permutation) const;
  Wire unsqueeze(Ints axes) const;
  Wire squeeze(Ints axes) const;
  Wire gather(Wire indices, int64_t axis = 0) const;
  /// The bounds are int64 vectors of one element.
  Wire slice(int64_t axis, Wire begin, Wire end, int64_t stride = 1) const;
  Wire reverse(int64_t axis) const;
  /// `amounts` has the borders before each axis, then those after each.
  Wire pad(llvm::ArrayRef<Wire> amounts, double value = 0) const;
  /// These two give int64 vectors.
  Wire shape() const;
  Wire extent(int64_t axis) const;
};

using Wires = llvm::SmallVector<Wire, 4>;

/// A wire, or a number that takes the element type of the wire beside it.
struct Operand {
  Operand(Wire wire) : wire(wire) {}
  Operand(double number) : number(number) {}

  Wire wire;
  double number = 0;
};

Wire operator+(Operand x, Operand y);
Wire operator-(Operand x, Operand y);
Wire operator*(Operand x, Operand y);
/// Integers are truncated.
Wire operator/(Operand x, Operand y);
/// For integers, with the sign of `y`.
Wire operator%(Operand x, Operand y);
Wire minimum(Operand x, Operand y);
Wire maximum(Operand x, Operand y);
Wire less(Operand x, Operand y);
Wire equal(Operand x, Operand y);
/// `a` and `b` have one shape if `condition` is a constant of one element.
Wire where(Wire condition, Operand a, Operand b);
/// The int64 vector from 0 up to `count`, which has one element.
Wire iota(Wire count);
/// The order that moves one of `rank` axes.
Shape movingAxis(int64_t rank, int64_t from, int64_t to);

/// A number, a name, or neither.
struct Dimension {
  int64_t size = -1;
  std::string name;
};

/// Numbers for the extents that are fixed.
std::vector<Dimension> dimensionsOf(Ints shape);

/// An input or an output of a body.
struct Port {
  Wire wire;
  /// Of a tensor, or of a sequence's elements.
  std::optional<std::vector<Dimension>> shape;
  bool isSequence = false;
  /// The rest is for the model's own.
  std::string name;
  std::string summary;
  bool isImage = false;
};

struct Node {
  std::string kind;
  llvm::SmallVector<int, 3> inputs;
  llvm::SmallVector<int, 1> outputs;
  std::vector<Setting> settings;
};

/// The main graph, a branch or a loop's body.
struct Body {
  std::vector<Port> inputs;
  std::vector<Node> nodes;
  std::vector<Port> outputs;
};

/// A constant, or the default of an input.
struct Initializer {
  DType type;
  Shape shape;
  /// Called when the elements are written, so that one weight at a time is in
  /// memory.
  std::function<mlir::FailureOr<Tensor>()> read;
};

class Graph {
public:
  Graph();
  Graph(const Graph &) = delete;
  Graph &operator=(const Graph &) = delete;

  /// A wire that no node gives, for an input.
  Wire fresh(DType type);
  Wire add(llvm::StringRef kind, llvm::ArrayRef<Wire> inputs, DType type,
           Settings settings = {});
  /// A node that is never shared with an equal one.
  Wires addUnique(llvm::StringRef kind, llvm::ArrayRef<Wire> inputs,
                  llvm::ArrayRef<DType> types, Settings settings = {});
  Wire concat(llvm::ArrayRef<Wire> parts, int64_t axis = 0);

  Wire constant(const Tensor &tensor);
  /// Those with one `origin`, type, shape and order are stored once.
  Wire stored(const void *origin, Initializer initializer,
              bool isTransposed = false);
  Wire scalar(double value, DType type);
  /// An int64 vector.
  Wire ints(Ints values);
  /// Null unless `wire` is a short constant.
  const Tensor *valueOf(Wire wire) const;

  /// Nodes that `build` adds go into a new body. It gives the body's outputs.
  std::shared_ptr<Body> nest(std::vector<Port> inputs,
                             llvm::function_ref<std::vector<Port>()> build);

  /// A `Loop` of at most `trips`, while `condition` holds; either may be null.
  /// `step` takes the trip's number and the variables. It gives the next
  /// condition if there is one, the next variables, and then values to stack.
  /// The result is the last variables, and the stacks.
  Wires
  loop(Wire trips, Wire condition, llvm::ArrayRef<Port> variables,
       llvm::function_ref<std::vector<Port>(Wire, llvm::ArrayRef<Wire>)> step);

  /// An input with a default may be left out.
  void addInput(const Port &port, const Tensor &byDefault = {});
  void addOutput(Port port);
  /// Gives `wire` this name if it has none of its own, and the name is free.
  void suggestName(Wire wire, llvm::StringRef name);

  struct Name {
    std::string text;
    enum Claim : uint8_t { Derived, Suggested, Interface } claim = Derived;
  };

  /// New wires are named after it.
  std::string stem;
  Body main;
  /// These two go by the wires' ids.
  std::vector<Name> names;
  std::map<int, Initializer> initializers;
  /// By id, the matrix that a wire is the transpose of.
  llvm::DenseMap<int, Wire> transposes;
  /// The ids of the wires that a `Cast` gives.
  llvm::DenseSet<int> casts;

private:
  struct Scope {
    Body *body;
    llvm::StringMap<Wire> nodes;
  };

  Wire named(DType type, llvm::StringRef role);

  std::vector<Scope> scopes;
  llvm::StringMap<Wire> constants;
  llvm::DenseMap<int, Tensor> shortValues;
};

} // namespace mil::onnx

#endif // MIL_LIB_ONNX_GRAPH_H
