//===- KernelLinker.h - Loads compiled kernels into this process ----------===//

#ifndef MIL_LIB_JIT_KERNELLINKER_H
#define MIL_LIB_JIT_KERNELLINKER_H

#include "absl/status/statusor.h"
#include "lib/runtime/Plan.h"

#include <memory>

namespace mil {

struct LinkedKernels {
  std::vector<runtime::KernelFunction> functions;
  /// Keeps their code in memory.
  std::shared_ptr<void> owner;
};

/// Each object file defines the function of the same index in `names`.
absl::StatusOr<LinkedKernels>
linkKernels(absl::Span<const std::string> names,
            absl::Span<const std::string> objects);

} // namespace mil

#endif // MIL_LIB_JIT_KERNELLINKER_H
