//===- Host.cpp - What passes that run a model borrow ---------------------===//

#include "passes/numerics/Host.h"

using namespace mlir;

namespace mil {

Host &Host::of(MLIRContext *context) {
  auto *dialect = context->getOrLoadDialect<MILDialect>();
  Host *host = dialect->getRegisteredInterface<Host>();
  return host ? *host : dialect->addInterface<Host>();
}

std::function<void(int64_t, int64_t)> Host::progressOf(std::string task) const {
  return [this, task = std::move(task)](int64_t done, int64_t total) {
    if (progress)
      progress(task, done, total);
  };
}

} // namespace mil
