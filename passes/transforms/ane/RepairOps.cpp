//===- RepairOps.cpp - Other spellings of ops that are rejected -----------===//

#include "dialect/Constants.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "dialect/ops/Geometry.h"
#include "lib/support/Sum.h"
#include "passes/lint/Checks.h"
#include "passes/numerics/Masks.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/ane/Repairs.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil {

/// Integer constants are written out in the program, so they are kept short.
static bool isListable(int64_t count) { return count > 0 && count <= 16384; }

/// 0, 1, 2 and so on along `axis` of a tensor of `rank`.
static Value positions(Builder &b, int64_t count, int64_t axis, int64_t rank) {
  Shape shape(rank - axis, 1);
  shape.front() = count;
  return b.constant(
      toDenseAttr(b.getLoc().getContext(),
                  Tensor::fromInts(DType::Int32, shape,
                                   llvm::to_vector(llvm::seq(count)))));
}

static Value select(Builder &b, Value condition, Value ifTrue, Value ifFalse) {
  return b.create<SelectOp>(
      {{"cond", condition}, {"a", ifTrue}, {"b", ifFalse}});
}

static Value logicAsArithmetic(Builder &b, Operation *op) {
  Type half = b.getOpBuilder().getF16Type();
  Value x = b.cast(op->getOperand(0), half),
        y = b.cast(op->getOperand(1), half);
  if (isa<LogicalXorOp>(op))
    return b.binary<NotEqualOp>(x, y);
  return b.cast(isa<LogicalAndOp>(op) ? b.binary<MulOp>(x, y)
                                      : b.binary<MaximumOp>(x, y),
                b.getOpBuilder().getI1Type());
}

static Value asSelect(Builder &b, OneHotOp op) {
  int64_t axis = positiveAxis(*op.getAxisValue(), rankOf(op));
  int64_t count = shapeOf(op)[axis];
  if (!isListable(count))
    return nullptr;
  Value indices = b.create<ExpandDimsOp>(
      {{"x", op.getIndices()}, {"axes", b.integers({axis})}});
  Value isOn =
      b.binary<EqualOp>(indices, positions(b, count, axis, rankOf(op)));
  Type type = elementTypeOf(op);
  double on = matchFloat(op.getOnValue()).value_or(1),
         off = matchFloat(op.getOffValue()).value_or(0);
  // coremltools takes the shape of a `select` from its two values alone.
  Value rest = b.cast(isOn, type);
  if (off != 0)
    rest = type.isInteger(1) ? b.unary<LogicalNotOp>(isOn)
                             : b.binary<AddOp>(rest, b.scalar(off, type));
  return select(b, isOn, b.scalar(on, type), rest);
}

static Value asSelect(Builder &b, BandPartOp op) {
  ArrayRef<int64_t> matrix = shapeOf(op).take_back(2);
  if (!llvm::all_of(matrix, isListable))
    return nullptr;
  Value diagonal = b.binary<SubOp>(positions(b, matrix[1], 1, 2),
                                   positions(b, matrix[0], 0, 2));
  Value result = op.getX(), zero = b.scalar(0, elementTypeOf(op));
  if (int64_t lower = *op.getLowerValue(); lower >= 0)
    result = select(b, b.binary<GreaterEqualOp>(diagonal, b.integer(-lower)),
                    result, zero);
  if (int64_t upper = *op.getUpperValue(); upper >= 0)
    result = select(b, b.binary<LessEqualOp>(diagonal, b.integer(upper)),
                    result, zero);
  return result;
}

/// The usual way to write one token into a cache.
static Value asSelect(Builder &b, ScatterAlongAxisOp op) {
  int64_t axis = positiveAxis(*op.getAxisValue(), rankOf(op));
  int64_t count = shapeOf(op)[axis];
  Value indices = op.getIndices();
  if (op.getModeValue() != "update" || op.getValidateIndicesValue() != false ||
      shapeOf(indices)[axis] != 1 || !isListable(count))
    return nullptr;
  indices = select(b, b.binary<LessOp>(indices, b.integer(0)),
                   b.binary<AddOp>(indices, b.integer(count)), indices);
  return select(
      b, b.binary<EqualOp>(indices, positions(b, count, axis, rankOf(op))),
      op.getUpdates(), op.getData());
}

LogicalResult replaceWithoutPath(RewriterBase &rewriter, Operation *op,
                                 lint::Chip) {
  Builder b(rewriter, op->getLoc());
  Value result =
      TypeSwitch<Operation *, Value>(op)
          .Case<LogicalAndOp, LogicalOrOp, LogicalXorOp>(
              [&](auto) { return logicAsArithmetic(b, op); })
          .Case<OneHotOp, BandPartOp, ScatterAlongAxisOp>(
              [&](auto known) { return asSelect(b, known); })
          .Case([&](ShapeOp shape) {
            auto type = dyn_cast<RankedTensorType>(shape.getX().getType());
            return type && type.hasStaticShape() ? b.integers(type.getShape())
                                                 : Value();
          })
          .Default([](Operation *) { return Value(); });
  if (result)
    substitute(rewriter, op, result);
  return success();
}

