//===- CompileKernels.cpp - Kernels from MLIR to machine code -------------===//

#include "lib/jit/CompileKernels.h"

#include "lib/support/Interrupt.h"
#include "lib/support/Status.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "passes/codegen/kernels/LowerKernel.h"
#include "passes/codegen/plan/Unit.h"
#include "llvm/IR/Module.h"

#include <mutex>

using namespace mlir;

namespace mil {

FailureOr<std::vector<std::string>>
compileKernels(MutableArrayRef<codegen::Kernel> kernels,
               const codegen::Target &target, CodeForm form,
               runtime::ThreadPool &pool) {
  std::vector<std::string> code(kernels.size());
  auto *first = llvm::find_if(kernels, [](const codegen::Kernel &kernel) {
    return kernel.module.get();
  });
  if (first == kernels.end())
    return code;
  MLIRContext &context = *first->module->getContext();
  registerBuiltinDialectTranslation(context);
  registerLLVMDialectTranslation(context);
  codegen::KernelLowering lowering(&context);

  // The MLIR context serves one thread at a time, but most of the time is
  // LLVM's.
  std::mutex contextLock;
  bool hasFailed = false;
  auto compile = [&](codegen::Kernel &kernel, std::string &result) {
    llvm::LLVMContext llvmContext;
    llvmContext.setDiscardValueNames(true);
    std::unique_lock lock(contextLock);
    if (hasFailed || !kernel.module)
      return;
    std::unique_ptr<llvm::Module> module;
    if ((!codegen::verifiesStages() || succeeded(verify(*kernel.module))) &&
        succeeded(lowering.lower(*kernel.module)))
      module =
          translateModuleToLLVMIR(*kernel.module, llvmContext, kernel.name);
    kernel.module = nullptr;
    lock.unlock();
    absl::StatusOr<std::string> compiled =
        module ? compileModule(*module, target, form)
               : invalid("it does not lower to LLVM");
    lock.lock();
    if (compiled.ok())
      result = *std::move(compiled);
    else if (!std::exchange(hasFailed, true))
      emitError(UnknownLoc::get(&context),
                fmt::format("cannot compile the kernel {}: {}", kernel.name,
                            messageOf(compiled.status())));
  };
  pool.run(static_cast<int64_t>(kernels.size()), /*grain=*/1,
           [&](int64_t begin, int64_t end, unsigned) {
             for (int64_t index = begin; index < end; ++index)
               compile(kernels[index], code[index]);
           });
  pool.rest();
  if (hasFailed)
    return failure();
  if (isInterrupted())
    return LogicalResult(
        emitError(UnknownLoc::get(&context), interruptedMessage));
  return code;
}

} // namespace mil
