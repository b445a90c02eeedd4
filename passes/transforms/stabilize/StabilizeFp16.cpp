//===- StabilizeFp16.cpp - The pass and its report ------------------------===//

#include "dialect/Notices.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/stabilize/SafeForms.h"
#include "passes/transforms/stabilize/Stabilize.h"
#include "llvm/Support/JSON.h"

using namespace mlir;

namespace mil {

#define GEN_PASS_DECL_STABILIZEFP16PASS
#define GEN_PASS_DEF_STABILIZEFP16PASS
#include "passes/transforms/stabilize/StabilizeFp16.h.inc"

static void printChanges(func::FuncOp function, const Changes &changes) {
  *Notices::of(function.getContext()).reports << fmt::format(
      "function '{}': {}{}\n", function.getName(),
      changes.empty() ? "nothing to repair"
                      : fmt::format("repaired {} op{}", changes.size(),
                                    changes.size() == 1 ? "" : "s"),
      spellChanges(changes));
}

namespace {

class StabilizeFp16 : public impl::StabilizeFp16PassBase<StabilizeFp16> {
public:
  using StabilizeFp16PassBase::StabilizeFp16PassBase;

  void runOnOperation() override {
    if (failed(run()))
      signalPassFailure();
  }

private:
  LogicalResult run();
  LogicalResult writeReport(llvm::json::Array changes);
  LogicalResult error(const std::string &message) {
    return emitError(UnknownLoc::get(&getContext()),
                     "--mil-stabilize-fp16: " + message);
  }
};

} // namespace

LogicalResult StabilizeFp16::writeReport(llvm::json::Array changes) {
  llvm::Error problem = llvm::writeToOutput(report, [&](raw_ostream &stream) {
    llvm::json::OStream(stream, 2).value(
        llvm::json::Object{{"changes", std::move(changes)}});
    stream << '\n';
    return llvm::Error::success();
  });
  return problem ? error("cannot write " + llvm::toString(std::move(problem)))
                 : success();
}

LogicalResult StabilizeFp16::run() {
  if (!(tolerance > 0))
    return error(fmt::format("tolerance is {}; expected a positive number",
                             tolerance.getValue()));
  SmallVector<StringRef> names;
  for (auto candidate : getOperation().getOps<func::FuncOp>())
    if (!candidate.isExternal())
      names.push_back(candidate.getName());
  if (function.empty() ? names.empty()
                       : !llvm::is_contained(names, function.getValue()))
    return error(fmt::format("there is no function '{}'; expected one of {}",
                             function.getValue(), fmt::join(names, ", ")));
  FailureOr<Samples> samples = Samples::open(getOperation(), *inputs, function);
  if (failed(samples))
    return failure();

  llvm::json::Array entries;
  for (const FunctionSamples &own : samples->functions()) {
    func::FuncOp target = own.function;
    if (own.empty() && !inputs.empty()) {
      *Notices::of(&getContext()).reports
          << fmt::format("function '{}': no sample fits, so it is unchanged\n",
                         target.getName());
      continue;
    }
    auto measure = [&]() -> FailureOr<std::optional<Drift>> {
      return measureDrift(own, llvm::to_vector(llvm::seq(own.size())),
                          tolerance);
    };
    FailureOr<Changes> changes =
        own.empty() ? applySafeForms(target) : stabilize(target, measure);
    if (failed(changes))
      return failure();
    printChanges(target, *changes);
    for (const Change &change : *changes)
      entries.push_back(llvm::json::Object{
          {"function", llvm::json::fixUTF8(target.getName())},
          {"repair", change.repair},
          {"op", llvm::json::fixUTF8(change.op)},
          {"line", change.line},
          {"weight", llvm::json::fixUTF8(change.weight)}});
  }
  return report.empty() ? success() : writeReport(std::move(entries));
}

} // namespace mil