/// `Better` is strict, so that the first of equal elements wins.
template <typename Extreme, typename Better, typename Op>
static Value inStages(Builder &b, Op op) {
  Value x = op.getX(), best, index;
  int64_t axis = positiveAxis(*op.getAxisValue(), rankOf(x));
  int64_t extent = shapeOf(x)[axis];
  bool keepDims = *op.getKeepDimsValue();
  for (int64_t begin = 0; begin < extent; begin += lint::longestArgmax) {
    Value part =
        b.slice(x, axis, begin, std::min(extent, begin + lint::longestArgmax));
    Value extreme = b.reduce<Extreme>(part, axis, keepDims);
    Value place = b.create<Op>({{"x", part},
                                {"axis", b.integer(axis)},
                                {"keep_dims", b.boolean(keepDims)}});
    if (begin != 0) {
      Value isBetter = b.binary<Better>(extreme, best);
      extreme = select(b, isBetter, extreme, best);
      place =
          select(b, isBetter, b.binary<AddOp>(place, b.integer(begin)), index);
    }
    best = extreme;
    index = place;
  }
  return b.cast(index, elementTypeOf(op));
}

LogicalResult splitArgmax(RewriterBase &rewriter, Operation *op, lint::Chip) {
  constexpr int64_t mostStages = 1024;
  if (*llvm::max_element(shapeOf(op->getOperand(0))) >
      mostStages * lint::longestArgmax)
    return success();
  Builder b(rewriter, op->getLoc());
  substitute(rewriter, op,
             isa<ReduceArgmaxOp>(op)
                 ? inStages<ReduceMaxOp, GreaterOp>(b, cast<ReduceArgmaxOp>(op))
                 : inStages<ReduceMinOp, LessOp>(b, cast<ReduceArgminOp>(op)));
  return success();
}

LogicalResult padByConcat(RewriterBase &rewriter, Operation *op, lint::Chip) {
  auto pad = cast<PadOp>(op);
  if (pad.getModeValue() != "constant" || !pad.getConstantValValue() ||
      !tensorTypeOf(pad.getX()).hasStaticShape())
    return success();
  Builder b(rewriter, op->getLoc());
  int64_t axis = lint::channelAxis(rankOf(pad));
  Extents amounts = *pad.getPadValue();
  MutableArrayRef<int64_t> channels =
      MutableArrayRef(amounts).take_back(2 * (rankOf(pad) - axis));
  // Filled as the model runs, the borders cost no weights.
  auto border = [&](int64_t &amount, SmallVectorImpl<Value> &parts) {
    Extents shape(shapeOf(pad.getX()));
    shape[axis] = std::exchange(amount, 0);
    if (shape[axis] != 0)
      parts.push_back(
          b.create<FillOp>({{"shape", b.integers(shape)},
                            {"value", b.scalar(*pad.getConstantValValue(),
                                               elementTypeOf(pad))}}));
  };
  SmallVector<Value> parts;
  border(channels[0], parts);
  parts.push_back(pad.getX());
  border(channels[1], parts);
  Value result = b.concat(parts, axis);
  if (sumOf(amounts) != 0)
    result = b.recreate(op, {{"x", result}, {"pad", b.integers(amounts)}})
                 ->getResult(0);
  substitute(rewriter, op, result);
  return success();
}

LogicalResult spellEpsilon(RewriterBase &rewriter, Operation *op, lint::Chip) {
  Builder b(rewriter, op->getLoc());
  double epsilon =
      TypeSwitch<Operation *, double>(op).Case<RsqrtOp, LogOp, InverseOp>(
          [](auto known) { return *known.getEpsilonValue(); });
  // The default is rounded to the type of `x`, whatever type spells it.
  epsilon = roundTo(*toDType(op->getResult(0).getType()), epsilon);
  Type type = opsetOf(op) >= Opset::ios17 ? rewriter.getF32Type()
                                          : elementTypeOf(op->getResult(0));
  substitute(
      rewriter, op,
      b.recreate(op, {{"epsilon", b.scalar(epsilon, type)}})->getResults());
  return success();
}

LogicalResult raiseMask(OpOperand &use) {
  Value mask = use.get();
  OpBuilder builder(mask.getContext());
  builder.setInsertionPointAfterValue(mask);
  Builder b(builder, mask.getLoc());
  auto constant = mask.getDefiningOp<ConstOp>();
  if (!constant) {
    use.set(
        b.binary<MaximumOp>(mask, b.scalar(finiteMask, elementTypeOf(mask))));
    return success();
  }
  FailureOr<Tensor> given = readTensor(constant);
  if (failed(given))
    return failure();
  Tensor raised = given->clone();
  for (int64_t i : llvm::seq(raised.size()))
    if (raised.getFloat(i) < finiteMask)
      raised.setFloat(i, finiteMask);
  FailureOr<Value> stored = b.constant(raised);
  if (succeeded(stored))
    use.set(*stored);
  return stored;
}

} // namespace mil
