//===- Trials.cpp - What compression costs --------------------------------===//
//
// A trial branches off the dense model's run at the first stage that reads one
// of its weights. All trials then share the later stages, so trying each weight
// costs half a run on average, and memory holds one stage.
//
//===----------------------------------------------------------------------===//

#include "passes/transforms/compression/Trials.h"

#include "absl/cleanup/cleanup.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "lib/compression/Compression.h"
#include "passes/numerics/Host.h"
#include "passes/numerics/Logits.h"

#include <set>

using namespace mlir;

namespace mil {
namespace {

using Weights = std::vector<const ChosenWeight *>;

/// The trials of one function.
class Trials {
public:
  Trials(const SampleSet &set, ArrayRef<Weights> changes, int64_t stageBytes)
      : set(set), function(set.samples->function), staged(function, {}),
        isAlone(changes.size() == 1) {
    std::map<size_t, Reading> readings;
    for (const Weights &weights : changes) {
      Trial &trial = trials.emplace_back(Trial{weights});
      for (const ChosenWeight *weight : weights)
        for (auto [position, data] : readersOf(*weight)) {
          trial.positions.insert(position);
          readings[position].bytes += weight->denseBytes();
          readings[position].data = data;
        }
    }
    // Projections of one value stay together, and so with the cache that they
    // fill: a trial's changes to a state last only for a stage.
    int64_t bytes = 0;
    Value previous;
    for (auto [position, reading] : readings) {
      if (bytes > 0 && bytes + reading.bytes > stageBytes &&
          reading.data != previous && staged.canPauseAt(position)) {
        ends.push_back(position);
        bytes = 0;
      }
      bytes += reading.bytes;
      previous = reading.data;
    }
    ends.push_back(staged.size());
  }

  /// Appends to each trial's damage.
  LogicalResult run(MutableArrayRef<Damage> damages) {
    auto progress =
        Host::of(function.getContext())
            .progressOf(isAlone ? "Measuring the error" : "Trying each weight");
    // Later stages have more trials.
    int64_t count = std::ssize(ends), total = count * count;
    absl::Cleanup finished = [&] { progress(total, total); };
    if (failed(start(denseRuns)) || (isAlone && !trials[0].positions.empty() &&
                                     failed(start(trials[0].runs))))
      return failure();
    for (int64_t i = 0; i < count; ++i) {
      progress(i * i, total);
      if (failed(runStage(i ? ends[i - 1] : 0, ends[i], damages)))
        return failure();
    }
    return success();
  }

private:
  struct Reading {
    int64_t bytes = 0;
    Value data;
  };
  struct Trial {
    Weights weights;
    /// Of the ops that read them.
    std::set<size_t> positions;
    /// For each sample, once it has branched off.
    std::vector<PausedRun> runs;
  };

  /// Where ops read the weight, each with its first operand that varies.
  std::map<size_t, Value> readersOf(const ChosenWeight &weight) const {
    std::map<size_t, Value> readers;
    SetVector<Value> forms;
    for (Value constant : weight.constants)
      if (function->isAncestor(constant.getDefiningOp()))
        forms.insert(constant);
    auto isFixed = [&](Value value) { return staged.isFixed(value); };
    for (size_t i = 0; i < forms.size(); ++i)
      for (Operation *user : forms[i].getUsers()) {
        auto data = llvm::find_if_not(user->getOperands(), isFixed);
        if (user->getNumResults() > 0 && isFixed(user->getResult(0)))
          forms.insert_range(user->getResults());
        else if (!isa<func::ReturnOp>(user))
          readers[staged.positionOf(user)] =
              data == user->operand_end() ? nullptr : *data;
      }
    return readers;
  }

  LogicalResult start(std::vector<PausedRun> &runs) {
    for (size_t index : set.indices) {
      FailureOr<Arguments> arguments = set.samples->read(index);
      if (failed(arguments))
        return failure();
      FailureOr<PausedRun> run = staged.start(*arguments);
      if (failed(run))
        return failure();
      runs.push_back(*std::move(run));
    }
    return success();
  }

  LogicalResult advance(std::vector<PausedRun> &runs,
                        const StagedFunction::Stage &stage, bool keepStates) {
    return success(llvm::all_of(runs, [&](PausedRun &run) {
      return succeeded(staged.advance(run, stage, keepStates));
    }));
  }

