//===- Product.cpp - matmul and einsum, as one kind of op -----------------===//

#include "passes/transforms/attention/Product.h"

#include "dialect/Types.h"

using namespace mlir;

namespace mil {

std::optional<View> ProductOperand::read(const View &result) const {
  std::optional<View> view = result.onto(value, axes);
  if (view)
    view->axes.push_back(view->whole(summed));
  return view;
}

/// `free` is the result's axis for the operand's rows or columns.
static ProductOperand matmulOperand(Value value, int64_t resultRank,
                                    int64_t free, bool summedLast) {
  int64_t rank = rankOf(value);
  Extents axes = llvm::to_vector(llvm::seq(rank - resultRank, rank - 2));
  axes.append(2, -1);
  axes[free] = summedLast ? rank - 2 : rank - 1;
  return {value, axes, summedLast ? rank - 1 : rank - 2, free};
}

static std::optional<Product> describe(MatmulOp op) {
  std::optional<bool> x = op.getTransposeXValue(), y = op.getTransposeYValue();
  if (!x || !y || rankOf(op.getX()) < 2 || rankOf(op.getY()) < 2)
    return std::nullopt;
  int64_t rank = rankOf(op);
  return Product{{matmulOperand(op.getX(), rank, rank - 2, !*x),
                  matmulOperand(op.getY(), rank, rank - 1, *y)},
                 AttentionLayout::Matmul};
}

/// MIL's only equation is `nchw,nwhu->nchu`, with or without `n`.
static Product describe(EinsumOp op) {
  int64_t rank = rankOf(op), c = rank - 3, u = rank - 1;
  Extents x = llvm::to_vector(llvm::seq(rank)), y = x;
  x[u] = y[c] = -1;
  return {{ProductOperand{op.getValues()[0], x, u, c},
           ProductOperand{op.getValues()[1], y, c, u}},
          AttentionLayout::Einsum};
}

std::optional<Product> matchProduct(Operation *op) {
  std::optional<Product> product;
  if (auto matmul = dyn_cast_if_present<MatmulOp>(op))
    product = describe(matmul);
  else if (auto einsum = dyn_cast_if_present<EinsumOp>(op))
    product = describe(einsum);
  if (!product)
    return std::nullopt;
  auto &[x, y] = product->operands;
  Type type = elementTypeOf(op->getResult(0));
  if (elementTypeOf(x.value) != type || elementTypeOf(y.value) != type ||
      shapeOf(x.value)[x.summed] != shapeOf(y.value)[y.summed])
    return std::nullopt;
  return product;
}

} // namespace mil
