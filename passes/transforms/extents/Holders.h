//===- Holders.h - The values that hold extents already -------------------===//

#ifndef MIL_PASSES_TRANSFORMS_EXTENTS_HOLDERS_H
#define MIL_PASSES_TRANSFORMS_EXTENTS_HOLDERS_H

#include "dialect/Builder.h"
#include "dialect/extents/ExtentAnalysis.h"

#include <deque>

namespace mil {

/// Serves a walk in program order, which must not erase what it has added. Each
/// question is answered for a place just before `user`.
class Holders {
public:
  explicit Holders(ExtentAnalysis &extents) : extents(extents) {}

  /// `value` must have elements that the analysis knows.
  void add(mlir::Value value);

  /// A value of this type with these elements, or null.
  mlir::Value find(mlir::Type type, const Exprs &elements,
                   mlir::Operation *user) const;
  /// The first int32 vector that has `element`, or null, and its index there.
  std::pair<mlir::Value, int64_t> findInVector(mlir::AffineExpr element,
                                               mlir::Operation *user) const;

  /// How many ops `buildVector` would add: none for a constant or a vector that
  /// exists, and one for a `concat`. Nothing if that is not enough.
  std::optional<int> costOfVector(const Exprs &elements,
                                  mlir::Operation *user) const;
  mlir::Value buildVector(Builder &builder, const Exprs &elements,
                          mlir::Operation *user);

private:
  /// 0 or 1, if each element is a constant or is alone in a value of that rank.
  std::optional<int64_t> rankOfPieces(const Exprs &elements,
                                      mlir::Operation *user) const;

  ExtentAnalysis &extents;
  /// What the keys of `values` refer to.
  std::deque<Exprs> keys;
  llvm::DenseMap<std::pair<mlir::Type, llvm::ArrayRef<mlir::AffineExpr>>,
                 mlir::Value>
      values;
  llvm::DenseMap<mlir::AffineExpr, std::pair<mlir::Value, int64_t>> places;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_EXTENTS_HOLDERS_H
