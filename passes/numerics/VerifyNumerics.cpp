//===- VerifyNumerics.cpp - Runs a model before and after each pass -------===//
//
// Only outputs and states are compared at first, which costs one run for each
// pass that changes a function. Inner values are fetched after a difference, a
// batch at a time, since all of them together may not fit in memory.
//
//===----------------------------------------------------------------------===//

#include "passes/numerics/VerifyNumerics.h"

#include "absl/cleanup/cleanup.h"
#include "dialect/Constants.h"
#include "dialect/FailPass.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/reference/Interpreter.h"
#include "lib/tensor/Distance.h"
#include "mlir/Pass/Pass.h"
#include "passes/analysis/Flops.h"
#include "passes/analysis/NearestWeight.h"
#include "passes/numerics/Host.h"
#include "passes/numerics/Narrowing.h"
#include "passes/numerics/Probe.h"
#include "passes/numerics/Runner.h"
#include "passes/numerics/TrialInputs.h"
#include "llvm/ADT/MapVector.h"

#include <cmath>
#include <set>

using namespace mlir;

namespace mil {
namespace {

/// Outputs, then states, by name.
using Results =
    llvm::MapVector<std::string, Tensor, std::map<std::string, unsigned>>;

/// Gives `expected` the finite numbers that `found` has in place of its NaNs,
/// and says how many.
int64_t acceptRepairs(const Tensor &found, Tensor &expected) {
  if (found.shape() != expected.shape() || !isFloat(found.dtype()) ||
      !rangeOf(expected).hasNaN)
    return 0;
  expected = expected.clone();
  int64_t count = 0;
  for (int64_t i : llvm::seq(found.size()))
    if (std::isnan(expected.getFloat(i)) && std::isfinite(found.getFloat(i))) {
      expected.setFloat(i, found.getFloat(i));
      ++count;
    }
  return count;
}

/// The relative L2 error, apart from NaNs that became finite. It is infinite if
/// the types differ, or the other places that are not finite do, and for any
/// departure from a result that was all zeros.
double strictError(const Tensor &found, Tensor expected) {
  if (found.shape() != expected.shape() || found.dtype() != expected.dtype())
    return INFINITY;
  if (found.dtype() == DType::String)
    return found.as<std::string>() == expected.as<std::string>() ? 0 : INFINITY;
  acceptRepairs(found, expected);
  Distance distance = measureDistance(found, expected);
  return distance.squaredError == 0
             ? 0
             : std::sqrt(distance.squaredError / distance.squaredNorm);
}

bool hasFiniteElement(const Tensor &tensor) {
  return !isFloat(tensor.dtype()) || tensor.size() == 0 ||
         llvm::any_of(llvm::seq(tensor.size()), [&](int64_t i) {
           return std::isfinite(tensor.getFloat(i));
         });
}

bool involvesFp16(func::FuncOp function) {
  auto isFp16 = [](Type type) { return toDType(type) == DType::Fp16; };
  return llvm::any_of(function.getArgumentTypes(), isFp16) ||
         function
             .walk([&](Operation *op) {
               return llvm::any_of(op->getResultTypes(), isFp16)
                          ? WalkResult::interrupt()
                          : WalkResult::advance();
             })
             .wasInterrupted();
}

bool isAllMil(func::FuncOp function) {
  return !function.isExternal() &&
         llvm::all_of(function.getOps(), [](Operation &op) {
           return isa<func::ReturnOp>(op) ||
                  isa_and_present<MILDialect>(op.getDialect());
         });
}

/// The sorted names of the inputs and states, then those of the outputs.
std::pair<std::set<std::string>, std::set<std::string>>
interfaceNames(func::FuncOp function) {
  std::set<std::string> inputs, outputs;
  for (unsigned i : llvm::seq(function.getNumArguments()))
    inputs.insert(inputName(function, i));
  for (unsigned i : llvm::seq(function.getNumResults()))
    outputs.insert(outputName(function, i));
  return {inputs, outputs};
}

/// The computed tensors by name, in order. A name that repeats has no value.
llvm::MapVector<StringRef, Value> namedValues(func::FuncOp function) {
  llvm::MapVector<StringRef, Value> values;
  for (Operation &op : function.getOps())
    for (Value result : op.getResults())
      if (!nameOf(result).empty() && isa<RankedTensorType>(result.getType()) &&
          !isConstant(result))
        if (auto [entry, isNew] = values.try_emplace(nameOf(result), result);
            !isNew)
          entry->second = nullptr;
  return values;
}

Arguments argumentsFor(func::FuncOp function, const TensorMap &inputs) {
  Arguments arguments;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    arguments.push_back(
        inputs.at(inputName(function, index)).cast(*toDType(type)));
  return arguments;
}

FailureOr<Results> run(func::FuncOp function, const Runner &runner,
                       const TensorMap &inputs) {
  FailureOr<std::vector<Tensor>> tensors =
      runner(argumentsFor(function, inputs));
  if (failed(tensors))
    return failure();
  Results results;
  for (auto [place, tensor] : llvm::zip(resultsOf(function), *tensors))
    results[place.second] = tensor;
  return results;
}

/// The first op whose result is stored as fp16 even at fp32 precision, and is
/// too large for that.
Operation *findOverflow(func::FuncOp function, const TensorMap &inputs) {
  Operation *first = nullptr;
  auto listen = [&](const reference::Step &step) {
    for (auto [value, tensor] : llvm::zip(step.op->getResults(), step.results))
      if (!first && toDType(value.getType()) == DType::Fp16 &&
          (isa<CastOp>(step.op) ||
           llvm::any_of(value.getUsers(),
                        llvm::IsaPred<func::ReturnOp, WriteStateOp>)) &&
          rangeOf(tensor).magnitude() > largestFp16)
        first = step.op;
  };
  reference::Interpreter interpreter(function, reference::Rounding::None,
                                     listen);
  return succeeded(interpreter.runBody(argumentsFor(function, inputs)))
             ? first
             : nullptr;
}

int64_t countKeptInFp32(func::FuncOp function) {
  int64_t count = 0;
  function.walk([&](Operation *op) { count += isKeptInFp32(op); });
  return count;
}

/// One run of a function.
struct Trial {
  TensorMap inputs;
  Results results;
};

/// A function as a pass left it.
struct Snapshot {
  explicit Snapshot(func::FuncOp function)
      : probe(function), fingerprint(function) {}

