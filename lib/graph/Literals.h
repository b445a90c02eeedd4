//===- Literals.h - Numbers and arrays as the arguments of ops ------------===//

#ifndef MIL_LIB_GRAPH_LITERALS_H
#define MIL_LIB_GRAPH_LITERALS_H

#include "dialect/Builder.h"

#include <variant>

namespace mil::graph {

/// A value of the graph, or data to make a constant of. Data in 64 bits, as
/// Python's numbers are, has no type of its own.
using Operand = std::variant<mlir::Value, Tensor>;

/// What a user gives one parameter; nothing leaves it unbound.
struct GivenArgument {
  std::string name;
  std::vector<Operand> operands;
};

/// fp32 for fp64, int32 for the 64-bit integers, and otherwise `type`.
DType narrowed(DType type);

/// A constant with these elements as `type`. Fails if one does not fit, with an
/// error that starts with `what`.
mlir::FailureOr<mlir::Value> makeConstant(Builder &builder, const Tensor &data,
                                          DType type, const std::string &what);

/// Makes constants of the data, in the types that the op wants beside its other
/// arguments, which are `given` and `kept`. The names are not checked.
mlir::FailureOr<llvm::SmallVector<Argument>>
makeArguments(Builder &builder, const OpSchema &schema,
              llvm::ArrayRef<GivenArgument> given,
              llvm::ArrayRef<Argument> kept = {});

} // namespace mil::graph

#endif // MIL_LIB_GRAPH_LITERALS_H
