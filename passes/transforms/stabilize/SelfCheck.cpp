//===- SelfCheck.cpp - How a pass checks its own work in fp16 -------------===//

#include "passes/transforms/stabilize/SelfCheck.h"

#include "lib/support/Ranking.h"
#include "passes/numerics/Narrowing.h"
#include "passes/transforms/stabilize/Stabilize.h"

using namespace mlir;

namespace mil {

/// How many samples one round of repairs looks into.
constexpr size_t mostExamined = 3;

static double largestOf(ArrayRef<double> errors) {
  return errors.empty() ? 0 : *llvm::max_element(errors);
}

FailureOr<std::unique_ptr<SelfCheck>>
SelfCheck::start(StringRef pass, ModuleOp program, ArrayRef<std::string> inputs,
                 double tolerance) {
  if (!(tolerance > 0))
    return LogicalResult(emitError(
        UnknownLoc::get(program.getContext()),
        fmt::format("--{}: tolerance is {}; expected a positive number", pass,
                    tolerance)));
  FailureOr<Samples> samples = Samples::open(program, inputs);
  if (failed(samples))
    return failure();
  std::unique_ptr<SelfCheck> check(
      new SelfCheck(pass, program, *std::move(samples), tolerance));
  for (const FunctionSamples &own : check->given.functions())
    if (!own.empty() && failed(check->takeBaseline(
                            check->functions.emplace_back(Checked{&own}))))
      return failure();
  return check;
}

LogicalResult SelfCheck::takeBaseline(Checked &function) const {
  const FunctionSamples &samples = *function.samples;
  auto measure = [&]() -> FailureOr<std::optional<Drift>> {
    auto baseline = Baseline::take(samples);
    if (failed(baseline))
      return failure();
    function.baseline = *std::move(baseline);
    std::optional<size_t> broken = function.baseline->sampleWithNaN();
    if (!broken)
      return std::optional<Drift>();
    FailureOr<Drift> drift = measureDrift(samples, *broken, tolerance);
    // Whatever the evaluator made of it, this is not to pass.
    if (succeeded(drift) && drift->passed())
      drift->outputs.front().isFinite = false;
    return drift;
  };
  FailureOr<Changes> changes = stabilize(samples.function, measure);
  if (failed(changes))
    return failure();
  function.changes = *std::move(changes);
  return success();
}

LogicalResult SelfCheck::repair(Checked &function) const {
  const FunctionSamples &samples = *function.samples;
  auto measure = [&]() -> FailureOr<std::optional<Drift>> {
    auto errors = function.baseline->measureErrors(samples.function);
    if (failed(errors))
      return failure();
    auto errorOf = [&](size_t sample) { return largestOf((*errors)[sample]); };
    SmallVector<size_t> worst = llvm::to_vector(llvm::seq(samples.size()));
    rankBy(worst, errorOf);
    function.error = errorOf(worst.front());
    if (function.error <= tolerance)
      return std::optional<Drift>();

    worst.truncate(std::min(worst.size(), mostExamined));
    llvm::erase_if(worst,
                   [&](size_t sample) { return errorOf(sample) <= tolerance; });
    FailureOr<Drift> drift = measureDrift(samples, worst, tolerance);
    if (failed(drift))
      return failure();
    // The drift's own baseline is the function as it now is.
    for (size_t sample : worst)
      for (auto [output, error] : llvm::zip(drift->outputs, (*errors)[sample]))
        output.error = std::max(output.error, error);
    return drift;
  };
  auto tryOut = [&](func::FuncOp copy) -> FailureOr<double> {
    auto errors = function.baseline->measureErrors(copy);
    if (failed(errors))
      return failure();
    return largestOf(llvm::map_to_vector(*errors, largestOf));
  };
  FailureOr<Changes> changes = stabilize(samples.function, measure, tryOut);
  if (succeeded(changes))
    llvm::append_range(function.changes, *changes);
  return changes;
}

LogicalResult SelfCheck::repair() {
  return success(llvm::all_of(functions, [&](Checked &function) {
    return succeeded(repair(function));
  }));
}

void SelfCheck::report(const Checked &checked) const {
  func::FuncOp function = checked.samples->function;
  Changes lines;
  llvm::copy_if(
      checked.changes, std::back_inserter(lines),
      [](const Change &change) { return change.repair != keptInFp32; });
  size_t all = 0, wide = 0;
  function.walk([&](MILOp op) {
    all += !isa<ConstOp, CastOp>(op) && !op->hasTrait<Constexpr>();
    if (computesInFp32(op)) {
      lines.emplace_back(keptInFp32, op);
      ++wide;
    }
  });
  size_t count = checked.samples->size();
  emitRemark(
      UnknownLoc::get(function.getContext()),
      fmt::format("--{}: in fp16, function '{}' has an error of {:.1e} on {} "
                  "sample{}, within {:g}; ops in fp32: {} of {}{}",
                  pass, function.getName(), checked.error, count,
                  count == 1 ? "" : "s", tolerance, wide, all,
                  spellChanges(lines)));
}

LogicalResult SelfCheck::finish() {
  if (failed(repair()))
    return failure();
  markRemainingFp32(program);
  Location nowhere = UnknownLoc::get(program.getContext());
  if (given.empty()) {
    emitRemark(nowhere,
               fmt::format("--{}: nothing was checked, since there are no "
                           "samples; give inputs=FILE.npz",
                           pass));
    return success();
  }
  for (const Checked &function : functions)
    report(function);
  for (const FunctionSamples &own : given.functions())
    if (func::FuncOp function = own.function; own.empty())
      emitWarning(nowhere,
                  fmt::format("--{}: no sample fits function '{}', so nothing "
                              "was checked or repaired in it",
                              pass, function.getName()));
  return success();
}

} // namespace mil
