//===- Subgraph.h - Part of a function as one of its own ------------------===//

#ifndef MIL_PASSES_TRANSFORMS_PARTITION_SUBGRAPH_H
#define MIL_PASSES_TRANSFORMS_PARTITION_SUBGRAPH_H

#include "dialect/Ops.h"

namespace mil {

struct NamedValue {
  mlir::Value value;
  std::string name;
};

/// Ops of a function's own block. Constants are not listed: each subgraph gets
/// its own copy of those that it uses.
struct Subgraph {
  llvm::SmallVector<NamedValue> inputs;
  /// In their order in the function.
  llvm::SmallVector<mlir::Operation *> ops;
  llvm::SmallVector<NamedValue> outputs;
  /// Further outputs, which are there for another subgraph to take.
  llvm::SmallVector<NamedValue> links;
};

/// The values of the function's block that `op` uses, in nested blocks too.
llvm::SmallVector<mlir::Value> valuesUsedBy(mlir::Operation *op);

/// The states that `op` may change, in nested blocks too.
llvm::SmallVector<mlir::Value> statesWrittenBy(mlir::Operation *op);

/// Whether a model can take or give `value`, if need be through a cast.
bool canCrossModels(mlir::Value value);

/// The element type in which such a value of `function` passes.
mlir::Type carrierElementOf(mlir::Value value, mlir::func::FuncOp function);

/// Adds to `program` a function like `source` that computes the subgraph. New
/// inputs and outputs of a type that Core ML's arrays lack are cast to one that
/// they have, new inputs and links that are scalars become [1], and new inputs
/// get the shapes that follow from the source's.
mlir::LogicalResult buildSubgraph(mlir::func::FuncOp source,
                                  const Subgraph &subgraph,
                                  mlir::ModuleOp program);

/// Raises the opset of a program in which a function has been left with no
/// input.
mlir::LogicalResult raiseIfInputless(mlir::ModuleOp program);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_PARTITION_SUBGRAPH_H
