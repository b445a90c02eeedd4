//===- OnnxCheck.cpp - ONNX Runtime as a judge ----------------------------===//
//
// The runtime is a Python package, so it lives in a process of its own. That is
// given a line for each request, and answers with a line: what went wrong, if
// anything. Models and arrays pass through files.
//
//===----------------------------------------------------------------------===//

#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/support/Status.h"
#include "lib/tensor/Npz.h"
#include "test/random/Checks.h"

#include <sys/socket.h>
#include <unistd.h>

using namespace mlir;
namespace fs = std::filesystem;

namespace mil::random {

static int judge = -1;

void startOnnxJudge(const std::string &command) {
  std::array<int, 2> ends{};
  pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) ? -1 : fork();
  if (child < 0)
    llvm::reportFatalInternalError("cannot start the judge");
  if (child == 0) {
    close(ends[0]);
    dup2(ends[1], STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    _exit(1);
  }
  close(ends[1]);
  judge = ends[0];
}

static std::string ask(StringRef verb, const fs::path &folder) {
  std::string request = fmt::format("{} {}\n", verb, folder.native()), answer;
  if (send(judge, request.data(), request.size(), MSG_NOSIGNAL) > 0)
    for (char next = 0; read(judge, &next, 1) == 1; answer += next)
      if (next == '\n')
        return answer;
  return "the judge has ended";
}

/// The outputs and then the states, of the model that the judge has loaded.
static FailureOr<std::vector<Tensor>> runLoaded(const Program &program,
                                                const fs::path &folder) {
  func::FuncOp function = program.function();
  TensorMap inputs;
  for (auto [index, input] : llvm::enumerate(program.inputs))
    inputs[inputName(function, index)] = input;
  // A shrunk program may have no inputs, and an archive needs one.
  inputs["unused"] = Tensor(DType::Int32, {});
  std::string fault = messageOf(writeNpz(folder / "inputs.npz", inputs));
  if (fault.empty())
    fault = ask("run", folder);
  if (!fault.empty())
    return emitError(function.getLoc(), fault);
  absl::StatusOr<TensorMap> outputs = readNpz(folder / "outputs.npz");
  if (!outputs.ok())
    return emitError(function.getLoc(), messageOf(outputs.status()));
  std::vector<Tensor> results;
  for (size_t index : llvm::seq(outputs->size()))
    results.push_back(outputs->at(std::to_string(index)));
  // A classifier's probabilities stay in fp32, and narrow integers take a byte.
  for (auto [result, type] : llvm::zip(results, function.getResultTypes())) {
    if (isa<DictType>(type))
      result = result.cast(DType::Fp64);
    else if (DType own = *toDType(type); isInteger(own) && bitWidth(own) < 8)
      result = result.cast(own);
  }
  return results;
}

/// The runtime stops at a scatter's index that is out of range. It also fuses
/// an RMS norm whose weight turns out to be wider than its input, and then
/// stops.
static bool isDocumentedStop(StringRef errors) {
  return (errors.contains("Scatter") && errors.contains("indice")) ||
         (errors.contains("SimplifiedLayerNormFusion") &&
          errors.contains("broadcastable"));
}

static std::string checkOnnx(const Program &program, const Outcome &expected,
                             Model &model, const fs::path &folder,
                             OnnxPrecision precision) {
  Outcome saved = observe(program, [&]() -> FailureOr<std::vector<Tensor>> {
    if (failed(model.save(*program.module, folder / "model.onnx",
                          {.precision = precision})))
      return failure();
    return std::vector<Tensor>();
  });
  if (failed(saved.results))
    return expected.mayBeRefused ? "" : "it is refused:" + saved.errors;
  // A runtime need not take a mutant.
  if (expected.mayBeRefused)
    return {};
  if (std::string fault = ask("load", folder); !fault.empty())
    return fault;

  // The runtime draws other random numbers, which may even decide a shape.
  bool draws = program.function()
                   .walk([](Operation *op) {
                     return isa<RandomBernoulliOp, RandomCategoricalOp,
                                RandomNormalOp, RandomUniformOp>(op)
                                ? WalkResult::interrupt()
                                : WalkResult::advance();
                   })
                   .wasInterrupted();
  auto check = [&](const Program &sized, const Outcome &wanted) -> std::string {
    // Runtimes refuse some ops on an empty tensor.
    if (failed(wanted.results) || wanted.mayBeRefused)
      return {};
    Outcome found = observe(sized, [&] { return runLoaded(sized, folder); });
    return (draws && succeeded(found.results)) || isDocumentedStop(found.errors)
               ? ""
               : compare(found, wanted, toleranceFor(program));
  };
  std::string fault = check(program, expected);
  return fault.empty() ? atOtherSizes(program, false, check) : fault;
}

std::vector<Check> onnxChecks(Model &model, const fs::path &folder) {
  auto inPrecision = [&model, folder](OnnxPrecision precision) {
    return [&model, folder, precision](const Program &program,
                                       const Outcome &expected) {
      bool hasHalves = StringRef(textOf(*program.module)).contains("fp16");
      return precision == OnnxPrecision::Declared || hasHalves
                 ? checkOnnx(program, expected, model, folder, precision)
                 : "";
    };
  };
  return {{"onnx", inPrecision(OnnxPrecision::Declared)},
          {"onnx in fp32", inPrecision(OnnxPrecision::Fp32)}};
}

} // namespace mil::random
