//===- KernelLinker.cpp - Loads compiled kernels into this process --------===//

#include "lib/jit/KernelLinker.h"

#include "lib/support/Status.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace mil {

static absl::Status statusOf(llvm::Error error) {
  return invalid("cannot load the compiled kernels: {}",
                 llvm::toString(std::move(error)));
}

absl::StatusOr<LinkedKernels>
linkKernels(absl::Span<const std::string> names,
            absl::Span<const std::string> objects) {
  auto jit = llvm::orc::LLJITBuilder()
                 .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                 .create();
  if (!jit)
    return statusOf(jit.takeError());
  LinkedKernels linked;
  for (size_t i = 0; i < names.size(); ++i) {
    if (llvm::Error error = (*jit)->addObjectFile(
            llvm::MemoryBuffer::getMemBufferCopy(objects[i], names[i])))
      return statusOf(std::move(error));
    auto address = (*jit)->lookup(names[i]);
    if (!address)
      return statusOf(address.takeError());
    linked.functions.push_back(address->toPtr<runtime::KernelFunction>());
  }
  linked.owner = std::shared_ptr(std::move(*jit));
  return linked;
}

} // namespace mil
