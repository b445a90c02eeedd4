//===- TrialInputs.h - What --mil-verify-numerics runs a function on ------===//

#ifndef MIL_PASSES_NUMERICS_TRIALINPUTS_H
#define MIL_PASSES_NUMERICS_TRIALINPUTS_H

#include "passes/numerics/Samples.h"

#include <set>

namespace mil {

struct SeedRange {
  double lowestFloat;
  double floatLimit;
  /// Integers start at 0.
  int integerLimit;
};

/// An input may be an index, a mask or a magnitude, and nothing says so. These
/// are tried in turn until the function runs and has finite results.
constexpr SeedRange seedRanges[] = {
    {-2, 2, 8}, {-2, 2, 2}, {0, 1, 8}, {0, 1, 2}, {0, 1, 1}};

/// Unlike `Samples`, it makes up the inputs that a sample lacks, and only warns
/// of an array that does not fit.
class TrialInputs {
public:
  explicit TrialInputs(SampleFiles samples) : samples(std::move(samples)) {}

  /// With no samples there is one, which is empty.
  int64_t sampleCount() const {
    return std::max<int64_t>(std::ssize(samples), 1);
  }
  void warnOfUnknownArrays(llvm::ArrayRef<mlir::func::FuncOp> functions,
                           mlir::MLIRContext *context) const;
  /// The arrays of a sample, with its pictures and the optional inputs.
  mlir::FailureOr<TensorMap> readSample(size_t index,
                                        mlir::func::FuncOp function);
  /// The sample's array if it fits, and else seeded values.
  mlir::FailureOr<Tensor> makeInput(mlir::func::FuncOp function,
                                    mlir::BlockArgument input,
                                    const TensorMap &sample,
                                    const SeedRange &range);

private:
  SampleFiles samples;
  /// The functions' inputs that have had a warning.
  std::set<std::pair<std::string, std::string>> warned;
};

} // namespace mil

#endif // MIL_PASSES_NUMERICS_TRIALINPUTS_H
