//===- PrintPlan.cpp - The plan of each function, as text -----------------===//

#include "dialect/Notices.h"
#include "mlir/Pass/Pass.h"
#include "passes/codegen/Codegen.h"
#include "passes/codegen/PrepareCpu.h"

using namespace mlir;

namespace mil {

#define GEN_PASS_DECL_PRINTPLAN
#define GEN_PASS_DEF_PRINTPLAN
#include "passes/codegen/PrintPlan.h.inc"

namespace {
struct PrintPlan : impl::PrintPlanBase<PrintPlan> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    codegen::insertDialects(registry);
  }

  LogicalResult printPlans() {
    MLIRContext *context = &getContext();
    FailureOr<Precision> chosen = codegen::parsePrecision(context, precision);
    if (failed(chosen))
      return failure();
    SmallVector<StringRef> names;
    for (auto candidate : getOperation().getOps<func::FuncOp>()) {
      if (candidate.isExternal())
        continue;
      names.push_back(candidate.getName());
      if ((function.empty() || candidate.getName() == function) &&
          failed(codegen::printPlan(candidate, cpu.getValue(), *chosen,
                                    *Notices::of(context).reports)))
        return failure();
    }
    if (function.empty() || llvm::is_contained(names, function))
      return success();
    return emitError(
        UnknownLoc::get(context),
        fmt::format("there is no function '{}'; expected one of {}",
                    function.getValue(), fmt::join(names, ", ")));
  }

  void runOnOperation() override {
    markAllAnalysesPreserved();
    if (failed(printPlans()))
      signalPassFailure();
  }
};
} // namespace

} // namespace mil
