//===- BuilderShorthands.cpp - Builders of the commonest ops --------------===//

#include "dialect/Builder.h"
#include "dialect/Types.h"

using namespace mlir;

namespace mil {

Value Builder::reshape(Value x, ArrayRef<int64_t> shape) {
  SmallVector<int64_t> spelled(shape), extents(shape);
  llvm::replace(spelled, ShapedType::kDynamic, int64_t{-1});
  llvm::replace(extents, int64_t{-1}, ShapedType::kDynamic);
  if (shapeOf(x) == ArrayRef(extents))
    return x;
  return create<ReshapeOp>({{"x", x}, {"shape", integers(spelled)}})
      .getResult();
}

Value Builder::transpose(Value x, ArrayRef<int64_t> permutation) {
  if (llvm::equal(permutation, llvm::seq<int64_t>(rankOf(x))))
    return x;
  return create<TransposeOp>({{"x", x}, {"perm", integers(permutation)}})
      .getResult();
}

Value Builder::cast(Value x, Type elementType) {
  if (elementTypeOf(x) == elementType)
    return x;
  return create<CastOp>({{"x", x}, {"dtype", string(spell(elementType))}})
      .getResult();
}

Value Builder::concat(ValueRange values, int64_t axis) {
  if (values.size() == 1)
    return values.front();
  return create<ConcatOp>({{"values", values},
                           {"axis", integer(axis)},
                           {"interleave", boolean(false)}})
      .getResult();
}

Value Builder::slice(Value x, int64_t axis, int64_t begin, int64_t end) {
  int64_t rank = rankOf(x);
  axis = positiveAxis(axis, rank);
  if (begin == 0 && end == shapeOf(x)[axis])
    return x;
  SmallVector<int64_t> begins(rank), ends(rank);
  SmallVector<bool> toTheEnd(rank, true);
  begins[axis] = begin;
  ends[axis] = end;
  toTheEnd[axis] = false;
  return create<SliceByIndexOp>({{"x", x},
                                 {"begin", integers(begins)},
                                 {"end", integers(ends)},
                                 {"end_mask", booleans(toTheEnd)}})
      .getResult();
}

Value Builder::matmul(Value x, Value y, bool transposeX, bool transposeY) {
  return create<MatmulOp>({{"x", x},
                           {"y", y},
                           {"transpose_x", boolean(transposeX)},
                           {"transpose_y", boolean(transposeY)}})
      .getResult();
}

} // namespace mil
