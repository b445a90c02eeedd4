//===- Notices.h - What passes tell the user about a model ----------------===//

#ifndef MIL_DIALECT_NOTICES_H
#define MIL_DIALECT_NOTICES_H

#include "dialect/Ops.h"
#include "mlir/IR/DialectInterface.h"

#include <atomic>

namespace mil {

/// A model has a context of its own, so the dialect keeps these for it.
struct Notices : mlir::DialectInterface::Base<Notices> {
  explicit Notices(mlir::Dialect *dialect) : Base(dialect) {}

  static Notices &of(mlir::MLIRContext *context) {
    return *context->getOrLoadDialect<MILDialect>()
                ->getRegisteredInterface<Notices>();
  }

  /// Where passes print their reports. A tool whose standard output carries the
  /// model sends them elsewhere.
  llvm::raw_ostream *reports = &llvm::outs();
  /// Whether the remark about an absent weight file has been made.
  std::atomic<bool> absentWeights = false;
};

} // namespace mil

#endif // MIL_DIALECT_NOTICES_H
