//===- Rearrangements.cpp - Ops that move or repeat elements --------------===//

#include "lib/reference/Call.h"
#include "lib/reference/View.h"
#include "lib/support/Limits.h"

namespace mil::reference {

static Results transpose(const Call &call) {
  Tensor x = call.tensor("x");
  Shape order = call.integers("perm");
  for (int64_t &axis : order)
    axis = positiveAxis(axis, x.rank());
  return View(x).permute(order).dense();
}

static Results reverse(const Call &call) {
  View view = call.tensor("x");
  for (int64_t axis : call.axes("axes", view.tensor.rank()))
    view = view.slice(axis, view.shape[axis] - 1, view.shape[axis], -1);
  return view.dense();
}

static Results reverseSequence(const Call &call) {
  Tensor x = call.tensor("x");
  int64_t sequence = call.axis("seq_axis", x.rank());
  int64_t batch = call.axis("batch_axis", x.rank());
  if (sequence == batch)
    return call.error("seq_axis and batch_axis are both {}; expected two axes",
                      batch);
  if (!call.expectSize("lengths", x.shape()[batch]))
    return {};
  Tensor y = x.clone();
  for (int64_t row = 0; int64_t length : call.integers("lengths")) {
    if (length < 0 || length > x.shape()[sequence])
      return call.error("a length is {}; expected 0 to {}", length,
                        x.shape()[sequence]);
    View(y)
        .slice(batch, row, 1)
        .slice(sequence, 0, length)
        .assign(View(x)
                    .slice(batch, row, 1)
                    .slice(sequence, length - 1, length, -1));
    ++row;
  }
  return y;
}

static Results tile(const Call &call) {
  Tensor x = call.tensor("x");
  if (!call.expectSize("reps", x.rank()))
    return {};
  Shape reps = call.integers("reps"), once, repeated, shape;
  for (auto [count, extent] : llvm::zip(reps, x.shape())) {
    llvm::append_values(once, 1, extent);
    llvm::append_values(repeated, count, extent);
  }
  if (llvm::any_of(reps, [](int64_t count) { return count < 1; }))
    return call.error("reps is [{}]; expected positive counts",
                      fmt::join(reps, ", "));
  if (!call.mayAllocate(x.dtype(), repeated))
    return {};
  for (auto [count, extent] : llvm::zip(reps, x.shape()))
    shape.push_back(count * extent);
  return View(x.reshaped(once)).broadcast(repeated).dense().reshaped(shape);
}

static Results slidingWindows(const Call &call) {
  View view = call.tensor("x");
  int64_t axis = call.axis("axis", view.tensor.rank()),
          extent = view.shape[axis];
  int64_t size = call.integer("size"), stride = call.integer("stride");
  if (size > extent)
    return call.error("size is {}; expected at most the axis' extent, {}", size,
                      extent);
  view.shape.insert(view.shape.begin() + axis + 1, size);
  view.strides.insert(view.strides.begin() + axis, view.strides[axis]);
  view = view.slice(axis, 0, (extent - size) / stride + 1, stride);
  return call.mayAllocate(view.tensor.dtype(), view.shape) ? view.dense()
                                                           : Tensor();
}

/// `amounts` has a pair for each of the last axes, none of them negative.
static Tensor padWithConstant(const Call &call, const Tensor &x,
                              const Shape &amounts, const Tensor &value) {
  int64_t first = x.rank() - std::ssize(amounts) / 2;
  Shape shape = x.shape();
  for (auto [i, amount] : llvm::enumerate(amounts))
    shape[first + i / 2] += amount;
  Tensor y = call.allocate(value ? commonType({x, value}) : x.dtype(), shape);
  if (!y)
    return y;
  View inside(y);
  if (value)
    inside.assign(View(value.reshaped({})).broadcast(shape));
  for (int64_t axis = first; axis < x.rank(); ++axis)
    inside = inside.slice(axis, amounts[2 * (axis - first)], x.shape()[axis]);
  inside.assign(x);
  return y;
}

static Results pad(const Call &call) {
  Tensor x = call.tensor("x");
  Shape amounts = call.integers("pad");
  int64_t first = x.rank() - std::ssize(amounts) / 2;
  if (first < 0 || amounts.size() % 2 != 0 ||
      llvm::any_of(amounts, [](int64_t amount) { return amount < 0; }))
    return call.error(
        "pad is [{}]; expected at most {} pairs, with no negative amount",
        fmt::join(amounts, ", "), x.rank());
  llvm::StringRef mode = call.text("mode");
  if (mode == "constant")
    return padWithConstant(call, x, amounts, call.tensor("constant_val"));

  bool reflects = mode == "reflect";
  for (int64_t axis = first; axis < x.rank(); ++axis) {
    int64_t before = amounts[2 * (axis - first)],
            after = amounts[2 * (axis - first) + 1];
    int64_t extent = x.shape()[axis], last = extent - 1;
    if (before + after == 0)
      continue;
    if (extent == 0 || (reflects && std::max(before, after) > last))
      return call.error("axis {}, of extent {}, is too short to {} {} elements",
                        axis, extent, mode, std::max(before, after));
    if (!call.mayAllocate(DType::Int64,
                          withExtent(x.shape(), axis, before + extent + after)))
      return {};
    Shape sources;
    for (int64_t i = -before; i < extent + after; ++i)
      sources.push_back(reflects ? last - std::abs(last - std::abs(i))
                                 : std::clamp<int64_t>(i, 0, last));
    x = take(x, axis, sources);
  }
  return x;
}

/// Splits the axes of `x` into `parts`, reorders those, and merges them again.
static Tensor shuffle(const Call &call, const Tensor &x, const Shape &parts,
                      const Shape &order, const Shape &shape) {
  if (checkedElementCount(parts) != x.size())
    return call.error("shape {} does not divide into whole blocks",
                      spellShape(x.shape()));
  return View(x.reshaped(parts)).permute(order).dense().reshaped(shape);
}

/// Moves channels into blocks of pixels. They differ in whether a channel's
/// place in its block is the outer or the inner part of its index.
template <bool BlockIsOuter>
static Results channelsToSpace(const Call &call) {
  Tensor x = call.tensor("x");
  int64_t size = call.integer(BlockIsOuter ? "block_size" : "upscale_factor");
  int64_t n = x.shape()[0], c = x.shape()[1] / (size * size);
  int64_t h = x.shape()[2], w = x.shape()[3];
  Shape shape{n, c, h * size, w * size};
  if (BlockIsOuter)
    return shuffle(call, x, {n, size, size, c, h, w}, {0, 3, 4, 1, 5, 2},
                   shape);
  return shuffle(call, x, {n, c, size, size, h, w}, {0, 1, 4, 2, 5, 3}, shape);
}

template <bool BlockIsOuter>
static Results spaceToChannels(const Call &call) {
  Tensor x = call.tensor("x");
  int64_t size = call.integer(BlockIsOuter ? "block_size" : "downscale_factor");
  int64_t n = x.shape()[0], c = x.shape()[1];
  int64_t h = x.shape()[2] / size, w = x.shape()[3] / size;
  if (!call.mayAllocate(x.dtype(), {n, c, size, size, h, w}))
    return {};
  return shuffle(call, x, {n, c, h, size, w, size},
                 BlockIsOuter ? Shape{0, 3, 5, 1, 2, 4}
                              : Shape{0, 1, 3, 5, 2, 4},
                 {n, c * size * size, h, w});
}

static Results spaceToBatch(const Call &call) {
  Tensor x =
      padWithConstant(call, call.tensor("x"), call.integers("paddings"), {});
  if (!x)
    return {};
  Shape block = call.integers("block_shape");
  int64_t n = x.shape()[0], c = x.shape()[1];
  int64_t h = x.shape()[2] / block[0], w = x.shape()[3] / block[1];
  if (!call.mayAllocate(x.dtype(), {block[0], block[1], n, c, h, w}))
    return {};
  return shuffle(call, x, {n, c, h, block[0], w, block[1]}, {3, 5, 0, 1, 2, 4},
                 {block[0] * block[1] * n, c, h, w});
}

static Results batchToSpace(const Call &call) {
  Tensor x = call.tensor("x");
  Shape block = call.integers("block_shape"), crops = call.integers("crops");
  int64_t n = x.shape()[0] / (block[0] * block[1]), c = x.shape()[1];
  int64_t h = x.shape()[2], w = x.shape()[3];
  Tensor y = shuffle(call, x, {block[0], block[1], n, c, h, w},
                     {2, 3, 4, 0, 5, 1}, {n, c, h * block[0], w * block[1]});
  if (!y)
    return {};
  int64_t height = y.shape()[2] - crops[0] - crops[1];
  int64_t width = y.shape()[3] - crops[2] - crops[3];
  if (height < 0 || width < 0)
    return call.error("crops {} are larger than the image, {}",
                      spellShape(crops), spellShape(y.shape()));
  return View(y).slice(2, crops[0], height).slice(3, crops[2], width).dense();
}

void addRearrangements(DefinitionTable &table) {
  table["batch_to_space"] = batchToSpace;
  table["depth_to_space"] = channelsToSpace<true>;
  table["pad"] = pad;
  table["pixel_shuffle"] = channelsToSpace<false>;
  table["pixel_unshuffle"] = spaceToChannels<false>;
  table["reverse"] = reverse;
  table["reverse_sequence"] = reverseSequence;
  table["sliding_windows"] = slidingWindows;
  table["space_to_batch"] = spaceToBatch;
  table["space_to_depth"] = spaceToChannels<true>;
  table["tile"] = tile;
  table["transpose"] = transpose;
}

} // namespace mil::reference
