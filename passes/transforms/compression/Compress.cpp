//===- Compress.cpp - To a size or an error -------------------------------===//

#include "dialect/Notices.h"
#include "lib/model/Files.h"
#include "lib/model/OpenModels.h"
#include "lib/package/Json.h"
#include "lib/support/Status.h"
#include "mlir/Pass/Pass.h"
#include "passes/analysis/Weights.h"
#include "passes/transforms/compression/Calibration.h"
#include "passes/transforms/compression/Outcome.h"
#include "passes/transforms/compression/Recipe.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_COMPRESSPASS
#define GEN_PASS_DEF_COMPRESSPASS
#include "passes/transforms/compression/Compression.h.inc"

namespace {

/// `76000000`, `7.6e7`, `76MB` or `72.5MiB`
std::optional<int64_t> parseBytes(StringRef text) {
  StringRef digits = text.take_front(text.find_last_of("0123456789") + 1);
  double number = 0;
  double unit =
      llvm::StringSwitch<double>(text.substr(digits.size()).trim().upper())
          .Case("", 1)
          .Case("B", 1)
          .Case("K", 1e3)
          .Case("KB", 1e3)
          .Case("M", 1e6)
          .Case("MB", 1e6)
          .Case("G", 1e9)
          .Case("GB", 1e9)
          .Case("KIB", 0x1p10)
          .Case("MIB", 0x1p20)
          .Case("GIB", 0x1p30)
          .Default(0);
  if (digits.getAsDouble(number) || !(number * unit >= 1))
    return std::nullopt;
  return static_cast<int64_t>(std::min(number * unit, 0x1p62));
}

constexpr int64_t anySize = int64_t{1} << 62;

/// The samples of one run of the pass.
struct SampleSplit {
  std::vector<SampleSet> used, heldBack;

  explicit SampleSplit(const Samples &samples) : used(setsOf(samples)) {
    for (SampleSet &set : used)
      if (size_t count = set.indices.size(); count > 1)
        heldBack.push_back(
            takeSamples(set, std::clamp<size_t>(count / 8, 1, 32)));
  }

