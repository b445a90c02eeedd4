//===- Stabilize.cpp - Repairs what breaks in fp16 ------------------------===//

#include "passes/transforms/stabilize/Stabilize.h"

#include "dialect/Program.h"
#include "dialect/Types.h"
#include "mlir/IR/IRMapping.h"
#include "passes/numerics/Attribution.h"
#include "passes/numerics/Host.h"
#include "passes/numerics/Runner.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/stabilize/Guards.h"
#include "passes/transforms/stabilize/Rescale.h"
#include "passes/transforms/stabilize/SafeForms.h"

using namespace mlir;

namespace mil {

/// Each round runs the model. Repairs of one kind are made together, so real
/// models need a handful.
constexpr int maxRounds = 64;

/// The part of the tolerance that widening aims at, since it works from an
/// estimate.
constexpr double aim = 0.75;

static bool isHalf(Value value) {
  return toDType(value.getType()) == DType::Fp16;
}

namespace {

/// The values of one run that fp16 cannot hold.
struct Diagnosis {
  explicit Diagnosis(const Drift &drift);

  Hazards hazards() const;

  const Drift &drift;
  RangeMap ranges;
  ValueSet large, tiny;

private:
  void findLarge();
  void followUnderflow(const Failure &failure);
};

class Stabilizer {
public:
  Stabilizer(func::FuncOp function, Measure measure, TryOut tryOut)
      : function(function), measure(measure), tryOut(tryOut) {}

  FailureOr<Changes> run();

private:
  /// These give no changes when they have nothing to try.
  FailureOr<Changes> repair(const Drift &drift);
  FailureOr<Changes> widenWorst(const Drift &drift);

  FailureOr<ValueSet> fewestThatDo(const ValueSet &values, double target);
  LogicalResult checkOutputsFit(const Diagnosis &diagnosis);
  LogicalResult giveUp(const Drift &drift);

