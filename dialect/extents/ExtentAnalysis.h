//===- ExtentAnalysis.h - Extents as expressions of the inputs' -----------===//
//
// Tells which `?` in a function are the same number, and what the short vectors
// that compute shapes hold:
//
//   ExtentAnalysis extents(function);
//   if (extents.extentOf(keys, 2) == extents.extentOf(mask, 3)) ...
//   int64_t most = extents.rangeOf(extents.extentOf(keys, 2)).upper;
//
// What it says holds in each run that succeeds on inputs of the listed shapes.
// An input's axis with no listed range may have any extent, 0 included.
//
// Each op is read once, and ops that rewrites add are read when first asked
// about. While the IR changes, the analysis must be the rewriter's listener, or
// be told with `forget` of each op that is erased or changed by other means.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_EXTENTS_EXTENTANALYSIS_H
#define MIL_DIALECT_EXTENTS_EXTENTANALYSIS_H

#include "dialect/Ops.h"
#include "dialect/extents/Algebra.h"
#include "mlir/IR/PatternMatch.h"

namespace mil {

struct ExtentOptions {
  /// Learns from what ops demand: the operands of a `concat` agree on the other
  /// axes. A rewrite that relies on this may let a run pass that had to fail.
  bool learnsFromChecks = true;
  /// Takes an input's axis with no listed range to be at least 1. For rewrites
  /// that only move elements, of which an empty tensor has none.
  bool ignoresEmptyInputs = false;
};

/// The positions `begin + i * stride`, for `i` below `size`.
struct SymbolicSliceAxis {
  mlir::AffineExpr begin;
  mlir::AffineExpr size;
  int64_t stride = 1;
  /// Whether the result lacks this axis, whose size is then 1.
  bool squeezed = false;
};
using SymbolicSlice = llvm::SmallVector<SymbolicSliceAxis, 5>;

class ExtentAnalysis : public ExtentAlgebra,
                       public mlir::RewriterBase::Listener {
public:
  explicit ExtentAnalysis(mlir::func::FuncOp function,
                          ExtentOptions options = {});
  /// For a question about one op, in constant time. It follows a bounded
  /// number of transposes and of ops on short vectors, and knows no ranges.
  explicit ExtentAnalysis(mlir::MLIRContext *context);

  /// These take a tensor, or a state that holds one.
  mlir::AffineExpr extentOf(mlir::Value value, int64_t axis);
  Exprs extentsOf(mlir::Value value);

  /// The elements of a scalar or a short tensor, which may be null. Gives
  /// nothing for a long or flexible one, and for floats unless all are certain
  /// to be integers that their type holds exactly.
  std::optional<Exprs> elementsOf(mlir::Value value);

  /// What a `slice_by_index`, `slice_by_size` or `slice_update` names, with its
  /// bounds placed inside the axes. `elementsOf` gives them as they are
  /// written.
  std::optional<SymbolicSlice> sliceOf(mlir::Operation *op);

  /// Drops what is known of the values that `op` defines.
  void forget(mlir::Operation *op);

  void notifyOperationInserted(mlir::Operation *op,
                               mlir::OpBuilder::InsertPoint) override {
    forget(op);
  }
  void notifyOperationModified(mlir::Operation *op) override { forget(op); }
  void notifyOperationErased(mlir::Operation *op) override { forget(op); }

private:
  friend class ShapeRules;

  struct Facts {
    Exprs extents;
    std::optional<Exprs> elements;
  };

  void readInputs(mlir::func::FuncOp function, int64_t leastExtent);
  bool followsExtents(mlir::Operation *op) const;
  /// Whether `value` is yet to be read, and needs its op's operands for that.
  bool isPending(mlir::Value value) const;
  const Facts &factsOf(mlir::Value value);
  /// Reads `root`, and before it the ops that it needs.
  void read(mlir::Operation *root);
  void readOne(mlir::Operation *op);
  /// Puts symbols for all that `facts` leaves null, and keeps them.
  void define(mlir::Value value, Facts facts);

  llvm::DenseMap<mlir::Value, Facts> known;
  /// The block whose ops may state facts, while it is being read.
  mlir::Block *teacher = nullptr;
  /// Set only where the analysis is for one op.
  std::optional<int> readsLeft;
};

} // namespace mil

#endif // MIL_DIALECT_EXTENTS_EXTENTANALYSIS_H