  /// Compresses the weights that have a setting, and measures the result.
  LogicalResult apply(CompressionOutcome &outcome) const {
    if (failed(calibrateWeights(used, outcome.weights)))
      return failure();
    FailureOr<Damage> damage = measureDamage(heldBack, outcome.weights);
    if (failed(damage))
      return failure();
    outcome.damage = *std::move(damage);
    for (const SampleSet &set : heldBack)
      outcome.heldBack += set.indices.size();
    return success();
  }
};

struct CompressPass : impl::CompressPassBase<CompressPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<CompressionOutcome> outcome = compress();
    if (failed(outcome) || failed(present(*outcome)))
      signalPassFailure();
  }

  template <typename... Args>
  LogicalResult fail(fmt::format_string<Args...> format, Args &&...args) {
    return emitError(UnknownLoc::get(&getContext()),
                     "--mil-compress: " +
                         fmt::format(format, std::forward<Args>(args)...));
  }

  LogicalResult checkOptions() {
    if (!maxBytes.empty() + maxError.hasValue() + !recipe.empty() != 1)
      return fail("give one of max-bytes, max-error and recipe");
    if (!maxBytes.empty() && !parseBytes(maxBytes))
      return fail("max-bytes is '{}'; expected a size such as 76000000 or 76MB",
                  maxBytes.getValue());
    if (maxError.hasValue() && !(maxError > 0 && std::isfinite(maxError)))
      return fail("max-error is {}; expected a positive number",
                  maxError.getValue());
    if (!llvm::is_contained({"", "relative", "kl"}, metric.getValue()))
      return fail("metric is '{}'; expected relative or kl", metric.getValue());
    if (!recipe.empty() && (!forms.empty() || !bits.empty()))
      return fail("forms and bits restrict a search, and a recipe needs none");
    if (const Specification *model = modelHolding(getOperation());
        model && model->programs().size() > 1)
      return fail(
          "the pipeline has {} programs, which cannot share a budget or "
          "a recipe; use --mil-palettize or --mil-quantize",
          model->programs().size());
    // A search takes minutes, so a wrong path should show before it.
    for (const fs::path path : {saveRecipe.getValue(), html.getValue()})
      if (isFolder(path) ||
          (path.has_parent_path() && !isFolder(path.parent_path())))
        return fail(
            "cannot write '{}': expected a file in a folder that exists",
            path.native());
    return success();
  }

  FailureOr<CompressionOutcome> compress() {
    if (failed(checkOptions()))
      return failure();
    if (recipe.empty() || !inputs.empty()) {
      FailureOr<Samples> samples =
          openSamples(getArgument(), getOperation(), inputs);
      if (failed(samples))
        return failure();
      SampleSplit split(*samples);
      if (split.heldBack.empty())
        return fail("too few samples: it needs 2 of one function, to hold one "
                    "back, and does better with 32 or more");
      FailureOr<CompressionOutcome> outcome =
          recipe.empty() ? search(split) : followRecipe(&split);
      if (succeeded(outcome))
        warnOfScarceSamples(outcome->weights);
      return outcome;
    }
    return followRecipe(nullptr);
  }

  /// With the weights that the recipe names, and their settings.
  FailureOr<CompressionOutcome> followRecipe(const SampleSplit *split) {
    std::unique_ptr<llvm::MemoryBuffer> file =
        readFile(recipe.getValue(), &getContext());
    if (!file)
      return failure();
    absl::StatusOr<Recipe> settings = parseRecipe(file->getBuffer());
    if (!settings.ok())
      return fail("{}: {}", recipe.getValue(), messageOf(settings.status()));

    CompressionOutcome outcome;
    for (ChosenWeight &weight :
         chooseWeights(getOperation(), {names, exclude, 0, maxSize}, true))
      if (auto entry = settings->extract(asUtf8(weight.name))) {
        weight.setting = entry.mapped();
        outcome.weights.push_back(std::move(weight));
      }
    if (!settings->empty() && names.empty() && exclude.empty() && maxSize == 0)
      return fail("{} names '{}', which is no dense weight of this model",
                  recipe.getValue(), settings->begin()->first);
    if (failed(prepareWeights(outcome.weights)))
      return failure();
    outcome.otherBytes = fileBytesBeside(getOperation(), outcome.weights);
    for (ChosenWeight &weight : outcome.weights) {
      if (!weight.setting)
        continue;
      Setting setting = *weight.setting;
      if (std::string misfit = objectionTo(setting, weight.layout);
          !misfit.empty())
        return fail("{}: weight '{}': {}", recipe.getValue(), weight.name,
                    misfit);
      weight.choose(setting);
      if (failed(
              checkOpset(weight, newestPartOf(setting), opsetFor(setting))) ||
          (!split && failed(weight.store(std::bind_front(
                         encodeWithoutData, &getContext(), setting)))))
        return failure();
    }
    if (split && failed(split->apply(outcome)))
      return failure();
    return outcome;
  }

  /// Fails at once if not even the smallest settings fit.
  LogicalResult checkReach(const CompressionOutcome &dense,
                           ArrayRef<Setting> settings) {
    int64_t least = dense.otherBytes;
    bool isTooOld = false;
    for (const ChosenWeight &weight : dense.weights) {
      int64_t bytes = fileBytes(weight, std::nullopt);
      for (const Setting &setting : settings)
        if (weight.opset < opsetFor(setting))
          isTooOld = true;
        else if (weight.objection.empty() &&
                 objectionTo(setting, weight.layout).empty())
          bytes = std::min(bytes, fileBytes(weight, setting));
      least += bytes;
      const Setting &oldest = *std::ranges::min_element(settings, {}, opsetFor);
      if (failed(checkOpset(weight, "the oldest of these forms",
                            opsetFor(oldest))))
        return failure();
    }
    if (isTooOld)
      emitRemark(UnknownLoc::get(&getContext()),
                 "--mil-compress: groups, blocks, scaled palettes, int4 and 3 "
                 "bits need ios18; --mil-raise-opset would allow them");
    if (!maxBytes.empty() && least > *parseBytes(maxBytes))
      return fail("max-bytes is {}, but with these forms the model takes at "
                  "least {} bytes ({})",
                  maxBytes.getValue(), least, spellBytes(least));
    return success();
  }

  FailureOr<CompressionOutcome> search(const SampleSplit &split) {
    absl::StatusOr<std::vector<Setting>> settings = listSettings(forms, bits);
    if (!settings.ok())
      return fail("{}", messageOf(settings.status()));
    CompressionOutcome dense{
        chooseWeights(getOperation(), {names, exclude, minSize, maxSize})};
    dense.otherBytes = fileBytesBeside(getOperation(), dense.weights);
    if (failed(prepareWeights(dense.weights)) ||
        failed(checkReach(dense, *settings)))
      return failure();

    std::optional<Metric> wanted;
    if (!metric.empty() || maxError.hasValue())
      wanted = metric == "kl" ? Metric::Divergence : Metric::Relative;
    FailureOr<Costs> costs =
        measureCosts(split.used, dense.weights, *settings, wanted, trials);
    if (failed(costs))
      return failure();
    dense.metric = costs->metric;
    dense.curve = allocate(costs->offers, {anySize, 0}).steps;
    if (maxError.hasValue())
      return searchWithinError(split, dense, *costs);

    int64_t limit = *parseBytes(maxBytes);
    FailureOr<CompressionOutcome> outcome =
        attempt(split, dense, *costs,
                allocate(costs->offers, {limit - dense.otherBytes, 0}));
    if (succeeded(outcome) && outcome->bytes() > limit)
      return fail("the model takes {} bytes, since some weights would overflow "
                  "if they were compressed",
                  outcome->bytes());
    return outcome;
  }

  static FailureOr<CompressionOutcome> attempt(const SampleSplit &split,
                                               CompressionOutcome outcome,
                                               const Costs &costs,
                                               const Allocation &allocation) {
    for (auto [index, choice] : llvm::enumerate(allocation.choices)) {
      outcome.weights[index].setting = costs.settings[index][choice];
      outcome.costs.push_back(costs.offers[index][choice].cost);
    }
    if (failed(split.apply(outcome)))
      return failure();
    return outcome;
  }

  /// Estimates are off by a factor, which each attempt measures for the next.
  FailureOr<CompressionOutcome>
  searchWithinError(const SampleSplit &split, const CompressionOutcome &dense,
                    const Costs &costs) {
    constexpr int usualAttempts = 3, mostAttempts = 8;
    double allowed = toCost(maxError, costs.metric), aim = 0.85 * allowed;
    // The estimates of the attempts that were within the error, and beyond it.
    double within = -1, beyond = INFINITY;
    std::optional<CompressionOutcome> best;
    for (int count = 1; count <= (best ? usualAttempts : mostAttempts);
         ++count) {
      // The last resort loses nothing.
      Allocation allocation =
          allocate(costs.offers, {anySize, count == mostAttempts ? 0 : aim});
      double estimate = allocation.steps.back().cost;
      if (estimate <= within || estimate >= beyond)
        break;
      FailureOr<CompressionOutcome> outcome =
          attempt(split, dense, costs, allocation);
      if (failed(outcome))
        return failure();
      if (outcome->damage.empty())
        return fail("no output that depends on the weights holds floats, so "
                    "there is no error to measure");
      double found =
          toCost(errorOf(outcome->damage, costs.metric), costs.metric);
      if (found <= allowed) {
        within = estimate;
        best = *std::move(outcome);
        if (found >= 0.75 * allowed)
          break;
      } else {
        beyond = estimate;
      }
      aim = estimate * std::clamp(0.9 * allowed / found, 1e-2, 1e2);
      if (within > 0 && (aim <= within || aim >= beyond) && beyond < INFINITY)
        aim = std::sqrt(within * beyond);
    }
    if (!best)
      return fail("no setting is within max-error={}", maxError.getValue());
    return *std::move(best);
  }

  LogicalResult write(const std::string &path, const std::string &text) {
    llvm::Error error = llvm::writeToOutput(path, [&](raw_ostream &stream) {
      stream << text;
      return llvm::Error::success();
    });
    return error ? fail("cannot write {}", toString(std::move(error)))
                 : success();
  }

  LogicalResult present(const CompressionOutcome &outcome) {
    if ((!saveRecipe.empty() && failed(write(saveRecipe, outcome.toJson()))) ||
        (!html.empty() && failed(write(html, outcome.toHtml()))))
      return failure();
    // Both need the dense constants, which the table replaces.
    std::vector<std::string> findings = outcome.findings();
    WeightTable table(&getContext(),
                      {.outputError = !inputs.empty(), .setting = true});
    for (const ChosenWeight &weight : outcome.weights)
      table.commit(weight);
    table.printTotals();
    for (const std::string &line : findings)
      *Notices::of(&getContext()).reports << line << '\n';
    return success();
  }
};

} // namespace
} // namespace mil
