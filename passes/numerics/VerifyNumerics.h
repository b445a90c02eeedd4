//===- VerifyNumerics.h - Runs a model before and after each pass ---------===//

#ifndef MIL_PASSES_NUMERICS_VERIFYNUMERICS_H
#define MIL_PASSES_NUMERICS_VERIFYNUMERICS_H

#include "lib/execution/Executable.h"
#include "lib/samples/SampleFiles.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"

namespace mil {

struct VerifyNumericsOptions {
  /// Without one, the reference evaluator runs the model.
  Compiler compiler;
  /// Inputs and states that a sample leaves out get seeded values, unless they
  /// are optional.
  SampleFiles samples;
  /// The largest relative L2 error of an output or a state. By default it is
  /// 1e-4, or 5e-3 for a function with fp16 values.
  std::optional<double> tolerance;
  Precision precision = Precision::Fp32;
};

/// Fails each pass that changes a function's results, with an error that names
/// the pass and the first value that differs. A NaN may become finite. It
/// serves one program, and its context must not be multithreaded.
std::unique_ptr<mlir::PassInstrumentation>
createNumericsVerifier(VerifyNumericsOptions options);

/// Adds that verifier to a finished pipeline. Prefer this: on MLIR 21, the
/// instrumentation alone reports a wrong last pass but cannot fail it.
void addNumericsVerifier(mlir::PassManager &passes,
                         VerifyNumericsOptions options);

} // namespace mil

#endif // MIL_PASSES_NUMERICS_VERIFYNUMERICS_H