  Probe probe;
  OperationFingerPrint fingerprint;
  /// On the first sample, once it has run.
  std::optional<Trial> first;
};

class NumericsVerifier : public PassInstrumentation {
public:
  explicit NumericsVerifier(VerifyNumericsOptions options)
      : options(std::move(options)), given(std::move(this->options.samples)) {}

  void runBeforePass(Pass *pass, Operation *op) override {
    if (hasFailed)
      return failPass(pass);
    if (snapshots.empty())
      given.warnOfUnknownArrays(functionsIn(op), op->getContext());
    for (func::FuncOp function : functionsIn(op))
      if (!snapshots.contains(function.getName().str()))
        snapshots[function.getName().str()] =
            std::make_unique<Snapshot>(function);
  }

  void runAfterPass(Pass *pass, Operation *op) override {
    if (hasFailed)
      return;
    decltype(snapshots) changed;
    for (func::FuncOp function : functionsIn(op)) {
      Snapshot *before = findOrigin(function);
      if (before && before->fingerprint == OperationFingerPrint(function))
        continue;
      auto after = std::make_unique<Snapshot>(function);
      if (before &&
          failed(check(pass->getArgument(), *before, *after, function))) {
        hasFailed = true;
        return failPass(pass);
      }
      changed[function.getName().str()] = std::move(after);
    }
    changed.merge(snapshots);
    snapshots = std::move(changed);
  }

private:
  static SmallVector<func::FuncOp> functionsIn(Operation *op) {
    if (auto function = dyn_cast<func::FuncOp>(op))
      return {function};
    auto program = dyn_cast<ModuleOp>(op);
    return program ? llvm::to_vector(program.getOps<func::FuncOp>())
                   : SmallVector<func::FuncOp>();
  }

  /// The function of the same name, or else the one that it is a copy of.
  Snapshot *findOrigin(func::FuncOp function) {
    if (auto found = snapshots.find(function.getName().str());
        found != snapshots.end())
      return found->second.get();
    for (auto &[name, snapshot] : snapshots)
      if (snapshot->probe.function().getLoc() == function.getLoc())
        return snapshot.get();
    return nullptr;
  }

  FailureOr<Runner> compile(func::FuncOp function) const {
    return makeRunner(function, options.precision, options.compiler);
  }

  FailureOr<Results> runOnce(func::FuncOp function, const TensorMap &inputs) {
    FailureOr<Runner> runner = compile(function);
    return failed(runner) ? FailureOr<Results>(failure())
                          : run(function, *runner, inputs);
  }

