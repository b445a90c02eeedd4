//===- InputShapes.cpp - The shapes that a subgraph's inputs take ---------===//

#include "passes/transforms/partition/InputShapes.h"

#include "dialect/FlexibleTypes.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "passes/numerics/Probe.h"
#include "passes/transforms/FixShapes.h"

using namespace mlir;

namespace mil {

static std::vector<ExtentRange> rangesOf(ExtentAnalysis &extents, Value value) {
  std::vector<ExtentRange> ranges;
  for (AffineExpr extent : extents.extentsOf(value)) {
    Interval range = extents.rangeOf(extent);
    int64_t lower = std::clamp<int64_t>(range.lower, 0, INT32_MAX);
    // That an extent was computed in int32 is no bound to allocate by.
    constexpr int64_t largestBound = INT32_MAX / 2;
    bool isOpen = range.upper >= largestBound && range.upper != lower;
    ranges.push_back({lower, isOpen ? -1 : std::max(range.upper, lower)});
  }
  return ranges;
}

bool isBounded(ExtentAnalysis &extents, Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return !type || type.hasStaticShape() ||
         llvm::all_of(rangesOf(extents, value),
                      [](ExtentRange range) { return range.upper >= 0; });
}

/// The shapes of `values` when the function's inputs have `shapes`. An extent
/// that depends on more than those is dynamic.
static FailureOr<std::vector<Shape>> shapesAt(func::FuncOp source,
                                              ArrayRef<Value> values,
                                              const InputShapes &shapes) {
  Probe probe(source, values);
  if (failed(setInputShapes(probe.function(), shapes)))
    return failure();
  ExtentAnalysis extents(probe.function(), {.learnsFromChecks = false});
  std::vector<Shape> found;
  for (Value value : probe.function().front().getTerminator()->getOperands()) {
    Shape &shape = found.emplace_back();
    for (ExtentRange range : rangesOf(extents, value))
      shape.push_back(range.lower == range.upper ? range.lower
                                                 : ShapedType::kDynamic);
  }
  return found;
}

/// For each value, its shape at each combination of the enumerated inputs.
/// Empty unless those decide them all.
static FailureOr<std::vector<std::vector<Shape>>>
enumerateShapes(func::FuncOp source, ArrayRef<Value> values,
                const FlexibleShapes &listed) {
  size_t count = 0;
  for (const auto &[name, shapes] : listed) {
    if (shapes.enumerated.empty())
      return std::vector<std::vector<Shape>>();
    count = std::max(count, shapes.enumerated.size());
  }
  std::vector<std::vector<Shape>> lists(count ? values.size() : 0);
  for (size_t index : llvm::seq(count)) {
    InputShapes combination;
    for (const auto &[name, shapes] : listed)
      combination[name] =
          shapes.enumerated[std::min(index, shapes.enumerated.size() - 1)];
    FailureOr<std::vector<Shape>> found = shapesAt(source, values, combination);
    if (failed(found))
      return failure();
    for (auto [shape, list] : llvm::zip(*found, lists)) {
      if (ShapedType::isDynamicShape(shape))
        return std::vector<std::vector<Shape>>();
      list.push_back(shape);
    }
  }
  return lists;
}

/// `usual` may have dynamic extents, or ones at which the model does not run.
static Shapes withinRanges(Shape usual, std::vector<ExtentRange> ranges) {
  for (auto [extent, range] : llvm::zip(usual, ranges))
    extent = std::clamp(ShapedType::isDynamic(extent) ? 1 : extent, range.lower,
                        range.upper < 0 ? INT32_MAX : range.upper);
  return {.usual = std::move(usual), .ranges = std::move(ranges)};
}

FailureOr<FlexibleShapes> inferFlexibleShapes(func::FuncOp source,
                                              ArrayRef<NamedValue> inputs) {
  SmallVector<NamedValue> dynamic =
      llvm::filter_to_vector(inputs, [](const NamedValue &input) {
        return isFlexible(input.value.getType());
      });
  FlexibleShapes listed = getFlexibleShapes(source), inferred;
  if (dynamic.empty())
    return inferred;
  SmallVector<Value> values = llvm::map_to_vector(
      dynamic, [](const NamedValue &input) { return input.value; });
  InputShapes defaults;
  for (const auto &[name, shapes] : listed)
    defaults[name] = shapes.usual;
  FailureOr<std::vector<Shape>> usual = shapesAt(source, values, defaults);
  FailureOr<std::vector<std::vector<Shape>>> lists =
      enumerateShapes(source, values, listed);
  if (failed(usual) || failed(lists))
    return failure();
  if (lists->size() > 1 && opsetOf(source) < Opset::ios18) {
    emitWarning(sourceLoc(source.getLoc())) << fmt::format(
        "'{}' and '{}' get ranges in place of enumerated shapes, since only "
        "one input may have those before ios18; --mil-raise-opset keeps them",
        dynamic[0].name, dynamic[1].name);
    lists->clear();
  }

  ExtentAnalysis extents(source);
  for (auto [index, input] : llvm::enumerate(dynamic)) {
    auto own = isa<BlockArgument>(input.value) ? listed.find(input.name)
                                               : listed.end();
    if (!lists->empty())
      inferred[input.name] = {(*usual)[index], (*lists)[index]};
    else if (own != listed.end() && !own->second.ranges.empty())
      inferred[input.name] = own->second;
    else if (!listed.empty() || isBounded(extents, input.value))
      inferred[input.name] =
          withinRanges((*usual)[index], rangesOf(extents, input.value));
  }
  return inferred;
}

} // namespace mil
