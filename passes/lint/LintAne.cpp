//===- LintAne.cpp - The pass that prints the findings --------------------===//

#include "dialect/Notices.h"
#include "mlir/Pass/Pass.h"
#include "passes/lint/Lint.h"
#include "passes/lint/Rules.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_LINTANEPASS
#define GEN_PASS_DEF_LINTANEPASS
#include "passes/lint/LintAne.h.inc"

namespace {
struct LintAnePass : impl::LintAnePassBase<LintAnePass> {
  using Base::Base;

  LogicalResult run(raw_ostream &stream) {
    auto fatal = lint::selectRules(&getContext(), failOn);
    if (failed(fatal))
      return failure();
    FailureOr<LintReport> report = lintForNeuralEngine(
        getOperation(), {chip, *rules, *skip, *inputs, minShare});
    if (failed(report))
      return failure();
    if (json)
      printLintReportAsJson(*report, stream);
    else
      printLintReport(*report, places, stream);
    stream.flush();

    std::vector<std::string> broken;
    for (const LintGroup &group : report->groups)
      if (!failOn.empty() && llvm::any_of(*fatal, [&](const lint::Rule *rule) {
            return rule->id == group.rule;
          }))
        broken.push_back(group.rule);
    if (broken.empty())
      return success();
    return emitError(UnknownLoc::get(&getContext()),
                     fmt::format("the model has findings under {}",
                                 fmt::join(broken, ", ")));
  }

  void runOnOperation() override {
    raw_ostream &stream = *Notices::of(&getContext()).reports;
    if (listRules)
      printLintRules(stream);
    else if (failed(run(stream)))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace

} // namespace mil
