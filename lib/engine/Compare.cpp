//===- Compare.cpp - How far two sets of results differ -------------------===//

#include "lib/engine/Compare.h"

#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "lib/tensor/Distance.h"

#include <cmath>

namespace mil {
namespace {

void measure(const Tensor &value, const Tensor &baseline, Difference &result) {
  Distance distance = measureDistance(value, baseline);
  result.relativeError =
      relativeError(distance.squaredError, distance.squaredNorm, value.size());
  result.maxAbsoluteError = distance.maxError;
  result.baselineMagnitude = distance.baselineMagnitude;
  result.magnitude = distance.magnitude;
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

Difference compareOutput(const std::string &name, const TensorMap &outputs,
                         Tensor baseline) {
  Difference result{.place = {name}};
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
  if (!result.problem.empty()) {
    result.relativeError = result.maxAbsoluteError = INFINITY;
    return result;
  }
  const Tensor &value = found->second;
  if (value.dtype() != DType::String)
    measure(value, baseline, result);
  if (isDiscrete(value.dtype()))
    if (int64_t unequal = countUnequal(value, baseline))
      result.problem =
          fmt::format("differs in {} of {} elements, which must be equal",
                      unequal, value.size());
  return result;
}

absl::StatusOr<TensorMap> runModels(const Engine::Models &models,
                                    const EngineOptions &options,
                                    const TensorMap &arrays) {
  auto engine = Engine::create(models, options);
  MIL_RETURN_IF_ERROR(engine.status());
  absl::StatusOr<Sample> sample = makeSample(**engine, arrays);
  MIL_RETURN_IF_ERROR(sample.status());
  return runSample(**engine, *sample);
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
  for (const auto &[name, baseline] : expected)
    comparison.outputs.push_back(compareOutput(name, outputs, baseline));
  return comparison;
}

absl::StatusOr<Comparison> compareModels(const Engine::Models &baseline,
                                         const Engine::Models &other,
                                         const EngineOptions &options,
                                         const Sample &sample, double tolerance,
                                         const Progress &progress) {
  TensorMap arrays = sample.inputs;
  arrays.insert(sample.states.begin(), sample.states.end());
  auto baselineValues = listInnerValues(baseline, options.function);
  MIL_RETURN_IF_ERROR(baselineValues.status());
  auto otherValues = listInnerValues(other, options.function);
  MIL_RETURN_IF_ERROR(otherValues.status());

  // Fetching a value keeps the JIT from fusing it away, so the outputs come
  // from a run that fetches none.
  auto batches = makeBatches(*baselineValues, *otherValues, arrays);
  batches.emplace(batches.begin());
  Comparison comparison;
  EngineOptions fetching = options;
  for (auto [index, batch] : llvm::enumerate(batches)) {
    if (progress)
      progress(static_cast<int64_t>(index), std::ssize(batches));
    fetching.dump.clear();
    for (const Place &place : batch)
      fetching.dump.push_back(place.name);
    absl::StatusOr<TensorMap> wanted = runModels(baseline, fetching, arrays);
    MIL_RETURN_IF_ERROR(wanted.status());
    absl::StatusOr<TensorMap> got = runModels(other, fetching, arrays);
    MIL_RETURN_IF_ERROR(got.status());
    if (index == 0)
      comparison = compareOutputs(*got, *wanted, tolerance);
    for (const Place &place : batch) {
      const Tensor &value = got->at(place.name), &base = wanted->at(place.name);
      // A rewrite may keep a name for the same value in another layout.
      if (value.dtype() != DType::String && findProblem(value, base).empty())
        measure(value, base, comparison.values.emplace_back(Difference{place}));
    }
  }
  return comparison;
}

} // namespace mil
