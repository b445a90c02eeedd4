//===- ShapeRepairs.h - Changes the constants that held an old extent -----===//

#ifndef MIL_LIB_GRAPH_SHAPEREPAIRS_H
#define MIL_LIB_GRAPH_SHAPEREPAIRS_H

#include "lib/graph/AxisFactors.h"
#include "lib/graph/Retyper.h"

namespace mil::graph {

/// Repairs each op that resized inputs reach, or refuses one whose constants
/// may or may not stand for an old extent.
class ShapeRepairs : public Retyper::Repairs {
public:
  /// The function's inputs must have their new types and listed shapes.
  ShapeRepairs(mlir::func::FuncOp function, FormerShapes former,
               Journal &journal);

  mlir::LogicalResult beforeInference(MILOp op) override;
  mlir::LogicalResult afterInference(MILOp op) override;

private:
  mlir::LogicalResult repair(MILOp op);
  mlir::LogicalResult repairReshape(ReshapeOp op);
  mlir::LogicalResult repairSlice(MILOp op);
  mlir::LogicalResult repairSqueeze(SqueezeOp op);
  mlir::LogicalResult repairOutputShape(ConvTransposeOp op);
  mlir::LogicalResult repairJoin(MILOp op);
  mlir::LogicalResult checkIndices(MILOp op);
  mlir::LogicalResult checkLoop(MILOp op);
  mlir::LogicalResult checkPool(MILOp op);
  mlir::LogicalResult checkResize(MILOp op);
  mlir::LogicalResult checkChosenPlaces(MILOp op);

  /// Has an axis of an operand follow one of `leader` that it used to equal.
  mlir::LogicalResult fit(mlir::OpOperand &use, int64_t axis,
                          mlir::Value leader, int64_t leaderAxis,
                          bool broadcasts);
  /// Fits the operands to each other, but for their last `ownAxes`.
  mlir::LogicalResult align(llvm::MutableArrayRef<mlir::OpOperand> uses,
                            int64_t ownAxes, bool broadcasts);
  /// An int32 vector of the products of the factors; -1 where there are none.
  mlir::Value buildExtents(mlir::Operation *user, llvm::ArrayRef<Factors> axes);
  int64_t formerExtent(mlir::Value value, int64_t axis) const {
    return factors.formerOf(value)->extents[axis];
  }
  void noteOldExtents(mlir::Value value);

  Journal &journal;
  AxisFactors factors;
  /// What the reshape under inference gives.
  std::optional<llvm::SmallVector<Factors>> regrouped;
  /// The extents that have changed so far, as they were.
  llvm::DenseSet<int64_t> oldExtents;
};

} // namespace mil::graph

#endif // MIL_LIB_GRAPH_SHAPEREPAIRS_H
