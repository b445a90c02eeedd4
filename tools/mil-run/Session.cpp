//===- Session.cpp - One invocation of mil-run ----------------------------===//

#include "tools/mil-run/Session.h"

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "lib/engine/report/Formatting.h"
#include "lib/engine/report/Reports.h"
#include "lib/support/Status.h"
#include "tools/common/CommandLine.h"
#include "tools/common/Terminal.h"
#include "tools/mil-run/Destinations.h"
#include "tools/mil-run/Inputs.h"
#include "tools/mil-run/Outputs.h"
#include "tools/mil-run/RepairCommand.h"
#include "tools/mil-run/Summary.h"
#include "tools/mil-run/TextFile.h"

namespace fs = std::filesystem;

namespace mil {
namespace {

using Clock = std::chrono::steady_clock;

std::string nameModels(const std::vector<fs::path> &paths) {
  std::vector<std::string> names;
  for (const fs::path &path : paths)
    names.push_back((path / "").parent_path().filename().string());
  return fmt::to_string(fmt::join(names, ", "));
}

llvm::StringRef nameOf(Precision precision) {
  return precision == Precision::Fp32   ? "fp32"
         : precision == Precision::Fp16 ? "fp16"
                                        : "fast";
}

bool computeInFp16(const Engine::Models &models) {
  bool found = false;
  auto search = [&](Model &model) {
    for (mlir::ModuleOp program : model.programs())
      program.walk([&](mlir::Operation *op) {
        for (mlir::Value result : op->getResults())
          found |=
              toDType(result.getType()) == DType::Fp16 && !isConstant(result);
      });
    return mlir::success();
  };
  for (const std::shared_ptr<LoadedModel> &model : models)
    model->use(search).IgnoreError();
  return found;
}

class Session {
public:
  explicit Session(const Flags &flags) : flags(flags) {}

  absl::StatusOr<bool> run(Clock::time_point start) {
    MIL_RETURN_IF_ERROR(prepare());
    compileMilliseconds =
        std::chrono::duration<double, std::milli>(Clock::now() - start).count();
    report["compile_ms"] = compileMilliseconds;
    if (flags.needsOutputs())
      MIL_RETURN_IF_ERROR(produceOutputs());
    if (flags.profile || !flags.trace.empty())
      MIL_RETURN_IF_ERROR(profile());
    if (flags.drift)
      MIL_RETURN_IF_ERROR(drift());
    if (!flags.compare.empty())
      MIL_RETURN_IF_ERROR(compare());
    if (!flags.expect.empty())
      qualifyExpectation();
    if (!flags.report.empty())
      MIL_RETURN_IF_ERROR(
          writeText(flags.report, spellJson(std::move(report))));
    return passed;
  }

private:
  absl::Status prepare() {
    MIL_RETURN_IF_ERROR(assign(files, openInputFiles(flags)));
    MIL_RETURN_IF_ERROR(assign(models, Engine::loadModels(flags.models)));
    MIL_RETURN_IF_ERROR(assign(others, Engine::loadModels(flags.compare)));
    MIL_RETURN_IF_ERROR(checkDestinations(flags, models));
    MIL_RETURN_IF_ERROR(checkDestinations(flags, others));
    EngineOptions options = flags.engine;
    // Where only the ports are needed, this backend is the quicker to make.
    if (!flags.needsOutputs() && !flags.profile && flags.trace.empty())
      options.backend = Backend::Reference;
    {
      ProgressLine line("Compiling");
      MIL_RETURN_IF_ERROR(assign(engine, Engine::create(models, options)));
    }
    return assign(sample,
                  fitSample(std::exchange(files.first, {}), *engine, flags));
  }

  absl::StatusOr<TensorMap> timeCalls() {
    absl::StatusOr<Benchmark> times = [&] {
      ProgressLine line("Timing");
      return benchmark(*engine, sample, flags.benchmark, line.callback());
    }();
    MIL_RETURN_IF_ERROR(times.status());
    report["median_ms"] = times->medianMilliseconds;
    report["min_ms"] = times->minMilliseconds;
    llvm::outs() << fmt::format(
        "start-up {:.0f} ms; {} calls: median {:.3f} ms, min {:.3f} ms\n",
        compileMilliseconds, flags.benchmark, times->medianMilliseconds,
        times->minMilliseconds);
    return std::move(times->outputs);
  }

  absl::Status produceOutputs() {
    absl::StatusOr<TensorMap> outputs =
        flags.benchmark ? timeCalls() : runSample(*engine, sample);
    MIL_RETURN_IF_ERROR(outputs.status());
    if (!flags.outputs.empty() && flags.outputs != "/dev/null")
      MIL_RETURN_IF_ERROR(writeOutputs(flags, *engine, *outputs));
    if (!flags.expect.empty()) {
      Comparison comparison =
          compareOutputs(*outputs, files.expected, flags.tolerance);
      passed = comparison.passed();
      present(comparison);
    } else if (flags.outputs.empty()) {
      llvm::outs() << summarize(*engine, *outputs);
    }
    return absl::OkStatus();
  }

