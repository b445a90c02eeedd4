//===- Checks.cpp - What must hold for every program ----------------------===//

#include "test/random/Checks.h"

#include "dialect/Constants.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/decompose/Parameters.h"
#include "lib/jit/Jit.h"
#include "lib/package/ProgramProto.h"
#include "lib/text/Text.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "test/random/Dice.h"
#include "test/random/Ledger.h"
#include "test/random/Sizes.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

#include <cmath>
#include <deque>
#include <set>

using namespace mlir;

namespace mil::random {
namespace {

using Results = FailureOr<std::vector<Tensor>>;

constexpr double fp16Tolerance = 1e-2;
constexpr int64_t smallestCompressed = 8;

std::string firstDifference(StringRef found, StringRef expected) {
  for (auto [a, b] : llvm::zip(llvm::to_vector(llvm::split(found, '\n')),
                               llvm::to_vector(llvm::split(expected, '\n'))))
    if (a != b)
      return fmt::format("the text has\n{}\nin place of\n{}", a, b);
  return found == expected ? "" : "the text has another length";
}

/// Puts the shapes of the inputs where `mil-fix-shapes` has none.
std::string withShapes(std::string passes, const Program &program) {
  constexpr StringLiteral pass = "mil-fix-shapes";
  size_t place = passes.find(pass);
  if (place == std::string::npos)
    return passes;
  std::string shapes;
  for (auto [index, type] :
       llvm::enumerate(program.function().getArgumentTypes()))
    if (auto tensor = dyn_cast<RankedTensorType>(type);
        tensor && !tensor.hasStaticShape())
      shapes += fmt::format("{}={} ", inputName(program.function(), index),
                            fmt::join(program.inputs[index].shape(), "x"));
  return shapes.empty()
             ? passes
             : passes.insert(place + pass.size(), "{" + shapes + "}");
}

/// Changes `program`, a copy of `source`, and gives what went wrong, if
/// anything. Verifies it after each pass that changed it.
std::string applyPasses(const std::string &passes, const Program &source,
                        Program &program, const Outcome &expected,
                        bool &changed) {
  std::deque<PassManager> managers;
  // Unlike the pipeline parser, this nests function passes, as flags do.
  std::string pipeline = withShapes(passes, program);
  for (StringRef pass : llvm::split(pipeline, ',')) {
    auto [name, options] = pass.rtrim('}').split('{');
    PassManager &manager = managers.emplace_back(
        program.module->getContext(), ModuleOp::getOperationName(),
        PassManager::Nesting::Implicit);
    manager.enableVerifier(false);
    const PassInfo *info = PassInfo::lookup(name);
    if (!info ||
        failed(info->addToPipeline(manager, options,
                                   [](const Twine &) { return failure(); })))
      return fmt::format("there is no pass '{}'", pass);
  }
  bool refuses = false;
  bool lowers =
      passes == "convert-mil-to-linalg" || passes == "mil-lower-to-llvm";
  std::string fault;
  Outcome outcome = observe(program, [&]() -> Results {
    for (PassManager &manager : managers) {
      OperationFingerPrint before(*program.module);
      if ((refuses = failed(manager.run(*program.module))))
        return failure();
      if (before == OperationFingerPrint(*program.module))
        continue;
      changed = true;
      if (failed(verify(*program.module)))
        return failure();
      // A save refuses what a pass adds, which is answer enough for a mutant.
      if (fault.empty() && !expected.mayBeRefused && !lowers)
        fault = checkRules(*source.module,
                           rulesOf(findCoreMLFaults(*source.module)),
                           *program.module);
    }
    return std::vector<Tensor>();
  });
  if (succeeded(outcome.results))
    return fault;
  changed = false;
  // The verifier refuses for a pass that meets an extent past int32, or that
  // shows up a fault in a block that did not run.
  refuses |= StringRef(outcome.errors).contains("int64") ||
             StringRef(passes).contains("mil-fix-shapes");
  if (failed(expected.results) || (refuses && expected.mayBeRefused))
    return {};
  return (refuses ? "the passes fail:" : "the result is invalid:") +
         outcome.errors;
}

/// Merged attention takes a mask's flexible rows to be as many as the queries,
/// and refuses a run in which they broadcast instead.
bool isRefusalOfAttention(StringRef fault) {
  return fault.contains("it does not run") && fault.contains("attention") &&
         fault.contains("broadcast");
}

std::string compareRewritten(const Program &copy, const Program &program,
                             const Outcome &expected, double tolerance) {
  std::string fault = compare(runReference(copy), expected, tolerance);
  if (fault.empty())
    return {};
  // Folding rounds each op to its declared type, so it may give the program's
  // fp16 result where that is far from the fp32 one.
  Outcome rounded = runReference(program, Precision::Fp16);
  bool isRounding = succeeded(rounded.results) &&
                    compare(runReference(copy), rounded, 0).empty();
  return isRounding ? "" : fault;
}

std::string checkPasses(const std::string &passes, const Program &program,
                        const Outcome &expected, double tolerance) {
  Program copy = program.clone();
  bool changed = false;
  if (std::string fault = applyPasses(passes, program, copy, expected, changed);
      !fault.empty() || !changed)
    return fault;
  std::string fault = compareRewritten(copy, program, expected, tolerance);
  if (!fault.empty() || StringRef(passes).contains("mil-fix-shapes"))
    return fault;
  return atOtherSizes(program, expected.mayBeRefused,
                      [&](const Program &resized, const Outcome &wanted) {
                        copy.inputs = resized.inputs;
                        return failed(wanted.results)
                                   ? ""
                                   : compareRewritten(copy, resized, wanted,
                                                      tolerance);
                      });
}

/// For a pass that lowers or only reports, of which a valid program is all that
/// is asked.
Check validityCheck(const std::string &passes) {
  return {passes, [passes](const Program &program, const Outcome &expected) {
            Program copy = program.clone();
            bool changed = false;
            return applyPasses(passes, program, copy, expected, changed);
          }};
}

/// A copy with numbers that fp16 holds, and weights of three values, so that
/// casting and compressing them loses next to nothing.
Program coarsened(const Program &program) {
  Program copy = program.clone();
  for (Tensor &input : copy.inputs)
    if (input.dtype() == DType::Fp32)
      input = input.cast(DType::Fp16).cast(DType::Fp32);
  copy.function().walk([](ConstOp op) {
    std::optional<DType> type = toDType(op.getType());
    if (!type || !isFloat(*type) || !isAvailable(op))
      return;
    Tensor value = readTensor(op)->cast(DType::Fp16).cast(*type).clone();
    if (value.rank() >= 2 && value.size() >= smallestCompressed)
      for (int64_t i : llvm::seq(value.size()))
        if (double old = value.getFloat(i); std::isfinite(old))
          value.setFloat(i, old > 0.1 ? 0.25 : old < -0.1 ? -0.25 : 0);
    op.setValAttr(toAttribute(op.getContext(), value));
  });
  return copy;
}

Check lossyCheck(const std::string &passes) {
  return {passes, [passes](const Program &program, const Outcome &original) {
            Program coarse = coarsened(program);
            Outcome expected = expectationOf(coarse);
            expected.mayBeRefused = original.mayBeRefused;
            return checkPasses(passes, coarse, expected, fp16Tolerance);
          }};
}

/// A decomposition draws other numbers for an op with no seed, and cannot
/// reshape to an extent of 0.
std::string checkDecomposed(const Program &program, const Outcome &expected) {
  Program copy = program.clone();
  bool changed = false;
  std::string fault =
      applyPasses("mil-decompose", program, copy, expected, changed);
  WalkResult unseeded = program.function().walk([](Operation *op) {
    return isa<RandomBernoulliOp, RandomCategoricalOp>(op) &&
                   Parameters(op).integer("seed") == -1
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  if (!fault.empty() || !changed || unseeded.wasInterrupted())
    return fault;
  auto check = [&](const Program &sized, const Outcome &wanted) {
    copy.inputs = sized.inputs;
    bool isEmpty = llvm::any_of(
        sized.inputs, [](const Tensor &input) { return !input.size(); });
    return isEmpty || failed(wanted.results)
               ? ""
               : compareRewritten(copy, sized, wanted, toleranceFor(program));
  };
  fault = check(program, expected);
  return fault.empty() ? atOtherSizes(program, expected.mayBeRefused, check)
                       : fault;
}

std::string checkText(const Program &program, const Outcome &expected) {
  std::string text = textOf(*program.module);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text), {});
  Program read = {importMIL(sources, program.module.get().getContext()),
                  program.inputs};
  if (!read.module)
    return "its text cannot be read";
  std::string fault = firstDifference(textOf(*read.module), text);
  return fault.empty() ? compare(runReference(read), expected, 0) : fault;
}

std::string checkProtobuf(const Program &program, const Outcome &expected) {
  constexpr int versionOfIos15 = 6;
  FailureOr<std::string> bytes = writeProgram(*program.module);
  if (failed(bytes))
    return "it cannot be written";
  int version = versionOfIos15 + static_cast<int>(opsetOf(program.function()));
  Program read = {readProgram(*bytes, version, program.function().getLoc()),
                  program.inputs};
  if (!read.module)
    return "it cannot be read";
  return writeProgram(*read.module).value_or("") == *bytes
             ? compare(runReference(read), expected, 0)
             : "it is written differently the second time";
}

std::string checkContainer(const Program &program, const Outcome &expected,
                           Model &model, const std::filesystem::path &path) {
  if (failed(model.save(*program.module, path)))
    return "it cannot be saved";
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  std::unique_ptr<Model> first = Model::load(path, {.diagnostics = &stream});
  if (!first || failed(first->save(path)))
    return "it cannot be loaded and saved: " + messages;
  std::unique_ptr<Model> second = Model::load(path, {.diagnostics = &stream});
  if (!second)
    return "it cannot be loaded again: " + messages;
  Program read = {second->programs().front().clone(), program.inputs};
  std::string fault =
      firstDifference(textOf(*read.module), textOf(first->programs().front()));
  // A default that is written has its operand's type, and so is rounded.
  Program repaired = program.clone();
  repairFaults(*repaired.module, {});
  Outcome exact = runReference(repaired);
  exact.mayBeRefused = expected.mayBeRefused;
  if (fault.empty())
    fault = compare(exact, expected, toleranceFor(program));
  return fault.empty() ? compare(runReference(read), exact, 0) : fault;
}

/// Whether an op is unknown or a weight is absent. The JIT and the reference
/// evaluator find that out at different times.
bool isIncomplete(const Program &program) {
  return program.function()
      .walk([](Operation *op) {
        return isa<OpaqueOp>(op) ||
                       (isa<ConstOp>(op) && !isAvailable(op->getResult(0)))
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Whether `found` has the numbers of `exact` nearly wherever those of
/// `rounded` differ. No tolerance can tell that, as it must allow for rounding.
bool ignoresRounding(const Outcome &found, const Outcome &exact,
                     const Outcome &rounded) {
  if (failed(found.results) || failed(exact.results) ||
      failed(rounded.results) || !exact.isWellConditioned)
    return false;
  constexpr size_t fewest = 32;
  std::set<double> differing, missed;
  for (auto [got, wide, narrow] :
       llvm::zip(*found.results, *exact.results, *rounded.results)) {
    if (!isFloat(got.dtype()) || got.shape() != wide.shape())
      continue;
    for (int64_t i : llvm::seq(got.size())) {
      if (double value = wide.getFloat(i);
          std::isfinite(value) && value != narrow.getFloat(i)) {
        differing.insert(value);
        if (value == got.getFloat(i))
          missed.insert(value);
      }
    }
  }
  return differing.size() >= fewest &&
         missed.size() > differing.size() * 9 / 10;
}

std::string compareJit(const Outcome &found, const Program &program,
                       const Outcome &expected) {
  if (succeeded(found.results) && failed(expected.results) &&
      !expected.meetsLimit())
    return "it runs, but the reference evaluator says:" + expected.errors;
  return compare(found, expected, toleranceFor(program));
}

Outcome inPrecision(Precision precision, const Program &program,
                    Outcome expected) {
  if (precision == Precision::Fp16) {
    Outcome rounded = runReference(program, Precision::Fp16);
    expected.results = std::move(rounded.results);
    expected.errors = std::move(rounded.errors);
  }
  return expected;
}

std::string checkJit(const JitOptions &options, const Program &program,
                     const Outcome &exact) {
  Outcome expected = inPrecision(options.precision, program, exact);
  std::unique_ptr<JitExecutable> jit;
  // The second call meets what the first left in the arena.
  for (int call = 0; call < 2; ++call) {
    Outcome found = observe(program, [&]() -> Results {
      if (!jit)
        if (auto compiled = compileJit(program.function(), options);
            succeeded(compiled))
          jit = std::move(*compiled);
      return jit ? run(*jit, program) : Results();
    });
    if (isIncomplete(program))
      return {};
    if (std::string fault = compareJit(found, program, expected);
        !fault.empty() || !jit)
      return fault;
    if (ignoresRounding(found, exact, expected))
      return "it gives the results of fp32, not those of fp16";
  }
  return atOtherSizes(
      program, expected.mayBeRefused,
      [&](const Program &resized, const Outcome &wanted) {
        return compareJit(observe(resized, [&] { return run(*jit, resized); }),
                          resized,
                          inPrecision(options.precision, resized, wanted));
      });
}

} // namespace

/// Rewrites round fp16 constants anew.
double toleranceFor(const Program &program) {
  auto isHalf = [](Type type) { return toDType(type) == DType::Fp16; };
  WalkResult halves = program.function().walk([&](Operation *op) {
    return llvm::any_of(op->getOperandTypes(), isHalf) ? WalkResult::interrupt()
                                                       : WalkResult::advance();
  });
  return halves.wasInterrupted() ? fp16Tolerance : 1e-4;
}

std::string checkRules(ModuleOp source, const BrokenRules &broken,
                       ModuleOp result) {
  // A save gives a `select` its shape. It would write defaults too, but those
  // are asked of the pass.
  CoreMLFaults faults = findCoreMLFaults(result);
  OwningOpRef<ModuleOp> repaired;
  if (BrokenRules found = rulesOf(faults); found.erase("select")) {
    repaired = result.clone();
    repairFaults(*repaired, found);
    result = *repaired;
    faults = findCoreMLFaults(result);
  }
  for (const CoreMLFault &fault : faults)
    if (!broken.contains(fault.rule))
      return "Core ML would refuse the result:\n  " + fault.message;
  if (ledger().onResult)
    ledger().onResult(source, result);
  return {};
}

std::string atOtherSizes(
    const Program &program, bool mayBeRefused,
    function_ref<std::string(const Program &, const Outcome &)> check) {
  for (const std::vector<Tensor> &inputs : resizedInputs(program)) {
    Program resized = {program.module.get().clone(), inputs};
    Outcome expected = expectationOf(resized);
    expected.mayBeRefused = mayBeRefused;
    std::string fault = check(resized, expected);
    if (!fault.empty() && meetsEmptyTensor(resized)) {
      expected.mayBeRefused = true;
      fault = check(resized, expected);
    }
    if (!fault.empty() &&
        !(isRefusalOfAttention(fault) && partsEqualExtents(program, inputs)))
      return fmt::format(
          "on inputs of {}, {}",
          fmt::join(llvm::map_to_vector(inputs, std::mem_fn(&Tensor::typeName)),
                    " "),
          fault);
  }
  return {};
}

std::string textOf(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  return succeeded(exportMIL(module, stream)) ? text : "";
}

Check passCheck(const std::string &passes) {
  if (passes == "mil-decompose")
    return {passes, checkDecomposed};
  return {passes, [passes](const Program &program, const Outcome &expected) {
            return checkPasses(passes, program, expected,
                               toleranceFor(program));
          }};
}

std::vector<Check> passChecks(uint64_t seed) {
  Dice dice(~seed);
  int64_t heads = dice.below(3), queries = dice.oneOf({0, 3, 5}),
          keys = dice.oneOf({0, 3, 5});
  std::string split = fmt::format(
      "mil-split-attention{{heads={} query-tile={} key-tile={} layout={}}}",
      heads, queries, keys, heads < 2 && dice.flip() ? "einsum" : "matmul");
  std::vector<std::string> passes = {"canonicalize",
                                     "cse",
                                     "mil-channels-first",
                                     "mil-fix-ane",
                                     "mil-dequantize",
                                     "mil-fix-shapes",
                                     "mil-fold-casts",
                                     "mil-fold-constants",
                                     "mil-fold-extents",
                                     "mil-fold-into-products",
                                     "mil-fold-transposes",
                                     "mil-fuse-activations",
                                     "mil-fuse-layer-norm",
                                     "mil-merge-attention",
                                     "mil-merge-duplicates",
                                     "mil-merge-reshapes",
                                     "mil-merge-slices",
                                     "mil-optimize",
                                     "mil-raise-opset",
                                     "mil-remove-dead-ops",
                                     "mil-remove-no-ops",
                                     "mil-shorten-rotary",
                                     "mil-stabilize-fp16",
                                     split + ",mil-merge-attention",
                                     split};
  std::vector<Check> checks;
  for (const std::string &pass : passes)
    checks.push_back(passCheck(pass));
  checks.push_back(passCheck("mil-decompose"));
  dice.shuffle(passes);
  passes.resize(dice.between(3, 7));
  checks.push_back(passCheck(llvm::join(passes, ",")));
  checks.push_back(lossyCheck(dice.oneOf<std::string>(
      {"mil-cast-fp16", "mil-prepare-ane",
       fmt::format("mil-raise-opset,mil-palettize{{bits=2 min-size={}}}",
                   smallestCompressed),
       fmt::format("mil-raise-opset,mil-quantize{{bits=4 block-size=2 "
                   "min-size={}}}",
                   smallestCompressed)})));
  checks.push_back(validityCheck(
      dice.percent(2)
          ? "mil-lower-to-llvm"
          : dice.oneOf({"convert-mil-to-linalg", "mil-extract",
                        "mil-lint-ane,mil-print-graph,mil-print-stats"})));
  return checks;
}

std::vector<Check> roundTripChecks(uint64_t seed, Model &model,
                                   const std::filesystem::path &folder) {
  std::vector<Check> checks = {{"text", checkText},
                               {"protobuf", checkProtobuf}};
  // Files are slow, and add only the weights and the description to the above.
  if (seed % 16 == 0) {
    std::filesystem::path path =
        folder / (seed % 32 == 0 ? "saved.mlpackage" : "saved.mlmodelc");
    checks.push_back({path.filename(), [&model, path](const Program &program,
                                                      const Outcome &expected) {
                        return checkContainer(program, expected, model, path);
                      }});
  }
  return checks;
}

std::vector<Check> jitChecks(uint64_t seed) {
  // One CPU gets the default precision, and the other each of them in turn.
  Precision precision =
      std::array{Precision::Fp32, Precision::Fast, Precision::Fp16}[seed % 3];
  std::vector<std::string> cpus = {""};
  if (llvm::sys::getHostCPUFeatures().lookup("avx2"))
    cpus.emplace_back("x86-64-v3");
  std::vector<Check> checks;
  for (const std::string &cpu : cpus) {
    JitOptions options = {.precision = cpu.empty() == (seed % 2 == 0)
                                           ? precision
                                           : Precision::Fp32,
                          .threads = seed % 5 == 0 ? 3U : 1U,
                          .cpu = cpu};
    std::string name = fmt::format(
        "jit with cpu={} precision={} threads={}", cpu.empty() ? "native" : cpu,
        std::array{"fp32", "fp16", "fast"}[static_cast<int>(options.precision)],
        options.threads);
    checks.push_back(
        {name, [options](const Program &program, const Outcome &expected) {
           return checkJit(options, program, expected);
         }});
  }
  return checks;
}

} // namespace mil::random
