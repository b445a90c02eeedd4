//===- Speller.cpp - Writes a decomposition as a formula ------------------===//

#include "lib/decompose/Speller.h"

#include "dialect/Program.h"

#include <cmath>

using namespace mlir;

namespace mil::spelling {

static std::optional<double> scalarOf(const Operand &operand) {
  if (!operand.term)
    return operand.number;
  return rankOf(operand.term) == 0 ? matchFloat(operand.term) : std::nullopt;
}

/// Of two operands, at least one is a term.
static Term termAmong(const Operand &x, const Operand &y) {
  return x.term ? x.term : y.term;
}

static Term build(const OpSchema &schema, const Operand &x, const Operand &y) {
  Term either = termAmong(x, y);
  Speller &s = *either.speller;
  Type type = elementTypeOf(either);
  Term left = s.typed(x, type), right = s.typed(y, type);
  return s.term(
      s.builder.create(schema, {{"x", left}, {"y", right}})->getResult(0));
}

/// `neutral` is the `y` that changes nothing, if there is one.
static Term combine(const OpSchema &schema, const Operand &x, const Operand &y,
                    double (*fold)(double, double),
                    std::optional<double> neutral = std::nullopt) {
  Term either = termAmong(x, y);
  std::optional<double> left = scalarOf(x), right = scalarOf(y);
  if (left && right) {
    double folded = fold(*left, *right);
    // An integer op wraps where a constant would saturate.
    if (DType type = *toDType(either.getType());
        isFloat(type) || roundTo(type, folded) == folded)
      return either.speller->typed(folded, elementTypeOf(either));
  }
  return neutral && right == neutral && x.term ? x.term : build(schema, x, y);
}

Term operator+(Operand x, Operand y) {
  return combine(
      AddOp::getSchema(), x, y, [](double a, double b) { return a + b; }, 0);
}

Term operator-(Operand x, Operand y) {
  return combine(
      SubOp::getSchema(), x, y, [](double a, double b) { return a - b; }, 0);
}

Term operator*(Operand x, Operand y) {
  return combine(
      MulOp::getSchema(), x, y, [](double a, double b) { return a * b; }, 1);
}

Term operator/(Operand x, Operand y) {
  if (isa<FloatType>(elementTypeOf(termAmong(x, y))))
    return combine(
        RealDivOp::getSchema(), x, y, [](double a, double b) { return a / b; },
        1);
  return combine(
      FloorDivOp::getSchema(), x, y,
      [](double a, double b) { return std::floor(a / b); }, 1);
}

Term operator%(Operand x, Operand y) {
  return combine(ModOp::getSchema(), x, y,
                 [](double a, double b) { return std::fmod(a, b); });
}

Term minimum(Operand x, Operand y) {
  return combine(MinimumOp::getSchema(), x, y,
                 [](double a, double b) { return std::min(a, b); });
}

Term maximum(Operand x, Operand y) {
  return combine(MaximumOp::getSchema(), x, y,
                 [](double a, double b) { return std::max(a, b); });
}

Term less(Operand x, Operand y) { return build(LessOp::getSchema(), x, y); }

Term select(Term condition, Operand a, Operand b) {
  Speller &s = *condition.speller;
  Type type = elementTypeOf(termAmong(a, b));
  return s.make<SelectOp>(
      {{"cond", condition}, {"a", s.typed(a, type)}, {"b", s.typed(b, type)}});
}

Term Speller::holding(Term x, ArrayRef<double> numbers) {
  DType type = *toDType(x.getType());
  bool holds = llvm::all_of(
      numbers, [&](double number) { return roundTo(type, number) == number; });
  return holds ? x : toFloat(x);
}

Term Speller::typed(Operand operand, Type type) {
  return operand.term ? operand.term
                      : term(builder.scalar(operand.number, type));
}

Term Speller::index(Operand operand) {
  return typed(operand, builder.getOpBuilder().getI32Type());
}

Term Speller::convert(Term x, Type type) {
  if (elementTypeOf(x) == type)
    return x;
  std::optional<double> known = scalarOf(x);
  return known ? typed(*known, type) : term(builder.cast(x, type));
}

Term Speller::toFloat(Term x) {
  return convert(x, builder.getOpBuilder().getF32Type());
}

Term Speller::toInt(Term x) {
  return convert(x, builder.getOpBuilder().getI32Type());
}

Term Speller::extent(Term x, int64_t axis) {
  axis = positiveAxis(axis, rankOf(x));
  if (int64_t known = shapeOf(x)[axis]; isKnown(known))
    return index(static_cast<double>(known));
  // `shape` takes no narrow integers.
  bool isTaken =
      ShapeOp::getSchema().find("x")->accepts(elementTypeOf(x), opsetOf(op));
  Term all = apply<ShapeOp>(isTaken ? x : toInt(x));
  return gather(all, term(builder.integer(axis)), 0);
}

SmallVector<Operand> Speller::extents(Term x) {
  SmallVector<Operand> all;
  for (int64_t axis : llvm::seq(rankOf(x)))
    all.push_back(extent(x, axis));
  return all;
}

Term Speller::vector(ArrayRef<Operand> elements) {
  if (llvm::all_of(elements, scalarOf))
    return term(
        builder.integers(llvm::map_to_vector(elements, [](const Operand &each) {
          return static_cast<int64_t>(*scalarOf(each));
        })));
  SmallVector<Value> scalars;
  for (const Operand &element : elements)
    scalars.push_back(index(element));
  return make<ConcatOp>(
      {{"values", ValueRange(scalars)}, {"axis", builder.integer(0)}});
}

Term Speller::range(Operand count) {
  return make<Range1dOp>(
      {{"start", index(0)}, {"end", index(count)}, {"step", index(1)}});
}

Term Speller::fill(ArrayRef<Operand> shape, Value value) {
  return make<FillOp>({{"shape", vector(shape)}, {"value", value}});
}

Term Speller::reshape(Term x, ArrayRef<Operand> shape) {
  return make<ReshapeOp>({{"x", x}, {"shape", vector(shape)}});
}

Term Speller::along(Term vector, int64_t axis, int64_t rank) {
  Extents others = llvm::to_vector(llvm::seq(rank));
  llvm::erase(others, axis);
  return expand(vector, others);
}

Term Speller::expand(Term x, ArrayRef<int64_t> axes) {
  return axes.empty()
             ? x
             : make<ExpandDimsOp>({{"x", x}, {"axes", builder.integers(axes)}});
}

Term Speller::gather(Term x, Term indices, int64_t axis) {
  return make<GatherOp>(
      {{"x", x}, {"indices", indices}, {"axis", builder.integer(axis)}});
}

} // namespace mil::spelling
