//===- ElementRules.cpp - What ops do to vectors of extents ---------------===//
//
// An element is known only while its type holds it exactly. So it is the same
// whether or not an engine rounds to fp16 between ops.
//
//===----------------------------------------------------------------------===//

#include "dialect/extents/Rules.h"
#include "dialect/ops/Checks.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil {

Interval exactRange(DType type) {
  if (type == DType::Fp16)
    return {-(1 << 11), 1 << 11};
  if (type == DType::Fp32)
    return {-(1 << 24), 1 << 24};
  if (!isInteger(type) || bitWidth(type) > 32)
    return {0, 1};
  int64_t count = int64_t{1} << bitWidth(type);
  return isSignedInteger(type) ? Interval{-count / 2, count / 2 - 1}
                               : Interval{0, count - 1};
}

namespace {

class ElementRules {
public:
  ElementRules(ExtentAnalysis &analysis, OpResult result)
      : analysis(analysis), result(result), op(result.getOwner()),
        type(*toDType(result.getType())) {}

  Exprs infer();

private:
  Exprs elements(Value value) {
    return analysis.elementsOf(value).value_or(Exprs());
  }
  /// The elements of an operand that is a vector, or none.
  Exprs vector(Value value) {
    return rankOf(value) == 1 ? elements(value) : Exprs();
  }

  Exprs measure(ShapeOp shape);
  Exprs join(ValueRange values);
  Exprs gather(GatherOp pick);
  Exprs slice();
  Exprs split(SplitOp parts);
  Exprs mapElements();
  AffineExpr compute(ArrayRef<AffineExpr> operands);
  AffineExpr compare(AffineExpr difference, Interval accepted, bool inverted);
  AffineExpr divide(AffineExpr a, AffineExpr b);
  AffineExpr store(AffineExpr exact);

