//===- Sorting.cpp - Sorting and non-maximum suppression ------------------===//

#include "lib/reference/Arithmetic.h"
#include "lib/reference/View.h"

#include <numeric>

namespace mil::reference {

/// The indices of `values` in sorted order. Ties go to the lower index, and NaN
/// is larger than every number.
template <typename T>
static Shape sortedOrder(absl::Span<T> values, bool ascending) {
  Shape order(values.size());
  std::iota(order.begin(), order.end(), 0);
  auto less = [](T x, T y) {
    return x < y || (std::isnan(y) && !std::isnan(x));
  };
  llvm::sort(order, [&](int64_t i, int64_t j) {
    T first = values[ascending ? i : j], second = values[ascending ? j : i];
    return less(first, second) || (!less(second, first) && i < j);
  });
  return order;
}

/// The first `count` values along the axis in sorted order, and their indices.
/// A `count` of -1 takes them all.
static Results sortAlongAxis(const Call &call, int64_t count) {
  Tensor x = call.numbers("x");
  Rows rows(x.shape(), {call.axis("axis", x.rank())});
  count = count == -1 ? rows.length() : count;
  if (count < 0 || count > rows.length())
    return call.error("k is {}; expected at most the axis' extent, {}", count,
                      rows.length());
  x = rows.matrix(x);
  Tensor values(x.dtype(), {rows.count(), count});
  Tensor indices(DType::Int32, values.shape());
  bool ascending = call.flag("ascending");
  withNumberType(x, [&]<typename T>(T) {
    for (int64_t row = 0; row < rows.count(); ++row) {
      Shape order = sortedOrder(rowOf<T>(x, row), ascending);
      for (int64_t i = 0; i < count; ++i) {
        rowOf<T>(values, row)[i] = rowOf<T>(x, row)[order[i]];
        rowOf<int32_t>(indices, row)[i] = wrap(order[i]);
      }
    }
  });
  return std::vector{rows.restore(values), rows.restore(indices)};
}

/// Boxes are (x, y, width, height), with x and y at the centre.
static float intersectionOverUnion(const float *a, const float *b) {
  auto overlap = [&](int axis) {
    float high = minimum(a[axis] + a[axis + 2] / 2, b[axis] + b[axis + 2] / 2);
    float low = maximum(a[axis] - a[axis + 2] / 2, b[axis] - b[axis + 2] / 2);
    return maximum(high - low, 0.0F);
  };
  float intersection = overlap(0) * overlap(1);
  return intersection / (a[2] * a[3] + b[2] * b[3] - intersection);
}

/// The boxes that survive in one image, best first. A box has the score and
/// the class of its best entry in `scores`.
static Shape suppress(const Call &call, const Tensor &boxes,
                      const Tensor &scores) {
  int64_t count = boxes.shape()[0], limit = call.integer("max_boxes");
  std::vector<float> best(count);
  Shape classes(count), kept;
  for (int64_t box = 0; box < count; ++box) {
    absl::Span<float> row = rowOf<float>(scores, box);
    classes[box] = indexOfBest(row);
    best[box] = row[classes[box]];
  }
  float least =
      call.has("score_threshold") ? call.number("score_threshold") : -INFINITY;
  float threshold = call.number("iou_threshold");
  bool perClass = call.flag("per_class_suppression");
  for (int64_t box : sortedOrder(absl::MakeSpan(best), false)) {
    auto suppresses = [&](int64_t other) {
      return (!perClass || classes[other] == classes[box]) &&
             intersectionOverUnion(rowOf<float>(boxes, box).data(),
                                   rowOf<float>(boxes, other).data()) >
                 threshold;
    };
    if (std::ssize(kept) < limit && best[box] >= least &&
        llvm::none_of(kept, suppresses))
      kept.push_back(box);
  }
  return kept;
}

/// Unused places hold zeros, and an index of -1.
static Results nonMaximumSuppression(const Call &call) {
  // From ios17 the boxes lie along the last axis.
  bool boxesLast = call.opset() >= Opset::ios17;
  auto arrange = [&](const Tensor &x) {
    return boxesLast ? View(x).permute({0, 2, 1}).dense() : x;
  };
  Tensor boxes = arrange(call.floats("boxes")),
         scores = arrange(call.floats("scores"));
  int64_t images = scores.shape()[0], count = scores.shape()[1];
  int64_t classes = scores.shape()[2], limit = call.integer("max_boxes");
  if (!call.expectShape("boxes", boxesLast ? Shape{images, 4, count}
                                           : Shape{images, count, 4}))
    return {};
  if (classes == 0)
    return call.error("scores has no classes; expected at least one");
  if (!call.mayAllocate(DType::Fp32,
                        {images, limit, std::max<int64_t>(classes, 4)}))
    return {};

  Tensor keptBoxes(DType::Fp32, {images, limit, 4});
  Tensor keptScores(DType::Fp32, {images, limit, classes});
  Tensor indices(DType::Int32, {images, limit}), counts(DType::Int32, {images});
  llvm::fill(indices.as<int32_t>(), -1);
  for (int64_t image = 0; image < images; ++image) {
    Tensor itsBoxes = take(boxes, 0, {image}).reshaped({count, 4});
    Tensor itsScores = take(scores, 0, {image}).reshaped({count, classes});
    Shape kept = suppress(call, itsBoxes, itsScores);
    counts.setInt(image, std::ssize(kept));
    for (int64_t place = image * limit; int64_t box : kept) {
      copyElements(keptBoxes, place * 4, itsBoxes, box * 4, 4);
      copyElements(keptScores, place * classes, itsScores, box * classes,
                   classes);
      indices.setInt(place++, box);
    }
  }
  return std::vector{arrange(keptBoxes), arrange(keptScores), indices, counts};
}

void addSorting(DefinitionTable &table) {
  table["argsort"] = [](const Call &call) -> Results {
    return sortAlongAxis(call, -1).tensors.back();
  };
  table["non_maximum_suppression"] = nonMaximumSuppression;
  table["topk"] = [](const Call &call) {
    return sortAlongAxis(call, call.integer("k"));
  };
}

} // namespace mil::reference
