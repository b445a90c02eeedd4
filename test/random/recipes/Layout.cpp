//===- Layout.cpp - Ops that move, index and make elements ----------------===//

#include "test/random/recipes/Recipes.h"

namespace mil::random {

/// The arguments of `slice_by_index` and `slice_update`.
static std::vector<Arg> sliceArguments(Graph &g, Value x) {
  Shape begins, ends, strides;
  Flags beginMask, endMask, squeezeMask;
  for (int64_t size : g.shape(x)) {
    bool whole = g.percent(40);
    int64_t first = whole ? 0 : g.below(size),
            last = whole ? size - 1 : g.between(first, size - 1);
    int64_t stride = g.percent(70) ? 1 : g.oneOf({2, 3, -1, -2});
    int64_t end = stride > 0 ? last + 1 : first - 1;
    begins.push_back(g.spelled(stride > 0 ? first : last, size));
    ends.push_back(end == size ? size + g.oneOf({0, 0, 5})
                   : end < 0   ? -size - 1
                               : g.spelled(end, size));
    strides.push_back(stride);
    beginMask.push_back(g.percent(20));
    endMask.push_back(g.percent(20));
    squeezeMask.push_back(g.percent(15));
  }
  return {{"x", x},
          {"begin", begins},
          {"end", ends},
          {"stride", strides},
          g.maybe({"begin_mask", beginMask}),
          g.maybe({"end_mask", endMask}),
          g.maybe({"squeeze_mask", squeezeMask})};
}

Value randomSlice(Graph &g, Value x) {
  if (rankOf(x) == 0)
    return x;
  if (g.percent(65))
    return g.op("slice_by_index", sliceArguments(g, x));
  int64_t axis = g.below(rankOf(x)), size = g.shape(x)[axis],
          begin = g.below(size);
  return g.slice(x, axis, begin, g.between(begin + 1, size));
}

Value randomReshape(Graph &g, Value x) {
  Shape shape = g.shape(x);
  int64_t rank = rankOf(x), axis = g.below(rank);
  switch (rank == 0 ? 0 : g.below(7)) {
  case 0:
    return g.op(
        "expand_dims",
        {{"x", x}, {"axes", Shape{g.spelled(g.between(0, rank), rank + 1)}}});
  case 1:
    axis = llvm::find(shape, 1) - shape.begin();
    // Without axes, the rank would depend on extents that may be unknown.
    return g.op("squeeze", {{"x", x},
                            g.isDynamic || g.flip()
                                ? Arg{"axes", Shape{g.spelled(axis, rank)}}
                                : Arg{"axes", Value()}});
  case 2:
    return g.op("flatten2d", {{"x", x}, {"axis", g.axisOf(x)}});
  case 3:
    if (axis > 0) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    }
    return g.reshape(x, shape);
  case 4:
    g.shuffle(shape);
    return g.reshape(x, shape);
  default:
    int64_t factor = g.divisorOf(shape[axis]);
    shape[axis] /= factor;
    shape.insert(shape.begin() + axis + g.flip(), factor);
    return g.reshape(x, shape);
  }
}

Value randomPad(Graph &g, Value x) {
  Shape amounts = g.several(
      2 * g.between(1, std::min<int64_t>(rankOf(x), g.flip() ? 2 : 5)), 0,
      g.between(0, 2));
  return g.op("pad", {{"x", x},
                      {"pad", amounts},
                      {"mode", g.oneOf({"constant", "constant", "constant",
                                        "reflect", "replicate"})},
                      {"constant_val", g.oneOf({0.0, 0.0, 0.0, 0.5})}});
}

static Value concatenation(Graph &g, Value x) {
  int64_t axis = g.axisOf(x);
  bool interleaves = g.percent(15), stacks = g.percent(20);
  Values parts = {x};
  for (int64_t count = g.between(0, 2); count > 0; --count) {
    Shape shape = g.shape(x);
    if (!interleaves && !stacks && g.flip())
      shape[positiveAxis(axis, rankOf(x))] = g.between(1, 4);
    parts.push_back(g.shaped(shape, g.dtype(x)));
  }
  g.shuffle(parts);
  return stacks ? g.op("stack", {{"values", parts}, {"axis", axis}})
                : g.op("concat", {{"values", parts},
                                  {"axis", axis},
                                  {"interleave", interleaves}});
}

