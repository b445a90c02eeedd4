//===- Samples.h - Value ranges of a whole program, from samples ----------===//

#ifndef MIL_PASSES_NUMERICS_SAMPLES_H
#define MIL_PASSES_NUMERICS_SAMPLES_H

#include "passes/numerics/Ranges.h"

namespace mil {

/// Arrays for a function's inputs and states, and the name to report them by.
struct NamedSample {
  std::string name;
  TensorMap arrays;
};

mlir::FailureOr<std::vector<NamedSample>>
readSamples(mlir::MLIRContext *context, llvm::ArrayRef<std::string> paths);

/// Runs each function on the samples that fit it. It is an error if a sample
/// fits none. Values that no run computed are absent.
mlir::FailureOr<RangeMap> measureRanges(mlir::ModuleOp program,
                                        llvm::ArrayRef<NamedSample> samples);

/// Both steps, for a pass with an `inputs` option.
mlir::FailureOr<RangeMap> measureRanges(mlir::ModuleOp program,
                                        llvm::ArrayRef<std::string> paths);

} // namespace mil

#endif // MIL_PASSES_NUMERICS_SAMPLES_H
