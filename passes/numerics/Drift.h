//===- Drift.h - Where fp16 parts from fp32 -------------------------------===//
//
// Runs a function twice, op by op in step: once with every fp16 result rounded,
// and once with none, which is the baseline. Only live values are kept, so it
// takes about twice the memory of one run.
//
// An error is the L2 norm of a difference over that of the baseline. It is
// infinite where fp16 has a NaN or an infinity that the baseline lacks. Over
// several samples, errors are the worst and ranges are the union.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_NUMERICS_DRIFT_H
#define MIL_PASSES_NUMERICS_DRIFT_H

#include "passes/numerics/Ranges.h"

#include <memory>

namespace mil {

/// A result of an op that holds floats.
struct OpDrift {
  mlir::Value value;
  /// In the baseline.
  NumberRange range;
  /// What the op adds: the error that it would have if its operands were right
  /// to fp16's precision.
  double ownError = 0;
  /// The error that it would have if it were exact on the operands that it got.
  double inheritedError = 0;
  double error = 0;
  /// What rounding its result adds.
  double roundingError = 0;
  /// The L2 norm in the baseline.
  double norm = 0;
};

enum class FailureKind : uint8_t { Overflow, Underflow, NaN };

/// `overflow`, `underflow` or `nan`.
llvm::StringRef nameOf(FailureKind kind);

/// An op that breaks, as opposed to those that pass the damage on.
///
/// Tiny numbers become zero, and masks become -inf, in most healthy models. So
/// these two are failures only where they go on to make a NaN, an infinity or
/// an output that is beyond the tolerance.
struct Failure {
  FailureKind kind;
  mlir::Value value;
  /// The index of the first sample on which it happened.
  unsigned sample = 0;
  /// How many elements broke, and how many the result has.
  int64_t count = 0;
  int64_t size = 0;
  /// The operands that hold floats, with the ranges that went in.
  std::vector<std::pair<mlir::Value, NumberRange>> operands;
  /// The result before it was rounded.
  NumberRange range;
  /// Whether the baseline breaks here too, as it does on a fully masked row.
  bool alsoInFp32 = false;
  /// The later op that an underflow did its harm in, if it is known.
  mlir::Operation *victim = nullptr;

  /// What the op does, such as `makes NaN in 8 of 64 elements, in fp32 too`.
  std::string explain() const;
};

/// An output, or the final value of a state.
struct OutputDrift {
  std::string name;
  /// Of the values in fp16.
  NumberRange range;
  double error = 0;
  /// A -inf that the model was given, or holds as a constant, counts as finite.
  bool isFinite = true;
  bool isState = false;
  /// The first of a sample's calls after which it is beyond the tolerance,
  /// counted from 1, or 0.
  unsigned firstBadCall = 0;
  /// Of a state: the op whose result is last written to it, if any.
  std::string writer;
};

/// Its values and ops belong to the function that was measured.
struct Drift {
  double tolerance = 0;
  /// These two are in the order of the program.
  std::vector<OpDrift> ops;
  std::vector<Failure> failures;
  std::vector<OutputDrift> outputs;

  const Failure *firstFailure() const {
    return failures.empty() ? nullptr : &failures.front();
  }
  /// Whether every output is finite and within the tolerance.
  bool passed() const;
  /// `ops`, from the largest own error down.
  std::vector<const OpDrift *> ranked() const;
};

struct DriftOptions {
  double tolerance = 2e-2;
  /// Hears how many of the ops of one sample have run.
  std::function<void(int64_t done, int64_t total)> progress;
};

/// Takes samples one at a time. Errors are diagnostics of the context.
class DriftAnalysis {
public:
  DriftAnalysis(mlir::func::FuncOp function, DriftOptions options = {});
  ~DriftAnalysis();

  /// Gives the outputs of the run in fp16, and like `Executable::run` updates
  /// the states among the arguments.
  mlir::FailureOr<std::vector<Tensor>>
  addSample(llvm::ArrayRef<Tensor> arguments);
  /// The same for a further call of the last sample. The baseline goes on from
  /// states of its own, which are never rounded.
  mlir::FailureOr<std::vector<Tensor>>
  addCall(llvm::ArrayRef<Tensor> arguments);
  Drift result() const;

private:
  class Impl;
  std::unique_ptr<Impl> impl;
};

/// Leaves the samples as they are.
mlir::FailureOr<Drift> measureDrift(mlir::func::FuncOp function,
                                    llvm::ArrayRef<Arguments> samples,
                                    const DriftOptions &options = {});

} // namespace mil

#endif // MIL_PASSES_NUMERICS_DRIFT_H