  func::FuncOp function;
  Measure measure;
  TryOut tryOut;
  bool mayRescale = true;
  /// The function before a rescaling that the next run has yet to confirm.
  OwningOpRef<func::FuncOp> beforeRescaling;
  /// Grows with each round, which bounds their number where estimates fail.
  size_t fewestToWiden = 1;
};

} // namespace

Diagnosis::Diagnosis(const Drift &drift) : drift(drift) {
  for (const OpDrift &op : drift.ops)
    ranges[op.value] = op.range;
  findLarge();
  for (const Failure &failure : drift.failures)
    if (failure.kind == FailureKind::Underflow)
      followUnderflow(failure);
}

/// The baseline shows them all, even those behind the first NaN.
void Diagnosis::findLarge() {
  auto addIfLarge = [&](Value value) {
    if (isHalf(value) && ranges.lookup(value).magnitude() > largestFp16)
      large.insert(value);
  };
  for (const OpDrift &op : drift.ops)
    if (op.range.high > largestFp16)
      addIfLarge(op.value);
  for (const Failure &failure : drift.failures) {
    if (failure.kind == FailureKind::Overflow && isHalf(failure.value))
      large.insert(failure.value);
    llvm::for_each(llvm::make_first_range(failure.operands), addIfLarge);
  }
  // A large negative value may be a mask, unless it is next to one of those.
  for (size_t i = 0; i < large.size(); ++i) {
    Value value = large[i];
    llvm::for_each(value.getDefiningOp()->getOperands(), addIfLarge);
    for (Operation *user : value.getUsers())
      llvm::for_each(user->getResults(), addIfLarge);
  }
}

/// Adds the values from the underflow to where it does harm, and those after it
/// that are tiny throughout.
void Diagnosis::followUnderflow(const Failure &failure) {
  ValueSet feedsVictim;
  if (failure.victim)
    feedsVictim.insert_range(failure.victim->getOperands());
  for (size_t i = 0; i < feedsVictim.size(); ++i)
    if (Operation *op = feedsVictim[i].getDefiningOp())
      feedsVictim.insert_range(op->getOperands());

  size_t next = tiny.size();
  for (tiny.insert(failure.value); next < tiny.size(); ++next)
    for (Operation *user : tiny[next].getUsers())
      for (Value result : user->getResults())
        if (isHalf(result) &&
            (feedsVictim.contains(result) ||
             ranges.lookup(result).magnitude() < smallestNormalFp16))
          tiny.insert(result);
}

Hazards Diagnosis::hazards() const {
  bool dividesByZero = llvm::any_of(drift.failures, [](const Failure &failure) {
    return isa<RsqrtOp, RealDivOp>(failure.value.getDefiningOp()) ||
           failure.victim;
  });
  return {.breaks =
              [this](Value value) {
                return large.contains(value) || tiny.contains(value);
              },
          .mayExceed =
              [this](Value value, double limit) {
                return ranges.lookup(value).high > limit;
              },
          .mayVanish =
              [=, this](Value sum, double epsilon) {
                return tiny.contains(sum) ||
                       (dividesByZero && epsilon < smallestFp16);
              }};
}

LogicalResult Stabilizer::checkOutputsFit(const Diagnosis &diagnosis) {
  for (auto [index, value] :
       llvm::enumerate(function.front().getTerminator()->getOperands())) {
    NumberRange range = diagnosis.ranges.lookup(value);
    if (diagnosis.large.contains(value) && range.magnitude() > largestFp16)
      return emitOpError(value.getDefiningOp(),
                         fmt::format("output '{}' is fp16 but takes values in "
                                     "{}; export the model with an fp32 output",
                                     outputName(function, index),
                                     range.spell()));
  }
  return success();
}

static const OutputDrift &worstOutput(const Drift &drift) {
  return *llvm::max_element(drift.outputs, [](const auto &a, const auto &b) {
    return std::pair(!a.isFinite, a.error) < std::pair(!b.isFinite, b.error);
  });
}

/// Whether rounding an fp16 output is by itself too much.
static bool isOutOfReach(func::FuncOp function, const Drift &drift) {
  OperandRange outputs = function.front().getTerminator()->getOperands();
  return llvm::any_of(drift.ops, [&](const OpDrift &op) {
    return op.roundingError > drift.tolerance &&
           llvm::is_contained(outputs, op.value);
  });
}

/// Where a few early ops make nearly all the error, the estimate asks for far
/// too many. This tries the first eighth of them, a quarter and a half.
FailureOr<ValueSet> Stabilizer::fewestThatDo(const ValueSet &values,
                                             double target) {
  for (size_t divisor : {8, 4, 2}) {
    size_t count = values.size() / divisor;
    if (!tryOut || count == 0)
      continue;
    ArrayRef<Value> first = values.getArrayRef().take_front(count);
    IRMapping copies;
    OwningOpRef<func::FuncOp> copy = function.clone(copies);
    ValueSet chosen;
    for (Value value : first)
      chosen.insert(copies.lookup(value));
    if (failed(keepInFp32(*copy, chosen)))
      return failure();
    FailureOr<double> error = tryOut(*copy);
    if (failed(error))
      return failure();
    if (*error <= target)
      return ValueSet(first.begin(), first.end());
  }
  return values;
}

FailureOr<Changes> Stabilizer::widenWorst(const Drift &drift) {
  if (isOutOfReach(function, drift))
    return Changes();
  double target = aim * drift.tolerance;
  std::vector<Contribution> ranked = attributeError(function, drift, target);
  // An infinite error, as of a wrong label, says nothing of how far off it is.
  constexpr double mostAtOnce = 0.95;
  double excess =
      std::min(mostAtOnce, 1 - std::pow(target / worstOutput(drift).error, 2));
  ValueSet values;
  for (auto next = ranked.begin(); next != ranked.end(); fewestToWiden *= 4) {
    for (; next != ranked.end() &&
           ((excess > 0 && next->share > 0) || values.size() < fewestToWiden);
         ++next) {
      values.insert(next->value);
      excess -= next->share;
    }
    FailureOr<ValueSet> fewest = fewestThatDo(values, target);
    if (failed(fewest))
      return failure();
    FailureOr<Changes> changes = keepInFp32(function, *fewest);
    if (failed(changes) || !changes->empty()) {
      fewestToWiden = std::min(fewestToWiden * 4, ranked.size());
      return changes;
    }
  }
  return Changes();
}

FailureOr<Changes> Stabilizer::repair(const Drift &drift) {
  Diagnosis diagnosis(drift);
  Changes changes = applySafeForms(function, diagnosis.hazards());
  if (!changes.empty() || (drift.passed() && drift.failures.empty()))
    return changes;
  if (changes = addGuards(function, drift); !changes.empty())
    return changes;
  if (failed(checkOutputsFit(diagnosis)))
    return failure();

  if (mayRescale && !diagnosis.large.empty()) {
    OwningOpRef<func::FuncOp> before = function.clone();
    FailureOr<Changes> rescaled =
        rescale(function, diagnosis.large, diagnosis.ranges);
    if (failed(rescaled))
      return failure();
    changes = *rescaled;
    if (!changes.empty())
      beforeRescaling = std::move(before);
  }
  diagnosis.large.insert_range(diagnosis.tiny);
  FailureOr<Changes> widened = keepInFp32(function, diagnosis.large);
  if (failed(widened))
    return failure();
  llvm::append_range(changes, *widened);

  // More precision does not help against a NaN that is still there.
  bool isFinite =
      llvm::all_of(drift.outputs, std::mem_fn(&OutputDrift::isFinite));
  if (changes.empty() && isFinite && !drift.passed())
    return widenWorst(drift);
  return changes;
}

LogicalResult Stabilizer::giveUp(const Drift &drift) {
  auto blame = [](Operation *op, const std::string &message) {
    return emitError(sourceLoc(op->getLoc()),
                     fmt::format("{}: {}", describeWithWeight(op), message));
  };
  if (const Failure *failure = drift.firstFailure())
    return blame(
        failure->value.getDefiningOp(),
        fmt::format("{}, and no repair is known for that", failure->explain()));
  const OutputDrift &worst = worstOutput(drift);
  std::string message = fmt::format(
      "after every repair, '{}' has values in {} and an error of {:.2g}; "
      "expected finite values and at most {:.2g}",
      worst.name, worst.range.spell(), worst.error, drift.tolerance);
  for (auto [value, share] : attributeError(function, drift, drift.tolerance))
    if (value.getDefiningOp() && share > 0)
      return blame(value.getDefiningOp(), "adds the most error; " + message);
  for (const auto &[value, name] : resultsOf(function))
    if (name == worst.name && value.getDefiningOp())
      return blame(value.getDefiningOp(), message);
  return emitError(sourceLoc(function.getLoc()), message);
}

FailureOr<Changes> Stabilizer::run() {
  Changes all;
  size_t confirmed = 0;
  for (int round = 0;; ++round) {
    FailureOr<std::optional<Drift>> measured = measure();
    if (failed(measured))
      return failure();
    const std::optional<Drift> &drift = *measured;
    if (!drift)
      break;
    if (auto before = std::exchange(beforeRescaling, nullptr);
        before && !drift->passed()) {
      function.getBody().takeBody(before->getBody());
      all.erase(all.begin() + confirmed, all.end());
      mayRescale = false;
      continue;
    }
    confirmed = all.size();
    FailureOr<Changes> changes = round < maxRounds ? repair(*drift) : Changes();
    if (failed(changes))
      return failure();
    if (changes->empty() && !drift->passed())
      return giveUp(*drift);
    if (changes->empty())
      break;
    llvm::append_range(all, *changes);
  }
  if (!all.empty())
    removeDeadOps(function);
  return all;
}

FailureOr<Changes> stabilize(func::FuncOp function, Measure measure,
                             TryOut tryOut) {
  return Stabilizer(function, measure, tryOut).run();
}

FailureOr<Drift> measureDrift(const FunctionSamples &samples,
                              ArrayRef<size_t> indices, double tolerance) {
  auto progress = Host::of(samples.function->getContext())
                      .progressOf("Finding where fp16 departs");
  int64_t finished = 0;
  DriftAnalysis analysis(samples.function,
                         {tolerance, [&](int64_t done, int64_t total) {
                            progress(finished * total + done,
                                     std::ssize(indices) * total);
                          }});
  for (size_t index : indices) {
    FailureOr<Arguments> arguments = samples.read(index);
    if (failed(arguments))
      return failure();
    // The run updates the states, whose arrays other samples may share.
    for (auto [type, argument] : llvm::zip(
             func::FuncOp(samples.function).getArgumentTypes(), *arguments))
      if (isa<StateType>(type))
        argument = argument.clone();
    if (failed(analysis.addSample(*arguments)))
      return failure();
    ++finished;
  }
  return analysis.result();
}

} // namespace mil
