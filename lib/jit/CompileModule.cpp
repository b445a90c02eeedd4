//===- CompileModule.cpp - From LLVM IR to machine code -------------------===//

#include "lib/jit/CompileModule.h"

#include "lib/support/Status.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/InitializePasses.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar.h"

namespace mil {

absl::StatusOr<std::string> compileModule(llvm::Module &module,
                                          const codegen::Target &target,
                                          CodeForm form) {
  llvm::Triple triple(target.triple);
  std::unique_ptr<llvm::TargetMachine> machine(
      codegen::backendOf(target).createTargetMachine(
          triple, target.cpu, target.features, {}, llvm::Reloc::PIC_,
          llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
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
