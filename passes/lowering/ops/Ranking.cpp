//===- Ranking.cpp - Sorting, suppression and classification --------------===//

#include "dialect/Program.h"
#include "passes/lowering/ops/Families.h"

#include <cmath>

using namespace mlir;

namespace mil::lowering {

/// NaN is larger than every number.
static Scalar isLess(Scalar x, Scalar y) {
  return (x < y) | (isNan(y) & !isNan(x));
}

using Ordering = function_ref<Scalar(Scalar, Scalar)>;

/// Puts `item` into the hole at `place` of a heap of `size` items, whose root
/// is the one that `precedes` all others.
static void siftDown(Lowerer &b, Array &heap, Scalar size, Scalar place,
                     Scalar item, Ordering precedes) {
  Scalar sinking = true;
  b.loopWhile(
      {&heap, &place, &sinking},
      [&] { return sinking & (2 * place + 1 < size); },
      [&] {
        Scalar left = 2 * place + 1, right = min(left + 1, size - 1);
        Scalar child = select(precedes(b.load(heap, right), b.load(heap, left)),
                              right, left);
        Scalar best = b.load(heap, child);
        sinking = precedes(best, item);
        b.store(heap, place, best);
        place = select(sinking, child, place);
      });
  b.store(heap, place, item);
}

/// The positions of the first `count` elements in sorted order, with ties in
/// their own. A heap finds them in O(n + count * log(n)).
static Array sortedPositions(Lowerer &b, const Array &x, int64_t axis,
                             Scalar count, bool ascending) {
  if (count.is(1) && !ascending)
    return findExtreme(b, x, axis, Combiner::Max);
  Scalar extent = x.shape[axis];
  requireInt32Positions(b, extent);
  Scalars shape = x.shape, lines = x.shape;
  shape[axis] = count;
  lines.erase(lines.begin() + axis);
  Array sorted = b.empty(shape, b.getI32Type()),
        heap = b.empty(extent, b.getI32Type());
  b.forEachIndex(lines, {&sorted, &heap}, [&](ArrayRef<Scalar> line) {
    auto at = [&](Scalar index) {
      return join({line.take_front(axis), index, line.drop_front(axis)});
    };
    auto precedes = [&](Scalar i, Scalar j) {
      Scalar first = b.load(x, at(ascending ? i : j)),
             second = b.load(x, at(ascending ? j : i));
      return isLess(first, second) | ((!isLess(second, first)) & (i < j));
    };
    b.forEach(extent, {&heap}, [&](Scalar step) {
      Scalar place = extent - 1 - step;
      siftDown(b, heap, extent, place, place, precedes);
    });
    b.forEach(count, {&sorted, &heap}, [&](Scalar step) {
      b.store(sorted, at(step), b.load(heap, Scalar(0)));
      Scalar size = extent - 1 - step;
      siftDown(b, heap, size, 0, b.load(heap, size), precedes);
    });
  });
  return sorted;
}

static Arrays lowerTopk(Lowerer &b, TopkOp op) {
  Array x = b.in(op.getX());
  int64_t axis = positiveAxis(*op.getAxisValue(), x.rank()),
          k = *op.getKValue();
  b.require(k <= x.shape[axis],
            "k is {}; expected at most the extent of axis {}", k, axis);
  Array positions = sortedPositions(b, x, axis, k == -1 ? x.shape[axis] : k,
                                    *op.getAscendingValue());
  Arrays results{b.map(x.type, positions, [&](ArrayRef<Scalar> in) {
    Scalars position = b.indices(x.rank());
    position[axis] = in[0];
    return b.load(x, position);
  })};
  if (op.getIndices())
    results.push_back(b.convert(positions, elementTypeOf(op.getIndices())));
  return results;
}

/// Boxes are (x, y, width, height), with x and y at the centre.
static Scalar intersectionOverUnion(ArrayRef<Scalar> first,
                                    ArrayRef<Scalar> second) {
  auto overlap = [&](int axis) {
    Scalar reach = first[axis + 2] / 2, otherReach = second[axis + 2] / 2;
    return max(min(first[axis] + reach, second[axis] + otherReach) -
                   max(first[axis] - reach, second[axis] - otherReach),
               0);
  };
  Scalar intersection = overlap(0) * overlap(1);
  return intersection /
         (first[2] * first[3] + second[2] * second[3] - intersection);
}

/// The boxes that each image keeps, then -1s, and how many it keeps.
static Arrays suppress(Lowerer &b, NonMaximumSuppressionOp op,
                       const Array &boxes, const Array &scores) {
  Array classes = findExtreme(b, scores, 2, Combiner::Max);
  Array best = b.reduceAxes(Combiner::Max, scores, 2, false);
  Array order = sortedPositions(b, best, 1, boxes.shape[1], false);
  int64_t limit = *op.getMaxBoxesValue();
  Array kept = b.fill({boxes.shape[0], limit}, b.getI32Type(), -1),
        counts = b.empty(boxes.shape[0], b.getI32Type());

  b.forEach(boxes.shape[0], {&kept, &counts}, [&](Scalar image) {
    auto fieldsOf = [&](Scalar box) {
      return llvm::map_to_vector(llvm::seq(4), [&](int field) {
        return b.load(boxes, {image, box, field});
      });
    };
    auto competes = [&](Scalar box, Scalar other) {
      Scalar overlaps = intersectionOverUnion(fieldsOf(box), fieldsOf(other)) >
                        *op.getIouThresholdValue();
      if (!*op.getPerClassSuppressionValue())
        return overlaps;
      return overlaps & (b.load(classes, {image, box, 0}) ==
                         b.load(classes, {image, other, 0}));
    };
    Scalar count = 0;
    b.forEach(boxes.shape[1], {&kept, &count}, [&](Scalar place) {
      Scalar box = b.load(order, {image, place});
      Scalar survives = (b.load(best, {image, box}) >=
                         op.getScoreThresholdValue().value_or(-HUGE_VAL)) &
                        (count < limit);
      b.forEach(select(survives, count, 0), {&survives}, [&](Scalar earlier) {
        survives = survives & !competes(box, b.load(kept, {image, earlier}));
      });
      b.branch(survives, {&kept, &count}, [&] {
        b.store(kept, {image, count}, box);
        count = count + 1;
      });
    });
    b.store(counts, image, count);
  });
  return {kept, counts};
}

static Arrays lowerNonMaximumSuppression(Lowerer &b,
                                         NonMaximumSuppressionOp op) {
  auto arrange = [&](const Array &x) {
    return opsetOf(op) >= Opset::ios17 ? b.transpose(x, {0, 2, 1}) : x;
  };
  Array boxes = arrange(b.in(op.getBoxes())),
        scores = arrange(b.in(op.getScores()));
  for (int64_t axis : {0, 1})
    b.agree(boxes.shape[axis], scores.shape[axis],
            "the numbers of images or of boxes in 'boxes' and 'scores'");
  b.agree(boxes.shape[2], 4,
          "the length of a box and the one that the op needs");
  Arrays kept = suppress(b, op, boxes, scores);
  // An index of -1 wraps to a last row of zeros.
  auto pick = [&](const Array &x) {
    return arrange(gather(b, b.pad(x, {0, 0, 0}, {0, 1, 0}, 0), kept[0], 1, 1));
  };
  return {pick(boxes), pick(scores), kept[0], kept[1]};
}

static Arrays lowerClassify(Lowerer &b, ClassifyOp op) {
  Array probabilities = b.in(op.getProbabilities());
  auto constant = op.getClasses().getDefiningOp<ConstOp>();
  auto classes =
      constant ? dyn_cast<AggregateAttr>(constant.getVal()) : nullptr;
  if (!classes) {
    b.fail("'classes' is computed; expected a constant list");
    return {};
  }
  probabilities = b.reshape(
      probabilities, b.agree(probabilities.size(), classes.getElements().size(),
                             "the numbers of probabilities and of classes"));
  Array label = b.reshape(findExtreme(b, probabilities, 0, Combiner::Max), {});
  if (isa<StringType>(elementTypeOf(op.getLabel()))) {
    label.labels = classes;
  } else {
    Array numbers = b.in(op.getClasses());
    label = b.convert(gather(b, b.reshape(numbers, numbers.size()), label, 0),
                      elementTypeOf(op.getLabel()));
  }
  return {label, b.convert(probabilities,
                           b.arrayTypeOf(op.getScores()).getElementType())};
}

void addRankingRules(Rules &rules) {
  rules.add(lowerClassify);
  rules.add(lowerNonMaximumSuppression);
  rules.add(lowerTopk);
  rules.add([](Lowerer &b, ArgsortOp op) {
    Array x = b.in(op.getX());
    int64_t axis = positiveAxis(*op.getAxisValue(), x.rank());
    return sortedPositions(b, x, axis, x.shape[axis], *op.getAscendingValue());
  });
}

} // namespace mil::lowering
