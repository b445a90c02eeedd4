//===- Machine.cpp - The CPU that code is compiled for --------------------===//

#include "lib/jit/Machine.h"

#include "lib/support/Status.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/InitializePasses.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/Transforms/Scalar.h"

#include <mutex>

namespace mil {

using codegen::Target;

static const llvm::Target *findBackend(const std::string &triple) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  std::string error;
  return llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), error);
}

static std::unique_ptr<llvm::MCSubtargetInfo>
subtargetOf(const Target &target) {
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      findBackend(target.triple)
          ->createMCSubtargetInfo(llvm::Triple(target.triple), target.cpu,
                                  target.features));
}

static void describeVectors(Target &target) {
  if (llvm::Triple(target.triple).isAArch64()) {
    target.registers = 32;
    target.byteLookup = Target::ByteLookup::Neon;
    return;
  }
  std::unique_ptr<llvm::MCSubtargetInfo> subtarget = subtargetOf(target);
  auto has = [&](llvm::StringRef features) {
    return subtarget->checkFeatures(features);
  };
  if (has("+avx512bw,+avx512vl")) {
    target.lanes = 16;
    target.registers = 32;
    target.byteLookup = has("+avx512vbmi") ? Target::ByteLookup::Avx512Vbmi
                                           : Target::ByteLookup::Avx512;
    target.pairDot = has("+avx512vnni") ? Target::PairDot::Avx512Vnni
                                        : Target::PairDot::Avx512;
  } else if (has("+avx2")) {
    target.lanes = 8;
    target.byteLookup = Target::ByteLookup::Avx2;
    target.pairDot =
        has("+avxvnni") ? Target::PairDot::AvxVnni : Target::PairDot::Avx2;
  }
}

static std::string hostFeatures() {
  std::vector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.push_back(
        fmt::format("{}{}", feature.second ? '+' : '-', feature.first().str()));
  // Sorted, since the text is part of the cache's key.
  llvm::sort(features);
  return llvm::join(features, ",");
}

absl::StatusOr<Target> findTarget(std::string_view cpu) {
  llvm::Triple host(llvm::sys::getProcessTriple());
  if (!host.isAArch64() && host.getArch() != llvm::Triple::x86_64)
    return invalid("the JIT runs on x86-64 and AArch64, and this machine is {}",
                   host.str());
  if (cpu.empty() || cpu == "native") {
    Target target{host.str(), llvm::sys::getHostCPUName().str(),
                  hostFeatures()};
    describeVectors(target);
    return target;
  }
  llvm::Triple other = host;
  other.setArch(host.isAArch64() ? llvm::Triple::x86_64
                                 : llvm::Triple::aarch64);
  for (const llvm::Triple &triple : {host, other}) {
    Target target{triple.str()};
    if (!subtargetOf(target)->isCPUStringValid(cpu))
      continue;
    target.cpu = cpu;
    if (!triple.isAArch64() && !subtargetOf(target)->checkFeatures("+64bit"))
      break;
    describeVectors(target);
    return target;
  }
  return invalid("unknown CPU '{}'; expected LLVM's name for a 64-bit one, "
                 "such as x86-64-v3, znver4 or apple-m1",
                 cpu);
}

absl::Status checkRunsHere(const Target &target) {
  if (target.triple != llvm::Triple(llvm::sys::getProcessTriple()).str())
    return invalid(
        "code for '{}' cannot run on this machine; --emit=asm prints it",
        target.cpu);
  std::unique_ptr<llvm::MCSubtargetInfo> subtarget = subtargetOf(target);
  llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  for (const llvm::SubtargetFeatureKV &feature :
       subtarget->getEnabledProcessorFeatures()) {
    llvm::StringRef name = feature.Key;
    // Virtual machines hide system features, which kernels never use.
    bool isArithmetic =
        name.starts_with("avx") || name.starts_with("ss") ||
        name.starts_with("bmi") || name.starts_with("sve") ||
        llvm::is_contained({"fma", "fma4", "xop", "f16c", "gfni", "egpr"},
                           name);
    if (isArithmetic && present.contains(name) && !present.lookup(name))
      return invalid("code for '{}' needs {}, which this machine lacks; "
                     "--emit=asm prints it",
                     target.cpu, name.str());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> compileModule(llvm::Module &module,
                                          const Target &target, CodeForm form) {
  llvm::Triple triple(target.triple);
  std::unique_ptr<llvm::TargetMachine> machine(
      findBackend(target.triple)
          ->createTargetMachine(triple, target.cpu, target.features, {},
                                llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                llvm::CodeGenOptLevel::Default));
  module.setTargetTriple(triple);
  module.setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.setDoesNotThrow();
    // Without these, LLVM splits 512-bit vectors on CPUs that prefer 256.
    function.addFnAttr("prefer-vector-width",
                       fmt::to_string(32 * target.lanes));
    function.addFnAttr("min-legal-vector-width",
                       fmt::to_string(32 * target.lanes));
  }

  // Kernels arrive tiled and vectorised, so the usual pipeline would only cost
  // time.
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(
      machine->getTargetIRAnalysis()));
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createInstSimplifyLegacyPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createLICMPass());
  passes.add(llvm::createDeadCodeEliminationPass());
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  if (machine->addPassesToEmitFile(passes, stream, nullptr,
                                   form == CodeForm::Object
                                       ? llvm::CodeGenFileType::ObjectFile
                                       : llvm::CodeGenFileType::AssemblyFile))
    return invalid("LLVM cannot emit code for '{}'", target.cpu);
  passes.run(module);
  return std::string(code);
}

} // namespace mil
