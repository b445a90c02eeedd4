//===- Checks.h - What must hold for every program ------------------------===//

#ifndef MIL_TEST_RANDOM_CHECKS_H
#define MIL_TEST_RANDOM_CHECKS_H

#include "lib/model/Model.h"
#include "lib/package/rules/Rules.h"
#include "test/random/Outcome.h"

namespace mil::random {

struct Check {
  std::string name;
  /// Gives what is wrong, or nothing.
  std::function<std::string(const Program &, const Outcome &expected)> run;
};

/// Empty if the program cannot be printed.
std::string textOf(mlir::ModuleOp module);

constexpr double fp16Tolerance = 1e-2;
/// For two runs of a program, one of them rewritten or compiled.
double toleranceFor(const Program &program);
/// What a save would make of `program`.
mlir::OwningOpRef<mlir::ModuleOp> repairedCopy(mlir::ModuleOp program,
                                               const BrokenRules &toKeep);
/// Gives a fault of `result` against a rule of Core ML that is not among those
/// `broken` by its source, if any.
std::string checkRules(mlir::ModuleOp source, const BrokenRules &broken,
                       mlir::ModuleOp result);

/// Gives the first fault that `check` finds with the program at another size.
std::string atOtherSizes(
    const Program &program, bool mayBeRefused,
    llvm::function_ref<std::string(const Program &, const Outcome &)> check);

/// Each pass alone, and some in an order that follows from `seed`.
std::vector<Check> passChecks(uint64_t seed);
/// `passes` is such as `cse,mil-split-attention{heads=1}`.
Check passCheck(const std::string &passes);
Check splitCheck(uint64_t seed);
/// `model` owns the programs' context, and `folder` is for scratch files.
std::vector<Check> roundTripChecks(uint64_t seed, Model &model,
                                   const std::filesystem::path &folder);
std::vector<Check> jitChecks(uint64_t seed);
/// Call it once, before any process that runs `onnxChecks` is forked.
void startOnnxJudge(const std::string &command);
std::vector<Check> onnxChecks(Model &model,
                              const std::filesystem::path &folder);

} // namespace mil::random

#endif // MIL_TEST_RANDOM_CHECKS_H
