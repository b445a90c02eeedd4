//===- SampleSets.h - The samples of a compressing pass -------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_SAMPLESETS_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_SAMPLESETS_H

#include "passes/numerics/Samples.h"

namespace mil {

/// Some of the samples of one function.
struct SampleSet {
  const FunctionSamples *samples;
  std::vector<size_t> indices;
};

/// Opens the `inputs` of a pass that needs them, and warns of functions that no
/// sample fits.
mlir::FailureOr<Samples> openSamples(llvm::StringRef pass,
                                     mlir::ModuleOp program,
                                     llvm::ArrayRef<std::string> inputs);
/// All of them, for each function that has any.
std::vector<SampleSet> setsOf(const Samples &samples);
/// Moves `count` evenly spaced samples into a set of their own.
SampleSet takeSamples(SampleSet &set, size_t count);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_SAMPLESETS_H
