//===- Probe.h - A copy of a function that returns its values -------------===//

#ifndef MIL_PASSES_NUMERICS_PROBE_H
#define MIL_PASSES_NUMERICS_PROBE_H

#include "dialect/Ops.h"

namespace mil {

/// A copy of one function in a module of its own.
class Probe {
public:
  explicit Probe(mlir::func::FuncOp function);
  /// The copy returns `values`, of the function's own block, and nothing else.
  Probe(mlir::func::FuncOp function, llvm::ArrayRef<mlir::Value> values);

  mlir::func::FuncOp function() const { return copy; }

private:
  mlir::OwningOpRef<mlir::ModuleOp> program;
  mlir::func::FuncOp copy;
};

/// A module with the attributes of the one that holds `function`, and no ops.
mlir::OwningOpRef<mlir::ModuleOp> emptyProgramLike(mlir::func::FuncOp function);

} // namespace mil

#endif // MIL_PASSES_NUMERICS_PROBE_H