  /// Runs `before` on inputs that suit `after`, whose shapes may be narrower.
  std::optional<Trial> runFirst(func::FuncOp before, const Runner &runner,
                                func::FuncOp after, const TensorMap &sample) {
    std::optional<Trial> trial;
    for (const SeedRange &range : seedRanges) {
      TensorMap inputs;
      for (BlockArgument input : after.getArguments()) {
        FailureOr<Tensor> tensor = given.makeInput(after, input, sample, range);
        if (failed(tensor))
          return std::nullopt;
        inputs[inputName(after, input.getArgNumber())] = *tensor;
      }
      bool isLastHope = !trial && &range == std::end(seedRanges) - 1;
      ScopedDiagnosticHandler retry(before.getContext(), [&](Diagnostic &) {
        return failure(isLastHope);
      });
      FailureOr<Results> results = run(before, runner, inputs);
      if (failed(results))
        continue;
      bool isTelling =
          llvm::all_of(llvm::make_second_range(*results), hasFiniteElement);
      if (isTelling || !trial)
        trial = {std::move(inputs), *std::move(results)};
      if (isTelling)
        break;
    }
    return trial;
  }

  /// The first value of `after` that differs from its namesake in `before`.
  std::optional<std::pair<Value, double>>
  findFirstDifference(func::FuncOp before, func::FuncOp after,
                      const TensorMap &inputs, double tolerance) {
    constexpr double elementsPerBatch = 64e6;
    llvm::MapVector<StringRef, Value> earlier = namedValues(before),
                                      later = namedValues(after);
    for (auto *next = later.begin(); next != later.end();) {
      SmallVector<Value> olds, news;
      for (double elements = 0;
           next != later.end() && elements < elementsPerBatch; ++next) {
        Value old = earlier.lookup(next->first);
        if (!old || !next->second ||
            elementTypeOf(old) != elementTypeOf(next->second))
          continue;
        olds.push_back(old);
        news.push_back(next->second);
        elements += elementCountOf(next->second);
      }
      FailureOr<Results> expected =
          runOnce(Probe(before, olds).function(), inputs);
      FailureOr<Results> found = runOnce(Probe(after, news).function(), inputs);
      if (failed(expected) || failed(found))
        break;
      for (auto [value, got, wanted] : llvm::zip(news, *found, *expected))
        if (double error = strictError(got.second, wanted.second);
            error > tolerance)
          return std::pair(value, error);
    }
    return std::nullopt;
  }

  bool isNew(func::FuncOp function, const std::string &subject) {
    return warned.insert({function.getName().str(), subject}).second;
  }

  /// Whether result `name`, which has changed, is nearer to what `old` gives
  /// with nothing rounded to fp16.
  bool isCorrected(func::FuncOp old, const Trial &trial,
                   const std::string &name, const Tensor &found,
                   double tolerance) {
    FailureOr<Results> unrounded =
        run(old, makeUnroundedRunner(old), trial.inputs);
    if (failed(unrounded) || !isFloat(found.dtype()))
      return false;
    Tensor exact = unrounded->lookup(name).cast(found.dtype());
    double before = strictError(trial.results.lookup(name), exact),
           after = strictError(found, exact);
    return after <= tolerance || (after < before && std::isfinite(before));
  }

