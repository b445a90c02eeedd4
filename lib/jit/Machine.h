//===- Machine.h - The CPU that code is compiled for ----------------------===//

#ifndef MIL_LIB_JIT_MACHINE_H
#define MIL_LIB_JIT_MACHINE_H

#include "absl/status/statusor.h"
#include "passes/codegen/Target.h"

#include <string_view>

namespace llvm {
class Module;
} // namespace llvm

namespace mil {

/// `cpu` is an LLVM name for an x86-64 or AArch64 CPU; empty is this machine's.
absl::StatusOr<codegen::Target> findTarget(std::string_view cpu);

/// Fails if this machine lacks an instruction that code for `target` may use.
absl::Status checkRunsHere(const codegen::Target &target);

enum class CodeForm : uint8_t { Object, Assembly };

/// Optimises and compiles `module`. Threads may compile modules of different
/// contexts.
absl::StatusOr<std::string> compileModule(llvm::Module &module,
                                          const codegen::Target &target,
                                          CodeForm form);

} // namespace mil

#endif // MIL_LIB_JIT_MACHINE_H
