//===- X86.cpp - SSE, AVX2 and AVX-512 ------------------------------------===//

#include "passes/codegen/target/Architecture.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

namespace mil::codegen {

static void registerBackend() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
}

static bool describe(const llvm::MCSubtargetInfo &cpu, Target &target) {
  auto has = [&](llvm::StringRef features) {
    return cpu.checkFeatures(features);
  };
  // Zen 4's, on which the blocks were tuned.
  target.caches = {.lineBytes = 64,
                   .firstLevelBytes = 32 << 10,
                   .firstLevelWays = 8,
                   .secondLevelBytes = 1 << 20};
  target.lanes = 4;
  target.registers = 16;
  target.convertsHalves = has("+f16c");
  if (has("+avx512bw,+avx512vl")) {
    target.lanes = 16;
    target.registers = 32;
    target.groupLookup = {"llvm.x86.avx512.pshuf.b.512"};
    target.byteLookup =
        has("+avx512vbmi")
            ? ByteLookup{"llvm.x86.avx512.permvar.qi.512",
                         "llvm.x86.avx512.vpermi2var.qi.512", /*entries=*/64,
                         /*ignoresHighBits=*/true}
            : target.groupLookup;
    target.pairDot =
        has("+avx512vnni")
            ? PairDot{"llvm.x86.avx512.vpdpwssd.512", /*accumulates=*/true}
            : PairDot{"llvm.x86.avx512.pmaddw.d.512"};
  } else if (has("+avx2")) {
    target.lanes = 8;
    target.byteLookup = target.groupLookup = {"llvm.x86.avx2.pshuf.b"};
    target.pairDot = has("+avxvnni") ? PairDot{"llvm.x86.avx512.vpdpwssd.256",
                                               /*accumulates=*/true}
                                     : PairDot{"llvm.x86.avx2.pmadd.wd"};
  }
  return has("+64bit");
}

static bool isArithmetic(llvm::StringRef feature) {
  return feature.starts_with("avx") || feature.starts_with("ss") ||
         feature.starts_with("bmi") ||
         llvm::is_contained({"fma", "fma4", "xop", "f16c", "gfni", "egpr"},
                            feature);
}

static llvm::StringMap<bool> probeHost() {
  return llvm::sys::getHostCPUFeatures();
}

const Architecture x86 = {llvm::Triple::x86_64, registerBackend, describe,
                          isArithmetic, probeHost};

} // namespace mil::codegen
