//===- PassChecks.cpp - Passes keep the results ---------------------------===//

#include "dialect/Constants.h"
#include "dialect/FlexibleTypes.h"
#include "dialect/Program.h"
#include "dialect/TypeInference.h"
#include "dialect/Types.h"
#include "lib/decompose/Parameters.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "passes/transforms/FixShapes.h"
#include "test/random/Checks.h"
#include "test/random/Dice.h"

#include <cmath>
#include <deque>

using namespace mlir;

namespace mil::random {
namespace {

using Results = FailureOr<std::vector<Tensor>>;

constexpr int64_t smallestCompressed = 8;

InputShapes shapesOfFlexibleInputs(const Program &program) {
  func::FuncOp function = program.function();
  InputShapes shapes;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    if (isFlexible(type))
      shapes[inputName(function, index)] = program.inputs[index].shape();
  return shapes;
}

/// Puts the shapes of the inputs where `mil-fix-shapes` has none.
std::string withShapes(std::string passes, const Program &program) {
  constexpr StringLiteral pass = "mil-fix-shapes";
  size_t place = passes.find(pass);
  if (place == std::string::npos)
    return passes;
  std::string shapes;
  for (const auto &[name, shape] : shapesOfFlexibleInputs(program))
    shapes += fmt::format("{}={} ", name, fmt::join(shape, "x"));
  return shapes.empty()
             ? passes
             : passes.insert(place + pass.size(), "{" + shapes + "}");
}

/// Whether a program that runs is invalid at its inputs' shapes: in a block
/// that did not run.
bool hidesAFault(const Program &program) {
  Program fixed = program.clone();
  func::FuncOp function = fixed.function();
  ScopedDiagnosticHandler quiet(function.getContext(), [](Diagnostic &) {});
  if (failed(setInputShapes(function, shapesOfFlexibleInputs(fixed))))
    return false;
  WalkResult walk = function.walk([&](MILOp op) {
    if (op->getNumRegions() != 0)
      return WalkResult::advance();
    if (op->getParentOp() != function && failed(verify(op)))
      return WalkResult::interrupt();
    refineResultTypes(op);
    return WalkResult::advance();
  });
  return walk.wasInterrupted();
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
  // learns enough of the shapes to show up a hidden fault.
  refuses |= StringRef(outcome.errors).contains("int64") ||
             StringRef(passes).contains("mil-fix-shapes");
  if (failed(expected.results) ||
      (expected.mayBeRefused && (refuses || hidesAFault(source))))
    return {};
  return (refuses ? "the passes fail:" : "the result is invalid:") +
         outcome.errors;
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

/// Merged attention demands equal extents, and later passes rely on that. So
/// where it would refuse a run, an earlier op may do so first.
std::string traceToAttention(const std::string &fault, const Program &program,
                             const Outcome &expected) {
  if (!StringRef(fault).starts_with("it does not run"))
    return fault;
  Program merged = program.clone();
  bool changed = false;
  applyPasses("mil-fold-extents,mil-merge-attention", program, merged, expected,
              changed);
  std::string own = compare(runReference(merged), expected, fp16Tolerance);
  return isRefusalOfAttention(own) ? own : fault;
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
  bool merges = StringRef(passes).contains("mil-merge-attention") ||
                StringRef(passes).contains("mil-optimize");
  // A conv refuses an empty tensor, and so may the reshape to its layout.
  bool convolves = StringRef(passes).contains("mil-channels-first") ||
                   StringRef(passes).contains("mil-prepare-ane");
  auto check = [&](const Program &resized, const Outcome &wanted) {
    if (failed(wanted.results))
      return std::string();
    copy.inputs = resized.inputs;
    std::string found = compareRewritten(copy, resized, wanted, tolerance);
    if (convolves && StringRef(found).contains("cannot reshape") &&
        meetsEmptyTensor(resized))
      return std::string();
    return merges ? traceToAttention(found, resized, wanted) : found;
  };
  return atOtherSizes(program, expected.mayBeRefused, check);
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
    if (failed(wanted.results))
      return std::string();
    std::string found =
        compareRewritten(copy, sized, wanted, toleranceFor(program));
    return found.empty() || meetsEmptyTensor(sized) ? "" : found;
  };
  fault = check(program, expected);
  return fault.empty() ? atOtherSizes(program, expected.mayBeRefused, check)
                       : fault;
}

} // namespace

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

} // namespace mil::random