Value rearrangement(Graph &g, Value x) {
  int64_t rank = rankOf(x);
  switch (rank == 0 ? 0 : g.below(13)) {
  case 0:
  case 1:
  case 2:
    return randomReshape(g, x);
  case 3:
  case 4:
    return randomSlice(g, x);
  case 5:
  case 6:
    return concatenation(g, x);
  case 7:
    return randomPad(g, x);
  case 8:
    return g.op("tile",
                {{"x", x}, {"reps", g.several(rank, 1, g.between(1, 2))}});
  case 9:
    return g.op("reverse", {{"x", x}, g.maybe({"axes", g.axesOf(rank)})});
  default:
    return g.transpose(x, g.permutation(rank));
  }
}

/// Cuts a value up and mostly joins it again, though not always as it was.
static void addSplit(Graph &g) {
  Value x = g.anything();
  int64_t rank = rankOf(x), axis = g.below(rank), size = g.shape(x)[axis],
          cut = g.between(1, size - 1);
  Values parts;
  if (g.flip())
    parts = {g.slice(x, axis, 0, cut),
             g.slice(x, axis, cut - g.percent(15), size - g.percent(25))};
  else if (mlir::Operation *split = g.create(
               "split",
               {{"x", x},
                {"axis", g.spelled(axis, rank)},
                g.flip() ? Arg{"split_sizes", Shape{cut, size - cut}}
                         : Arg{"num_splits", size / g.divisorOf(size) % 9}}))
    parts.assign(split->result_begin(), split->result_end());
  if (parts.empty() || g.percent(20))
    return;
  if (g.percent(20))
    g.shuffle(parts);
  if (g.percent(30))
    parts.back() = activation(g, parts.back());
  g.op("concat", {{"values", parts},
                  {"axis", g.percent(85) ? g.spelled(axis, rank) : g.axisOf(x)},
                  {"interleave", g.percent(12)}});
}

static void addSliceUpdate(Graph &g) {
  Value x = g.floats();
  std::vector<Arg> arguments = sliceArguments(g, x);
  Value old = g.op("slice_by_index", arguments);
  arguments.push_back(
      {"update", g.flip() ? activation(g, old) : g.shaped(g.shape(old))});
  g.op("slice_update", arguments);
}

static void addGatherOrScatter(Graph &g) {
  Value x = g.percent(15) ? weight(g, g.extents(2), 1) : g.floats();
  Shape shape = g.shape(x), updates = shape;
  int64_t rank = rankOf(x), axis = g.below(rank), size = shape[axis];
  Arg along = {"axis", g.spelled(axis, rank)};
  Arg mode = {"mode", g.oneOf({"update", "add", "sub", "mul", "max", "min"})};
  updates[axis] = g.between(1, 4);
  int64_t depth = g.between(1, rank),
          least = *std::min_element(shape.begin(), shape.begin() + depth);
  auto places = [&](const Shape &extents) {
    Value indices = g.indices(extents, size);
    // Up to ios16 they may count from the end.
    return g.opset <= Opset::ios16 && g.flip()
               ? g.binary("sub", indices,
                          static_cast<double>(g.between(1, size)))
               : indices;
  };
  switch (g.below(8)) {
  case 7:
    g.op("gather", {{"x", x},
                    {"indices", places({shape[0], g.between(1, 3)})},
                    along,
                    {"batch_dims", 1}});
    break;
  case 0:
    g.op("gather_along_axis", {{"x", x}, {"indices", places(updates)}, along});
    break;
  case 1:
    g.op("gather_nd",
         {{"x", x}, {"indices", g.indices({g.between(1, 3), depth}, least)}});
    break;
  case 2:
    g.op("scatter", {{"data", x},
                     {"indices", places({updates[axis]})},
                     {"updates", g.shaped(updates)},
                     along,
                     mode});
    break;
  case 3:
    g.op("scatter_along_axis", {{"data", x},
                                {"indices", places(updates)},
                                {"updates", g.shaped(updates)},
                                along,
                                mode});
    break;
  case 4:
    updates.assign(shape.begin() + depth - 1, shape.end());
    updates[0] = g.between(1, 3);
    g.op("scatter_nd", {{"data", x},
                        {"indices", g.indices({updates[0], depth}, least)},
                        {"updates", g.shaped(updates)},
                        mode});
    break;
  default:
    g.op("gather",
         {{"x", x}, {"indices", places(g.several(g.below(3), 1, 4))}, along});
  }
}

