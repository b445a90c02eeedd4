//===- Costs.h - What each setting would cost -----------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_COSTS_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_COSTS_H

#include "lib/compression/Allocation.h"
#include "passes/transforms/compression/Trials.h"

namespace mil {

enum class Metric : uint8_t { Relative, Divergence };

/// The worst output's relative L2 error, or its KL divergence.
double errorOf(const Damage &damage, Metric metric);
/// The costs of weights add up. So they are divergences, or squares of errors.
double toCost(double error, Metric metric);
double toError(double cost, Metric metric);

/// The settings that the options `forms` and `bits` allow; empty ones allow
/// all.
absl::StatusOr<std::vector<Setting>>
listSettings(llvm::ArrayRef<std::string> forms, llvm::ArrayRef<unsigned> bits);

/// The most that a weight takes in a weight file, under a setting or dense.
int64_t fileBytes(const ChosenWeight &weight,
                  const std::optional<Setting> &setting);
/// The same for all else in the program.
int64_t fileBytesBeside(mlir::ModuleOp program,
                        llvm::ArrayRef<ChosenWeight> weights);

struct Costs {
  Metric metric = Metric::Relative;
  /// For each weight: its settings, of which the first is dense, and their
  /// offers.
  std::vector<std::vector<std::optional<Setting>>> settings;
  std::vector<std::vector<Offer>> offers;
};

/// Compresses each weight alone, and runs `trials` samples to see how its error
/// reaches the outputs; 0 picks a number. Its other settings cost in proportion
/// to their errors. Without a `metric`, it is the divergence if all outputs
/// have one.
mlir::FailureOr<Costs> measureCosts(llvm::ArrayRef<SampleSet> samples,
                                    llvm::ArrayRef<ChosenWeight> weights,
                                    llvm::ArrayRef<Setting> settings,
                                    std::optional<Metric> metric,
                                    size_t trials);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_COSTS_H
