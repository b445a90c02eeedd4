//===- PartialInts.cpp - Shape arithmetic that is partly known ------------===//
//
// A flexible model builds the operand of a `reshape` from its inputs' extents.
// Most of those are fixed, and following them keeps the result's type exact.
//
//===----------------------------------------------------------------------===//

#include "dialect/ops/Checks.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil {
namespace {

bool isVector(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getRank() == 1;
}

class PartialEvaluator {
public:
  std::optional<Extents> evaluate(Value value);

private:
  std::optional<Extents> compute(Operation *op);
  std::optional<Extents> join(ValueRange values);
  std::optional<Extents> gather(GatherOp op);
  std::optional<Extents> slice(Operation *op);
  std::optional<Extents>
  combine(Operation *op, function_ref<int64_t(int64_t, int64_t)> function);

  /// Shapes are short, and longer vectors are data.
  static constexpr int64_t maxLength = 32;
  /// Bounds the work for each question, whatever the graph.
  int visitsLeft = 64;
};

std::optional<Extents> PartialEvaluator::evaluate(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  std::optional<DType> element = toDType(value.getType());
  if (!type || !element || !isInteger(*element))
    return std::nullopt;
  int64_t length = productOf(type.getShape());
  if (!isKnown(length) || length > maxLength)
    return std::nullopt;

  std::optional<Extents> values;
  if (Operation *op = value.getDefiningOp(); op && --visitsLeft >= 0)
    values = compute(op);
  if (!values || std::ssize(*values) != length)
    return Extents(length, dynamicExtent);
  // What the type cannot hold would wrap.
  for (int64_t &known : *values)
    if (auto exact = static_cast<double>(known);
        roundTo(*element, exact) != exact)
      known = dynamicExtent;
  return values;
}

std::optional<Extents> PartialEvaluator::compute(Operation *op) {
  auto difference = [](int64_t a, int64_t b) {
    return addExtents(a, multiplyExtents(b, -1));
  };
  auto quotient = [](int64_t a, int64_t b) {
    return a >= 0 && b > 0 ? a / b : dynamicExtent;
  };
  return llvm::TypeSwitch<Operation *, std::optional<Extents>>(op)
      .Case([](ConstOp constant) { return matchInts(constant); })
      .Case([](ShapeOp shape) -> std::optional<Extents> {
        if (auto type = dyn_cast<RankedTensorType>(shape.getX().getType()))
          return Extents(type.getShape());
        return std::nullopt;
      })
      .Case<CastOp, IdentityOp, ReshapeOp, ExpandDimsOp, SqueezeOp>(
          [&](auto same) { return evaluate(same.getX()); })
      .Case([&](ConcatOp concat) {
        return concat.getInterleaveValue() == false && isVector(concat)
                   ? join(concat.getValues())
                   : std::nullopt;
      })
      .Case([&](StackOp stack) {
        return isVector(stack) ? join(stack.getValues()) : std::nullopt;
      })
      .Case([&](GatherOp pick) { return gather(pick); })
      .Case<SliceByIndexOp, SliceBySizeOp>([&](auto) { return slice(op); })
      .Case([&](AddOp) { return combine(op, addExtents); })
      .Case([&](SubOp) { return combine(op, difference); })
      .Case([&](MulOp) { return combine(op, multiplyExtents); })
      .Case([&](FloorDivOp) { return combine(op, quotient); })
      .Default([](Operation *) { return std::nullopt; });
}

std::optional<Extents> PartialEvaluator::join(ValueRange values) {
  Extents joined;
  for (Value value : values) {
    std::optional<Extents> part = evaluate(value);
    if (!part)
      return std::nullopt;
    joined.append(*part);
  }
  return joined;
}

std::optional<Extents> PartialEvaluator::gather(GatherOp op) {
  if (!isVector(op.getX()))
    return std::nullopt;
  std::optional<Extents> source = evaluate(op.getX());
  std::optional<Extents> picks = evaluate(op.getIndices());
  if (!source || !picks)
    return std::nullopt;
  for (int64_t &pick : *picks)
    pick = pick >= 0 && pick < std::ssize(*source) ? (*source)[pick]
                                                   : dynamicExtent;
  return picks;
}

std::optional<Extents> PartialEvaluator::slice(Operation *op) {
  Value x = argumentOf(op, "x");
  if (!isVector(x))
    return std::nullopt;
  std::optional<Extents> source = evaluate(x);
  std::optional<Extents> begin = evaluate(argumentOf(op, "begin"));
  std::optional<Extents> end =
      evaluate(argumentOf(op, isa<SliceBySizeOp>(op) ? "size" : "end"));
  if (!source || !begin || !end)
    return std::nullopt;
  absl::StatusOr<Slice> part = resolveSlice(op, shapeOf(x), *begin, *end);
  if (!part.ok() || !isKnown(part->front().begin) ||
      !isKnown(part->front().size))
    return std::nullopt;
  const SliceAxis &axis = part->front();
  return llvm::map_to_vector(llvm::seq(axis.size), [&](int64_t i) {
    return (*source)[axis.begin + i * axis.stride];
  });
}

std::optional<Extents>
PartialEvaluator::combine(Operation *op,
                          function_ref<int64_t(int64_t, int64_t)> function) {
  std::optional<Extents> x = evaluate(op->getOperand(0));
  std::optional<Extents> y = evaluate(op->getOperand(1));
  if (!x || !y || x->empty() || y->empty() || rankOf(op->getResult(0)) > 1)
    return std::nullopt;
  // A single element broadcasts.
  Extents values;
  for (size_t i = 0; i < std::max(x->size(), y->size()); ++i)
    values.push_back(function((*x)[i % x->size()], (*y)[i % y->size()]));
  return values;
}

} // namespace

std::optional<Extents> matchPartialInts(Value value) {
  if (!value)
    return std::nullopt;
  if (std::optional<Extents> constant = matchInts(value))
    return constant;
  return PartialEvaluator().evaluate(value);
}

} // namespace mil