  ExtentAnalysis &analysis;
  OpResult result;
  Operation *op;
  DType type;
};

Exprs ElementRules::infer() {
  if (op->hasTrait<Elementwise>())
    return mapElements();
  return llvm::TypeSwitch<Operation *, Exprs>(op)
      .Case([&](ShapeOp shape) { return measure(shape); })
      .Case<IdentityOp, ReshapeOp, ExpandDimsOp, SqueezeOp>(
          [&](auto same) { return elements(same.getX()); })
      .Case([&](ConcatOp concat) {
        return concat.getInterleaveValue() == false ? join(concat.getValues())
                                                    : Exprs();
      })
      .Case([&](StackOp stack) { return join(stack.getValues()); })
      .Case([&](GatherOp pick) { return gather(pick); })
      .Case<SliceByIndexOp, SliceBySizeOp>([&](auto) { return slice(); })
      .Case([&](SplitOp parts) { return split(parts); })
      .Case([&](ReduceProdOp reduce) {
        Exprs factors = vector(reduce.getX());
        return factors.empty() || isFloat(type)
                   ? Exprs()
                   : Exprs{store(analysis.product(factors))};
      })
      .Default([](Operation *) { return Exprs(); });
}

Exprs ElementRules::measure(ShapeOp shape) {
  if (!isa<RankedTensorType>(shape.getX().getType()))
    return {};
  Exprs extents = analysis.extentsOf(shape.getX());
  for (AffineExpr &extent : extents)
    if (constantOf(extent) > INT32_MAX)
      extent = nullptr;
  return extents;
}

Exprs ElementRules::join(ValueRange values) {
  Exprs joined;
  if (rankOf(result) == 1)
    for (Value value : values)
      joined.append(elements(value));
  return joined;
}

Exprs ElementRules::gather(GatherOp pick) {
  Exprs source = vector(pick.getX()), picks = elements(pick.getIndices());
  for (AffineExpr &element : picks) {
    int64_t index = constantOf(element).value_or(INT32_MAX);
    // An op that validates them refuses negative indices.
    if (pick.getValidateIndicesValue() == false)
      index = positiveAxis(index, std::ssize(source));
    element =
        index >= 0 && index < std::ssize(source) ? source[index] : nullptr;
  }
  return picks;
}

Exprs ElementRules::slice() {
  Exprs source = vector(argumentOf(op, "x")), picks;
  std::optional<SymbolicSlice> part =
      source.empty() ? std::nullopt : analysis.sliceOf(op);
  if (!part)
    return {};
  std::optional<int64_t> begin = constantOf(part->front().begin);
  std::optional<int64_t> size = constantOf(part->front().size);
  for (int64_t i = 0; begin && size && i < *size; ++i) {
    int64_t index = *begin + i * part->front().stride;
    if (index < 0 || index >= std::ssize(source))
      return {};
    picks.push_back(source[index]);
  }
  return picks;
}

Exprs ElementRules::split(SplitOp parts) {
  Exprs source = vector(parts.getX());
  int64_t begin = 0, size = productOf(shapeOf(result));
  for (Value part : op->getResults().take_front(result.getResultNumber()))
    begin = addExtents(begin, productOf(shapeOf(part)));
  if (!isKnown(begin) || begin > std::ssize(source) - size)
    return {};
  return Exprs(ArrayRef(source).slice(begin, size));
}

Exprs ElementRules::mapElements() {
  size_t count = productOf(shapeOf(result));
  SmallVector<Exprs, 3> operands;
  for (Value operand : op->getOperands().take_front(isa<CastOp>(op) ? 1 : 3)) {
    size_t size = operands.emplace_back(elements(operand)).size();
    if (size != 1 && size != count)
      return {};
  }
  Exprs values;
  for (size_t i : llvm::seq(count)) {
    // A single element broadcasts.
    AffineExpr exact = compute(llvm::map_to_vector(
        operands, [&](const Exprs &all) { return all[i % all.size()]; }));
    values.push_back(exact ? store(exact) : nullptr);
  }
  return values;
}

/// 1 if `difference` is among the `accepted` values, and else 0.
AffineExpr ElementRules::compare(AffineExpr difference, Interval accepted,
                                 bool inverted) {
  Interval range = analysis.rangeOf(difference);
  if (accepted.contains(range))
    return analysis.constant(!inverted);
  if (accepted.intersect(range).isEmpty())
    return analysis.constant(inverted);
  AffineExpr test = analysis.apply(
      accepted.upper == 0 ? "is_zero" : "is_positive", difference, {0, 1});
  return inverted ? analysis.difference(analysis.constant(1), test) : test;
}

AffineExpr ElementRules::divide(AffineExpr a, AffineExpr b) {
  AffineExpr floor = analysis.quotient(a, b);
  Interval dividend = analysis.rangeOf(a), divisor = analysis.rangeOf(b);
  if (isFloat(type) && divisor.lower <= 0)
    return nullptr;
  if (isa<FloorDivOp>(op))
    return floor;
  // Integers are truncated.
  if (!isFloat(type) && dividend.lower >= 0 && divisor.lower >= 0)
    return floor;
  return analysis.product({floor, b}) == a ? floor : nullptr;
}

/// The result on unbounded integers, or null.
AffineExpr ElementRules::compute(ArrayRef<AffineExpr> operands) {
  constexpr Interval zero{0, 0}, positive{1, Interval::infinity};
  AffineExpr a = operands.front(), b = operands.back();
  auto test = [&](AffineExpr x, AffineExpr y, Interval accepted,
                  bool inverted) {
    return compare(analysis.difference(x, y), accepted, inverted);
  };
  return llvm::TypeSwitch<Operation *, AffineExpr>(op)
      .Case([&](CastOp) {
        return type == DType::Bool ? compare(a, zero, true) : a;
      })
      .Case<FloorOp, CeilOp, RoundOp>([&](auto) { return a; })
      .Case([&](AddOp) { return analysis.sum({a, b}); })
      .Case([&](SubOp) { return analysis.difference(a, b); })
      .Case<MulOp, LogicalAndOp>([&](auto) { return analysis.product({a, b}); })
      .Case<FloorDivOp, RealDivOp>([&](auto) { return divide(a, b); })
      .Case([&](ModOp) {
        return analysis.rangeOf(a).lower >= 0 && analysis.rangeOf(b).lower > 0
                   ? analysis.difference(
                         a, analysis.product({analysis.quotient(a, b), b}))
                   : nullptr;
      })
      .Case([&](MinimumOp) { return analysis.minimum(a, b); })
      .Case<MaximumOp, LogicalOrOp>(
          [&](auto) { return analysis.maximum(a, b); })
      .Case([&](LogicalNotOp) {
        return analysis.difference(analysis.constant(1), a);
      })
      .Case([&](EqualOp) { return test(a, b, zero, false); })
      .Case([&](NotEqualOp) { return test(a, b, zero, true); })
      .Case([&](GreaterOp) { return test(a, b, positive, false); })
      .Case([&](LessEqualOp) { return test(a, b, positive, true); })
      .Case([&](LessOp) { return test(b, a, positive, false); })
      .Case([&](GreaterEqualOp) { return test(b, a, positive, true); })
      .Case([&](SelectOp) {
        AffineExpr chosen = operands[1];
        if (constantOf(a) || chosen == b)
          return a == 0 ? b : chosen;
        return analysis.apply(
            "select", operands,
            analysis.rangeOf(chosen).hull(analysis.rangeOf(b)));
      })
      .Default([](Operation *) { return nullptr; });
}

/// What the result's type makes of an integer.
AffineExpr ElementRules::store(AffineExpr exact) {
  Interval range = exactRange(type);
  // The sign of a float's zero shows in a division.
  bool mayBeNegativeZero =
      isFloat(type) && !isa<CastOp, AddOp, SubOp>(op) &&
      analysis.rangeOf(exact).contains(0) &&
      llvm::any_of(op->getOperands(), [&](Value operand) {
        return llvm::any_of(elements(operand), [&](AffineExpr element) {
          return analysis.rangeOf(element).lower < 0;
        });
      });
  if (analysis.fits(exact, range) && !mayBeNegativeZero)
    return exact;
  // Integers wrap. What a float does depends on the engine's precision.
  if (!isInteger(type) || isa<FloatType>(elementTypeOf(op->getOperand(0))))
    return nullptr;
  return analysis.narrow(exact, range);
}

} // namespace

Exprs inferElements(ExtentAnalysis &analysis, OpResult result) {
  return ElementRules(analysis, result).infer();
}

} // namespace mil
