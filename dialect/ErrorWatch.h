//===- ErrorWatch.h - Whether an error was reported -------------*- C++ -*-===//

#ifndef MIL_DIALECT_ERRORWATCH_H
#define MIL_DIALECT_ERRORWATCH_H

#include "mlir/IR/Diagnostics.h"

namespace mil {

/// For work that reports an error and cannot stop, as a rewrite pattern does.
/// Diagnostics still reach the other handlers.
class ErrorWatch {
public:
  explicit ErrorWatch(mlir::MLIRContext *context)
      : handler(context, [this](mlir::Diagnostic &diagnostic) {
          seen |= diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error;
          return mlir::failure();
        }) {}

  bool sawError() const { return seen; }

private:
  bool seen = false;
  mlir::ScopedDiagnosticHandler handler;
};

} // namespace mil

#endif // MIL_DIALECT_ERRORWATCH_H
