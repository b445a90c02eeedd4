//===- DriftReport.cpp - Where fp16 breaks a model, as plain data ---------===//

#include "lib/engine/DriftReport.h"

#include "dialect/Names.h"
#include "lib/engine/Compare.h"
#include "lib/support/Status.h"

namespace mil {
namespace {

/// Lets an engine chain analyses as it chains compiled functions.
class MeasuringExecutable : public Executable {
public:
  MeasuringExecutable(mlir::func::FuncOp function, DriftOptions options)
      : analysis(function, std::move(options)) {}

  mlir::FailureOr<std::vector<Tensor>>
  run(llvm::ArrayRef<Tensor> arguments) override {
    return analysis.addSample(arguments);
  }

  DriftAnalysis analysis;
};

void append(const Drift &drift, DriftReport &report) {
  for (const OpDrift &op : drift.ops)
    report.ops.push_back({placeOf(op.value), op.range, op.ownError,
                          op.inheritedError, op.error});
  for (const Failure &failure : drift.failures) {
    DriftReport::BrokenOp broken{.place = placeOf(failure.value),
                                 .kind = failure.kind,
                                 .explanation = failure.explain(),
                                 .sample = failure.sample,
                                 .alsoInFp32 = failure.alsoInFp32};
    for (const auto &[operand, range] : failure.operands)
      broken.operands.emplace_back(nameOf(operand).str(), range);
    report.failures.push_back(std::move(broken));
  }
  for (const OutputDrift &output : drift.outputs) {
    std::erase_if(report.outputs, [&](const OutputDrift &earlier) {
      return earlier.name == output.name;
    });
    report.outputs.push_back(output);
  }
}

/// Each program of several is measured from what the one before gave in fp16.
/// This raises their outputs' errors to those of the whole.
absl::Status measureEndToEnd(const Engine::Models &models,
                             EngineOptions options,
                             llvm::ArrayRef<Sample> samples,
                             llvm::ArrayRef<TensorMap> inFp16,
                             std::vector<OutputDrift> &outputs) {
  options.compiler = nullptr;
  auto baseline = Engine::create(models, options);
  MIL_RETURN_IF_ERROR(baseline.status());
  std::map<std::string, OutputDrift> whole;
  for (auto [sample, results] : llvm::zip_equal(samples, inFp16)) {
    absl::StatusOr<TensorMap> expected = runSample(**baseline, sample);
    MIL_RETURN_IF_ERROR(expected.status());
    for (const Difference &output :
         compareOutputs(results, *expected, 0).outputs) {
      OutputDrift &entry = whole[output.place.name];
      entry.name = output.place.name;
      entry.range.merge(rangeOf(results.at(entry.name)));
      entry.error = std::max(entry.error, output.relativeError);
    }
  }
  for (const OutputDrift &output : outputs)
    if (auto found = whole.find(output.name); found != whole.end()) {
      found->second.isFinite = output.isFinite;
      found->second.error = std::max(found->second.error, output.error);
    }
  outputs.clear();
  llvm::append_range(outputs, llvm::make_second_range(whole));
  return absl::OkStatus();
}

} // namespace

absl::StatusOr<DriftReport> reportDrift(const Engine::Models &models,
                                        const EngineOptions &options,
                                        llvm::ArrayRef<Sample> samples,
                                        double tolerance,
                                        const Progress &progress) {
  std::vector<const DriftAnalysis *> analyses;
  std::vector<TensorMap> inFp16;
  EngineOptions measuring{.function = options.function,
                          .backend = Backend::Reference,
                          .randomWeights = options.randomWeights};
  measuring.compiler = [&](mlir::func::FuncOp function, Precision) {
    DriftOptions drift{tolerance};
    if (progress)
      drift.progress = [&, program = std::ssize(analyses)](int64_t done,
                                                           int64_t total) {
        int64_t programs = std::ssize(analyses);
        progress((std::ssize(inFp16) * programs + program) * total + done,
                 std::ssize(samples) * programs * total);
      };
    auto executable = std::make_unique<MeasuringExecutable>(function, drift);
    analyses.push_back(&executable->analysis);
    return std::unique_ptr<Executable>(std::move(executable));
  };
  auto engine = Engine::create(models, measuring);
  MIL_RETURN_IF_ERROR(engine.status());
  bool isChain = analyses.size() > 1;
  for (const Sample &sample : samples) {
    absl::StatusOr<TensorMap> outputs = runSample(**engine, sample);
    MIL_RETURN_IF_ERROR(outputs.status());
    inFp16.push_back(isChain ? *outputs : TensorMap());
  }

  DriftReport report{tolerance, samples.size()};
  for (const DriftAnalysis *analysis : analyses)
    append(analysis->result(), report);
  if (isChain)
    MIL_RETURN_IF_ERROR(
        measureEndToEnd(models, measuring, samples, inFp16, report.outputs));
  report.passed =
      Drift{.tolerance = tolerance, .outputs = report.outputs}.passed();
  return report;
}

} // namespace mil
