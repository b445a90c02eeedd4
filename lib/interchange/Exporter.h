//===- Exporter.h - A program as any format writes it ---------------------===//
//
// Passes hoist, share and rename freely. This turns their result back into
// valid MIL: every value has a unique name, outputs have theirs, and constants
// stand in place where MIL wants them. A writer only spells what it is given.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_INTERCHANGE_EXPORTER_H
#define MIL_LIB_INTERCHANGE_EXPORTER_H

#include "dialect/Ops.h"

#include <vector>

namespace mil {

// Strings belong to the context. Every type and value below is one that MIL
// has: a value is a dense attribute, a `BlobAttr`, or an `AggregateAttr` whose
// elements match its type.

struct ExportedValue {
  llvm::StringRef name;
  mlir::Type type;
};

/// A value that is written in place or, if that is null, a name.
struct Binding {
  mlir::TypedAttr literal;
  llvm::StringRef name;
};

struct ExportedArgument {
  llvm::StringRef name;
  llvm::SmallVector<Binding, 1> bindings;
};

struct ExportedAttribute {
  llvm::StringRef name;
  mlir::TypedAttr value;
};

struct ExportedOp;

struct ExportedBlock {
  std::vector<ExportedValue> inputs;
  std::vector<ExportedOp> ops;
  std::vector<ExportedValue> outputs;
};

struct ExportedOp {
  /// For diagnostics. An added `identity` has the function's `return`.
  mlir::Operation *source;
  llvm::StringRef kind;
  /// Empty unless the op names one of its own.
  llvm::StringRef opset;
  llvm::SmallVector<ExportedValue, 1> results;
  /// Sorted by name.
  std::vector<ExportedArgument> arguments;
  /// Sorted by name, with `name`, the `val` of a `const` and the parameters of
  /// older constexpr ops.
  std::vector<ExportedAttribute> attributes;
  std::vector<ExportedBlock> blocks;
};

struct ExportedFunction {
  mlir::func::FuncOp source;
  llvm::StringRef name;
  llvm::StringRef opset;
  std::vector<ExportedAttribute> attributes;
  /// Its inputs are in the order of the IR.
  ExportedBlock body;
};

struct ExportedProgram {
  llvm::StringRef version;
  std::vector<ExportedAttribute> attributes;
  /// Sorted by name.
  std::vector<ExportedFunction> functions;
};

/// Which ops may have a reference to a weight file written in place.
enum class InlineBlobs : uint8_t { AnyOp, ConstexprOps };

/// Fails, with a diagnostic, if the module holds what MIL cannot express. The
/// IR is left unchanged.
mlir::FailureOr<ExportedProgram>
exportProgram(mlir::ModuleOp program,
              InlineBlobs inlineBlobs = InlineBlobs::AnyOp);

} // namespace mil

#endif // MIL_LIB_INTERCHANGE_EXPORTER_H
