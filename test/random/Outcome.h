//===- Outcome.h - What a run gives, and whether two agree ----------------===//

#ifndef MIL_TEST_RANDOM_OUTCOME_H
#define MIL_TEST_RANDOM_OUTCOME_H

#include "test/random/Program.h"

namespace mil::random {

struct Outcome {
  /// The outputs, then the final states.
  mlir::FailureOr<std::vector<Tensor>> results;
  /// The errors, without which there must be results.
  std::string errors;
  /// Whether another correct run must give close numbers.
  bool isWellConditioned = true;
  /// Whether the program is so odd that a pass may decline it.
  bool mayBeRefused = false;

  /// Engines and rewrites may differ in how much a mutant needs. In any other
  /// program, only a wrong size meets a limit.
  bool meetsLimit() const { return llvm::StringRef(errors).contains("--max-"); }
};

/// Collects the errors that `work` reports.
Outcome
observe(const Program &program,
        llvm::function_ref<mlir::FailureOr<std::vector<Tensor>>()> work);

/// Runs on copies of the inputs, beside pages that fault if touched.
mlir::FailureOr<std::vector<Tensor>> run(Executable &executable,
                                         const Program &program);
Outcome runReference(const Program &program,
                     Precision precision = Precision::Fp32);
/// Whether some op reads a tensor with no elements.
bool meetsEmptyTensor(const Program &program);
/// As `runReference`, and finds out whether the program is well conditioned.
Outcome expectationOf(const Program &program);

/// Gives what is wrong with `found`, if anything. The tolerance is a share of a
/// result's largest element, or of 1. Where `expected` has no results, any will
/// do.
std::string compare(const Outcome &found, const Outcome &expected,
                    double tolerance);
/// Whether that fault is the refusal of a merged attention, which takes a
/// mask's flexible rows to be as many as the queries, of a run in which they
/// broadcast instead.
bool isRefusalOfAttention(llvm::StringRef fault);

} // namespace mil::random

#endif // MIL_TEST_RANDOM_OUTCOME_H
