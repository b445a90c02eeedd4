//===- Retyper.h - Infers types again downstream of a change --------------===//

#ifndef MIL_LIB_GRAPH_RETYPER_H
#define MIL_LIB_GRAPH_RETYPER_H

#include "lib/graph/Journal.h"

namespace mil::graph {

/// Visits the ops that a change reaches, in order, and checks each. It stops
/// where types stay as they were, so an edit costs what it affects.
class Retyper {
public:
  /// With these, every op downstream is visited.
  struct Repairs {
    virtual ~Repairs() = default;
    /// May rebind the op, whose results still have their old types.
    virtual mlir::LogicalResult beforeInference(MILOp op) = 0;
    /// May narrow the types of its results.
    virtual mlir::LogicalResult afterInference(MILOp op) = 0;
  };

  Retyper(mlir::func::FuncOp function, Journal &journal,
          Repairs *repairs = nullptr)
      : function(function), journal(journal), repairs(repairs) {}

  void setType(mlir::Value value, mlir::Type type);
  void setOperand(mlir::OpOperand &operand, mlir::Value value);
  /// For a value that has changed by other means, and had the type `old`.
  void noteRetyped(mlir::Value value, mlir::Type old);
  /// For an op whose parameters were bound anew.
  void noteRebound(mlir::Operation *op) { mark(op, Change::Type); }

  /// Reports the first op that no longer fits. The function's type follows.
  mlir::LogicalResult run();

private:
  /// What has happened to an op's operands; each includes those before it.
  enum class Change : uint8_t {
    /// Elements, which leave the declared extents true.
    Data,
    Parameter,
    Type
  };

  void mark(mlir::Operation *op, Change change);
  void markUse(mlir::OpOperand &use, bool isRetyped);
  mlir::LogicalResult visit(mlir::Operation *op);
  mlir::LogicalResult visitBlocks(mlir::Operation *op);
  mlir::LogicalResult visitLoop(WhileLoopOp loop);
  mlir::LogicalResult infer(MILOp op, Change change);

  mlir::func::FuncOp function;
  Journal &journal;
  Repairs *repairs;
  llvm::DenseMap<mlir::Operation *, Change> pending;
};

/// Makes the function's type agree with its arguments and what it returns.
void updateFunctionType(mlir::func::FuncOp function, Journal &journal);

} // namespace mil::graph

#endif // MIL_LIB_GRAPH_RETYPER_H
