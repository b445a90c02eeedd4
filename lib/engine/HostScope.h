//===- HostScope.h - Lends passes the JIT ---------------------------------===//

#ifndef MIL_LIB_ENGINE_HOSTSCOPE_H
#define MIL_LIB_ENGINE_HOSTSCOPE_H

#include "passes/numerics/Host.h"

namespace mil {

/// While it lives, passes in `context` run their model with the JIT.
class HostScope {
public:
  explicit HostScope(mlir::MLIRContext *context,
                     TaskProgress progress = nullptr);
  ~HostScope();
  HostScope(const HostScope &) = delete;

private:
  Host &host;
};

} // namespace mil

#endif // MIL_LIB_ENGINE_HOSTSCOPE_H
