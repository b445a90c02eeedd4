//===- Stages.h - Runs a few ops at a time --------------------------------===//
//
// Calibration needs every sample at one layer before any goes on to the next.
// So a function is compiled in stages, and between them each run waits on disk.
// Memory then holds the weights of one stage and the values of one sample.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_STAGES_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_STAGES_H

#include "lib/execution/Executable.h"
#include "passes/transforms/compression/ChosenWeights.h"
#include "passes/transforms/compression/SampleSets.h"
#include "passes/transforms/compression/Spill.h"

namespace mil {

/// The values and states that later stages need. A copy shares the states.
using PausedRun = llvm::DenseMap<mlir::Value, SpillFile::Record>;

/// Positions count the ops of the function's own block.
class StagedFunction {
public:
  struct Stage {
    mlir::OwningOpRef<mlir::ModuleOp> program;
    std::unique_ptr<Executable> executable;
    llvm::SmallVector<mlir::Value> inputs, outputs;
    size_t end = 0;
  };

  /// Only `results`, the states and the `pinned` ops are computed.
  StagedFunction(mlir::func::FuncOp function,
                 llvm::ArrayRef<mlir::Operation *> pinned);

  /// The floats that each output is, or that a label or an index is picked by.
  /// Null for an output that has none.
  llvm::ArrayRef<mlir::Value> results() const { return floatResults; }
  size_t size() const { return ops.size(); }
  /// Of the op itself, or of the one whose block holds it.
  size_t positionOf(mlir::Operation *op) const;
  /// Whether a run can wait before this position: a list cannot.
  bool canPauseAt(size_t position) const { return !isBarred[position]; }
  /// Whether each stage computes the value for itself, from constants.
  bool isFixed(mlir::Value value) const { return fixed.contains(value); }

  mlir::FailureOr<PausedRun> start(const Arguments &arguments);
  /// With the encodings that `compressed` have stored in place of their
  /// weights.
  mlir::FailureOr<Stage>
  compile(size_t begin, size_t end,
          llvm::ArrayRef<const ChosenWeight *> compressed) const;
  /// Without `keepStates`, what the stage writes to states is lost after it.
  mlir::LogicalResult advance(PausedRun &run, const Stage &stage,
                              bool keepStates = true);
  /// A value that the run has computed, and that a later op or `results` needs.
  mlir::FailureOr<Tensor> read(const PausedRun &run, mlir::Value value) const;

private:
  void findLastUses(llvm::ArrayRef<mlir::Operation *> pinned);
  void findMirrors();
  /// The state that holds `value` for a stage that begins here, or null.
  mlir::Value stateHolding(mlir::Value value, size_t position) const;
  mlir::LogicalResult report(const absl::Status &status) const;

  mlir::func::FuncOp function;
  SpillFile spill;
  llvm::SmallVector<mlir::Value> floatResults;
  /// Null where an op is not needed, or is fixed.
  std::vector<mlir::Operation *> ops;
  llvm::DenseMap<mlir::Operation *, size_t> positions;
  llvm::DenseSet<mlir::Value> fixed;
  llvm::DenseMap<mlir::Value, size_t> lastUses;
  /// Values that equal a state from some position to their last use. They are
  /// read from it again, which keeps a cache in place.
  llvm::DenseMap<mlir::Value, std::pair<mlir::Value, size_t>> mirrors;
  std::vector<bool> isBarred;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_STAGES_H