  LogicalResult runStage(size_t begin, size_t end,
                         MutableArrayRef<Damage> damages) {
    FailureOr<StagedFunction::Stage> dense = staged.compile(begin, end, {});
    if (failed(dense))
      return failure();
    // Trials see the dense run's states, which must not move on before them.
    bool isLast = end == staged.size();
    std::vector<PausedRun> finalRuns =
        isLast ? denseRuns : std::vector<PausedRun>();
    if (failed(advance(finalRuns, *dense, /*keepStates=*/false)))
      return failure();
    for (auto [trial, damage] : llvm::zip(trials, damages)) {
      bool isChanged = trial.positions.lower_bound(begin) !=
                       trial.positions.lower_bound(end);
      if (isChanged && trial.runs.empty())
        trial.runs = denseRuns;
      if (trial.runs.empty())
        continue;
      FailureOr<StagedFunction::Stage> own =
          isChanged ? staged.compile(begin, end, trial.weights)
                    : StagedFunction::Stage();
      if (failed(own) ||
          failed(advance(trial.runs, isChanged ? *own : *dense, isAlone)) ||
          (isLast &&
           failed(judge(std::exchange(trial.runs, {}), finalRuns, damage))))
        return failure();
    }
    return isLast ? success() : advance(denseRuns, *dense, /*keepStates=*/true);
  }

  LogicalResult judge(ArrayRef<PausedRun> runs, ArrayRef<PausedRun> baselines,
                      Damage &damage) {
    for (auto [output, value] : llvm::enumerate(staged.results())) {
      if (!value)
        continue;
      damage.push_back({outputName(function, output)});
      bool areLogits = givesLogits(function, output);
      for (auto [index, run, baseline] :
           llvm::zip(set.indices, runs, baselines)) {
        FailureOr<Tensor> got = staged.read(run, value);
        FailureOr<Tensor> want = staged.read(baseline, value);
        if (failed(got) || failed(want))
          return failure();
        if (!isFinite(*want) && rangeOf(*want).hasNaN)
          return emitError(
              sourceLoc(value.getLoc()),
              fmt::format(
                  "on {}, output '{}' is NaN; leave that sample out, or "
                  "find the cause with mil-run --drift",
                  set.samples->name(index), damage.back().name));
        // Another number of detections, say, counts as wholly wrong.
        damage.back().agreement.add(got->shape() == want->shape()
                                        ? *got
                                        : Tensor(want->dtype(), want->shape()),
                                    *want, areLogits);
      }
    }
    return success();
  }

  const SampleSet &set;
  func::FuncOp function;
  StagedFunction staged;
  /// A sole trial has states of its own, and so is exact.
  bool isAlone;
  std::vector<size_t> ends;
  std::vector<Trial> trials;
  std::vector<PausedRun> denseRuns;
};

FailureOr<std::vector<Damage>> runTrials(ArrayRef<SampleSet> samples,
                                         ArrayRef<Weights> changes,
                                         int64_t stageBytes) {
  std::vector<Damage> damages(changes.size());
  for (const SampleSet &set : samples)
    if (failed(Trials(set, changes, stageBytes).run(damages)))
      return failure();
  return damages;
}

constexpr int64_t largestStageBytes = 512 << 20;

} // namespace

FailureOr<Damage> measureDamage(ArrayRef<SampleSet> samples,
                                ArrayRef<ChosenWeight> weights) {
  Weights all;
  for (const ChosenWeight &weight : weights)
    all.push_back(&weight);
  FailureOr<std::vector<Damage>> damages =
      runTrials(samples, ArrayRef<Weights>(&all, 1), largestStageBytes);
  if (failed(damages))
    return failure();
  return damages->front();
}

FailureOr<std::vector<Damage>>
measureEachDamage(ArrayRef<SampleSet> samples, ArrayRef<ChosenWeight> weights) {
  std::vector<Weights> changes;
  int64_t bytes = 0, count = 0;
  for (const ChosenWeight &weight : weights) {
    changes.push_back(weight.stored ? Weights{&weight} : Weights());
    bytes += weight.denseBytes();
    ++count;
  }
  // Each trial compiles its first stage for itself, so stages are short.
  constexpr int64_t weightsInStage = 6;
  return runTrials(
      samples, changes,
      std::min(weightsInStage * bytes / std::max<int64_t>(count, 1),
               largestStageBytes));
}

} // namespace mil
