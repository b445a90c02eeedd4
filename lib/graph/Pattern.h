//===- Pattern.h - Finds a tree of ops ------------------------------------===//

#ifndef MIL_LIB_GRAPH_PATTERN_H
#define MIL_LIB_GRAPH_PATTERN_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"

#include <variant>

namespace mil::graph {

/// What an operand must be.
namespace term {
/// Anything; with an index, the same wherever that index appears.
struct Variable {
  std::optional<size_t> index;
};
/// A result of one of the pattern's ops.
struct Result {
  size_t op;
  unsigned number;
};
} // namespace term
/// A tensor stands for a constant with those elements.
using Term = std::variant<term::Variable, term::Result, Tensor>;

struct PatternOp {
  std::string kind;
  /// A parameter that is not listed must have its default.
  std::vector<std::pair<std::string, std::vector<Term>>> arguments;
};

struct Pattern {
  /// Each refers only to earlier ones.
  std::vector<PatternOp> ops;
  term::Result root;
  size_t variableCount = 0;
};

/// Reports the ops, parameters and references that cannot be matched.
mlir::LogicalResult checkPattern(const Pattern &pattern,
                                 mlir::MLIRContext *context);

/// The attempt that matched the most ops, and why it went no further.
struct NearMiss {
  size_t matchedOps = 0;
  std::string reason;
};

/// Calls `accept` with the variables' values for each way in which `root`
/// matches, until it returns true. A variable for an absent parameter is null.
bool matchPattern(
    const Pattern &pattern, mlir::Operation *root, NearMiss &nearest,
    llvm::function_ref<bool(llvm::ArrayRef<mlir::Value> variables)> accept);

} // namespace mil::graph

#endif // MIL_LIB_GRAPH_PATTERN_H
