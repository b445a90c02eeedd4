//===- Compare.cpp - How far two sets of results differ -------------------===//

#include "lib/engine/Compare.h"

#include "dialect/Program.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "lib/tensor/Agreement.h"
#include "passes/numerics/Logits.h"

#include <cmath>

namespace mil {
namespace {

void summarize(const Agreement &agreement, Difference &result) {
  result.relativeError = agreement.relativeError();
  result.maxAbsoluteError = agreement.distance().maxError;
  result.baselineMagnitude = agreement.distance().baselineMagnitude;
  result.magnitude = agreement.distance().magnitude;
  result.psnr = agreement.psnr();
  result.cosine = agreement.cosine();
  if (agreement.hasDistributions()) {
    result.divergence = agreement.divergence();
    result.top1 = agreement.top1();
  }
}

/// Labels, indices and flags are right or wrong; bytes may be quantized values.
bool isDiscrete(DType type) {
  return !isFloat(type) && type != DType::Int8 && type != DType::UInt8;
}

std::string findProblem(const Tensor &value, const Tensor &baseline) {
  bool scalars = value.size() == 1 && baseline.size() == 1 &&
                 value.rank() <= 1 && baseline.rank() <= 1;
  if ((value.shape() != baseline.shape() && !scalars) ||
      (value.dtype() == DType::String) != (baseline.dtype() == DType::String))
    return fmt::format("is {}; expected {}", value.typeName(),
                       baseline.typeName());
  return {};
}

int64_t countUnequal(const Tensor &value, const Tensor &baseline) {
  int64_t count = 0;
  for (int64_t i = 0; i < value.size(); ++i)
    count += value.dtype() == DType::String
                 ? value.as<std::string>()[i] != baseline.as<std::string>()[i]
                 : value.getFloat(i) != baseline.getFloat(i);
  return count;
}

/// One output, over all samples.
class OutputTally {
public:
  OutputTally(const std::string &name, bool areLogits)
      : result{.place = {name}}, areLogits(areLogits) {}

  void add(size_t sample, const TensorMap &outputs, Tensor baseline) {
    if (!result.problem.empty())
      return;
    const std::string &name = result.place.name;
    // The framework that a classifier came from gives its classes a batch axis.
    if (outputs.contains(name + ".keys") && baseline.rank() > 1 &&
        baseline.shape().back() == baseline.size())
      baseline = baseline.reshaped({baseline.size()});
    auto found = outputs.find(name);
    result.problem =
        found == outputs.end()
            ? fmt::format("is not among the outputs: {}",
                          fmt::join(llvm::make_first_range(outputs), ", "))
            : findProblem(found->second, baseline);
    if (!result.problem.empty())
      return noteError(sample, INFINITY);
    const Tensor &value = found->second;
    if (value.dtype() != DType::String) {
      Agreement own;
      own.add(value, baseline, areLogits);
      noteError(sample, own.relativeError());
      all.merge(own);
    }
    if (isDiscrete(value.dtype())) {
      unequal += countUnequal(value, baseline);
      elements += value.size();
    }
  }

  Difference finish() const {
    Difference difference = result;
    if (!result.problem.empty()) {
      difference.relativeError = difference.maxAbsoluteError = INFINITY;
      return difference;
    }
    summarize(all, difference);
    if (unequal)
      difference.problem =
          fmt::format("differs in {} of {} elements, which must be equal",
                      unequal, elements);
    return difference;
  }

private:
  void noteError(size_t sample, double error) {
    if (error > result.worstError)
      std::tie(result.worstSample, result.worstError) = {sample, error};
  }

