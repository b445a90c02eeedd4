//===- PrepareCpu.cpp - A function, ready for the planner -----------------===//

#include "passes/codegen/PrepareCpu.h"

#include "dialect/AttributeNames.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/Pass.h"
#include "passes/codegen/planner/Forms.h"
#include "passes/lowering/Lowering.h"
#include "passes/transforms/attention/Attention.h"
#include "passes/transforms/extents/FoldExtents.h"

using namespace mlir;

namespace mil::codegen {

LogicalResult prepareCpu(func::FuncOp function, Precision precision) {
  FunctionType signature = function.getFunctionType();
  if (failed(foldExtents(function, {.keepsChecks = true})))
    return failure();
  // Fused attention would not round between the ops that it stands for.
  bool roundResults = precision == Precision::Fp16;
  if (!roundResults && failed(mergeAttention(function, {.forCodegen = true})))
    return failure();
  if (failed(lowerToLinalg(
          function, {.roundResults = roundResults, .keepForCodegen = true})))
    return failure();
  function->setAttr(signatureAttrName, TypeAttr::get(signature));
  return success();
}

FunctionType signatureOf(func::FuncOp function) {
  auto signature = function->getAttrOfType<TypeAttr>(signatureAttrName);
  return signature ? dyn_cast<FunctionType>(signature.getValue()) : nullptr;
}

/// Whether `function` has a result for each declared one and for each state.
static bool fitsSignature(func::FuncOp function, FunctionType signature) {
  auto hasKnownElements = [](Type type) {
    return !isa<RankedTensorType, StateType>(type) || toDType(type);
  };
  size_t states =
      llvm::count_if(signature.getInputs(), llvm::IsaPred<StateType>);
  return function.getNumArguments() == signature.getNumInputs() &&
         function.getNumResults() == signature.getNumResults() + states &&
         llvm::all_of(signature.getInputs(), hasKnownElements) &&
         llvm::all_of(signature.getResults(), hasKnownElements);
}

LogicalResult verifyPrepared(func::FuncOp function) {
  if (failed(verify(function)))
    return failure();
  if (!fitsSignature(function, signatureOf(function)))
    return emitError(
        sourceLoc(function.getLoc()),
        fmt::format("'{}' does not fit its {}; expected the same inputs, and a "
                    "further result for each state",
                    function.getName(), StringRef(signatureAttrName)));
  return verifyForms(function);
}

FailureOr<Precision> parsePrecision(MLIRContext *context, StringRef name) {
  if (name == "fp32")
    return Precision::Fp32;
  if (name == "fp16")
    return Precision::Fp16;
  if (name == "fast")
    return Precision::Fast;
  return LogicalResult(emitError(
      UnknownLoc::get(context),
      fmt::format("precision is '{}'; expected fp32, fp16 or fast", name)));
}

} // namespace mil::codegen

namespace mil {
#define GEN_PASS_DECL_PREPARECPU
#define GEN_PASS_DEF_PREPARECPU
#include "passes/codegen/PrepareCpu.h.inc"

namespace {
struct PrepareCpu : impl::PrepareCpuBase<PrepareCpu> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    insertLoweredDialects(registry);
  }

  void runOnOperation() override {
    FailureOr<Precision> chosen =
        codegen::parsePrecision(&getContext(), precision);
    if (failed(chosen))
      return signalPassFailure();
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (function.isExternal())
        continue;
      if ((!codegen::signatureOf(function) &&
           failed(codegen::prepareCpu(function, *chosen))) ||
          failed(codegen::verifyPrepared(function)))
        return signalPassFailure();
    }
  }
};
} // namespace

} // namespace mil
