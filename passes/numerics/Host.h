//===- Host.h - What passes that run a model borrow -----------------------===//
//
// A pass sees only the IR, and the JIT is itself built from passes. So whoever
// runs a pipeline lends the JIT through the context; see
// lib/engine/HostScope.h.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_NUMERICS_HOST_H
#define MIL_PASSES_NUMERICS_HOST_H

#include "lib/execution/Executable.h"
#include "mlir/IR/DialectInterface.h"

namespace mil {

/// Hears that `done` of `total` pieces of a task are finished.
using TaskProgress =
    std::function<void(llvm::StringRef task, int64_t done, int64_t total)>;

struct Host : mlir::DialectInterface::Base<Host> {
  explicit Host(mlir::Dialect *dialect) : Base(dialect) {}

  static Host &of(mlir::MLIRContext *context);

  /// The listener for one task, which is never null.
  std::function<void(int64_t done, int64_t total)>
  progressOf(std::string task) const;

  /// Without one, the reference evaluator runs the model.
  Compiler compiler;
  TaskProgress progress;
};

} // namespace mil

#endif // MIL_PASSES_NUMERICS_HOST_H
