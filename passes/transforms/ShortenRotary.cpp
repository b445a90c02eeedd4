//===- ShortenRotary.cpp - Rotary embeddings in fewer ops -----------------===//

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/Steps.h"
#include "passes/transforms/views/Repeats.h"
#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DEF_SHORTENROTARYPASS
#include "passes/transforms/ShortenRotary.h.inc"

namespace {

/// Two values of one type, joined along an axis.
struct Pair {
  Value first, second;
  /// Counted from the end, so that it also holds for what is broadcast.
  int64_t axis;
  bool interleaves;

  int64_t axisOf(Value value) const { return rankOf(value) + axis; }
  int64_t half() const { return shapeOf(first)[axisOf(first)]; }
  Pair with(Value a, Value b) const { return {a, b, axis, interleaves}; }

  Value join(Builder &build) const {
    return build.create<ConcatOp>({{"values", ValueRange{first, second}},
                                   {"axis", build.integer(axis)},
                                   {"interleave", build.boolean(interleaves)}});
  }

  /// The value that was cut into the two, or null.
  Value whole() const {
    std::optional<View> view =
        viewOfConcat({first, second}, axisOf(first), interleaves);
    return view && *view == View::of(view->source) ? view->source : nullptr;
  }

  Value joinSwapped(Builder &build) const {
    Value x = interleaves || first.getDefiningOp<SplitOp>() ? nullptr : whole();
    if (!x)
      return with(second, first).join(build);
    ValueRange halves = build
                            .create<SplitOp>({{"x", x},
                                              {"num_splits", build.integer(2)},
                                              {"axis", build.integer(axis)}})
                            ->getResults();
    return with(halves[1], halves[0]).join(build);
  }
};

/// A `concat` of two, or a `stack` on the last axis that is flattened again.
std::optional<Pair> matchPair(Value value) {
  Operation *op = value.getDefiningOp();
  std::optional<Pair> pair;
  if (auto concat = dyn_cast_if_present<ConcatOp>(op);
      concat && concat.getValues().size() == 2 && concat.getAxisValue() &&
      concat.getInterleaveValue())
    pair = {concat.getValues()[0], concat.getValues()[1],
            positiveAxis(*concat.getAxisValue(), rankOf(value)) - rankOf(value),
            *concat.getInterleaveValue()};
  if (auto stack =
          isReshape(op) ? op->getOperand(0).getDefiningOp<StackOp>() : nullptr;
      stack && stack.getValues().size() == 2 && rankOf(value) > 0 &&
      stack.getAxisValue() &&
      positiveAxis(*stack.getAxisValue(), rankOf(stack)) == rankOf(value) &&
      shapeOf(value).drop_back() == shapeOf(stack).drop_back(2) &&
      stepBack(View::of(value)))
    pair = {stack.getValues()[0], stack.getValues()[1], -1, true};
  // No head is wider, and the signs are written out for each channel.
  constexpr int64_t widestHalf = 1024;
  if (!pair || pair->first.getType() != pair->second.getType() ||
      !isa<FloatType>(elementTypeOf(value)) ||
      rankOf(pair->first) != rankOf(value) || pair->half() < 1 ||
      pair->half() > widestHalf)
    return std::nullopt;
  return pair;
}

/// What `value` is the negative of, or null.
Value matchNegation(Value value) {
  auto scaling = matchScaling(value.getDefiningOp());
  return scaling && scaling->second == -1 &&
                 scaling->first.getType() == value.getType()
             ? scaling->first
             : nullptr;
}

/// A table that several embeddings use is prepared once for them all.
SmallVector<Value> sharedAmong(ValueRange tables, unsigned usesEach) {
  return llvm::filter_to_vector(
      tables, [&](Value table) { return table.hasNUsesOrMore(2 * usesEach); });
}

/// `join(-b, a) * sin` -> `join(b, a) * (sin * signs)`
bool moveSign(MulOp op, Value rotated, Value sin, Accounting accounting) {
  std::optional<Pair> pair = matchPair(rotated);
  if (!pair)
    return false;
  Value first = matchNegation(pair->first);
  Value second = first ? nullptr : matchNegation(pair->second);
  if (!first && !second)
    return false;
  auto rewrite = [&](Builder &build) {
    Shape shape(-pair->axis, 1);
    shape[0] = 2 * pair->half();
    Tensor signs(*toDType(sin.getType()), shape);
    for (int64_t i : llvm::seq(signs.size())) {
      bool isFirst = pair->interleaves ? i % 2 == 0 : i < pair->half();
      signs.setFloat(i, (isFirst ? first : second) ? -1 : 1);
    }
    Value swapped =
        pair->with(second ? second : pair->second, first ? first : pair->first)
            .joinSwapped(build);
    return build.binary<MulOp>(
        swapped, build.binary<MulOp>(
                     sin, build.constant(toDenseAttr(op.getContext(), signs))));
  };
  return replaceIfCheaper(op, rewrite, accounting, sharedAmong(sin, 1));
}

/// The other factor, if `product` is a `mul` by `factor`; else null.
Value cofactor(Value product, Value factor) {
  auto op = product.getDefiningOp<MulOp>();
  if (!op || (op.getX() != factor && op.getY() != factor))
    return nullptr;
  return op.getX() == factor ? op.getY() : op.getX();
}

/// `join(a * cos - b * sin, b * cos + a * sin)`, where `a` and `b` make up `x`
/// -> `x * join(cos, cos) + join(b, a) * join(-sin, sin)`
void mergeHalves(Operation *op, const Pair &pair, Accounting accounting) {
  auto difference = pair.first.getDefiningOp<SubOp>();
  auto sum = pair.second.getDefiningOp<AddOp>();
  if (!difference || !sum || !difference.getX().getDefiningOp<MulOp>() ||
      !difference.getY().getDefiningOp<MulOp>())
    return;
  for (Value a : difference.getX().getDefiningOp()->getOperands())
    for (Value b : difference.getY().getDefiningOp()->getOperands()) {
      Value cos = cofactor(difference.getX(), a);
      Value sin = cofactor(difference.getY(), b);
      auto adds = [&](Value left, Value right) {
        return cofactor(left, b) == cos && cofactor(right, a) == sin;
      };
      if (a.getType() != pair.first.getType() || b.getType() != a.getType() ||
          cos.getType() != sin.getType() || pair.axisOf(cos) < 0 ||
          shapeOf(cos)[pair.axisOf(cos)] != pair.half() ||
          !(adds(sum.getX(), sum.getY()) || adds(sum.getY(), sum.getX())))
        continue;
      Value x = pair.with(a, b).whole();
      auto rewrite = [&](Builder &build) {
        Value negated =
            build.binary<MulOp>(sin, build.scalar(-1, elementTypeOf(sin)));
        Value kept = build.binary<MulOp>(x, pair.with(cos, cos).join(build));
        Value swapped = pair.with(a, b).joinSwapped(build);
        return build.binary<AddOp>(
            kept,
            build.binary<MulOp>(swapped, pair.with(negated, sin).join(build)));
      };
      if (x &&
          replaceIfCheaper(op, rewrite, accounting, sharedAmong({cos, sin}, 2)))
        return;
    }
}

struct ShortenRotaryPass : impl::ShortenRotaryPassBase<ShortenRotaryPass> {
  void runOnOperation() override {
    shortenRotary(getOperation(), Accounting::Amortized);
    if (failed(mergeDuplicates(getOperation())))
      signalPassFailure();
  }
};

} // namespace

void shortenRotary(ModuleOp program, Accounting accounting) {
  program.walk([&](Operation *op) {
    if (auto product = dyn_cast<MulOp>(op)) {
      if (!moveSign(product, product.getX(), product.getY(), accounting))
        moveSign(product, product.getY(), product.getX(), accounting);
    } else if (isa<ConcatOp, ReshapeOp>(op)) {
      if (std::optional<Pair> pair = matchPair(op->getResult(0)))
        mergeHalves(op, *pair, accounting);
    }
  });
  program.walk(updateResultTypes);
}

} // namespace mil
