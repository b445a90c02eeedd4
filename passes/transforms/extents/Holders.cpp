//===- Holders.cpp - The values that hold extents already -----------------===//

#include "passes/transforms/extents/Holders.h"

#include "dialect/Types.h"

using namespace mlir;

namespace mil {

/// `value`, which the walk has passed, is hidden only if its block has ended.
static bool isVisible(Value value, Operation *user) {
  return value && value.getParentBlock()->findAncestorOpInBlock(*user);
}

static Type int32Tensor(ArrayRef<int64_t> shape, Operation *user) {
  return RankedTensorType::get(shape, IntegerType::get(user->getContext(), 32));
}

static bool isConstantExpr(AffineExpr expr) {
  return constantOf(expr).has_value();
}

void Holders::add(Value value) {
  Operation *op = value.getDefiningOp();
  const Exprs &elements = keys.emplace_back(*extents.elementsOf(value));
  if (Value &holder = values[{value.getType(), elements}];
      !isVisible(holder, op))
    holder = value;
  if (value.getType() != int32Tensor(std::ssize(elements), op))
    return;
  for (auto [index, element] : llvm::enumerate(elements))
    if (auto &place = places[element]; !isVisible(place.first, op))
      place = {value, index};
}

Value Holders::find(Type type, const Exprs &elements, Operation *user) const {
  Value holder = values.lookup({type, elements});
  return isVisible(holder, user) ? holder : nullptr;
}

std::pair<Value, int64_t> Holders::findInVector(AffineExpr element,
                                                Operation *user) const {
  auto [vector, index] = places.lookup(element);
  return {isVisible(vector, user) ? vector : nullptr, index};
}

std::optional<int64_t> Holders::rankOfPieces(const Exprs &elements,
                                             Operation *user) const {
  for (int64_t rank : {0, 1}) {
    Type type = int32Tensor(SmallVector<int64_t>(rank, 1), user);
    if (llvm::all_of(elements, [&](AffineExpr element) {
          return isConstantExpr(element) || find(type, {element}, user);
        }))
      return rank;
  }
  return std::nullopt;
}

std::optional<int> Holders::costOfVector(const Exprs &elements,
                                         Operation *user) const {
  if (llvm::any_of(elements, [](AffineExpr element) {
        return !llvm::isInt<32>(constantOf(element).value_or(0));
      }))
    return std::nullopt;
  if (llvm::all_of(elements, isConstantExpr) ||
      find(int32Tensor(std::ssize(elements), user), elements, user))
    return 0;
  return rankOfPieces(elements, user) ? std::optional(1) : std::nullopt;
}

Value Holders::buildVector(Builder &builder, const Exprs &elements,
                           Operation *user) {
  if (llvm::all_of(elements, isConstantExpr))
    return builder.integers(llvm::map_to_vector(
        elements, [](AffineExpr element) { return *constantOf(element); }));
  if (Value vector =
          find(int32Tensor(std::ssize(elements), user), elements, user))
    return vector;
  int64_t rank = *rankOfPieces(elements, user);
  Type type = int32Tensor(SmallVector<int64_t>(rank, 1), user);
  auto pieces = llvm::map_to_vector(elements, [&](AffineExpr element) {
    std::optional<int64_t> number = constantOf(element);
    if (!number)
      return find(type, {element}, user);
    return rank == 0 ? builder.integer(*number) : builder.integers(*number);
  });
  Value vector = builder.create<ConcatOp>(
      {{"values", pieces}, {"axis", builder.integer(0)}});
  add(vector);
  return vector;
}

} // namespace mil
