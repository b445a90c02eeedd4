//===- Placement.cpp - Where a value's axes lie, channels first -----------===//

#include "passes/transforms/ane/Placement.h"

#include "dialect/Types.h"
#include "passes/transforms/views/Materialize.h"

using namespace mlir;

namespace mil {

static Placement placeFeaturesLast(ArrayRef<int64_t> shape) {
  int64_t last = std::ssize(shape) - 1;
  if (last == 0)
    return {{}, {0}, {}, {}};
  if (last == 1)
    return {{}, {1}, {}, {0}};
  // [N, 1, C] is a sequence that comes first, or if N is small a batch that
  // decodes one token. Either reading gives the same results.
  constexpr int64_t shortestSequence = 16;
  if (last == 2 && shape[1] == 1 &&
      (!isKnown(shape[0]) || shape[0] >= shortestSequence))
    return {{1}, {2}, {}, {0}};
  if (last == 2)
    return {{0}, {2}, {}, {1}};
  return {llvm::to_vector(llvm::seq(last - 2)), {last}, {last - 2}, {last - 1}};
}

Placement placementForConv(Value x, bool isTransposed) {
  Extents shape(shapeOf(x));
  if (!isTransposed)
    return placeFeaturesLast(shape);
  std::swap(shape.back(), shape[shape.size() - 2]);
  return transposed(placeFeaturesLast(shape), rankOf(x));
}

Placement transposed(Placement placement, int64_t rank) {
  for (Extents &axes : placement)
    for (int64_t &axis : axes)
      if (axis >= rank - 2)
        axis = 2 * rank - 3 - axis;
  return placement;
}

static bool isOuter(const Digit &a, const Digit &b) {
  return a.axis != b.axis ? a.axis < b.axis : a.stride > b.stride;
}

std::optional<Placement> placementOf(const View &given) {
  View view = given.canonical();
  ArrayRef<int64_t> source = view.sourceShape();
  Extents order =
      llvm::filter_to_vector(llvm::seq(view.rank()), [&](int64_t axis) {
        return view.extent(axis) != 1;
      });
  llvm::sort(order, [&](int64_t a, int64_t b) {
    return isOuter(view.axes[a].front(), view.axes[b].front());
  });
  SmallVector<Digit> digits;
  for (int64_t axis : order)
    llvm::append_range(digits, view.axes[axis]);
  bool hasSequence = source.back() != 1;
  if (llvm::any_of(digits, std::mem_fn(&Digit::isBroadcast)) ||
      !llvm::is_sorted(digits, isOuter) ||
      (hasSequence &&
       (order.empty() ||
        view.axes[order.back()] != view.whole(std::ssize(source) - 1))))
    return std::nullopt;

  Placement placement(source.size());
  for (int64_t axis : order)
    placement[view.axes[axis].front().axis].push_back(axis);
  if (digits.size() == order.size() &&
      llvm::all_of(placement, [](auto &axes) { return axes.size() <= 1; }))
    return placement;

  // The channels have been split into heads, or merged again.
  placement.assign(source.front() == 1, {});
  for (int64_t axis : order)
    placement.push_back({axis});
  if (!hasSequence || std::ssize(placement) > largestRank)
    return std::nullopt;
  while (placement.size() < 4)
    placement.insert(placement.end() - 1, Extents());
  return placement;
}

std::optional<Extents> storedAxes(const Placement &placement,
                                  ArrayRef<int64_t> axes) {
  Extents stored;
  for (int64_t axis : axes)
    stored.push_back(llvm::find(placement, Extents{axis}) - placement.begin());
  if (!llvm::is_sorted(stored) ||
      llvm::is_contained(stored, std::ssize(placement)))
    return std::nullopt;
  return stored;
}

Placement withoutLeadingAxes(const Placement &placement, int64_t count) {
  Placement result(placement.size());
  for (auto [kept, axes] : llvm::zip(result, placement))
    for (int64_t axis : axes)
      if (axis >= count)
        kept.push_back(axis - count);
  return result;
}

Extents storedShape(const Placement &placement, ArrayRef<int64_t> shape) {
  return llvm::map_to_vector(placement, [&](const Extents &axes) {
    return productOf(
        llvm::map_to_vector(axes, [&](int64_t axis) { return shape[axis]; }));
  });
}

} // namespace mil
