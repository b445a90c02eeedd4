//===- Layout.cpp - Reshapes, joins and other rearrangements --------------===//

#include "dialect/Program.h"
#include "dialect/ops/Geometry.h"
#include "passes/lowering/ops/Families.h"

using namespace mlir;

namespace mil::lowering {

static Array checkedReshape(Lowerer &b, const Array &x,
                            ArrayRef<Scalar> shape) {
  Scalar fits = x.size() == product(shape);
  if (!fits.is(true))
    b.require(fits,
              "cannot reshape {} to {}, which has another number of elements",
              spellShape(staticShape(x.shape)), spellShape(staticShape(shape)));
  return b.reshape(x, shape);
}

/// The extent that a -1 stands for. Cancelling equal factors first lets it be
/// one of the extents of `x` again.
static Scalar remainingExtent(const Array &x, ArrayRef<Scalar> others) {
  Scalars dividend = x.shape, divisor;
  for (Scalar extent : others) {
    auto *same = llvm::find_if(
        dividend, [&](Scalar factor) { return factor.is(extent); });
    if (same == dividend.end())
      divisor.push_back(extent);
    else
      dividend.erase(same);
  }
  return product(dividend) / max(product(divisor), 1);
}

static Array lowerReshape(Lowerer &b, ReshapeOp op) {
  Array x = b.in(op.getX());
  Scalars requested = b.ints(op.getShape(), rankOf(op.getResult()));
  int64_t shift = x.rank() - std::ssize(requested);
  bool canCopy = shift == 0 || opsetOf(op) >= Opset::ios17;

  Scalars given, inferred;
  Scalar unknowns = 0;
  for (Scalar extent : requested) {
    int64_t axis = std::ssize(given) + shift;
    Scalar copied = axis < 0 ? 1 : x.shape[axis];
    // An extent of another tensor stays that value, so it is known to be equal.
    if (canCopy && (extent.known() || !extent.isNonNegative()))
      extent = select(extent == 0, copied, extent);
    else
      b.require(
          canCopy ? (extent != 0) | (copied == 0) : extent != 0,
          "'shape' has a 0, which cannot stand for an extent of 'x' here");
    inferred.push_back(extent == -1);
    given.push_back(select(inferred.back(), 1, extent));
    unknowns = unknowns + select(inferred.back(), 1, 0);
  }
  b.require(unknowns <= 1, "'shape' has more than one -1");
  Scalars shape = b.checkShape(given);
  Scalar remaining = remainingExtent(x, shape);
  for (auto [extent, isInferred] : llvm::zip(shape, inferred))
    extent = select(isInferred, remaining, extent);
  return checkedReshape(b, x, shape);
}

static Array lowerReshapeLike(Lowerer &b, ReshapeLikeOp op) {
  Scalars shape;
  for (auto [tensor, begin, end, endMask] :
       llvm::zip(op.getRefTensors(), op.getBegins(), op.getEnds(),
                 op.getEndMasks())) {
    Array reference = b.in(tensor);
    std::optional<int64_t> first = matchInt(begin), last = matchInt(end);
    std::optional<bool> toEnd = matchBool(endMask);
    if (!first || !last || !toEnd) {
      b.fail("the values of 'begins', 'ends' and 'end_masks' are not known; "
             "expected constants");
      return {};
    }
    SliceAxis axes = resolvePythonSlice(reference.rank(), first,
                                        *toEnd ? std::nullopt : last, 1);
    if (axes.size > 0)
      llvm::append_range(shape,
                         reference.extents().slice(axes.begin, axes.size));
  }
  return checkedReshape(b, b.in(op.getX()), shape);
}

static Array insertAxis(Lowerer &b, const Array &x, int64_t axis) {
  return b.reshape(x, join({x.extents().take_front(axis), Scalar(1),
                            x.extents().drop_front(axis)}));
}

static Array lowerExpandDims(Lowerer &b, ExpandDimsOp op) {
  Array x = b.in(op.getX());
  Scalars shape = x.shape;
  for (int64_t axis : sortedAxes(op.getAxesValue(), rankOf(op.getResult())))
    shape.insert(shape.begin() + axis, 1);
  return b.reshape(x, shape);
}

static Array lowerSqueeze(Lowerer &b, SqueezeOp op) {
  Array x = b.in(op.getX());
  ArrayRef<int64_t> declared = shapeOf(op.getX());
  Extents axes = sortedAxes(op.getAxesValue(), x.rank());
  // The result's rank says how many of the dynamic extents are taken to be 1.
  int64_t dynamicDrops =
      x.rank() - rankOf(op.getResult()) -
      llvm::count_if(axes, [&](int64_t axis) { return declared[axis] == 1; });
  Scalars shape;
  for (int64_t axis : llvm::seq(x.rank())) {
    if (llvm::is_contained(axes, axis) &&
        (declared[axis] == 1 ||
         (!isKnown(declared[axis]) && dynamicDrops-- > 0)))
      b.require(x.shape[axis] == 1,
                "axis {} cannot be squeezed; expected an extent of 1", axis);
    else
      shape.push_back(x.shape[axis]);
  }
  return b.reshape(x, shape);
}

static Array stack(Lowerer &b, Arrays parts, int64_t axis) {
  for (Array &part : parts)
    part = insertAxis(b, part, axis);
  return b.concat(parts, axis);
}

static Array lowerConcat(Lowerer &b, ConcatOp op) {
  Arrays parts = b.in(op.getValues());
  for (Array &part : parts)
    if (part.rank() == 0)
      part = insertAxis(b, part, 0);
  int64_t axis = positiveAxis(*op.getAxisValue(), parts.front().rank());
  if (!*op.getInterleaveValue())
    return b.concat(parts, axis);
  Array pairs = stack(b, parts, axis + 1);
  return b.reshape(pairs, join({pairs.extents().take_front(axis),
                                pairs.shape[axis] * parts.size(),
                                pairs.extents().drop_front(axis + 2)}));
}

static Array lowerTile(Lowerer &b, TileOp op) {
  Array x = b.in(op.getX());
  Scalars reps = b.ints(op.getReps(), x.rank()), copies, shape;
  b.agree(reps.size(), x.rank(), "the length of 'reps' and the rank of 'x'");
  Subscripts subscripts;
  for (auto [extent, count] : llvm::zip(x.shape, reps)) {
    b.require(count > 0, "'reps' has a count that is not positive");
    if (!count.is(1))
      copies.push_back(count);
    bool isBroadcast = extent.is(1) && !count.is(1);
    subscripts.push_back(isBroadcast ? b.getAffineConstantExpr(0)
                                     : b.loop(std::ssize(copies)));
    if (!isBroadcast)
      copies.push_back(extent);
    shape.push_back(extent * count);
  }
  if (b.hasFailed())
    return x;
  return b.reshape(b.view(b.checkShape(copies), {x, subscripts}), shape);
}

static Array lowerReverse(Lowerer &b, ReverseOp op) {
  Array x = b.in(op.getX());
  Spans spans = Emitter::whole(x);
  for (int64_t axis : sortedAxes(op.getAxesValue(), x.rank()))
    spans[axis] = {x.shape[axis] - 1, x.shape[axis], -1};
  return b.slice(x, spans);
}

static Array lowerReverseSequence(Lowerer &b, ReverseSequenceOp op) {
  Array x = b.in(op.getX()), lengths = b.in(op.getLengths());
  int64_t axis = positiveAxis(*op.getSeqAxisValue(), x.rank()),
          batch = positiveAxis(*op.getBatchAxisValue(), x.rank());
  b.require(axis != batch,
            "seq_axis and batch_axis are both {}; expected two axes", axis);
  lengths = b.reshape(
      lengths, b.agree(lengths.size(), x.shape[batch],
                       "the size of 'lengths' and the extent of 'batch_axis'"));
  b.requireAll(
      lengths,
      [&](Scalar length) { return inRange(length, x.shape[axis] + 1); },
      "a length is out of range; expected 0 to the extent of 'seq_axis'");
  return b.generate(
      x.shape, x.type, {{lengths, {b.loop(batch)}}}, [&](ArrayRef<Scalar> in) {
        Scalars position = b.indices(x.rank());
        position[axis] = select(position[axis] < in[0],
                                in[0] - 1 - position[axis], position[axis]);
        return b.load(x, position);
      });
}

void addLayoutRules(Rules &rules) {
  rules.add(lowerConcat);
  rules.add(lowerExpandDims);
  rules.add(lowerReshape);
  rules.add(lowerReshapeLike);
  rules.add(lowerReverse);
  rules.add(lowerReverseSequence);
  rules.add(lowerSqueeze);
  rules.add(lowerTile);
  rules.add([](Lowerer &b, Flatten2dOp op) {
    Array x = b.in(op.getX());
    int64_t axis = positiveAxis(*op.getAxisValue(), x.rank());
    return b.reshape(x, {product(x.extents().take_front(axis)),
                         product(x.extents().drop_front(axis))});
  });
  rules.add([](Lowerer &b, StackOp op) {
    return stack(b, b.in(op.getValues()),
                 positiveAxis(*op.getAxisValue(), rankOf(op.getResult())));
  });
  rules.add([](Lowerer &b, TransposeOp op) {
    Array x = b.in(op.getX());
    Extents permutation = *op.getPermValue();
    for (int64_t &axis : permutation)
      axis = positiveAxis(axis, x.rank());
    return b.transpose(x, permutation);
  });
}

} // namespace mil::lowering
