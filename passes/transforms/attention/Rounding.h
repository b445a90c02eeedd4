//===- Rounding.h - Quantized activations inside an attention -------------===//

#ifndef MIL_PASSES_TRANSFORMS_ATTENTION_ROUNDING_H
#define MIL_PASSES_TRANSFORMS_ATTENTION_ROUNDING_H

#include "dialect/Builder.h"
#include "passes/transforms/views/View.h"

namespace mil {

/// A `quantize` with one scale and the `dequantize` after it, or nothing.
class Rounding {
public:
  /// Moves `view` past the pair that gives its source, if one does and keeps
  /// the element type `type`.
  static Rounding skip(View &view, mlir::Type type);

  explicit operator bool() const { return dequantize != nullptr; }
  /// Whether the two round alike.
  bool operator==(const Rounding &other) const;
  /// Rounds any value of that element type.
  mlir::Value apply(Builder &builder, mlir::Value x) const;

private:
  mlir::Operation *quantize = nullptr;
  mlir::Operation *dequantize = nullptr;
};

/// What rounds each step of an attention.
struct Roundings {
  Rounding product, scaled, masked, weights;

  bool any() const { return product || scaled || masked || weights; }
  bool operator==(const Roundings &) const = default;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ATTENTION_ROUNDING_H
