//===- Costs.cpp - What each setting would cost ---------------------------===//

#include "passes/transforms/compression/Costs.h"

#include "dialect/Types.h"
#include "lib/support/Status.h"
#include "lib/support/Sum.h"
#include "passes/analysis/Weights.h"
#include "passes/transforms/compression/Calibration.h"

using namespace mlir;

namespace mil {

static bool hasDivergence(const OutputDamage &output) {
  return output.agreement.hasDistributions();
}

static double errorOf(const OutputDamage &output, Metric metric) {
  if (metric == Metric::Relative)
    return output.agreement.relativeError();
  return hasDivergence(output) ? output.agreement.divergence() : 0;
}

double errorOf(const Damage &damage, Metric metric) {
  double worst = 0;
  for (const OutputDamage &output : damage)
    worst = std::max(worst, errorOf(output, metric));
  return worst;
}

double toCost(double error, Metric metric) {
  return metric == Metric::Relative ? error * error : error;
}

double toError(double cost, Metric metric) {
  return metric == Metric::Relative ? std::sqrt(cost) : cost;
}

absl::StatusOr<std::vector<Setting>> listSettings(ArrayRef<std::string> forms,
                                                  ArrayRef<unsigned> bits) {
  constexpr StringRef known[] = {"palette",        "grouped-palette",
                                 "scaled-palette", "channel-int",
                                 "block-int",      "ane"};
  for (const std::string &form : forms)
    if (!llvm::is_contained(known, form))
      return invalid("forms has '{}'; expected {}", form,
                     fmt::join(known, ", "));
  for (unsigned width : bits)
    if (std::string problem = checkBits({.bits = width}); !problem.empty())
      return invalid("{}", problem);

  std::vector<Setting> settings;
  auto offer = [&](StringRef form, const Setting &setting) {
    bool suitsAne = !setting.blockSize && !setting.channelScales;
    if ((forms.empty() || llvm::is_contained(forms, form) ||
         (suitsAne && llvm::is_contained(forms, "ane"))) &&
        (bits.empty() || llvm::is_contained(bits, setting.bits)))
      settings.push_back(setting);
  };
  for (int64_t width : {1, 2, 3, 4, 6, 8}) {
    offer("palette", {.bits = width});
    // At the two ends these rarely pay, so they are tried only on request.
    if ((width == 1 || width == 8) && bits.empty())
      continue;
    offer("grouped-palette", {.bits = width, .groupSize = 16});
    offer("scaled-palette", {.bits = width, .channelScales = true});
  }
  offer("grouped-palette", {.bits = 4, .groupSize = 64});
  offer("scaled-palette", {.bits = 4, .groupSize = 16, .channelScales = true});
  for (int64_t width : {4, 8})
    offer("channel-int", {.form = Setting::Form::Integer, .bits = width});
  for (int64_t size : {16, 32, 64})
    offer("block-int",
          {.form = Setting::Form::Integer, .bits = 4, .blockSize = size});
  if (settings.empty())
    return invalid("none of the forms {} has {} bits", fmt::join(forms, ", "),
                   fmt::join(bits, " or "));
  return settings;
}

/// A file has a header, and each of its records has one and is aligned.
constexpr int64_t headerBytes = 64;

static int64_t recordBytes(int64_t bytes) {
  return headerBytes + static_cast<int64_t>(llvm::alignTo(bytes, headerBytes));
}

int64_t fileBytes(const ChosenWeight &weight,
                  const std::optional<Setting> &setting) {
  if (!setting)
    return recordBytes(weight.denseBytes());
  return sumOf(llvm::map_range(
      tensorBytes(*setting, weight.layout, weight.type(), weight.opset),
      recordBytes));
}

int64_t fileBytesBeside(ModuleOp program, ArrayRef<ChosenWeight> weights) {
  DenseSet<Value> chosen;
  for (const ChosenWeight &weight : weights)
    chosen.insert_range(weight.constants);
  DenseSet<Attribute> counted;
  int64_t bytes = headerBytes;
  program.walk([&](ConstOp op) {
    if (!chosen.contains(op) &&
        (isa<BlobAttr>(op.getVal()) || !storageOf(op).empty()) &&
        counted.insert(storageKey(op)).second)
      bytes += recordBytes(byteSizeOf(op));
  });
  // A package spells out the bias that a `linear` leaves to its default.
  DenseSet<std::pair<Type, int64_t>> biases;
  program.walk([&](LinearOp op) {
    Type element = elementTypeOf(op.getWeight());
    int64_t outputs = shapeOf(op.getWeight()).front();
    if (!op.getBias() && outputs > 0 &&
        biases.insert({element, outputs}).second)
      bytes += recordBytes(byteSize(DType::Fp32, outputs));
  });
  return bytes;
}

/// For each weight, the cost at the outputs of a unit of its own squared error.
static std::vector<double> sensitivitiesOf(ArrayRef<Damage> damages,
                                           ArrayRef<double> ownErrors,
                                           Metric metric) {
  constexpr double ruin = 1e3, negligible = 1e-4;
  std::vector<double> all, measured;
  for (auto [damage, own] : llvm::zip(damages, ownErrors)) {
    double cost = 0;
    for (const OutputDamage &output : damage)
      cost += toCost(errorOf(output, metric), metric);
    all.push_back(own > negligible ? std::min(cost, ruin) / (own * own) : 0);
    if (all.back() > 0)
      measured.push_back(all.back());
  }
  // That a few samples showed no effect does not mean that there is none.
  std::ranges::sort(measured);
  std::ranges::replace_if(
      all, [](double value) { return !(value > 0); },
      measured.empty() ? 1 : measured[measured.size() / 2]);
  return all;
}

FailureOr<Costs> measureCosts(ArrayRef<SampleSet> samples,
                              ArrayRef<ChosenWeight> weights,
                              ArrayRef<Setting> settings,
                              std::optional<Metric> metric, size_t trials) {
  if (trials == 0)
    trials =
        std::clamp<size_t>(256 / std::max<size_t>(weights.size(), 1), 1, 8);
  // A weight does better on the samples that it was fitted to.
  std::vector<SampleSet> fitted, tried;
  for (SampleSet rest : samples) {
    size_t count = rest.indices.size();
    tried.push_back(
        count == 1 ? rest : takeSamples(rest, std::min(trials, count / 2)));
    fitted.push_back(
        takeSamples(rest, std::min(8 * trials, rest.indices.size())));
  }

  Costs costs;
  for (const ChosenWeight &weight : weights) {
    costs.settings.push_back({std::nullopt});
    costs.offers.push_back({{fileBytes(weight, std::nullopt), 0}});
  }
  std::vector<ChosenWeight> changed = weights;
  std::vector<double> ownErrors(weights.size());
  auto examine = [&](ChosenWeight &weight, const Objective &objective) {
    size_t index = &weight - changed.data();
    std::vector<Offer> &offers = costs.offers[index];
    for (const Setting &setting : settings) {
      if (weight.opset < opsetFor(setting) ||
          !objectionTo(setting, weight.layout).empty())
        continue;
      Offer offer{fileBytes(weight, setting)};
      if (offer.bytes >= offers.front().bytes ||
          !std::isfinite(offer.cost = objective.estimate(setting)))
        continue;
      costs.settings[index].push_back(setting);
      offers.push_back(offer);
    }
    Setting trial{.bits = 4, .channelScales = weight.opset >= Opset::ios18};
    Objective::Result result = objective.round(trial, /*refit=*/false);
    ownErrors[index] = result.outputError;
    return weight.store(
        toEncoding(result.rounded, trial, weight.layout, weight.opset));
  };
  if (failed(surveyWeights(fitted, changed, examine)))
    return failure();
  FailureOr<std::vector<Damage>> damages = measureEachDamage(tried, changed);
  if (failed(damages))
    return failure();

  auto outputs = llvm::map_to_vector(*damages, [](const Damage &damage) {
    return std::pair(llvm::count_if(damage, hasDivergence), std::ssize(damage));
  });
  bool hasAny =
      llvm::any_of(outputs, [](auto counts) { return counts.first > 0; });
  bool hasAll = llvm::all_of(
      outputs, [](auto counts) { return counts.first == counts.second; });
  if (metric == Metric::Divergence && !hasAny && !weights.empty())
    return LogicalResult(emitError(
        UnknownLoc::get(weights.front().constants.front().getContext()),
        "--mil-compress: metric=kl needs an output of probabilities, or one "
        "whose name has 'logit' in it"));
  costs.metric =
      metric.value_or(hasAny && hasAll ? Metric::Divergence : Metric::Relative);
  std::vector<double> sensitivities =
      sensitivitiesOf(*damages, ownErrors, costs.metric);
  for (auto [offers, sensitivity] : llvm::zip(costs.offers, sensitivities))
    for (Offer &offer : offers)
      offer.cost *= sensitivity;
  return costs;
}

} // namespace mil
