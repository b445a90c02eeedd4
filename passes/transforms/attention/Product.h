//===- Product.h - matmul and einsum, as one kind of op -------------------===//

#ifndef MIL_PASSES_TRANSFORMS_ATTENTION_PRODUCT_H
#define MIL_PASSES_TRANSFORMS_ATTENTION_PRODUCT_H

#include "passes/transforms/attention/Description.h"

#include <array>

namespace mil {

struct ProductOperand {
  mlir::Value value;
  /// Its axis for each axis of the result; negative where it has none.
  Extents axes;
  /// Its axis that is summed over.
  int64_t summed;
  /// The axis of the result that only this operand has.
  int64_t free;

  /// What a view of the result reads here, with the summed axis last.
  std::optional<View> read(const View &result) const;
};

struct Product {
  std::array<ProductOperand, 2> operands;
  AttentionLayout layout;
};

/// Takes any op, or null. Both operands have the type of the result.
std::optional<Product> matchProduct(mlir::Operation *op);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ATTENTION_PRODUCT_H
