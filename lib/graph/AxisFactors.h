//===- AxisFactors.h - What each axis is made of, as inputs are resized ---===//
//
// A constant shape does not say which of its numbers was the batch or the
// length. But a reshape keeps the order of the elements, so an extent that lay
// between two strides of its operand lies between the same two of its result.
// Following the factors of each axis, in their order, thus tells which numbers
// to change.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_GRAPH_AXISFACTORS_H
#define MIL_LIB_GRAPH_AXISFACTORS_H

#include "dialect/extents/ExtentAnalysis.h"
#include "dialect/ops/Geometry.h"

namespace mil::graph {

/// One of the extents that reshapes have merged into an axis.
struct Factor {
  int64_t before;
  /// Null if it stays as it was.
  mlir::AffineExpr now;
  /// An axis that is this factor alone, at which a run can measure it.
  mlir::Value holder;
  int64_t axis = 0;
  /// Whether the program took it for a constant.
  bool wasFixed = false;
  /// The reshape that had several places for it. Any of them gives the same
  /// numbers, as long as no op mixes the elements along it.
  mlir::Operation *placedBy = nullptr;

  bool isNew() const { return now && wasFixed; }
  bool sameAs(const Factor &other) const {
    return before == other.before && now == other.now;
  }
};

/// From the outermost to the innermost.
using Factors = llvm::SmallVector<Factor, 2>;

/// A value as it was before the inputs changed.
struct FormerShape {
  mlir::RankedTensorType declared;
  /// Where the declared extent is flexible, that of one run.
  Extents extents;
};
using FormerShapes = llvm::DenseMap<mlir::Value, FormerShape>;

/// Serves a walk in program order: ask only about values that have their new
/// types.
class AxisFactors {
public:
  /// The function's inputs must have their new types and listed shapes.
  AxisFactors(mlir::func::FuncOp function, FormerShapes former)
      : analysis(function, {.learnsFromChecks = false}),
        former(std::move(former)) {}

  ExtentAnalysis &extents() { return analysis; }
  /// Null for a value that is no tensor, or that a repair made.
  const FormerShape *formerOf(mlir::Value value) const;

  Factors of(mlir::Value value, int64_t axis);
  /// Whether the axis has changed where the program took it for a constant.
  bool isNew(mlir::Value value, int64_t axis);
  bool hasNew(mlir::Value value);

  void set(mlir::Value value, llvm::SmallVector<Factors> axes);
  /// Has `made` stand for `original` but along `axis`, which has `factors`.
  void setLike(mlir::Value made, mlir::Value original, int64_t axis,
               const Factors &factors);
  /// Whether the two have changed alike. The flexible batches of two inputs
  /// have, though a run may give them different extents.
  bool areAlike(const Factor &a, const Factor &b);
  /// Gives each changed axis of the op's results the factors of the operands'
  /// axes that changed in the same way.
  void inherit(mlir::Operation *op);

  /// The factors of each axis of a reshape's result, or an error. They are
  /// empty for the axis whose -1 takes up an extent that the reshape splits.
  mlir::FailureOr<llvm::SmallVector<Factors>> regroup(ReshapeOp op);

private:
  Factors inheritAxis(mlir::Operation *op, Factor whole);

  ExtentAnalysis analysis;
  FormerShapes former;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Factors>> known;
};

} // namespace mil::graph

#endif // MIL_LIB_GRAPH_AXISFACTORS_H