  LogicalResult compare(StringRef pass, func::FuncOp old, func::FuncOp function,
                        const Trial &trial, const Results &results) {
    Location loc = sourceLoc(function.getLoc());
    double tolerance = options.tolerance.value_or(
        involvesFp16(old) || involvesFp16(function) ? 5e-3 : 1e-4);
    for (auto [name, expected] : trial.results) {
      Tensor found = results.lookup(name);
      NumberRange range = rangeOf(expected);
      if (int64_t count = acceptRepairs(found, expected);
          count > 0 && isNew(function, name))
        emitRemark(loc) << fmt::format(
            "--{} makes {} NaN of '{}' finite, with nothing to compare them to",
            pass, count, name);
      double error = strictError(found, expected);
      Operation *overflow = error > tolerance || !range.isFinite()
                                ? findOverflow(old, trial.inputs)
                                : nullptr;
      bool corrects =
          error > tolerance &&
          (overflow || countKeptInFp32(function) > countKeptInFp32(old)) &&
          isCorrected(old, trial, name, found, tolerance);
      if (overflow && isNew(function, "overflow " + name))
        emitWarning(sourceLoc(overflow->getLoc())) << fmt::format(
            "the baseline itself overflows: before --{}, {} is too large for "
            "fp16 on these inputs",
            pass, describeWithWeight(overflow));
      if (!hasFiniteElement(expected) && !corrects && isNew(function, name))
        emitWarning(loc) << fmt::format(
            "'{}' is nowhere finite on these inputs, so comparing it shows "
            "little; give real ones with --inputs",
            name);
      if (corrects && isNew(function, name))
        emitRemark(loc) << fmt::format(
            "--{} changes '{}', toward its value with nothing rounded to fp16",
            pass, name);
      if (error <= tolerance || corrects)
        continue;
      auto first = findFirstDifference(old, function, trial.inputs, tolerance);
      InFlightDiagnostic report =
          emitError(loc) << fmt::format(
              "--{} changes the results of function '{}': '{}' has a relative "
              "error of {:.3g}; expected at most {:g}",
              pass, function.getName(), name, error, tolerance);
      if (first)
        report.attachNote(sourceLoc(first->first.getLoc())) << fmt::format(
            "the first value that differs is {}{}, by {:.3g}",
            describe(first->first),
            spellNear(nearestWeight(first->first.getDefiningOp())),
            first->second);
      return report;
    }
    return success();
  }

  /// `original` is what `after` is a copy of.
  LogicalResult check(StringRef pass, Snapshot &before, Snapshot &after,
                      func::FuncOp original) {
    func::FuncOp old = before.probe.function(),
                 function = after.probe.function();
    Location loc = sourceLoc(function.getLoc());
    if (!isAllMil(old) || !isAllMil(function) ||
        interfaceNames(old) != interfaceNames(function)) {
      emitWarning(loc) << fmt::format(
          "--{} is not verified: function '{}' is no longer MIL with the same "
          "inputs and outputs",
          pass, function.getName());
      return success();
    }
    auto progress = Host::of(loc.getContext())
                        .progressOf(fmt::format("Verifying --{}", pass));
    int64_t count = given.sampleCount();
    absl::Cleanup finish = [&] { progress(count, count); };
    FailureOr<Runner> runOld, runNew;
    for (int64_t index : llvm::seq(count)) {
      progress(index, count);
      std::optional<Trial> trial;
      if (index == 0 && old.getArgumentTypes() == function.getArgumentTypes())
        trial = before.first;
      if (!trial) {
        FailureOr<TensorMap> sample = given.readSample(index, original);
        if (failed(sample))
          return failure();
        if (succeeded(runOld) || succeeded(runOld = compile(old)))
          trial = runFirst(old, *runOld, function, *sample);
      }
      if (!trial)
        return emitError(loc) << fmt::format(
                   "cannot verify --{}: function '{}' does not run before it; "
                   "if it needs particular inputs, give them with --inputs",
                   pass, old.getName());
      // Its packed weights need not be in memory beside the other's.
      if (index == count - 1)
        runOld = failure();
      FailureOr<Results> results;
      if (succeeded(runNew) || succeeded(runNew = compile(function)))
        results = run(function, *runNew, trial->inputs);
      if (failed(results))
        return emitError(loc)
               << fmt::format("--{} breaks function '{}': it no longer runs",
                              pass, function.getName());
      if (failed(compare(pass, old, function, *trial, *results)))
        return failure();
      if (index == 0)
        after.first = {std::move(trial->inputs), *std::move(results)};
    }
    return success();
  }

  /// Its samples have moved to `given`.
  VerifyNumericsOptions options;
  TrialInputs given;
  std::map<std::string, std::unique_ptr<Snapshot>> snapshots;
  /// The functions' results that have had a warning.
  std::set<std::pair<std::string, std::string>> warned;
  /// MLIR 21 goes on to the next pass, which then fails.
  bool hasFailed = false;
};

/// Does nothing, so that the last real pass has a next one.
struct FinishVerification : PassWrapper<FinishVerification, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FinishVerification)
  void runOnOperation() override { markAllAnalysesPreserved(); }
};

} // namespace

std::unique_ptr<PassInstrumentation>
createNumericsVerifier(VerifyNumericsOptions options) {
  return std::make_unique<NumericsVerifier>(std::move(options));
}

void addNumericsVerifier(PassManager &passes, VerifyNumericsOptions options) {
  passes.addInstrumentation(createNumericsVerifier(std::move(options)));
  if constexpr (LLVM_VERSION_MAJOR < 22)
    passes.addPass(std::make_unique<FinishVerification>());
}

} // namespace mil
