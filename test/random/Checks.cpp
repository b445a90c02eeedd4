//===- Checks.cpp - What must hold for every program ----------------------===//

#include "test/random/Checks.h"

#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/jit/Jit.h"
#include "lib/package/ProgramProto.h"
#include "lib/reference/Evaluator.h"
#include "lib/text/Text.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "test/random/Dice.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

#include <cmath>

using namespace mlir;

namespace mil::random {
namespace {

using Results = FailureOr<std::vector<Tensor>>;

Results run(Executable &executable, const Program &program) {
  std::vector<Tensor> arguments;
  for (const Tensor &input : program.inputs)
    arguments.push_back(input.clone());
  Results results = executable.run(arguments);
  if (failed(results))
    return failure();
  for (auto [type, before, after] : llvm::zip(
           program.function().getArgumentTypes(), program.inputs, arguments)) {
    if (isa<StateType>(type))
      results->push_back(after);
    else if (std::memcmp(before.bytes(), after.bytes(), before.byteSize()) != 0)
      return LogicalResult(
          program.function().emitError("the run changed an input"));
  }
  return results;
}

/// As a share of a result's largest element, or of 1. Rewrites round fp16
/// constants anew.
double toleranceFor(const Program &program) {
  auto isHalf = [](Type type) { return toDType(type) == DType::Fp16; };
  WalkResult halves = program.function().walk([&](Operation *op) {
    return llvm::any_of(op->getOperandTypes(), isHalf) ? WalkResult::interrupt()
                                                       : WalkResult::advance();
  });
  return halves.wasInterrupted() ? 1e-2 : 1e-4;
}

std::string compare(const Results &found, ArrayRef<Tensor> expected,
                    double tolerance) {
  if (failed(found))
    return "it does not run";
  if (found->size() != expected.size())
    return fmt::format("it has {} results; expected {}", found->size(),
                       expected.size());
  for (auto [index, got, want] : llvm::enumerate(*found, expected)) {
    if (got.dtype() != want.dtype() || got.shape() != want.shape())
      return fmt::format("result {} is {}; expected {}", index, got.typeName(),
                         want.typeName());
    double scale = 1;
    for (int64_t i : llvm::seq(want.size()))
      if (std::isfinite(want.getFloat(i)))
        scale = std::max(scale, std::abs(want.getFloat(i)));
    double limit = isFloat(want.dtype()) ? tolerance * scale : 0;
    for (int64_t i : llvm::seq(want.size()))
      if (double a = got.getFloat(i), b = want.getFloat(i);
          a != b && !(std::abs(a - b) <= limit))
        return fmt::format("element {} of result {} is {}; expected {}", i,
                           index, a, b);
  }
  return {};
}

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

/// Gives what went wrong, if anything. Verifies only a program that changed.
std::string applyPasses(const std::string &passes, Program &program,
                        bool &changed) {
  PassManager manager(program.module->getContext(),
                      ModuleOp::getOperationName(),
                      PassManager::Nesting::Implicit);
  manager.enableVerifier(StringRef(passes).contains(','));
  OperationFingerPrint before(*program.module);
  // Unlike the pipeline parser, this nests function passes, as flags do.
  std::string pipeline = withShapes(passes, program);
  for (StringRef pass : llvm::split(pipeline, ',')) {
    auto [name, options] = pass.rtrim('}').split('{');
    const PassInfo *info = PassInfo::lookup(name);
    if (!info ||
        failed(info->addToPipeline(manager, options,
                                   [](const Twine &) { return failure(); })))
      return fmt::format("there is no pass '{}'", pass);
  }
  if (failed(manager.run(*program.module)))
    return "the passes fail";
  changed = before != OperationFingerPrint(*program.module);
  return changed && failed(verify(*program.module)) ? "the result is invalid"
                                                    : "";
}

/// For a pass that rounds, cuts, lowers or only reports, of which a valid
/// program is all that is asked.
Check validityCheck(const std::string &passes) {
  return {passes, [passes](const Program &program, ArrayRef<Tensor>) {
            Program copy = program.clone();
            bool changed = false;
            return applyPasses(passes, copy, changed);
          }};
}

std::string checkText(const Program &program, ArrayRef<Tensor> expected) {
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

std::string checkProtobuf(const Program &program, ArrayRef<Tensor> expected) {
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

std::string checkContainer(const Program &program, ArrayRef<Tensor> expected,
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
  return fault.empty() ? compare(runReference(read), expected, 0) : fault;
}

} // namespace

std::string textOf(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  return succeeded(exportMIL(module, stream)) ? text : "";
}

Results runReference(const Program &program) {
  FailureOr<std::unique_ptr<Executable>> executable =
      compileReference(program.function(), Precision::Fp32);
  if (failed(executable))
    return failure();
  return run(**executable, program);
}

Check passCheck(const std::string &passes) {
  return {passes,
          [passes](const Program &program,
                   ArrayRef<Tensor> expected) -> std::string {
            Program copy = program.clone();
            bool changed = false;
            if (std::string fault = applyPasses(passes, copy, changed);
                !fault.empty() || !changed)
              return fault;
            return compare(runReference(copy), expected, toleranceFor(program));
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
                                     "mil-stabilize-fp16",
                                     split + ",mil-merge-attention",
                                     split};
  std::vector<Check> checks;
  for (const std::string &pass : passes)
    checks.push_back(passCheck(pass));
  dice.shuffle(passes);
  passes.resize(dice.between(3, 7));
  checks.push_back(passCheck(llvm::join(passes, ",")));
  checks.push_back(validityCheck(dice.oneOf(
      {"convert-mil-to-linalg", "mil-cast-fp16", "mil-prepare-ane",
       "mil-extract", "mil-lint-ane,mil-print-graph,mil-print-stats",
       "mil-raise-opset,mil-palettize{bits=2 min-size=8}",
       "mil-raise-opset,mil-quantize{bits=4 block-size=2 min-size=8}"})));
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
    checks.push_back(
        {path.filename(),
         [&model, path](const Program &program, ArrayRef<Tensor> expected) {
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
        {name,
         [options](const Program &program,
                   ArrayRef<Tensor> expected) -> std::string {
           FailureOr<std::unique_ptr<JitExecutable>> jit =
               compileJit(program.function(), options);
           if (failed(jit))
             return "it does not compile";
           // The second call meets what the first left in the arena.
           std::string fault =
               compare(run(**jit, program), expected, toleranceFor(program));
           return fault.empty() ? compare(run(**jit, program), expected,
                                          toleranceFor(program))
                                : fault;
         }});
  }
  return checks;
}

} // namespace mil::random
