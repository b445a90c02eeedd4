//===- AArch64.cpp - NEON -------------------------------------------------===//

#include "passes/codegen/target/Architecture.h"
#include "llvm/Support/TargetSelect.h"

namespace mil::codegen {

static void registerBackend() {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

static bool describe(const llvm::MCSubtargetInfo &, Target &target) {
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
  return true;
}

static bool isArithmetic(llvm::StringRef feature) {
  return feature.starts_with("sve");
}

const Architecture aarch64 = {llvm::Triple::aarch64, registerBackend, describe,
                              isArithmetic};

} // namespace mil::codegen