  Difference result;
  bool areLogits;
  Agreement all;
  int64_t unequal = 0, elements = 0;
};

absl::StatusOr<llvm::StringSet<>> findLogits(const Engine::Models &models,
                                             llvm::StringRef name) {
  llvm::StringSet<> logits;
  for (const std::shared_ptr<LoadedModel> &loaded : models)
    MIL_RETURN_IF_ERROR(loaded->use([&](Model &model) {
      for (mlir::ModuleOp program : model.programs()) {
        auto function = name.empty()
                            ? defaultFunction(program)
                            : program.lookupSymbol<mlir::func::FuncOp>(name);
        if (function && !function.isExternal())
          for (unsigned output : llvm::seq(function.getNumResults()))
            if (givesLogits(function, output))
              logits.insert(outputName(function, output));
      }
      return mlir::success();
    }));
  return logits;
}

TensorMap arraysOf(const Sample &sample) {
  TensorMap arrays = sample.inputs;
  arrays.insert(sample.states.begin(), sample.states.end());
  return arrays;
}

/// Makes the engine if there is none yet.
absl::StatusOr<TensorMap> runOn(std::unique_ptr<Engine> &engine,
                                const Engine::Models &models,
                                const EngineOptions &options,
                                const TensorMap &arrays) {
  if (!engine) {
    auto created = Engine::create(models, options);
    MIL_RETURN_IF_ERROR(created.status());
    engine = *std::move(created);
  }
  absl::StatusOr<Sample> sample = makeSample(*engine, arrays);
  MIL_RETURN_IF_ERROR(sample.status());
  return runSample(*engine, *sample);
}

/// The values of `baseline` that `other` has too, in runs that fit the budget.
std::vector<std::vector<Place>> makeBatches(llvm::ArrayRef<InnerValue> baseline,
                                            llvm::ArrayRef<InnerValue> other,
                                            const TensorMap &arrays) {
  const double budget = static_cast<double>(
      std::min<int64_t>(int64_t{2} << 30, limits().allocationBytes / 4));
  // A guess at the extents that are known only in a run.
  int64_t longest = 1;
  for (const auto &[name, array] : arrays)
    for (int64_t extent : array.shape())
      longest = std::max(longest, extent);
  llvm::StringSet<> shared;
  for (const InnerValue &value : other)
    shared.insert(value.place.name);

  std::vector<std::vector<Place>> batches;
  double used = INFINITY;
  for (const InnerValue &value : baseline) {
    if (!shared.contains(value.place.name))
      continue;
    double bytes = sizeof(float);
    for (int64_t extent : value.shape)
      bytes *= static_cast<double>(extent < 0 ? longest : extent);
    if ((used += bytes) > budget) {
      batches.emplace_back();
      used = bytes;
    }
    batches.back().push_back(value.place);
  }
  return batches;
}

/// Two models, and what they are asked.
struct Comparer {
  const Engine::Models &baseline, &other;
  EngineOptions options;
  const CompareRequest &request;
  const Progress &progress;

  /// Runs both, and frees each engine at once unless it is `kept`.
  absl::StatusOr<std::array<TensorMap, 2>>
  run(std::array<std::unique_ptr<Engine>, 2> &engines, const TensorMap &arrays,
      bool kept) const {
    std::array<TensorMap, 2> results;
    for (size_t side : {0, 1}) {
      absl::StatusOr<TensorMap> outputs =
          runOn(engines[side], side ? other : baseline, options, arrays);
      MIL_RETURN_IF_ERROR(outputs.status());
      results[side] = *std::move(outputs);
      if (!kept)
        engines[side].reset();
    }
    return results;
  }

  absl::Status addOutputs(Comparison &comparison) const {
    absl::StatusOr<llvm::StringSet<>> logits =
        findLogits(baseline, options.function);
    MIL_RETURN_IF_ERROR(logits.status());
    NamePatterns named(request.logits);
    std::array<std::unique_ptr<Engine>, 2> engines;
    std::map<std::string, OutputTally> tallies;
    for (size_t index : llvm::seq(request.samples)) {
      if (progress)
        progress(static_cast<int64_t>(index),
                 static_cast<int64_t>(request.samples) + request.innerValues);
      absl::StatusOr<Sample> sample = request.readSample(index);
      MIL_RETURN_IF_ERROR(sample.status());
      auto results =
          run(engines, arraysOf(*sample), index + 1 < request.samples);
      MIL_RETURN_IF_ERROR(results.status());
      const auto &[wanted, got] = *results;
      for (const std::string &pattern : request.logits)
        if (llvm::none_of(wanted, [&](const auto &output) {
              return NamePatterns(pattern).matches(output.first);
            }))
          return invalid(
              "logits has '{}', which matches none of the outputs: {}", pattern,
              fmt::join(llvm::make_first_range(wanted), ", "));
      for (const auto &[name, base] : wanted)
        tallies
            .try_emplace(name, name,
                         logits->contains(name) || named.matches(name))
            .first->second.add(index, got, base);
    }
    for (const auto &[name, tally] : tallies)
      comparison.outputs.push_back(tally.finish());
    return absl::OkStatus();
  }

