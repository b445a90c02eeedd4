//===- Ranking.cpp - Sorting, suppression and classification --------------===//

#include "dialect/Program.h"
#include "passes/lowering/emit/SortKey.h"
#include "passes/lowering/ops/Families.h"

#include <cmath>

using namespace mlir;

namespace mil::lowering {

/// Puts `item` into the hole at `place` of a heap of `size` items, whose root
/// is the largest.
static void siftDown(Lowerer &b, Array &heap, Scalar size, Scalar place,
                     Scalar item) {
  Scalar sinking = true;
  b.loopWhile(
      {&heap, &place, &sinking},
      [&] { return sinking & (2 * place + 1 < size); },
      [&] {
        Scalar left = 2 * place + 1, right = min(left + 1, size - 1);
        Scalar first = b.load(heap, left), second = b.load(heap, right);
        // The sign of the difference, since a branch here is a toss of a coin.
        Scalar child = left + b.toIndex((first - second) >> 63);
        Scalar largest = b.load(heap, child);
        sinking = largest > item;
        b.store(heap, place, largest);
        place = select(sinking, child, place);
      });
  b.store(heap, place, item);
}

/// The positions of the first `count` elements in sorted order, with ties in
/// their own. A heap holds the best so far, and most others meet only its root.
static Array sortedPositions(Lowerer &b, const Array &x, int64_t axis,
                             Scalar count, bool ascending) {
  if (count.is(1) && !ascending)
    return findExtreme(b, x, axis, Combiner::Max);
  Scalar extent = x.shape[axis];
  requireInt32Positions(b, extent);
  Scalars shape = x.shape, lines = x.shape;
  shape[axis] = count;
  lines.erase(lines.begin() + axis);
  Array sorted = b.empty(shape, b.getI32Type());
  if (count.is(0))
    return sorted;
  Array keys = b.generate(x.shape, b.getI32Type(), {{x, b.loops(x.rank())}},
                          [&](ArrayRef<Scalar> in) {
                            Scalar key = sortKey(b, in[0]);
                            return ascending ? key : key ^ -1;
                          });
  Array heap = b.empty(count, b.getI64Type());
  b.forEachIndex(lines, {&sorted, &heap}, [&](ArrayRef<Scalar> line) {
    auto at = [&](Scalar index) {
      return join({line.take_front(axis), index, line.drop_front(axis)});
    };
    // A key above its position, so that one comparison also breaks ties.
    constexpr int64_t positions = int64_t{1} << 31;
    auto itemAt = [&](Scalar index) {
      return b.convert(b.load(keys, at(index)), b.getI64Type()) * positions +
             index;
    };
    b.forEach(count, {&heap}, [&](Scalar step) {
      Scalar place = count - 1 - step;
      siftDown(b, heap, count, place, itemAt(place));
    });
    b.forEach(extent - count, {&heap}, [&](Scalar step) {
      Scalar item = itemAt(count + step);
      b.branch(item < b.load(heap, Scalar(0)), {&heap},
               [&] { siftDown(b, heap, count, 0, item); });
    });
    b.forEach(count, {&sorted, &heap}, [&](Scalar step) {
      Scalar size = count - 1 - step;
      b.store(sorted, at(size), b.load(heap, Scalar(0)) & (positions - 1));
      siftDown(b, heap, size, 0, b.load(heap, size));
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
