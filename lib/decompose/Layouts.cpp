//===- Layouts.cpp - Ops that rearrange or make elements ------------------===//
//
// No value here has more than five axes, which is all that Core ML allows.
//
//===----------------------------------------------------------------------===//

#include "lib/decompose/Speller.h"

using namespace mlir;

namespace mil::spelling {

/// Removes (before, after) pairs from the last two axes.
static Term trim(Speller &s, Term x, ArrayRef<int64_t> cuts) {
  int64_t rank = rankOf(x);
  Extents begin(rank), end(rank);
  SmallVector<bool> toTheEnd(rank, true);
  for (int64_t i : {0, 1}) {
    begin[rank - 2 + i] = cuts[2 * i];
    end[rank - 2 + i] = -cuts[2 * i + 1];
    toTheEnd[rank - 2 + i] = cuts[2 * i + 1] == 0;
  }
  return s.make<SliceByIndexOp>({{"x", x},
                                 {"begin", s.builder.integers(begin)},
                                 {"end", s.builder.integers(end)},
                                 {"end_mask", s.builder.booleans(toTheEnd)}});
}

static Results crop(Speller &s) {
  Extents cuts = s.integers("crop_height");
  cuts.append(s.integers("crop_width"));
  return trim(s, s["x"], cuts);
}

static Results reshapeLike(Speller &s) {
  SmallVector<Operand> shape;
  for (auto [reference, begin, end, toTheEnd] :
       llvm::zip(s.values("ref_tensors"), s.values("begins"), s.values("ends"),
                 s.values("end_masks"))) {
    SliceAxis axes = resolvePythonSlice(
        rankOf(reference), matchInt(begin),
        matchBool(toTheEnd) == true ? std::nullopt : matchInt(end), 1);
    for (int64_t axis : llvm::seq(axes.begin, axes.begin + axes.size))
      shape.push_back(s.extent(s.term(reference), axis));
  }
  return s.reshape(s["x"], shape);
}

static Results interleave(Speller &s) {
  SmallVector<Value> parts = s.values("values");
  Term first = s.term(parts.front());
  if (!s.flag("interleave") || rankOf(first) == 0)
    return {};
  int64_t axis = s.axis("axis", rankOf(first));
  SmallVector<Operand> shape = s.extents(first);
  Term inner = s.index(1);
  for (const Operand &extent : llvm::drop_begin(shape, axis + 1))
    inner = inner * extent;
  for (Value &part : parts)
    part = s.reshape(s.term(part), {-1, inner});
  shape[axis] = shape[axis] * static_cast<double>(parts.size());
  return s.reshape(s.term(s.builder.concat(parts, 1)), shape);
}

static Results slidingWindows(Speller &s) {
  Term x = s["x"];
  int64_t axis = s.axis("axis", rankOf(x));
  double size = s.number("size"), stride = s.number("stride");
  Term starts = s.range((s.extent(x, axis) - size) / stride + 1) * stride;
  Term positions = s.expand(starts, 1) + s.range(size);
  // `gather` takes no booleans.
  return s.gather(elementTypeOf(x).isInteger(1) ? s.toInt(x) : x, positions,
                  axis);
}

static Results pixelUnshuffle(Speller &s) {
  Term x = s["x"], height = s.extent(x, 2), width = s.extent(x, 3);
  double size = s.number("downscale_factor");
  Term planes = s.reshape(x, {-1, 1, height, width});
  Term blocks =
      s.make<SpaceToDepthOp>({{"x", planes}, {"block_size", s.index(size)}});
  Term rows = height / size, columns = width / size;
  return s.reshape(
      blocks, {s.extent(x, 0), s.extent(x, 1) * (size * size), rows, columns});
}

static std::pair<double, double> blockOf(Speller &s) {
  Extents block = s.integers("block_shape");
  return {block[0], block[1]};
}

static Results spaceToBatch(Speller &s) {
  auto [p, q] = blockOf(s);
  Term x = s.make<PadOp>(
      {{"x", s["x"]}, {"pad", s.builder.integers(s.integers("paddings"))}});
  Term rows = s.extent(x, 2) / p, columns = s.extent(x, 3) / q;
  Term blocks =
      s.transpose(s.reshape(x, {-1, rows, p, columns, q}), {2, 4, 0, 1, 3});
  return s.reshape(blocks,
                   {s.extent(x, 0) * (p * q), s.extent(x, 1), rows, columns});
}

static Results batchToSpace(Speller &s) {
  auto [p, q] = blockOf(s);
  Term x = s["x"], rows = s.extent(x, 2), columns = s.extent(x, 3);
  Term blocks =
      s.transpose(s.reshape(x, {p, q, -1, rows, columns}), {2, 3, 0, 4, 1});
  Term whole = s.reshape(blocks, {s.extent(x, 0) / (p * q), s.extent(x, 1),
                                  rows * p, columns * q});
  return trim(s, whole, s.integers("crops"));
}

/// A scalar parameter, in the type of the result.
static Term scalar(Speller &s, StringRef name) {
  return s.typed(s.number(name), elementTypeOf(s.result()));
}

static Results oneHot(Speller &s) {
  int64_t rank = rankOf(s.result()), axis = s.axis("axis", rank);
  Term size = s["one_hot_vector_size"];
  if (rankOf(size) != 0)
    size = s.apply<SqueezeOp>(size);
  Term indices = s.expand(s["indices"], axis);
  Term isOn = s.make<EqualOp>(
      {{"x", indices}, {"y", s.along(s.range(size), axis, rank)}});
  Term off = s.make<FillOp>(
      {{"shape", s.apply<ShapeOp>(isOn)}, {"value", scalar(s, "off_value")}});
  return select(isOn, scalar(s, "on_value"), off);
}

void addLayouts(Table &table) {
  table["batch_to_space"] = batchToSpace;
  table["concat"] = interleave;
  table["crop"] = crop;
  table["fill_like"] = [](Speller &s) -> Results {
    Term shape = s.apply<ShapeOp>(s["ref_tensor"]);
    return s.make<FillOp>({{"shape", shape}, {"value", scalar(s, "value")}});
  };
  table["one_hot"] = oneHot;
  table["pixel_unshuffle"] = pixelUnshuffle;
  table["reshape_like"] = reshapeLike;
  table["sliding_windows"] = slidingWindows;
  table["space_to_batch"] = spaceToBatch;
}

} // namespace mil::spelling
