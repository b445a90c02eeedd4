//===- TypeInference.h - What an op's inferTypes reports to ---------------===//
//
// One rule for each op both verifies it and gives the types of new ops. The
// rule runs after the operands have been checked against the schema.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_TYPEINFERENCE_H
#define MIL_DIALECT_TYPEINFERENCE_H

#include "dialect/Ops.h"
#include "fmt/format.h"

namespace mil {

class TypeInference {
public:
  explicit TypeInference(mlir::Operation *op) : op(op) {}

  /// Appends a result. A declared type may know extents that it does not.
  llvm::LogicalResult result(mlir::Type type) {
    types.push_back(type);
    return llvm::success();
  }
  llvm::LogicalResult result(llvm::ArrayRef<int64_t> shape,
                             mlir::Type elementType) {
    return result(mlir::RankedTensorType::get(shape, elementType));
  }
  /// Accepts the declared shapes of the remaining results, or of `count` of
  /// them, where the operands do not tell even a rank. The elements are by
  /// default those of the first operand.
  llvm::LogicalResult declaredResults(mlir::Type elementType = {},
                                      size_t count = SIZE_MAX);

  /// Records why the op is invalid: what was found, and what was expected.
  template <typename... Args>
  llvm::LogicalResult error(fmt::format_string<Args...> format,
                            Args &&...args) {
    message = fmt::format(format, std::forward<Args>(args)...);
    return llvm::failure();
  }

  mlir::Operation *getOp() const { return op; }
  llvm::ArrayRef<mlir::Type> getTypes() const { return types; }
  const std::string &getMessage() const { return message; }

private:
  mlir::Operation *op;
  llvm::SmallVector<mlir::Type, 2> types;
  std::string message;
};

/// Narrows the op's result types to what inference now knows. Returns whether
/// any changed.
bool refineResultTypes(mlir::Operation *op);

} // namespace mil

#endif // MIL_DIALECT_TYPEINFERENCE_H
