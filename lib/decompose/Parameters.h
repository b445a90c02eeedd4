//===- Parameters.h - An op's arguments, by their names in MIL ------------===//
//
// For code that serves several kinds of op, and so cannot use one op's typed
// accessors. A parameter that is left out gives its default.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_DECOMPOSE_PARAMETERS_H
#define MIL_LIB_DECOMPOSE_PARAMETERS_H

#include "dialect/Types.h"
#include "dialect/ops/Geometry.h"

namespace mil {

class Parameters {
public:
  explicit Parameters(mlir::Operation *op) : op(op) {}

  /// The first operand that must be a constant and cannot be read as one, or
  /// null. Without any, the constant parameters below all have values.
  mlir::OpOperand *findUnreadable() const;

  /// Null if the op leaves it out, or has no such parameter.
  mlir::Value value(llvm::StringRef name) const;
  llvm::SmallVector<mlir::Value> values(llvm::StringRef name) const;
  bool has(llvm::StringRef name) const { return bool(value(name)); }
  int64_t rank(llvm::StringRef name) const { return rankOf(value(name)); }
  llvm::ArrayRef<int64_t> shape(llvm::StringRef name) const {
    return shapeOf(value(name));
  }
  mlir::Value result() const { return op->getResult(0); }

  double number(llvm::StringRef name) const;
  int64_t integer(llvm::StringRef name) const {
    return static_cast<int64_t>(number(name));
  }
  bool flag(llvm::StringRef name) const;
  llvm::StringRef text(llvm::StringRef name) const;
  Extents integers(llvm::StringRef name) const;
  /// An axis among `rank`, counted from the front.
  int64_t axis(llvm::StringRef name, int64_t rank) const {
    return positiveAxis(integer(name), rank);
  }
  /// `axes` among `rank`, counted from the front and sorted; by default, all.
  Extents axes(int64_t rank) const;
  /// The `epsilon` of `inverse`, `log` or `rsqrt`, whose default has the type
  /// of `x`.
  double roundedEpsilon() const;

  mlir::Operation *op;

private:
  llvm::StringRef defaultOf(llvm::StringRef name) const;
};

/// What any of the `resize*` and `upsample_*` ops does to the last axes.
struct Resizing {
  explicit Resizing(const Parameters &op);

  int64_t axisCount = 2;
  bool nearest = false;
  /// A `sampling_mode` of `resize_bilinear`. For nearest neighbours also
  /// `FLOOR`, which reads the pixel that holds the output's corner; `DEFAULT`
  /// is then spelled `UNALIGN_CORNERS`, as both read the one at its centre.
  llvm::StringRef mode;
  /// Of the height and the width. Empty unless the op is an `upsample_*`.
  llvm::SmallVector<double, 2> factors;
};

} // namespace mil

#endif // MIL_LIB_DECOMPOSE_PARAMETERS_H
