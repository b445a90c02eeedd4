//===- FailPass.h - Fails a pass from its instrumentation -----------------===//

#ifndef MIL_DIALECT_FAILPASS_H
#define MIL_DIALECT_FAILPASS_H

#include "mlir/Pass/Pass.h"

namespace mil {

/// As `PassInstrumentation::signalPassFailure`, which MLIR 21 lacks. That
/// version heeds it only before the pass has run, and still runs the pass.
inline void failPass(mlir::Pass *pass) {
  struct Access : mlir::Pass {
    using Pass::signalPassFailure;
  };
  (pass->*&Access::signalPassFailure)();
}

} // namespace mil

#endif // MIL_DIALECT_FAILPASS_H
