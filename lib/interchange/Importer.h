//===- Importer.h - Builds a program from any format ----------------------===//
//
// A reader calls this in the order of its source. The importer resolves names,
// applies the limits and picks each op's class from the schema, so readers know
// nothing of single ops. Every failure has been reported; stop at the first.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_INTERCHANGE_IMPORTER_H
#define MIL_LIB_INTERCHANGE_IMPORTER_H

#include "dialect/Ops.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/StringMap.h"

#include <memory>
#include <vector>

namespace mil {

/// An input of a function or block, or a result of an op.
struct Declaration {
  llvm::StringRef name;
  mlir::Type type;
  mlir::Location loc;
};

/// A use of a name.
struct Reference {
  llvm::StringRef name;
  mlir::Location loc;
};

/// An op as a file describes it. Attributes hold `TypedAttr`s, and include
/// `name`, the `val` of a `const` and the parameters of older constexpr ops.
struct ImportedOp {
  mlir::Location loc;
  llvm::StringRef kind;
  /// Only where the op names one of its own.
  llvm::StringRef opset;
  llvm::SmallVector<Declaration, 1> results;
  /// Values come from `Importer::lookup` and `Importer::literal`.
  llvm::SmallVector<Argument> arguments;
  llvm::SmallVector<mlir::NamedAttribute> attributes;
};

class Importer {
public:
  /// `version` is `1.0` or `1.3`. The dialect must be loaded.
  Importer(mlir::Location loc, llvm::StringRef version,
           llvm::ArrayRef<mlir::NamedAttribute> attributes);
  ~Importer();

  mlir::LogicalResult
  beginFunction(mlir::Location loc, llvm::StringRef name, llvm::StringRef opset,
                llvm::ArrayRef<Declaration> inputs,
                llvm::ArrayRef<mlir::NamedAttribute> attributes);
  mlir::LogicalResult endFunction(mlir::Location loc,
                                  llvm::ArrayRef<Reference> outputs);

  /// The value of a name in scope; null after reporting that there is none.
  mlir::Value lookup(const Reference &reference);
  /// A value that is written in place as an argument.
  mlir::Value literal(mlir::Location loc, mlir::TypedAttr value);

  /// An op's blocks come first: `addOp` takes those that have just ended.
  mlir::LogicalResult beginBlock(mlir::Location loc,
                                 llvm::ArrayRef<Declaration> inputs);
  mlir::LogicalResult endBlock(mlir::Location loc,
                               llvm::ArrayRef<Reference> outputs);

  /// An unknown op, or one with an unknown parameter, becomes `mil.opaque`.
  mlir::LogicalResult addOp(ImportedOp op);

  /// Verifies the program and hands it over; null if it is invalid.
  mlir::OwningOpRef<mlir::ModuleOp> finish();

private:
  struct Scope {
    std::unique_ptr<mlir::Block> block;
    llvm::StringMap<mlir::Value> values;
    /// Nested blocks that wait for their op.
    std::vector<std::unique_ptr<mlir::Block>> ended;
  };

  mlir::LogicalResult define(const Declaration &declaration, mlir::Value value);
  mlir::FailureOr<llvm::SmallVector<mlir::Value>>
  lookupAll(llvm::ArrayRef<Reference> references);
  mlir::LogicalResult prepareKnown(ImportedOp &op, const OpSchema &schema,
                                   mlir::OperationState &state);

  mlir::OwningOpRef<mlir::ModuleOp> program;
  mlir::func::FuncOp function;
  llvm::DenseSet<mlir::StringAttr> functionNames;
  std::vector<Scope> scopes;
  int64_t opCount = 0;
};

} // namespace mil

#endif // MIL_LIB_INTERCHANGE_IMPORTER_H
