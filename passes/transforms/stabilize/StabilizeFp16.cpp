//===- StabilizeFp16.cpp - The pass and its report ------------------------===//

#include "dialect/Notices.h"
#include "lib/support/Status.h"
#include "lib/tensor/Npz.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/stabilize/SafeForms.h"
#include "passes/transforms/stabilize/Stabilize.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/JSON.h"

using namespace mlir;

namespace mil {

#define GEN_PASS_DECL_STABILIZEFP16PASS
#define GEN_PASS_DEF_STABILIZEFP16PASS
#include "passes/transforms/stabilize/StabilizeFp16.h.inc"

/// Each kind of repair, with its first few ops.
static void printChanges(func::FuncOp function, const Changes &changes) {
  constexpr size_t shown = 3;
  llvm::MapVector<StringRef, std::vector<std::string>> groups;
  for (const Change &change : changes)
    groups[change.repair].push_back(
        change.line ? fmt::format("{} (line {})", change.op, change.line)
                    : change.op);
  raw_ostream &stream = *Notices::of(function.getContext()).reports;
  stream << fmt::format("function '{}': {}\n", function.getName(),
                        changes.empty()
                            ? "nothing to repair"
                            : fmt::format("repaired {} op{}", changes.size(),
                                          changes.size() == 1 ? "" : "s"));
  for (auto &[repair, ops] : groups)
    stream << fmt::format("  {}: {}{}\n", repair,
                          fmt::join(ArrayRef(ops).take_front(shown), ", "),
                          ops.size() > shown
                              ? fmt::format(" and {} more", ops.size() - shown)
                              : "");
}

static void showProgress(int64_t done, int64_t total) {
  if (done == total)
    llvm::errs() << "\r\033[K";
  else if (done * 100 / total != (done - 1) * 100 / total)
    llvm::errs() << fmt::format("\rmeasuring fp16 against fp32: {}%",
                                done * 100 / total);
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
  using Samples = llvm::MapVector<func::FuncOp, std::vector<Arguments>>;

  LogicalResult run();
  /// Gives the sample to each function that it fits.
  LogicalResult addSample(const std::string &path, Samples &samples);
  LogicalResult writeReport(llvm::json::Array changes);
  LogicalResult error(const std::string &message) {
    return emitError(UnknownLoc::get(&getContext()),
                     "--mil-stabilize-fp16: " + message);
  }
};

} // namespace

LogicalResult StabilizeFp16::addSample(const std::string &path,
                                       Samples &samples) {
  absl::StatusOr<TensorMap> arrays = readNpz(path);
  if (!arrays.ok())
    return error(messageOf(arrays.status()));
  std::vector<std::string> misfits;
  for (auto &[candidate, own] : samples) {
    absl::StatusOr<Arguments> arguments = bindArguments(candidate, *arrays);
    if (arguments.ok())
      own.push_back(*arguments);
    else
      misfits.push_back(fmt::format("function '{}': {}", candidate.getName(),
                                    messageOf(arguments.status())));
  }
  if (misfits.size() == samples.size())
    return error(
        fmt::format("{} does not fit {}", path, fmt::join(misfits, "; nor ")));
  return success();
}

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
  Samples samples;
  SmallVector<StringRef> names;
  for (auto candidate : getOperation().getOps<func::FuncOp>()) {
    names.push_back(candidate.getName());
    if (!candidate.isExternal() &&
        (function.empty() || candidate.getName() == function))
      samples.try_emplace(candidate);
  }
  if (samples.empty())
    return error(fmt::format("there is no function '{}'; expected one of {}",
                             function.getValue(), fmt::join(names, ", ")));
  for (const std::string &path : inputs)
    if (failed(addSample(path, samples)))
      return failure();

  DriftOptions options{.tolerance = tolerance};
  if (llvm::errs().is_displayed())
    options.progress = showProgress;
  llvm::json::Array entries;
  for (auto &[target, own] : samples) {
    if (own.empty() && !inputs.empty()) {
      *Notices::of(&getContext()).reports
          << fmt::format("function '{}': no sample fits, so it is unchanged\n",
                         target.getName());
      continue;
    }
    FailureOr<Changes> changes =
        own.empty() ? applySafeForms(target) : stabilize(target, own, options);
    if (failed(changes))
      return failure();
    printChanges(target, *changes);
    for (const Change &change : *changes)
      entries.push_back(llvm::json::Object{
          {"function", llvm::json::fixUTF8(target.getName())},
          {"repair", change.repair},
          {"op", llvm::json::fixUTF8(change.op)},
          {"line", change.line}});
  }
  return report.empty() ? success() : writeReport(std::move(entries));
}

} // namespace mil
