//===- Join.cpp - Putting views side by side ------------------------------===//

#include "passes/transforms/views/Join.h"

#include "passes/transforms/views/Materialize.h"
#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {

/// One digit that covers views which follow each other in a flat source.
static std::optional<Digits> fitRun(ArrayRef<View> flat, int64_t axis) {
  const View *longest = llvm::max_element(
      flat, [&](auto &a, auto &b) { return a.extent(axis) < b.extent(axis); });
  if (longest->axes[axis].size() != 1)
    return std::nullopt;
  Digit run = longest->axes[axis].front();
  int64_t count = 0;
  for (const View &view : flat) {
    run.size = view.extent(axis);
    if ((run.size != 1 && view.axes[axis] != Digits{run}) ||
        view.offsets.back() != flat[0].offsets.back() + count * run.stride)
      return std::nullopt;
    count += run.size;
  }
  run.size = count;
  return Digits{run};
}

/// Digits that visit the same positions of a flat source as the views in turn.
/// Eight heads that read two key heads, at 0 0 0 0 1 1 1 1, give two digits.
static std::optional<Digits> fitPositions(ArrayRef<View> flat, int64_t axis) {
  constexpr int64_t mostPositions = 1 << 16;
  std::vector<int64_t> positions;
  for (const View &view : flat) {
    if (std::ssize(positions) + view.extent(axis) > mostPositions)
      return std::nullopt;
    for (int64_t index : llvm::seq(view.extent(axis))) {
      int64_t &position = positions.emplace_back(view.offsets.back());
      for (const Digit &digit : llvm::reverse(view.axes[axis])) {
        position += index % digit.size * digit.stride;
        index /= digit.size;
      }
    }
  }
  int64_t flatAxis = std::ssize(flat[0].offsets) - 1;
  Digits digits;
  while (positions.size() > 1) {
    int64_t stride = positions[1] - positions[0], size = 2;
    while (size < std::ssize(positions) &&
           positions[size] == positions[size - 1] + stride)
      ++size;
    if (stride < 0 || std::ssize(positions) % size != 0)
      return std::nullopt;
    std::vector<int64_t> starts;
    for (int64_t index : llvm::seq<int64_t>(std::ssize(positions)))
      if (index % size == 0)
        starts.push_back(positions[index]);
      else if (positions[index] != positions[index - 1] + stride)
        return std::nullopt;
    digits.insert(digits.begin(),
                  stride ? Digit{flatAxis, size, stride} : Digit::repeat(size));
    positions = std::move(starts);
  }
  return digits;
}

/// Joins views of one source.
static std::optional<View> joinInPlace(ArrayRef<View> views, int64_t axis) {
  // The flat source has the dynamic axes, and then one for all static ones.
  ArrayRef<int64_t> shape = views[0].sourceShape();
  Extents flatShape(llvm::count(shape, dynamicExtent), dynamicExtent);
  flatShape.push_back(productOf(llvm::filter_to_vector(shape, isKnown)));
  std::vector<View> flat;
  for (const View &view : views) {
    std::optional<View> next = view.reshapedSource(shape, flatShape);
    if (!next)
      return std::nullopt;
    flat.push_back(std::move(*next));
    for (int64_t other : llvm::seq(view.rank()))
      if (other != axis && flat.back().axes[other] != flat[0].axes[other])
        return std::nullopt;
  }
  std::optional<Digits> digits = fitRun(flat, axis);
  if (!digits && !(digits = fitPositions(flat, axis)))
    return std::nullopt;
  flat[0].axes[axis] = *digits;
  std::optional<View> result = flat[0].reshapedSource(flatShape, shape);
  return result && isBox(*result) ? result : std::nullopt;
}

static bool shareSource(const View &a, View b) {
  b.offsets = a.offsets;
  b.axes = a.axes;
  return a == b;
}

/// Tries the nearest common source first: a ragged tile of a reshaped axis can
/// be followed less far than its neighbours.
static std::optional<View> joinAtCommonSource(ArrayRef<View> views,
                                              int64_t axis) {
  auto traces = llvm::map_to_vector(views, [](const View &view) {
    return trace(view, /*throughScale=*/true);
  });
  for (const View &candidate : traces[0]) {
    std::vector<View> common;
    for (ArrayRef<View> steps : traces) {
      const View *found = llvm::find_if(steps, [&](const View &step) {
        return shareSource(candidate, step);
      });
      if (found == steps.end())
        break;
      common.push_back(*found);
    }
    if (common.size() == views.size())
      if (std::optional<View> joined = joinInPlace(common, axis))
        return joined;
  }
  return std::nullopt;
}

/// The dynamic extents of different values need not be equal.
static bool haveEqualExtent(ArrayRef<View> views, int64_t axis) {
  if (isKnown(views[0].extent(axis)))
    return true;
  ExtentAnalysis *extents = views[0].extents;
  AffineExpr first =
      extents ? views[0].symbolicExtent(*extents, axis) : nullptr;
  return first && llvm::all_of(views, [&](const View &view) {
           return view.symbolicExtent(*extents, axis) == first;
         });
}

static std::optional<View> concatenate(ArrayRef<View> given, int64_t axis) {
  View result;
  result.extents = given[0].extents;
  std::vector<View> views;
  llvm::append_range(views, llvm::map_range(given, pastScaling));
  if (llvm::all_of(views, [&](auto &v) { return v.scale == views[0].scale; }))
    result.scale = views[0].scale;
  else
    views = given;

  // Axes along which every part is broadcast stay out of the copy.
  auto parts = std::make_shared<Concatenation>();
  Groups stored;
  for (int64_t other : llvm::seq(views[0].rank())) {
    int64_t extent = views[0].extent(other);
    if (other == axis) {
      parts->axis = std::ssize(stored);
      for (const View &view : llvm::drop_begin(views))
        extent += view.extent(axis);
    } else if (llvm::all_of(views, [&](const View &view) {
                 return view.isBroadcast(other);
               })) {
      result.axes.push_back({Digit::repeat(extent)});
      continue;
    } else if (!haveEqualExtent(views, other)) {
      return std::nullopt;
    }
    result.axes.push_back({Digit{std::ssize(stored), extent, 1}});
    parts->shape.push_back(extent);
    stored.push_back({other});
  }
  if (std::ssize(stored) > largestRank)
    return std::nullopt;
  for (const View &view : views) {
    parts->views.push_back(view.grouped(stored));
    parts->views.back().scale /= result.scale;
  }
  result.offsets.resize(stored.size());
  result.parts = std::move(parts);
  return result;
}

std::optional<View> join(ArrayRef<View> views, int64_t axis, bool mayCopy) {
  if (views.size() == 1)
    return views[0];
  for (const View &view : views) {
    if (view.rank() != views[0].rank() || !isKnown(view.extent(axis)) ||
        view.elementType() != views[0].elementType())
      return std::nullopt;
    for (int64_t other : llvm::seq(view.rank()))
      if (other != axis && view.extent(other) != views[0].extent(other))
        return std::nullopt;
  }
  std::optional<View> joined = joinAtCommonSource(views, axis);
  return joined || !mayCopy ? joined : concatenate(views, axis);
}

} // namespace mil
