//===- Architecture.h - What differs between families of CPUs -------------===//

#ifndef MIL_PASSES_CODEGEN_TARGET_ARCHITECTURE_H
#define MIL_PASSES_CODEGEN_TARGET_ARCHITECTURE_H

#include "passes/codegen/target/Target.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/MC/MCSubtargetInfo.h"

namespace mil::codegen {

struct Architecture {
  llvm::Triple::ArchType kind;
  void (*registerBackend)();
  /// Fills in what kernels need. Gives false for a CPU that cannot run them.
  bool (*describe)(const llvm::MCSubtargetInfo &cpu, Target &target);
  /// Whether kernels may use the instructions of one of LLVM's features.
  bool (*isArithmetic)(llvm::StringRef feature);
  /// Whether this machine, which is of this family, has each feature.
  llvm::StringMap<bool> (*probeHost)();
};

extern const Architecture x86, aarch64;

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_TARGET_ARCHITECTURE_H
