//===- Schema.h - What an op's TableGen record says at run time -----------===//

#ifndef MIL_DIALECT_SCHEMA_H
#define MIL_DIALECT_SCHEMA_H

#include "mlir/IR/OpImplementation.h"

#include <optional>
#include <vector>

namespace mil {

/// `Future` is any opset that we do not know, which is taken to be later.
enum class Opset : uint8_t { ios15, ios16, ios17, ios18, Future };

enum class ParamKind : uint8_t {
  Tensor,
  Any,
  List,
  State,
  Int,
  Ints,
  Float,
  Bool,
  Bools,
  String
};

struct ParamSchema {
  llvm::StringRef name;
  ParamKind kind;
  /// Element types with spaces between; `ios17:int8` is one that came later.
  llvm::StringRef types;
  /// Parameters that share it have the same element type.
  llvm::StringRef typeVariable;
  llvm::StringRef defaultValue;
  bool optional;
  bool variadic;
  /// Whether the value must be known when the model is loaded.
  bool constant;
  /// The first opset that has the parameter, and the first that no longer does.
  Opset since;
  Opset until;

  bool existsIn(Opset opset) const {
    return since <= opset && (opset < until || until == Opset::Future);
  }
  bool accepts(mlir::Type elementType, Opset opset) const;
};

struct OpSchema {
  /// MIL's name, without the dialect's prefix.
  llvm::StringRef name;
  /// In the order of the operands.
  std::vector<ParamSchema> params;
  /// The opset that introduced the op, then each that revised it.
  std::vector<Opset> opsets;

  const ParamSchema *find(llvm::StringRef param) const;
};

/// The values bound to one parameter. A null value leaves it unbound.
struct Argument {
  Argument(llvm::StringRef name, mlir::Value value) : name(name) {
    if (value)
      values.push_back(value);
  }
  Argument(llvm::StringRef name, mlir::ValueRange values)
      : name(name), values(values) {}

  llvm::StringRef name;
  llvm::SmallVector<mlir::Value, 1> values;
};

/// The schema of the op that MIL calls `name`, or null. `const` has none.
const OpSchema *lookupSchema(mlir::MLIRContext *context, llvm::StringRef name);

/// The bound parameters of an op with a schema, or of an opaque one.
llvm::SmallVector<Argument> getArguments(mlir::Operation *op);

/// The operands bound to one parameter; empty if there is no such parameter.
mlir::MutableArrayRef<mlir::OpOperand> getArgument(mlir::Operation *op,
                                                   llvm::StringRef name);

/// The parameter that an operand of an op with a schema is bound to.
const ParamSchema &getParam(mlir::OpOperand &operand);

/// Adds operands and empty regions. Every name must be in the schema, and only
/// a variadic parameter may have several values.
void addArguments(mlir::OperationState &state, const OpSchema &schema,
                  llvm::ArrayRef<Argument> arguments);

/// `%y = mil.softmax(x = %x, axis = %a) : (types) -> types`, then any regions.
mlir::ParseResult parseWithSchema(mlir::OpAsmParser &parser,
                                  mlir::OperationState &state,
                                  const OpSchema &schema);
void printWithSchema(mlir::OpAsmPrinter &printer, mlir::Operation *op);

/// Checks operands against the schema, and results against inference.
llvm::LogicalResult verifyAgainstSchema(mlir::Operation *op);

} // namespace mil

#endif // MIL_DIALECT_SCHEMA_H
