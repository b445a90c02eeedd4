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
  MeasuringExecutable(mlir::func::FuncOp function, DriftOptions options,
                      unsigned callsPerSample)
      : analysis(function, std::move(options)), callsPerSample(callsPerSample) {
  }

  mlir::FailureOr<std::vector<Tensor>>
  run(llvm::ArrayRef<Tensor> arguments) override {
    return calls++ % callsPerSample == 0 ? analysis.addSample(arguments)
                                         : analysis.addCall(arguments);
  }

  DriftAnalysis analysis;

private:
  unsigned callsPerSample;
  uint64_t calls = 0;
};

/// The floats that `value` holds rounded to a grid, if it does.
mlir::Value beforeGrid(mlir::Value value) {
  if (auto round = value.getDefiningOp<RoundOp>())
    return round.getX();
  auto dequantize = value.getDefiningOp<DequantizeOp>();
  auto quantize =
      dequantize ? dequantize.getInput().getDefiningOp<QuantizeOp>() : nullptr;
  return quantize ? quantize.getInput() : mlir::Value();
}

void appendGrids(const Drift &drift, DriftReport &report) {
  llvm::DenseMap<mlir::Value, double> errors;
  for (const OpDrift &op : drift.ops) {
    errors[op.value] = op.error;
    if (mlir::Value source = beforeGrid(op.value))
      if (double before = errors.lookup(source);
          op.inheritedError > 2 * before && std::isfinite(op.inheritedError))
        report.grids.push_back({placeOf(op.value), before, op.inheritedError});
  }
}

void append(const Drift &drift, DriftReport &report) {
  appendGrids(drift, report);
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

/// One of several calls that carry a state. Gives the outputs and the states.
absl::StatusOr<TensorMap> call(const Engine &engine, const Sample &sample,
                               std::optional<State> &state) {
  if (!state) {
    absl::StatusOr<State> initial = engine.makeState(sample.states);
    MIL_RETURN_IF_ERROR(initial.status());
    state = *std::move(initial);
  }
  absl::StatusOr<TensorMap> outputs = engine.predict(sample.inputs, &*state);
  if (outputs.ok())
    outputs->insert(state->values().begin(), state->values().end());
  return outputs;
}

/// Each program of several is measured from what the one before gave in fp16.
/// This follows the errors of the whole.
class EndToEnd {
public:
  void add(const TensorMap &results, const TensorMap &expected) {
    for (const Difference &output :
         compareOutputs(results, expected, 0).outputs) {
      OutputDrift &entry = whole[output.place.name];
      entry.name = output.place.name;
      entry.range.merge(rangeOf(results.at(entry.name)));
      entry.error = std::max(entry.error, output.relativeError);
    }
  }

  /// The outputs of the whole, with what is known of them from their programs.
  std::vector<OutputDrift> merge(llvm::ArrayRef<OutputDrift> outputs) {
    for (OutputDrift output : outputs)
      if (auto found = whole.find(output.name); found != whole.end()) {
        output.range = found->second.range;
        output.error = std::max(found->second.error, output.error);
        found->second = output;
      }
    std::vector<OutputDrift> entries;
    for (const auto &[name, output] : whole)
      entries.push_back(output);
    return entries;
  }

private:
  std::map<std::string, OutputDrift> whole;
};

} // namespace

absl::StatusOr<DriftReport> reportDrift(const Engine::Models &models,
                                        const EngineOptions &options,
                                        llvm::ArrayRef<Sample> samples,
                                        double tolerance,
                                        const Progress &progress) {
  return reportDrift(
      models, options,
      {samples.size(), [&](size_t index) { return samples[index]; }, tolerance},
      progress);
}

absl::StatusOr<DriftReport> reportDrift(const Engine::Models &models,
                                        const EngineOptions &options,
                                        const DriftRequest &request,
                                        const Progress &progress) {
  double tolerance = request.tolerance;
  std::vector<const DriftAnalysis *> analyses;
  int64_t finished = 0;
  int64_t calls = static_cast<int64_t>(request.samples) * request.calls;
  EngineOptions measuring{.function = options.function,
                          .backend = Backend::Reference,
                          .randomWeights = options.randomWeights};
  measuring.compiler = [&](mlir::func::FuncOp function, Precision) {
    DriftOptions drift{tolerance};
    if (progress)
      drift.progress = [&, program = std::ssize(analyses)](int64_t done,
                                                           int64_t total) {
        int64_t programs = std::ssize(analyses);
        progress((finished * programs + program) * total + done,
                 calls * programs * total);
      };
    auto executable =
        std::make_unique<MeasuringExecutable>(function, drift, request.calls);
    analyses.push_back(&executable->analysis);
    return std::unique_ptr<Executable>(std::move(executable));
  };
  auto engine = Engine::create(models, measuring);
  MIL_RETURN_IF_ERROR(engine.status());
  std::unique_ptr<Engine> baseline;
  if (analyses.size() > 1) {
    measuring.compiler = nullptr;
    auto plain = Engine::create(models, measuring);
    MIL_RETURN_IF_ERROR(plain.status());
    baseline = *std::move(plain);
  }
  EndToEnd endToEnd;
  for (size_t index : llvm::seq(request.samples)) {
    absl::StatusOr<Sample> sample = request.readSample(index);
    MIL_RETURN_IF_ERROR(sample.status());
    std::optional<State> state, baselineState;
    for (unsigned count = 0; count < request.calls; ++count, ++finished) {
      absl::StatusOr<TensorMap> results = call(**engine, *sample, state);
      MIL_RETURN_IF_ERROR(results.status());
      if (!baseline)
        continue;
      absl::StatusOr<TensorMap> expected =
          call(*baseline, *sample, baselineState);
      MIL_RETURN_IF_ERROR(expected.status());
      endToEnd.add(*results, *expected);
    }
  }

  DriftReport report{.tolerance = tolerance,
                     .samples = request.samples,
                     .calls = request.calls};
  for (const DriftAnalysis *analysis : analyses)
    append(analysis->result(), report);
  if (baseline)
    report.outputs = endToEnd.merge(report.outputs);
  report.passed =
      Drift{.tolerance = tolerance, .outputs = report.outputs}.passed();
  return report;
}

} // namespace mil
