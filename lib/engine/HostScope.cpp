//===- HostScope.cpp - Lends passes the JIT -------------------------------===//

#include "lib/engine/HostScope.h"

#include "lib/jit/Jit.h"

using namespace mlir;

namespace mil {

static FailureOr<std::unique_ptr<Executable>> compile(func::FuncOp function,
                                                      Precision precision) {
  FailureOr<std::unique_ptr<JitExecutable>> compiled =
      compileJit(function, {.precision = precision});
  if (failed(compiled))
    return failure();
  return std::unique_ptr<Executable>(*std::move(compiled));
}

HostScope::HostScope(MLIRContext *context, TaskProgress progress)
    : host(Host::of(context)) {
  host.compiler = compile;
  host.progress = std::move(progress);
}

HostScope::~HostScope() {
  host.compiler = nullptr;
  host.progress = nullptr;
}

} // namespace mil
