//===- SortKey.h - Numbers as integers in the same order ------------------===//

#ifndef MIL_PASSES_LOWERING_EMIT_SORTKEY_H
#define MIL_PASSES_LOWERING_EMIT_SORTKEY_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "passes/lowering/emit/Scalar.h"

namespace mil::lowering {

/// An i32 that orders as an i32 or f32 value does. The two zeros are equal, and
/// NaN is larger than every number.
inline Scalar sortKey(ScalarBuilder &b, Scalar x) {
  if (!x.isFloat())
    return x;
  Scalar bits = b.wrap(
      mlir::arith::BitcastOp::create(b, b.getI32Type(), abs(x).getValue()));
  return select(isNan(x), INT32_MAX, select(x < 0, -bits, bits));
}

} // namespace mil::lowering

#endif // MIL_PASSES_LOWERING_EMIT_SORTKEY_H
