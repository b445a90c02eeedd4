//===- View.h - Tensors as strided views of other values ------------------===//
//
//
// A view says where each of its elements lies in a source value. Following it
// back through transposes, reshapes, slices and tiles lets a rewrite ask what a
// value is made of, however the program spells it.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_VIEWS_VIEW_H
#define MIL_PASSES_TRANSFORMS_VIEWS_VIEW_H

#include "dialect/ops/Geometry.h"

#include <memory>

namespace mil {

class ExtentAnalysis;

/// One digit of an index: `size` steps of `stride` along an axis of the source.
/// A dynamic size stands for the whole of a dynamic axis.
struct Digit {
  /// The `axis` of a digit that the elements do not depend on.
  static constexpr int64_t broadcast = -1;

  int64_t axis;
  int64_t size;
  int64_t stride;

  static Digit repeat(int64_t size) { return {broadcast, size, 0}; }
  bool isBroadcast() const { return axis == broadcast; }
  bool operator==(const Digit &) const = default;
};

/// The digits of one axis, outermost first.
using Digits = llvm::SmallVector<Digit, 2>;
/// Lists of axes, each of which becomes one axis.
using Groups = llvm::SmallVector<Extents>;

struct Concatenation;

struct View {
  /// The source is a value, or else a concatenation that is not yet in the IR.
  mlir::Value source;
  std::shared_ptr<const Concatenation> parts;
  /// The first element's position in the source.
  Extents offsets;
  llvm::SmallVector<Digits, 6> axes;
  /// A factor on every element.
  double scale = 1;
  /// Tells which dynamic axes are equal. Without it, a view can be followed
  /// through fewer reshapes, and joined with fewer others.
  ExtentAnalysis *extents = nullptr;

  /// All of `value`.
  static View of(mlir::Value value);
  View with(ExtentAnalysis *analysis) const;

  int64_t rank() const { return static_cast<int64_t>(axes.size()); }
  int64_t extent(int64_t axis) const;
  /// Null where the view repeats its elements a dynamic number of times.
  mlir::AffineExpr symbolicExtent(ExtentAnalysis &analysis, int64_t axis) const;
  Extents shape() const;
  llvm::ArrayRef<int64_t> sourceShape() const;
  mlir::Type elementType() const;
  /// The op that gives the source, or null.
  mlir::Operation *producer() const;

  /// Whether all positions along `axis` hold the same elements.
  bool isBroadcast(int64_t axis) const;
  /// The axis that steps along `sourceAxis`. It finds an axis of extent 1 too,
  /// unless the view has been through a reshape.
  std::optional<int64_t> findAxis(int64_t sourceAxis) const;
  /// The digits that cover all of `sourceAxis`.
  Digits whole(int64_t sourceAxis) const;

  /// The same view in the fewest digits.
  View canonical() const;
  /// With `axis` as two, of which the second has extent `inner`.
  std::optional<View> split(int64_t axis, int64_t inner) const;
  /// With each group merged into one axis. An empty group gives extent 1.
  View grouped(llvm::ArrayRef<Extents> groups) const;
  /// With extent 1 on those of the first `count` axes that are broadcast.
  View withoutBroadcast(int64_t count) const;

  /// The same positions in an operand of the source's op. Source axis `i` is
  /// the operand's axis `operandAxes[i]`, or is negative if it has none.
  std::optional<View> onto(mlir::Value operand,
                           llvm::ArrayRef<int64_t> operandAxes) const;
  /// The same, for an operand that broadcasts as in NumPy.
  std::optional<View> onto(mlir::Value operand) const;

  /// Digits and offsets for the source reshaped from `from` to `to`. Dynamic
  /// axes must correspond in order. The caller sets the new source.
  std::optional<View> reshapedSource(llvm::ArrayRef<int64_t> from,
                                     llvm::ArrayRef<int64_t> to) const;

  /// Whether the two name the same elements of the same source.
  bool operator==(const View &other) const;
};

struct Concatenation {
  std::vector<View> views;
  int64_t axis;
  Extents shape;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_VIEWS_VIEW_H
