//===- Trials.h - What compression costs ----------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_TRIALS_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_TRIALS_H

#include "lib/tensor/Agreement.h"
#include "passes/transforms/compression/Stages.h"

namespace mil {

/// How one output of a compressed model agrees with the dense model's. A label
/// or an index is judged by the floats that it is picked by.
struct OutputDamage {
  std::string name;
  Agreement agreement;
};
/// For each output of each function that has samples.
using Damage = std::vector<OutputDamage>;

/// With all that `weights` have stored.
mlir::FailureOr<Damage> measureDamage(llvm::ArrayRef<SampleSet> samples,
                                      llvm::ArrayRef<ChosenWeight> weights);

/// For each weight, with what it has stored while all others are dense. It is
/// empty for one that has stored nothing, or that no such function reads.
mlir::FailureOr<std::vector<Damage>>
measureEachDamage(llvm::ArrayRef<SampleSet> samples,
                  llvm::ArrayRef<ChosenWeight> weights);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_TRIALS_H
