//===- AArch64.cpp - NEON -------------------------------------------------===//

#include "passes/codegen/target/Architecture.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

#ifdef __APPLE__
#include <sys/sysctl.h>
#else
#include <sys/auxv.h>
#endif

namespace mil::codegen {

namespace {
/// An extension that LLVM may pick instructions from, and how each system
/// reports it.
struct Extension {
  llvm::StringRef feature;
  const char *sysctlName;
  /// In AT_HWCAP, and from 64 up in AT_HWCAP2.
  unsigned capabilityBit;
};
} // namespace

constexpr std::array<Extension, 7> extensions = {{
    {"fullfp16", "hw.optional.arm.FEAT_FP16", 10},
    {"sha3", "hw.optional.arm.FEAT_SHA3", 17},
    {"dotprod", "hw.optional.arm.FEAT_DotProd", 20},
    {"sve", "hw.optional.arm.FEAT_SVE", 22},
    {"fp16fml", "hw.optional.arm.FEAT_FHM", 23},
    {"sve2", "hw.optional.arm.FEAT_SVE2", 64 + 1},
    {"i8mm", "hw.optional.arm.FEAT_I8MM", 64 + 13},
}};

static bool hostHas(const Extension &extension) {
#ifdef __APPLE__
  int value = 0;
  size_t size = sizeof(value);
  return sysctlbyname(extension.sysctlName, &value, &size, nullptr, 0) == 0 &&
         value != 0;
#else
  unsigned bit = extension.capabilityBit;
  return (getauxval(bit < 64 ? AT_HWCAP : AT_HWCAP2) >> bit % 64 & 1) != 0;
#endif
}

/// LLVM infers most extensions from a CPU's name, so it misses those of a CPU
/// that is newer than itself, and assumes those that a hypervisor has hidden.
static llvm::StringMap<bool> probeHost() {
  llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  for (const Extension &extension : extensions)
    present[extension.feature] = hostHas(extension);
  return present;
}

static void registerBackend() {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

static bool describe(const llvm::MCSubtargetInfo &cpu, Target &target) {
  // The sizes that suit x86; no others have been timed.
  target.caches = {.lineBytes = 64,
                   .firstLevelBytes = 32 << 10,
                   .firstLevelWays = 8,
                   .secondLevelBytes = 1 << 20};
  target.lanes = 4;
  target.registers = 32;
  target.convertsHalves = true;
  target.widensProducts = true;
  target.byteLookup =
      target.groupLookup = {.inOneRegister = "llvm.aarch64.neon.tbl1",
                            .inFourRegisters = "llvm.aarch64.neon.tbl4"};
  if (cpu.checkFeatures("+dotprod"))
    target.byteDot = "llvm.aarch64.neon.sdot";
  return true;
}

static bool isArithmetic(llvm::StringRef feature) {
  return llvm::is_contained(
      llvm::map_range(extensions, std::mem_fn(&Extension::feature)), feature);
}

const Architecture aarch64 = {llvm::Triple::aarch64, registerBackend, describe,
                              isArithmetic, probeHost};

} // namespace mil::codegen
