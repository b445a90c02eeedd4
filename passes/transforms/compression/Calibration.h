//===- Calibration.h - Learns from samples --------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_CALIBRATION_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_CALIBRATION_H

#include "lib/compression/Objective.h"
#include "passes/transforms/compression/Stages.h"

namespace mil {

/// Lays each weight out as its products read it, and objects to those that are
/// not finite. The rest of this header takes such weights.
mlir::LogicalResult prepareWeights(llvm::MutableArrayRef<ChosenWeight> weights);

/// Runs the dense model on the samples, and shows `use` each weight that has no
/// objection.
mlir::LogicalResult surveyWeights(
    llvm::ArrayRef<SampleSet> samples,
    llvm::MutableArrayRef<ChosenWeight> weights,
    llvm::function_ref<mlir::LogicalResult(ChosenWeight &, const Objective &)>
        use);

/// Stores an encoding for each weight that has a setting and no objection. Each
/// is calibrated on the model whose earlier weights are already compressed.
mlir::LogicalResult
calibrateWeights(llvm::ArrayRef<SampleSet> samples,
                 llvm::MutableArrayRef<ChosenWeight> weights);

/// Warns of the compressed weights that the samples said too little about.
void warnOfScarceSamples(llvm::ArrayRef<ChosenWeight> weights);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_CALIBRATION_H
