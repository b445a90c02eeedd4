//===- Slicing.cpp - Parts and borders of tensors -------------------------===//
//
// ONNX has no update in place, so each one copies its tensor. A state that
// holds all layers' caches would be copied once for each layer. Its rows are
// therefore held apart from the first update of one, and joined at the end.
//
//===----------------------------------------------------------------------===//

#include "lib/onnx/Translator.h"

using namespace mlir;

namespace mil::onnx {

namespace {

/// What a slice takes from one axis, as `Slice` wants it.
struct Cut {
  int64_t axis;
  Wire begin, end;
  int64_t stride = 1;
};

/// The part of `x` that an op names.
struct Part {
  /// Only for the axes that it does not take whole.
  SmallVector<Cut> cuts;
  Extents squeezed;
  /// Its position along the first axis, if it has one that is fixed.
  std::optional<int64_t> row;
};

} // namespace

/// The cut of an axis whose extent or bounds only a run can tell.
static std::optional<Cut> openCut(Site &s, int64_t axis, bool isSqueezed) {
  auto entry = [&](StringRef name, int64_t fallback) {
    return s.has(name) ? s.integers(name)[axis] : fallback;
  };
  Graph &graph = s.graph;
  Wire zero = graph.ints(0), farthest = graph.ints(INT64_MAX);
  bool hasBegin = !entry("begin_mask", 0);
  Cut cut{axis, hasBegin ? s.element("begin", axis) : zero};
  if (isSqueezed || s.has("size")) {
    Wire fromEnd = cut.begin + s.extent("x", axis);
    cut.begin = where(less(cut.begin, 0), fromEnd, cut.begin);
    Wire size = isSqueezed ? graph.ints(1) : s.element("size", axis);
    Wire end = cut.begin + size;
    cut.end = where(less(size, 0), farthest, end);
  } else {
    cut.stride = entry("stride", 1);
    if (!entry("end_mask", 0))
      cut.end = s.element("end", axis);
    else
      cut.end = cut.stride > 0 ? farthest : graph.ints(INT64_MIN);
    if (cut.stride < 0 && !hasBegin) {
      cut.begin = farthest;
    } else if (cut.stride < 0) {
      // Going back from before the start gives nothing, but ONNX would clamp.
      Wire isBefore = less(cut.begin + s.extent("x", axis), 0);
      cut.end = where(isBefore, zero, cut.end);
    }
  }
  if (cut.begin.id == zero.id && cut.end.id == farthest.id && cut.stride == 1)
    return std::nullopt;
  return cut;
}

static Part partOf(Site &s) {
  absl::StatusOr<Slice> known = resolveSlice(s.op);
  Extents squeezes = s.integers("squeeze_mask");
  Part part;
  for (int64_t axis : llvm::seq(s.rank("x"))) {
    bool isSqueezed = !squeezes.empty() && squeezes[axis];
    if (isSqueezed)
      part.squeezed.push_back(axis);
    SliceAxis range =
        known.ok() ? (*known)[axis] : SliceAxis{dynamicExtent, dynamicExtent};
    if (!isKnown(range.begin) || !isKnown(range.size)) {
      if (std::optional<Cut> cut = openCut(s, axis, isSqueezed))
        part.cuts.push_back(*cut);
      continue;
    }
    if (range.size == s.shape("x")[axis] && range.stride == 1)
      continue;
    int64_t end = range.begin + range.size * range.stride;
    part.cuts.push_back({axis, s.graph.ints(range.begin),
                         s.graph.ints(end < 0 ? INT64_MIN : end),
                         range.stride});
    if (axis == 0 && range.size == 1)
      part.row = range.begin;
  }
  return part;
}

static Results slice(Site &s) {
  Part part = partOf(s);
  Wire x = s["x"];
  ArrayRef<Cut> cuts = part.cuts;
  if (Wires rows = s.translator.stateRows.lookup(x.id);
      part.row && !rows.empty()) {
    x = rows[*part.row];
    cuts = cuts.drop_front();
  }
  Wires begins, ends;
  Extents axes, strides;
  for (const Cut &cut : cuts) {
    begins.push_back(cut.begin);
    ends.push_back(cut.end);
    axes.push_back(cut.axis);
    strides.push_back(cut.stride);
  }
  Graph &graph = s.graph;
  if (!cuts.empty())
    x = x.apply("Slice", {graph.concat(begins), graph.concat(ends),
                          graph.ints(axes), graph.ints(strides)});
  return x.squeeze(part.squeezed);
}

/// Scatters `update` by the positions along each axis up to the last cut.
static Wire replacePart(Wire x, Wire update, ArrayRef<Cut> cuts,
                        ArrayRef<Wire> extents) {
  if (cuts.empty())
    return update;
  int64_t depth = cuts.back().axis + 1;
  Wire tuples;
  for (int64_t axis : llvm::seq(depth)) {
    Wire positions = iota(extents[axis]);
    if (const Cut &cut = cuts.front(); cut.axis == axis) {
      positions = positions.slice(0, cut.begin, cut.end, cut.stride);
      cuts = cuts.drop_front();
    }
    Shape along(depth + 1, 1), column(depth);
    along[axis] = -1;
    column[axis] = 1;
    Wire term = positions.reshape(along);
    if (depth > 1)
      term = term * x.graph->ints(column);
    tuples = tuples ? tuples + term : term;
  }
  return x.apply("ScatterND", {tuples, update});
}

static Results sliceUpdate(Site &s) {
  constexpr int64_t mostRows = 256;
  Part part = partOf(s);
  Wire x = s["x"];
  bool isState = s.translator.stateRows.contains(x.id);
  Wires operands = {x, s["update"].unsqueeze(part.squeezed)}, extents;
  // A state is not widened only to be narrowed again.
  if (isState)
    operands[1] = operands[1].to(x.type);
  unify(operands);
  for (int64_t axis : llvm::seq(s.rank("x")))
    extents.push_back(s.extent("x", axis));

  Wires rows;
  Wire result;
  if (int64_t count = part.row ? s.shape("x")[0] : dynamicExtent;
      isState && isKnown(count) && count <= mostRows) {
    rows = s.translator.stateRows[x.id];
    for (int64_t row = std::ssize(rows); row < count; ++row)
      rows.push_back(x.slice(0, s.graph.ints(row), s.graph.ints(row + 1)));
    extents[0] = s.graph.ints(1);
    rows[*part.row] = replacePart(rows[*part.row], operands[1],
                                  ArrayRef(part.cuts).drop_front(), extents);
    result = s.graph.concat(rows);
  } else {
    result = replacePart(operands[0], operands[1], part.cuts, extents);
  }
  if (isState)
    s.translator.stateRows.try_emplace(result.id, rows);
  return result;
}

static Results split(Site &s) {
  Wire x = s["x"];
  unsigned count = s.op->getNumResults();
  std::vector<Setting> settings = {{"axis", s.axis("axis", s.rank("x"))}};
  Wire sizes;
  if (s.has("split_sizes"))
    sizes = s.graph.ints(s.integers("split_sizes"));
  else
    settings.emplace_back("num_outputs", count);
  return s.graph.addUnique("Split", {x, sizes},
                           SmallVector<DType>(count, x.type), settings);
}

static Results pad(Site &s) {
  int64_t rank = s.rank("x"), length = s.shape("pad")[0];
  if (!isKnown(length))
    return s.refuse("the length of pad is open");
  Wires amounts(2 * rank, s.graph.ints(0));
  for (int64_t i : llvm::seq(length))
    amounts[i % 2 * rank + rank - length / 2 + i / 2] = s.element("pad", i);
  Wire x = s.computed("x");
  if (s.text("mode") == "constant" || length == 0)
    return x.pad(amounts, s.number("constant_val"));
  StringRef mode = s.text("mode") == "reflect" ? "reflect" : "edge";
  return x.apply("Pad", s.graph.concat(amounts), {{"mode", mode}});
}

void addSlicing(Table &table) {
  table["pad"] = {pad};
  table["slice_by_index"] = table["slice_by_size"] = {slice};
  table["slice_update"] = {sliceUpdate};
  table["split"] = {split};
}

} // namespace mil::onnx
