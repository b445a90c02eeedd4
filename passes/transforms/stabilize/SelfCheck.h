//===- SelfCheck.h - How a pass checks its own work in fp16 ---------------===//
//
// A healthy model costs two runs of each sample on the host's engine: the
// source in fp32, and the result in fp16. Only a result that departs is run op
// by op, and only on its worst samples.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_STABILIZE_SELFCHECK_H
#define MIL_PASSES_TRANSFORMS_STABILIZE_SELFCHECK_H

#include "passes/transforms/stabilize/Baseline.h"
#include "passes/transforms/stabilize/Changes.h"

namespace mil {

class SelfCheck {
public:
  /// Call this before changing the program. A source that gives NaN even in
  /// fp32 is repaired here, since it would be no measure and hide all ranges
  /// behind the NaN. `pass` is the flag, for messages.
  static mlir::FailureOr<std::unique_ptr<SelfCheck>>
  start(llvm::StringRef pass, mlir::ModuleOp program,
        llvm::ArrayRef<std::string> inputs, double tolerance);

  const Samples &samples() const { return given; }

  /// Repairs each function that has samples until, in fp16, it is within the
  /// tolerance of its source. Otherwise it fails, and names the op.
  mlir::LogicalResult repair();
  /// `repair`, then remarks on the error reached and on what stays in fp32.
  mlir::LogicalResult finish();

private:
  struct Checked {
    const FunctionSamples *samples;
    std::unique_ptr<Baseline> baseline;
    Changes changes;
    double error = 0;
  };

  SelfCheck(llvm::StringRef pass, mlir::ModuleOp program, Samples samples,
            double tolerance)
      : pass(pass), program(program), given(std::move(samples)),
        tolerance(tolerance) {}

  mlir::LogicalResult takeBaseline(Checked &function) const;
  mlir::LogicalResult repair(Checked &function) const;
  void report(const Checked &function) const;

  llvm::StringRef pass;
  mlir::ModuleOp program;
  Samples given;
  double tolerance;
  std::vector<Checked> functions;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_STABILIZE_SELFCHECK_H
