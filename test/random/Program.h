//===- Program.h - A program with inputs to run it on ---------------------===//

#ifndef MIL_TEST_RANDOM_PROGRAM_H
#define MIL_TEST_RANDOM_PROGRAM_H

#include "lib/execution/Executable.h"

namespace mil::random {

struct Program {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// One for each argument, states included.
  std::vector<Tensor> inputs;

  mlir::func::FuncOp function() const {
    return *module.get().getOps<mlir::func::FuncOp>().begin();
  }
  Program clone() const { return {module.get().clone(), inputs}; }

  mlir::Value addInput(mlir::Type type, const Tensor &tensor);
  /// Replaces the outputs, which are distinct results of named ops.
  void setOutputs(mlir::ValueRange values);
  void removeUnusedInputs();
  /// Ops too.
  void removeUnused();
};

/// The types that the op's operands give it, whatever it declares, or nothing
/// if they are invalid.
std::optional<llvm::SmallVector<mlir::Type>> inferResults(mlir::Operation *op);

/// Writes large and sub-byte tensors to a weight file, as converters do.
mlir::TypedAttr toAttribute(mlir::MLIRContext *context, const Tensor &tensor);

/// The same seed gives the same valid, well-conditioned program.
Program generate(mlir::MLIRContext *context, uint64_t seed);

} // namespace mil::random

#endif // MIL_TEST_RANDOM_PROGRAM_H
