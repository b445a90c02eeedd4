//===- PrepareCpu.cpp - A function, ready for the planner -----------------===//

#include "passes/codegen/PrepareCpu.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/lowering/Lowering.h"
#include "passes/transforms/attention/Attention.h"

using namespace mlir;

namespace mil {

FailureOr<OwningOpRef<ModuleOp>> prepareForCodegen(func::FuncOp function,
                                                   Precision precision) {
  function.getContext()
      ->loadDialect<arith::ArithDialect, cf::ControlFlowDialect,
                    linalg::LinalgDialect, LLVM::LLVMDialect, math::MathDialect,
                    scf::SCFDialect, tensor::TensorDialect,
                    vector::VectorDialect>();
  OwningOpRef<ModuleOp> module = ModuleOp::create(function.getLoc());
  func::FuncOp copy = function.clone();
  module->push_back(copy);
  // Fused attention would not round between the ops that it stands for.
  bool roundResults = precision == Precision::Fp16;
  if (!roundResults && failed(mergeAttention(copy, {.forCodegen = true})))
    return failure();
  if (failed(lowerToLinalg(
          copy, {.roundResults = roundResults, .keepForCodegen = true})))
    return failure();
  return module;
}

} // namespace mil
