//===- Translator.h - From a function's ops to ONNX nodes -----------------===//
//
// A wire's type may differ from the value's where fp16 is widened: ops that
// compute widen their operands, and ops that only move elements take them as
// they come. So a table of fp16 is widened after a row is picked from it.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_ONNX_TRANSLATOR_H
#define MIL_LIB_ONNX_TRANSLATOR_H

#include "dialect/Format.h"
#include "dialect/extents/ExtentAnalysis.h"
#include "lib/decompose/Parameters.h"
#include "lib/onnx/Graph.h"
#include "lib/onnx/Options.h"

namespace mil::onnx {

class Translator {
public:
  /// Adds the function's nodes, and gives its results and then its final
  /// states, in their declared types. Decomposes ops in `function` on the way.
  static mlir::FailureOr<Wires> translate(mlir::func::FuncOp function,
                                          llvm::ArrayRef<Wire> arguments,
                                          Graph &graph,
                                          const OnnxOptions &options);

  /// Gives what the block yields.
  Wires translate(mlir::Block &block, llvm::ArrayRef<Wire> arguments);
  /// For a state, its present value.
  Wire wireOf(mlir::Value value);
  void bind(mlir::Value value, Wire wire) { wires[value] = wire; }
  /// The elements of a `const`, or null after an error.
  Tensor read(ConstOp op);
  void refuse(mlir::Operation *op, const std::string &reason);

  /// The type in which values of a declared type are computed.
  DType widened(DType type) const {
    return type == DType::Fp16 && options.precision != OnnxPrecision::Declared
               ? DType::Fp32
               : type;
  }

  Graph &graph;
  const OnnxOptions &options;
  ExtentAnalysis extents;
  /// The program's own casts. Those of a decomposition need not round.
  llvm::DenseSet<mlir::Operation *> ownCasts;
  /// By id, the wires that are states' values, with their rows along the first
  /// axis if they are held apart.
  llvm::DenseMap<int, Wires> stateRows;

private:
  Translator(mlir::func::FuncOp function, Graph &graph,
             const OnnxOptions &options)
      : graph(graph), options(options), extents(function) {}

  void translate(mlir::Operation *op);
  Wire constant(ConstOp op);

  llvm::DenseMap<mlir::Value, Wire> wires;
  bool hasFailed = false;
};

/// The element type of the wire for a tensor, a state, a list or a dictionary,
/// if ONNX has one.
std::optional<DType> wireTypeOf(mlir::Type type);

/// The op's results, in any element type.
struct Results {
  Results() = default;
  Results(Wire wire) : wires{wire} {}
  Results(Wires wires) : wires(std::move(wires)) {}

  Wires wires;
};

/// One op, while it is being translated.
class Site : public Parameters {
public:
  Site(Translator &translator, mlir::Operation *op)
      : Parameters(op), translator(translator), graph(translator.graph) {}

  /// An operand in whatever type it has, or null without it.
  Wire operator[](llvm::StringRef name) {
    return has(name) ? translator.wireOf(value(name)) : Wire();
  }
  /// An operand in the type of the op's arithmetic.
  Wire computed(llvm::StringRef name) { return (*this)[name].to(arithmetic()); }
  /// The widest float among the tensor operands, or else int32.
  DType arithmetic() const;
  DType resultType() const { return *wireTypeOf(result().getType()); }

  /// Int64 vectors, which are constants where the extents are fixed.
  Wire extent(llvm::StringRef name, int64_t axis);
  Wire extents(llvm::StringRef name, int64_t begin, int64_t end);
  /// Element `index` of an operand that is a vector of integers, likewise.
  Wire element(llvm::StringRef name, int64_t index);

  template <typename... Args>
  Results refuse(fmt::format_string<Args...> format, Args &&...args) {
    translator.refuse(op, fmt::format(format, std::forward<Args>(args)...));
    return {};
  }

  Translator &translator;
  Graph &graph;
};

/// Gives floats the widest type among them.
void unify(llvm::MutableArrayRef<Wire> wires);

struct Translation {
  Results (*translate)(Site &) = nullptr;
  /// If set, the ops for which it is false are decomposed.
  bool (*fits)(const Parameters &) = nullptr;
};

using Table = llvm::StringMap<Translation>;

void addControlFlow(Table &table);
void addElementwise(Table &table);
void addIndexing(Table &table);
void addLayers(Table &table);
void addLayouts(Table &table);
void addRanking(Table &table);
void addSlicing(Table &table);
void addWeights(Table &table);
void addWindows(Table &table);

} // namespace mil::onnx

#endif // MIL_LIB_ONNX_TRANSLATOR_H
