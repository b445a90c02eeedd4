//===- JitChecks.cpp - The JIT agrees with the reference evaluator --------===//

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Format.h"
#include "dialect/Types.h"
#include "lib/jit/Jit.h"
#include "lib/reference/Evaluator.h"
#include "test/random/Checks.h"
#include "llvm/TargetParser/Host.h"

#include <cmath>
#include <set>

using namespace mlir;

namespace mil::random {
namespace {

using Results = FailureOr<std::vector<Tensor>>;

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

/// Gives whether there was an fp32 palette that may be too large for a shuffle.
bool roundLargePalettes(func::FuncOp function) {
  constexpr int64_t shuffledEntries = 16;
  ScopedDiagnosticHandler ignoreUnreadable(function.getContext(),
                                           [](Diagnostic &) {});
  bool found = false;
  function.walk([&](ConstexprLutToDenseOp op) {
    Value palette = op.getLut();
    int64_t rank = rankOf(palette);
    if (toDType(palette.getType()) != DType::Fp32 || !isAvailable(palette) ||
        shapeOf(palette)[std::max<int64_t>(rank - 2, 0)] <= shuffledEntries)
      return;
    FailureOr<Tensor> entries = evaluateConstant(palette);
    if (failed(entries))
      return;
    OpBuilder builder(op);
    op.getLutMutable().assign(
        *Builder(builder, op.getLoc())
             .constant(entries->cast(DType::Fp16).cast(DType::Fp32)));
    found = true;
  });
  return found;
}

/// `fast` may round such palettes to fp16. A copy in which they are rounded
/// already can still be held to the tolerance of fp32.
std::string checkFast(const JitOptions &options, const Program &program,
                      const Outcome &exact) {
  Program rounded = program.clone();
  if (!roundLargePalettes(rounded.function()))
    return checkJit(options, program, exact);
  Outcome expected = expectationOf(rounded);
  expected.mayBeRefused = exact.mayBeRefused;
  return checkJit(options, rounded, expected);
}

} // namespace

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
           return options.precision == Precision::Fast
                      ? checkFast(options, program, expected)
                      : checkJit(options, program, expected);
         }});
  }
  return checks;
}

} // namespace mil::random
