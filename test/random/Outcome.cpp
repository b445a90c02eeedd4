//===- Outcome.cpp - What a run gives, and whether two agree --------------===//

#include "test/random/Outcome.h"

#include "lib/reference/Evaluator.h"
#include "lib/weights/FileAccess.h"
#include "test/random/Ledger.h"
#include "test/random/Samples.h"

#include <cmath>
#include <sys/mman.h>

using namespace mlir;

namespace mil::random {

using Results = FailureOr<std::vector<Tensor>>;

/// A copy whose last or first byte borders on a page that cannot be touched.
/// Sanitizers do not see into compiled kernels.
static Tensor fenced(const Tensor &tensor, bool atEnd) {
  size_t page = pageSize(), room = alignOffset(tensor.byteSize(), page);
  auto *start = static_cast<std::byte *>(mmap(
      nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + page, room, PROT_READ | PROT_WRITE);
  std::byte *data = start + page + (atEnd ? room - tensor.byteSize() : 0);
  std::memcpy(data, tensor.bytes(), tensor.byteSize());
  return Tensor::view(tensor.dtype(), tensor.shape(), data,
                      {start, [size = room + 2 * page](std::byte *pages) {
                         munmap(pages, size);
                       }});
}

Results run(Executable &executable, const Program &program) {
  std::vector<Tensor> arguments;
  for (const Tensor &input : program.inputs)
    arguments.push_back(
        fenced(input, (arguments.size() + program.inputs.size()) % 3 != 0));
  Results results = executable.run(arguments);
  if (failed(results))
    return failure();
  for (auto [type, before, after] : llvm::zip(
           program.function().getArgumentTypes(), program.inputs, arguments)) {
    if (isa<StateType>(type))
      results->push_back(after);
    else if (std::memcmp(before.bytes(), after.bytes(), before.byteSize()) != 0)
      llvm::reportFatalInternalError("the run changed an input");
  }
  return results;
}

Outcome observe(const Program &program, function_ref<Results()> work) {
  Outcome outcome;
  ScopedDiagnosticHandler handler(
      program.function().getContext(), [&](Diagnostic &diagnostic) {
        if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
          outcome.errors += "\n  " + diagnostic.str();
      });
  outcome.results = work();
  if (failed(outcome.results) && outcome.errors.empty())
    llvm::reportFatalInternalError("a refusal has no message");
  if (succeeded(outcome.results) && !outcome.errors.empty())
    llvm::reportFatalInternalError("an error did not stop the work:" +
                                   Twine(outcome.errors));
  return outcome;
}

Outcome runReference(const Program &program, Precision precision) {
  return observe(program, [&]() -> Results {
    FailureOr<std::unique_ptr<Executable>> executable =
        compileReference(program.function(), precision);
    return failed(executable) ? Results() : run(**executable, program);
  });
}

bool meetsEmptyTensor(const Program &program) {
  bool found = false;
  auto look = [&](Operation *op, ArrayRef<Tensor> operands, ArrayRef<Tensor>) {
    for (auto [value, tensor] : llvm::zip(op->getOperands(), operands))
      found |= isa<RankedTensorType>(value.getType()) && tensor.size() == 0;
  };
  observe(program, [&]() -> Results {
    FailureOr<std::unique_ptr<Executable>> executable =
        compileReference(program.function(), Precision::Fp32, look);
    return failed(executable) ? Results() : run(**executable, program);
  });
  return found;
}

Outcome expectationOf(const Program &program) {
  Outcome outcome = runReference(program);
  outcome.isWellConditioned =
      succeeded(outcome.results) && Samples::isWellConditioned(program);
  return outcome;
}

static std::string compare(const Tensor &got, const Tensor &want,
                           double tolerance) {
  if (want.dtype() == DType::String)
    return got.as<std::string>() == want.as<std::string>() ? ""
                                                           : "a string differs";
  double scale = 1;
  for (int64_t i : llvm::seq(want.size()))
    if (std::isfinite(want.getFloat(i)))
      scale = std::max(scale, std::abs(want.getFloat(i)));
  double limit = isFloat(want.dtype()) ? tolerance * scale : 0;
  for (int64_t i : llvm::seq(want.size()))
    if (double a = got.getFloat(i), b = want.getFloat(i);
        a != b && !(std::abs(a - b) <= limit) &&
        !(std::isnan(a) && std::isnan(b)))
      return fmt::format("element {} is {}; expected {}", i, a, b);
  return {};
}

/// An empty sequence after channels-first, and in the JIT a short `pad` or
/// `shape` of open length, boxes of open width, or a reshape to the extent of
/// an empty tensor.
static bool isDocumentedRefusal(StringRef errors) {
  return errors.contains("gives no output") ||
         errors.contains("a 0, which cannot stand for an extent") ||
         errors.contains("'roi' needs a static extent") ||
         errors.contains("the length of a parameter and the one that");
}

bool isRefusalOfAttention(StringRef fault) {
  return fault.contains("it does not run") && fault.contains("attention") &&
         fault.contains("broadcast");
}

std::string compare(const Outcome &found, const Outcome &expected,
                    double tolerance) {
  if (failed(expected.results) ||
      (expected.mayBeRefused &&
       (found.meetsLimit() || isDocumentedRefusal(found.errors))))
    return {};
  if (failed(found.results))
    return "it does not run:" + found.errors;
  if (found.results->size() != expected.results->size())
    return fmt::format("it has {} results; expected {}", found.results->size(),
                       expected.results->size());
  ledger().comparisons += expected.isWellConditioned;
  for (auto [index, got, want] :
       llvm::enumerate(*found.results, *expected.results)) {
    if (got.dtype() != want.dtype() || got.shape() != want.shape())
      return fmt::format("result {} is {}; expected {}", index, got.typeName(),
                         want.typeName());
    if (std::string fault =
            expected.isWellConditioned ? compare(got, want, tolerance) : "";
        !fault.empty())
      return fmt::format("in result {}, {}", index, fault);
  }
  return {};
}

} // namespace mil::random