  /// Fetching a value keeps the JIT from fusing it away, so these runs are not
  /// those that gave the outputs.
  absl::Status addInnerValues(Comparison &comparison) {
    auto worst = std::ranges::max_element(comparison.outputs, {},
                                          &Difference::worstError);
    absl::StatusOr<Sample> sample = request.readSample(
        worst == comparison.outputs.end() ? 0 : worst->worstSample);
    MIL_RETURN_IF_ERROR(sample.status());
    TensorMap arrays = arraysOf(*sample);
    auto baselineValues = listInnerValues(baseline, options.function);
    MIL_RETURN_IF_ERROR(baselineValues.status());
    auto otherValues = listInnerValues(other, options.function);
    MIL_RETURN_IF_ERROR(otherValues.status());
    auto batches = makeBatches(*baselineValues, *otherValues, arrays);
    for (auto [index, batch] : llvm::enumerate(batches)) {
      if (progress)
        progress(static_cast<int64_t>(request.samples + index),
                 static_cast<int64_t>(request.samples + batches.size()));
      options.dump.clear();
      for (const Place &place : batch)
        options.dump.push_back(place.name);
      std::array<std::unique_ptr<Engine>, 2> engines;
      auto results = run(engines, arrays, /*kept=*/false);
      MIL_RETURN_IF_ERROR(results.status());
      const auto &[wanted, got] = *results;
      for (const Place &place : batch) {
        const Tensor &value = got.at(place.name), &base = wanted.at(place.name);
        // A rewrite may keep a name for the same value in another layout.
        if (value.dtype() == DType::String || !findProblem(value, base).empty())
          continue;
        Agreement agreement;
        agreement.add(value, base);
        summarize(agreement, comparison.values.emplace_back(Difference{place}));
      }
    }
    return absl::OkStatus();
  }
};

} // namespace

bool Comparison::passed() const {
  return llvm::none_of(outputs, [&](const Difference &output) {
    return output.exceeds(tolerance);
  });
}

const Difference *Comparison::firstDifference() const {
  auto found = llvm::find_if(values, [&](const Difference &value) {
    return value.exceeds(tolerance);
  });
  return found == values.end() ? nullptr : &*found;
}

Comparison compareOutputs(const TensorMap &outputs, const TensorMap &expected,
                          double tolerance) {
  Comparison comparison{tolerance};
  for (const auto &[name, baseline] : expected) {
    OutputTally tally(name, namesLogits(name));
    tally.add(0, outputs, baseline);
    comparison.outputs.push_back(tally.finish());
  }
  return comparison;
}

absl::StatusOr<Comparison> compareModels(const Engine::Models &baseline,
                                         const Engine::Models &other,
                                         const EngineOptions &options,
                                         const CompareRequest &request,
                                         const Progress &progress) {
  if (request.samples == 0)
    return invalid("there are no samples; expected at least one");
  Comparer comparer{baseline, other, options, request, progress};
  comparer.options.dump.clear();
  Comparison comparison{.tolerance = request.tolerance,
                        .samples = request.samples};
  MIL_RETURN_IF_ERROR(comparer.addOutputs(comparison));
  if (request.innerValues)
    MIL_RETURN_IF_ERROR(comparer.addInnerValues(comparison));
  return comparison;
}

absl::StatusOr<Comparison> compareModels(const Engine::Models &baseline,
                                         const Engine::Models &other,
                                         const EngineOptions &options,
                                         const Sample &sample, double tolerance,
                                         const Progress &progress) {
  return compareModels(baseline, other, options,
                       CompareRequest{1, [&](size_t) { return sample; },
                                      tolerance,
                                      /*innerValues=*/true},
                       progress);
}

} // namespace mil
