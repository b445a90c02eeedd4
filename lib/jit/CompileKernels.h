//===- CompileKernels.h - Kernels from MLIR to machine code ---------------===//

#ifndef MIL_LIB_JIT_COMPILEKERNELS_H
#define MIL_LIB_JIT_COMPILEKERNELS_H

#include "lib/jit/CompileModule.h"
#include "lib/runtime/ThreadPool.h"
#include "passes/codegen/plan/CompiledFunction.h"

namespace mil {

/// The code of each kernel that has a module, which is consumed; empty for the
/// others.
mlir::FailureOr<std::vector<std::string>>
compileKernels(llvm::MutableArrayRef<codegen::Kernel> kernels,
               const codegen::Target &target, CodeForm form,
               runtime::ThreadPool &pool);

} // namespace mil

#endif // MIL_LIB_JIT_COMPILEKERNELS_H