  absl::Status profile() {
    auto values = listInnerValues(models, flags.engine.function);
    MIL_RETURN_IF_ERROR(values.status());
    absl::StatusOr<Profile> times = [&] {
      ProgressLine line("Profiling");
      return profileSample(*engine, sample, *values);
    }();
    MIL_RETURN_IF_ERROR(times.status());
    if (flags.profile)
      present(*times);
    return flags.trace.empty()
               ? absl::OkStatus()
               : writeText(flags.trace, spellJson(toTrace(*times)));
  }

  bool passesInFp16() {
    ProgressLine line("Running in fp16");
    engine.reset();
    EngineOptions options = flags.engine;
    options.jit.precision = Precision::Fp16;
    auto rounding = Engine::create(models, options);
    absl::StatusOr<TensorMap> outputs =
        rounding.ok() ? runSample(**rounding, sample) : rounding.status();
    return outputs.ok() &&
           compareOutputs(*outputs, files.expected, flags.tolerance).passed();
  }

  /// Says at which precision the verdict of `--expect` holds.
  void qualifyExpectation() {
    Precision precision = flags.engine.jit.precision;
    report["precision"] = nameOf(precision);
    llvm::outs() << fmt::format("Computed with --precision={}.\n",
                                nameOf(precision));
    if (!passed || precision == Precision::Fp16 || !computeInFp16(models))
      return;
    bool holds = passesInFp16();
    report["passed_in_fp16"] = holds;
    if (!holds)
      llvm::outs()
          << "It passes only because fp16 values were kept in fp32, "
             "and fails with --precision=fp16. --drift finds the op.\n";
  }

  absl::StatusOr<Sample> readSample(size_t index) const {
    if (index == 0)
      return sample;
    absl::StatusOr<RawSample> raw = files.samples.read(index);
    MIL_RETURN_IF_ERROR(raw.status());
    absl::StatusOr<Sample> fitted = fitSample(*raw, *engine, flags);
    return fitted.ok()
               ? fitted
               : invalid("{}: {}", raw->name, messageOf(fitted.status()));
  }

  absl::Status drift() {
    if (flags.calls > 1 && engine->states().empty())
      reportWarning("the model has no state, so --calls changes nothing");
    DriftRequest request{.samples = std::max<size_t>(files.samples.size(), 1),
                         .tolerance = flags.tolerance,
                         .calls = engine->states().empty() ? 1 : flags.calls};
    request.readSample = std::bind_front(&Session::readSample, this);
    absl::StatusOr<DriftReport> findings = [&] {
      ProgressLine line("Running fp16 and fp32");
      return reportDrift(models, flags.engine, request, line.callback());
    }();
    MIL_RETURN_IF_ERROR(findings.status());
    passed = findings->passed;
    findings->repairCommand = spellRepair(flags);
    present(*findings);
    return writePage(*findings,
                     nameModels(flags.models) + ": fp16 against fp32");
  }

  absl::Status compare() {
    size_t samples = std::max<size_t>(files.samples.size(), 1);
    if (samples == 1)
      engine.reset();
    CompareRequest request{
        samples, std::bind_front(&Session::readSample, this), flags.tolerance,
        flags.innerValues.value_or(samples == 1 || !flags.html.empty()),
        flags.logits};
    absl::StatusOr<Comparison> comparison = [&] {
      ProgressLine line("Comparing");
      return compareModels(models, others, flags.engine, request,
                           line.callback());
    }();
    MIL_RETURN_IF_ERROR(comparison.status());
    // Two models are expected to differ, unless the user says by how much.
    passed = !flags.toleranceGiven || comparison->passed();
    present(*comparison);
    return writePage(*comparison,
                     fmt::format("{} against {}", nameModels(flags.models),
                                 nameModels(flags.compare)));
  }

  template <typename Findings>
  void present(const Findings &findings) {
    llvm::outs() << toText(findings);
    if (!flags.report.empty())
      for (auto &[key, value] : toJson(findings))
        report[key] = std::move(value);
  }

  template <typename Findings>
  absl::Status writePage(const Findings &findings, const std::string &title) {
    return flags.html.empty() ? absl::OkStatus()
                              : writeText(flags.html, toHtml(findings, title));
  }

  template <typename T>
  static absl::Status assign(T &target, absl::StatusOr<T> value) {
    MIL_RETURN_IF_ERROR(value.status());
    target = *std::move(value);
    return absl::OkStatus();
  }

  const Flags &flags;
  Engine::Models models;
  /// Those of `--compare`.
  Engine::Models others;
  std::unique_ptr<Engine> engine;
  InputFiles files;
  /// The first, which is the only one unless there is `--drift` or `--compare`.
  Sample sample;
  double compileMilliseconds = 0;
  llvm::json::Object report;
  bool passed = true;
};

} // namespace

absl::StatusOr<bool> runSession(const Flags &flags, Clock::time_point start) {
  return Session(flags).run(start);
}

} // namespace mil
