//===- VerifyNumerics.cpp - Runs a model before and after each pass -------===//
//
// Only outputs and states are compared at first, which costs one run for each
// pass that changes a function. Inner values are fetched after a difference, a
// batch at a time, since all of them together may not fit in memory.
//
//===----------------------------------------------------------------------===//

#include "passes/numerics/VerifyNumerics.h"

#include "dialect/Constants.h"
#include "dialect/FlexibleShapes.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "lib/tensor/Conversion.h"
#include "lib/tensor/Distance.h"
#include "mlir/Pass/Pass.h"
#include "passes/analysis/Flops.h"
#include "passes/numerics/Probe.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/xxhash.h"

#include <cmath>
#include <random>
#include <set>

using namespace mlir;

namespace mil {
namespace {

/// Outputs, then states, by name.
using Results =
    llvm::MapVector<std::string, Tensor, std::map<std::string, unsigned>>;

/// The relative L2 error. It is infinite if the types differ, or the places
/// that are not finite do, and for any departure from a result that was all
/// zeros.
double strictError(const Tensor &found, const Tensor &expected) {
  if (found.shape() != expected.shape() || found.dtype() != expected.dtype())
    return INFINITY;
  if (found.dtype() == DType::String)
    return found.as<std::string>() == expected.as<std::string>() ? 0 : INFINITY;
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

struct SeedRange {
  double lowestFloat;
  double floatLimit;
  /// Integers start at 0.
  int integerLimit;
};

/// An input may be an index, a mask or a magnitude, and nothing says so. These
/// are tried in turn until the function runs and has finite results.
constexpr SeedRange seedRanges[] = {
    {-2, 2, 8}, {-2, 2, 2}, {0, 1, 8}, {0, 1, 2}, {0, 1, 1}};

Tensor seededTensor(StringRef name, DType type, const Shape &shape,
                    const SeedRange &range) {
  std::mt19937_64 random(llvm::xxh3_64bits(name));
  Tensor tensor(type, shape);
  for (int64_t i = 0; type != DType::String && i < tensor.size(); ++i) {
    double unit = static_cast<double>(random() >> 11) * 0x1p-53;
    tensor.setFloat(
        i, isFloat(type)
               ? std::lerp(range.lowestFloat, range.floatLimit, unit)
               : std::floor(unit *
                            (type == DType::Bool ? 2 : range.integerLimit)));
  }
  return tensor;
}

bool fits(ArrayRef<int64_t> shape, Value input) {
  return succeeded(verifyCompatibleShape(shape, shapeOf(input)));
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

/// A function as a pass left it.
struct Snapshot {
  explicit Snapshot(func::FuncOp function)
      : probe(function), fingerprint(function) {}

  Probe probe;
  OperationFingerPrint fingerprint;
  TensorMap inputs;
  /// Of `inputs`, once it has run.
  std::optional<Results> results;
};

class NumericsVerifier : public PassInstrumentation {
public:
  explicit NumericsVerifier(VerifyNumericsOptions options)
      : options(std::move(options)) {}

  void runBeforePass(Pass *, Operation *op) override {
    if (snapshots.empty())
      warnOfUnknownInputs(op);
    for (func::FuncOp function : functionsIn(op))
      if (!snapshots.contains(function.getName().str()))
        snapshots[function.getName().str()] =
            std::make_unique<Snapshot>(function);
  }

  void runAfterPass(Pass *pass, Operation *op) override {
    decltype(snapshots) changed;
    for (func::FuncOp function : functionsIn(op)) {
      Snapshot *before = findOrigin(function);
      if (before && before->fingerprint == OperationFingerPrint(function))
        continue;
      auto after = std::make_unique<Snapshot>(function);
      if (before && failed(check(pass->getArgument(), *before, *after)))
        return signalPassFailure(pass);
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

  void warnOfUnknownInputs(Operation *program) {
    std::set<std::string> known;
    for (func::FuncOp function : functionsIn(program))
      known.merge(interfaceNames(function).first);
    for (const std::string &name : llvm::make_first_range(options.inputs))
      if (!known.contains(name))
        emitWarning(UnknownLoc::get(program->getContext())) << fmt::format(
            "no function has an input or a state '{}'; expected one of {}",
            name, fmt::join(known, ", "));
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

  FailureOr<Tensor> makeInput(func::FuncOp function, BlockArgument input,
                              const SeedRange &range) {
    std::string name = inputName(function, input.getArgNumber());
    std::optional<DType> type = toDType(input.getType());
    if (!type)
      return LogicalResult(
          emitError(sourceLoc(function.getLoc())) << fmt::format(
              "cannot make a value for the input {}", describe(input)));
    if (auto given = options.inputs.find(name); given != options.inputs.end()) {
      Tensor tensor = given->second;
      if (rankOf(input) == 0 && tensor.size() == 1)
        tensor = tensor.reshaped({});
      if (fits(tensor.shape(), input) &&
          (tensor.dtype() == DType::String) == (type == DType::String)) {
        absl::StatusOr<Tensor> converted =
            convertInput(fmt::format("input '{}'", name), tensor, *type);
        if (!converted.ok())
          return LogicalResult(emitError(sourceLoc(function.getLoc()))
                               << messageOf(converted.status()));
        return *converted;
      }
      // It may be meant for another function of the model.
      if (warned.insert({function.getName().str(), name}).second)
        emitWarning(sourceLoc(function.getLoc())) << fmt::format(
            "the given {} does not fit {} of function '{}', which gets seeded "
            "values",
            tensor.typeName(), describe(input), function.getName());
    }
    // Odd and above 1, so that a wrong broadcast or a ragged tile shows.
    constexpr int64_t anyExtent = 5;
    Shape shape = shapeOf(input);
    llvm::replace(shape, ShapedType::kDynamic, anyExtent);
    FlexibleShapes flexible = getFlexibleShapes(function);
    if (auto found = flexible.find(name);
        found != flexible.end() && fits(found->second.usual, input))
      shape = found->second.usual;
    int64_t bytes = byteSize(
        DType::Fp32, checkedElementCount(shape).value_or(INT64_MAX / 64));
    if (absl::Status status = checkAllocation(describe(input), bytes);
        !status.ok())
      return LogicalResult(emitError(sourceLoc(function.getLoc()))
                           << messageOf(status));
    return seededTensor(name, *type, shape, range);
  }

  FailureOr<Results> run(func::FuncOp function, Executable &executable,
                         const TensorMap &inputs) {
    SmallVector<Tensor> arguments;
    for (BlockArgument input : function.getArguments()) {
      const Tensor &tensor =
          inputs.at(inputName(function, input.getArgNumber()));
      Tensor argument = tensor.cast(*toDType(input.getType()));
      arguments.push_back(isa<StateType>(input.getType()) ? argument.clone()
                                                          : argument);
    }
    FailureOr<std::vector<Tensor>> outputs = executable.run(arguments);
    if (failed(outputs))
      return failure();
    Results results;
    for (auto [index, output] : llvm::enumerate(*outputs))
      results[outputName(function, index)] = output;
    for (BlockArgument input : function.getArguments())
      if (isa<StateType>(input.getType()))
        results[inputName(function, input.getArgNumber())] =
            arguments[input.getArgNumber()];
    return results;
  }

  FailureOr<Results> run(func::FuncOp function, const TensorMap &inputs) {
    FailureOr<std::unique_ptr<Executable>> executable =
        options.compiler(function, options.precision);
    return failed(executable) ? FailureOr<Results>(failure())
                              : run(function, **executable, inputs);
  }

  /// Runs `before` on inputs that suit `after`, whose shapes may be narrower.
  LogicalResult runFirst(Snapshot &before, func::FuncOp after) {
    func::FuncOp function = before.probe.function();
    if (before.results &&
        function.getArgumentTypes() == after.getArgumentTypes())
      return success();
    FailureOr<std::unique_ptr<Executable>> executable =
        options.compiler(function, options.precision);
    if (failed(executable))
      return failure();
    before.results.reset();
    for (const SeedRange &range : seedRanges) {
      TensorMap inputs;
      for (BlockArgument input : after.getArguments()) {
        FailureOr<Tensor> tensor = makeInput(after, input, range);
        if (failed(tensor))
          return failure();
        inputs[inputName(after, input.getArgNumber())] = *tensor;
      }
      bool isLastHope = !before.results && &range == std::end(seedRanges) - 1;
      ScopedDiagnosticHandler retry(function.getContext(), [&](Diagnostic &) {
        return failure(isLastHope);
      });
      FailureOr<Results> results = run(function, **executable, inputs);
      if (failed(results))
        continue;
      bool isTelling =
          llvm::all_of(llvm::make_second_range(*results), hasFiniteElement);
      if (isTelling || !before.results) {
        before.inputs = std::move(inputs);
        before.results = *std::move(results);
      }
      if (isTelling)
        break;
    }
    return success(before.results.has_value());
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
      FailureOr<Results> expected = run(Probe(before, olds).function(), inputs);
      FailureOr<Results> found = run(Probe(after, news).function(), inputs);
      if (failed(expected) || failed(found))
        break;
      for (auto [value, got, wanted] : llvm::zip(news, *found, *expected))
        if (double error = strictError(got.second, wanted.second);
            error > tolerance)
          return std::pair(value, error);
    }
    return std::nullopt;
  }

  LogicalResult check(StringRef pass, Snapshot &before, Snapshot &after) {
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
    if (failed(runFirst(before, function)))
      return emitError(loc) << fmt::format(
                 "cannot verify --{}: function '{}' does not run before it; if "
                 "it needs particular inputs, give them with --inputs",
                 pass, old.getName());
    FailureOr<Results> results = run(function, before.inputs);
    if (failed(results))
      return emitError(loc)
             << fmt::format("--{} breaks function '{}': it no longer runs",
                            pass, function.getName());

    double tolerance = options.tolerance.value_or(
        involvesFp16(old) || involvesFp16(function) ? 5e-3 : 1e-4);
    for (const auto &[name, expected] : *before.results) {
      if (!hasFiniteElement(expected) &&
          warned.insert({function.getName().str(), name}).second)
        emitWarning(loc) << fmt::format(
            "'{}' is nowhere finite on these inputs, so comparing it shows "
            "little; give real ones with --inputs",
            name);
      double error = strictError(results->lookup(name), expected);
      if (error <= tolerance)
        continue;
      std::string message =
          fmt::format("--{} changes the results of function '{}': '{}' has a "
                      "relative error "
                      "of {:.3g}; expected at most {:g}",
                      pass, function.getName(), name, error, tolerance);
      auto first = findFirstDifference(old, function, before.inputs, tolerance);
      InFlightDiagnostic report = emitError(loc) << message;
      if (first)
        report.attachNote(sourceLoc(first->first.getLoc()))
            << fmt::format("the first value that differs is {}, by {:.3g}",
                           describe(first->first), first->second);
      return report;
    }
    after.inputs = before.inputs;
    after.results = *std::move(results);
    return success();
  }

  VerifyNumericsOptions options;
  std::map<std::string, std::unique_ptr<Snapshot>> snapshots;
  /// The functions' inputs and outputs that have had a warning.
  std::set<std::pair<std::string, std::string>> warned;
};

} // namespace

std::unique_ptr<PassInstrumentation>
createNumericsVerifier(VerifyNumericsOptions options) {
  return std::make_unique<NumericsVerifier>(std::move(options));
}

} // namespace mil
