//===- Target.cpp - Finds a CPU by its name -------------------------------===//

#include "passes/codegen/target/Target.h"

#include "lib/support/Status.h"
#include "passes/codegen/target/Architecture.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/TargetParser/Host.h"

#include <mutex>

namespace mil::codegen {

constexpr std::array architectures = {&x86, &aarch64};

static const Architecture *architectureOf(const llvm::Triple &triple) {
  for (const Architecture *architecture : architectures)
    if (architecture->kind == triple.getArch())
      return architecture;
  return nullptr;
}

const llvm::Target &backendOf(const Target &target) {
  static std::once_flag once;
  std::call_once(once, [] {
    for (const Architecture *architecture : architectures)
      architecture->registerBackend();
  });
  std::string error;
  return *llvm::TargetRegistry::lookupTarget(llvm::Triple(target.triple),
                                             error);
}

static std::unique_ptr<llvm::MCSubtargetInfo>
subtargetOf(const Target &target) {
#if LLVM_VERSION_MAJOR >= 22
  llvm::Triple triple(target.triple);
#else
  llvm::StringRef triple = target.triple;
#endif
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      backendOf(target).createMCSubtargetInfo(triple, target.cpu,
                                              target.features));
}

static std::string hostFeatures(const Architecture &own) {
  std::vector<std::string> features;
  for (const auto &feature : own.probeHost())
    features.push_back(
        fmt::format("{}{}", feature.second ? '+' : '-', feature.first().str()));
  // Sorted, since the text is part of the cache's key.
  llvm::sort(features);
  return llvm::join(features, ",");
}

absl::StatusOr<Target> findTarget(std::string_view cpu) {
  llvm::Triple host(llvm::sys::getProcessTriple());
  const Architecture *own = architectureOf(host);
  if (!own)
    return invalid("the JIT runs on x86-64 and AArch64, and this machine is {}",
                   host.str());
  if (cpu.empty() || cpu == "native") {
    Target target{host.str(), llvm::sys::getHostCPUName().str(),
                  hostFeatures(*own)};
    own->describe(*subtargetOf(target), target);
    return target;
  }
  // Both families have a CPU called `generic`, so this machine's comes first.
  for (const Architecture *architecture :
       {own, own == &x86 ? &aarch64 : &x86}) {
    llvm::Triple triple = host;
    if (architecture != own)
      triple.setArch(architecture->kind);
    Target target{triple.str()};
    if (!subtargetOf(target)->isCPUStringValid(cpu))
      continue;
    target.cpu = cpu;
    if (architecture->describe(*subtargetOf(target), target))
      return target;
  }
  return invalid("unknown CPU '{}'; expected LLVM's name for a 64-bit one, "
                 "such as x86-64-v3, znver4 or apple-m1",
                 cpu);
}

absl::Status checkRunsHere(const Target &target) {
  llvm::Triple host(llvm::sys::getProcessTriple());
  if (target.triple != host.str())
    return invalid(
        "code for '{}' cannot run on this machine; --emit=asm prints it",
        target.cpu);
  std::unique_ptr<llvm::MCSubtargetInfo> subtarget = subtargetOf(target);
  const Architecture &own = *architectureOf(host);
  llvm::StringMap<bool> present = own.probeHost();
  for (const llvm::SubtargetFeatureKV &feature :
       subtarget->getEnabledProcessorFeatures()) {
    llvm::StringRef name = feature.Key;
    // Virtual machines hide system features, which kernels never use.
    if (own.isArithmetic(name) && present.contains(name) &&
        !present.lookup(name))
      return invalid("code for '{}' needs {}, which this machine lacks; "
                     "--emit=asm prints it",
                     target.cpu, name.str());
  }
  return absl::OkStatus();
}

} // namespace mil::codegen
