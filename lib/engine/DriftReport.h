//===- DriftReport.h - Where fp16 breaks a model, as plain data -----------===//
//
// Runs passes/numerics/Drift.h, which defines the terms, on each program of a
// model. What it gives outlives the model.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_ENGINE_DRIFTREPORT_H
#define MIL_LIB_ENGINE_DRIFTREPORT_H

#include "lib/engine/InnerValues.h"
#include "lib/engine/Sample.h"
#include "passes/numerics/Drift.h"

namespace mil {

struct DriftReport {
  struct Op {
    Place place;
    NumberRange range;
    double ownError = 0;
    double inheritedError = 0;
    double error = 0;
  };

  struct BrokenOp {
    Place place;
    FailureKind kind;
    /// `overflows: 12 of 4096 elements are beyond 65504, up to 1.3e+05`
    std::string explanation;
    unsigned sample = 0;
    /// The names of the operands that hold floats, and the ranges that went in.
    std::vector<std::pair<std::string, NumberRange>> operands;
    bool alsoInFp32 = false;
  };

  double tolerance = 0;
  size_t samples = 0;
  bool passed = true;
  /// These two are in the order of the model.
  std::vector<Op> ops;
  std::vector<BrokenOp> failures;
  /// The outputs and final states.
  std::vector<OutputDrift> outputs;

  /// An activation that is rounded to a grid, with its error before and after.
  struct Grid {
    Place place;
    double errorBefore = 0;
    double errorAfter = 0;
  };

  /// For each sample.
  unsigned calls = 1;
  /// Those that magnify the error, in the order of the model.
  std::vector<Grid> grids;
  /// A command line that repairs the model, for the formats to show. Only the
  /// caller knows the files, so it sets this.
  std::string repairCommand;
};

/// Samples that are made when they are needed.
struct DriftRequest {
  size_t samples = 0;
  std::function<absl::StatusOr<Sample>(size_t index)> readSample;
  double tolerance = 2e-2;
  /// Each sample's inputs are given this often, and its state is carried from
  /// one call to the next.
  unsigned calls = 1;
};

/// Of `options`, only the function and the random weights count: both runs are
/// the reference evaluator's.
absl::StatusOr<DriftReport> reportDrift(const Engine::Models &models,
                                        const EngineOptions &options,
                                        llvm::ArrayRef<Sample> samples,
                                        double tolerance,
                                        const Progress &progress = nullptr);
absl::StatusOr<DriftReport> reportDrift(const Engine::Models &models,
                                        const EngineOptions &options,
                                        const DriftRequest &request,
                                        const Progress &progress = nullptr);

} // namespace mil

#endif // MIL_LIB_ENGINE_DRIFTREPORT_H
