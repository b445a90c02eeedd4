//===- Layout.cpp - The order in which a value's axes are stored ----------===//

#include "passes/transforms/transposes/Layout.h"

#include "dialect/Types.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/transforms/views/Materialize.h"
#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {

Layout identityLayout(int64_t rank) { return llvm::to_vector(llvm::seq(rank)); }

Layout swapLastTwo(Layout layout) {
  std::swap(layout.back(), layout[layout.size() - 2]);
  return layout;
}

bool sameOrder(Value value, ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  ArrayRef<int64_t> shape = shapeOf(value);
  auto counts = [&](int64_t axis) { return shape[axis] != 1; };
  return llvm::filter_to_vector(a, counts) == llvm::filter_to_vector(b, counts);
}

bool sameStorage(Value value, ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  ArrayRef<int64_t> shape = shapeOf(value);
  return llvm::equal(a, b, [&](int64_t x, int64_t y) {
    return x == y || (shape[x] == 1 && shape[y] == 1);
  });
}

bool canRearrange(Value value) {
  int64_t elements = productOf(llvm::filter_to_vector(shapeOf(value), isKnown));
  return rankOf(value) <= largestRank && elements > 0 && elements <= INT32_MAX;
}

Transposed stripTransposes(Value value) {
  Transposed result{value, identityLayout(rankOf(value))};
  while (auto op = result.base.getDefiningOp<TransposeOp>()) {
    std::optional<Layout> permutation = permutationOf(op);
    if (!permutation)
      break;
    result = {op.getX(), applyPermutation(*permutation, result.layout)};
  }
  return result;
}

Value inLayout(Builder &builder, Value value, ArrayRef<int64_t> layout) {
  Transposed source = stripTransposes(value);
  Layout composed = applyPermutation(source.layout, layout);
  if (isIdentityPermutation(composed))
    return source.base;
  return builder.create<TransposeOp>(
      {{"x", source.base}, {"perm", builder.integers(composed)}},
      Type(typeInLayout(value, layout)));
}

RankedTensorType typeInLayout(Value value, ArrayRef<int64_t> layout) {
  return tensorTypeOf(value).clone(applyPermutation(shapeOf(value), layout));
}

} // namespace mil
