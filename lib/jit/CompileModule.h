//===- CompileModule.h - From LLVM IR to machine code ---------------------===//

#ifndef MIL_LIB_JIT_COMPILEMODULE_H
#define MIL_LIB_JIT_COMPILEMODULE_H

#include "absl/status/statusor.h"
#include "passes/codegen/target/Target.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mil {

enum class CodeForm : uint8_t { Object, Assembly };

/// Optimises and compiles `module`. Threads may compile modules of different
/// contexts.
absl::StatusOr<std::string> compileModule(llvm::Module &module,
                                          const codegen::Target &target,
                                          CodeForm form);

} // namespace mil

#endif // MIL_LIB_JIT_COMPILEMODULE_H