static void addBlocks(Graph &g) {
  Value x = g.shaped({g.oneOf({1, 4}), g.oneOf({4, 8}), 2 * g.between(1, 3),
                      2 * g.between(1, 9)});
  Value margins = g.constant({2, 2}, DType::Int32, 1, 1);
  switch (g.below(6)) {
  case 0:
    g.op("pixel_shuffle", {{"x", x}, {"upscale_factor", 2}});
    break;
  case 1:
    g.op("pixel_unshuffle",
         {{"x", x}, {"downscale_factor", g.scalar(2, DType::UInt32)}});
    break;
  case 2:
    g.op("space_to_batch", {{"x", x},
                            {"block_shape", Shape{2, g.between(1, 2)}},
                            {"paddings", margins}});
    break;
  case 3:
    g.op("batch_to_space", {{"x", x},
                            {"block_shape", Shape{2, g.between(1, 2)}},
                            {"crops", margins}});
    break;
  default:
    g.op(g.oneOf({"depth_to_space", "space_to_depth"}),
         {{"x", x}, {"block_size", 2}});
  }
}

static void addWindows(Graph &g) {
  Value x = g.floats(2);
  Shape shape = g.shape(x);
  switch (g.below(4)) {
  case 0:
    g.op("sliding_windows", {{"x", x},
                             {"axis", g.axisOf(x)},
                             {"size", g.between(1, 3)},
                             {"stride", g.between(1, 2)}});
    break;
  case 1:
    g.op("band_part",
         {{"x", x}, {"lower", g.between(-1, 2)}, {"upper", g.between(-1, 2)}});
    break;
  case 2:
    g.op("crop", {{"x", x},
                  {"crop_height", g.several(2, 0, 1)},
                  {"crop_width", g.several(2, 0, 1)}});
    break;
  default:
    g.op("reverse_sequence", {{"x", x},
                              {"lengths", g.indices({shape[0]}, shape[1] + 1)},
                              {"seq_axis", 1},
                              {"batch_axis", 0}});
  }
}

/// Arithmetic on shapes, as converters write it for flexible inputs.
static void addShapeArithmetic(Graph &g) {
  Value x = g.floats();
  Value sizes = g.unary("shape", x);
  int64_t axis = g.below(rankOf(x)), size = g.shape(x)[axis];
  auto extent = [&] {
    return g.op("gather", {{"x", sizes}, {"indices", axis}, {"axis", 0}});
  };
  auto join = [&](Value first, int second) {
    return g.op("concat",
                {{"values", Values{first, g.scalar(second, DType::Int32)}},
                 {"axis", 0}});
  };
  switch (g.below(8)) {
  case 7: {
    // The leading extents of `x`, and then the rest of them.
    Value cut = g.scalar(static_cast<double>(axis), DType::Int32),
          zero = g.scalar(0, DType::Int32);
    g.op("reshape_like", {{"x", activation(g, g.reshape(x, {-1}))},
                          {"ref_tensors", Values{x, x}},
                          {"begins", Values{zero, cut}},
                          {"ends", Values{cut, zero}},
                          {"end_masks", Values{g.scalar(0, DType::Bool),
                                               g.scalar(1, DType::Bool)}}});
    break;
  }
  case 0:
    g.binary("add", x, g.op("fill", {{"shape", sizes}, {"value", 0.5}}));
    break;
  case 1:
    g.op("reshape", {{"x", x}, {"shape", join(extent(), -1)}});
    break;
  case 2:
    g.op("reshape",
         {{"x", activation(g, g.reshape(x, {-1}))}, {"shape", sizes}});
    break;
  case 3:
    g.op("range_1d", {{"end", extent()},
                      {"start", g.between(-2, 0)},
                      {"step", g.between(1, 2)}});
    break;
  case 4:
    g.op("slice_by_index", {{"x", g.shaped({size + 2, 3})},
                            {"begin", Shape{1, 0}},
                            {"end", join(g.binary("add", extent(), 1), 2)}});
    break;
  case 5:
    g.op("fill_like", {{"ref_tensor", x}, {"value", -1.5}});
    break;
  default:
    g.op("one_hot", {{"indices", g.indices(g.several(2, 1, 3), size)},
                     {"one_hot_vector_size", extent()},
                     {"axis", g.between(-3, 2)},
                     {"on_value", 2.0},
                     {"off_value", -1.0}});
  }
}

llvm::ArrayRef<Recipe> layoutRecipes() {
  static const Recipe recipes[] = {
      {20, [](Graph &g) { rearrangement(g, g.anything()); }},
      {5, addSplit},
      {3, addSliceUpdate},
      {6, addGatherOrScatter},
      {2, addBlocks},
      {3, addWindows},
      {5, addShapeArithmetic}};
  return recipes;
}

} // namespace mil::random
