//===- Codegen.cpp - From a function to kernels and a plan ----------------===//

#include "passes/codegen/Codegen.h"

#include "lib/support/Status.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/codegen/PrepareCpu.h"
#include "passes/codegen/plan/PlanText.h"
#include "passes/codegen/planner/Planner.h"
#include "passes/lowering/Lowering.h"

using namespace mlir;

namespace mil::codegen {

FailureOr<CodegenOptions> optionsFor(MLIRContext *context, std::string_view cpu,
                                     Precision precision) {
  absl::StatusOr<Target> target = findTarget(cpu);
  if (!target.ok())
    return LogicalResult(
        emitError(UnknownLoc::get(context), messageOf(target.status())));
  return CodegenOptions{*target, precision == Precision::Fast,
                        precision == Precision::Fp16};
}

void insertDialects(DialectRegistry &registry) {
  insertLoweredDialects(registry);
  registry.insert<LLVM::LLVMDialect, vector::VectorDialect>();
}

FailureOr<PlannedFunction> planFunction(func::FuncOp function,
                                        Precision precision,
                                        const CodegenOptions &options) {
  MLIRContext *context = function.getContext();
  context->loadDialect<arith::ArithDialect, LLVM::LLVMDialect,
                       math::MathDialect, scf::SCFDialect,
                       tensor::TensorDialect, vector::VectorDialect>();
  OwningOpRef<ModuleOp> module = ModuleOp::create(function.getLoc());
  func::FuncOp copy = function.clone();
  module->push_back(copy);
  // No verifier can bound the indices of linalg from elsewhere, so it never
  // runs.
  bool isPrepared = options.isDryRun && signatureOf(copy);
  if (!isPrepared && failed(prepareCpu(copy, precision)))
    return failure();
  if ((isPrepared || verifiesStages()) && failed(verifyPrepared(copy)))
    return failure();
  FailureOr<CompiledFunction> compiled =
      Planner(context, options).run(copy, signatureOf(copy));
  if (failed(compiled))
    return failure();
  return PlannedFunction{std::move(module), std::move(*compiled)};
}

LogicalResult printPlan(func::FuncOp function, std::string_view cpu,
                        Precision precision, raw_ostream &stream) {
  FailureOr<CodegenOptions> options =
      optionsFor(function.getContext(), cpu, precision);
  if (failed(options))
    return failure();
  options->isDryRun = true;
  FailureOr<PlannedFunction> planned =
      planFunction(function, precision, *options);
  if (failed(planned))
    return failure();
  writePlan(planned->compiled, function, options->target, stream);
  return success();
}

} // namespace mil::codegen
