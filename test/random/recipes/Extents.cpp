//===- Extents.cpp - Shape arithmetic, as converters write it -------------===//

#include "test/random/recipes/Recipes.h"

using namespace mlir;

namespace mil::random {

static Value integer(Graph &g, int64_t number) {
  return g.scalar(static_cast<double>(number), DType::Int32);
}

static Value cast(Graph &g, Value x, const char *type) {
  return g.op("cast", {{"x", x}, {"dtype", type}});
}

static Value vectorOf(Graph &g, const Values &scalars) {
  return g.op("concat", {{"values", scalars}, {"axis", int64_t{0}}});
}

/// An extent as a scalar, often by way of a narrower type.
static Value measure(Graph &g, Value x, int64_t axis) {
  Value shape = g.unary("shape", x);
  if (shape == x)
    return integer(g, g.shape(x)[axis]);
  if (g.percent(60))
    shape = cast(g, shape, g.oneOf({"uint16", "int16", "int8", "fp16"}));
  Value extent =
      g.percent(80)
          ? g.op("gather",
                 {{"x", shape}, {"indices", axis}, {"axis", int64_t{0}}})
          : g.op("slice_by_index", {{"x", shape},
                                    {"begin", Shape{axis}},
                                    {"end", Shape{0}},
                                    {"squeeze_mask", Flags{true}}});
  if (rankOf(extent) != 0)
    return integer(g, g.shape(x)[axis]);
  return cast(g, extent, "int32");
}

/// A little arithmetic, of which some gives back its operand.
static Value disguise(Graph &g, Value extent) {
  auto step = static_cast<double>(g.between(1, 3));
  switch (g.below(8)) {
  case 0:
    return g.binary("sub", g.binary("add", extent, step), step);
  case 1:
    return g.binary("floor_div", g.binary("mul", extent, step), step);
  case 2:
    return g.binary("mul", g.binary("floor_div", extent, step), step);
  case 3:
    return g.binary(g.oneOf({"sub", "add", "floor_div", "real_div", "mod"}),
                    extent, step);
  case 4:
    return g.binary(g.oneOf({"minimum", "maximum"}), extent, 2 * step);
  default:
    return extent;
  }
}

/// A value with a flexible axis, from any recipe if there is one.
static Value flexible(Graph &g, int64_t leastRank = 1) {
  Value found = g.find([&](Value x) {
    return Graph::dtype(x) == g.floatType && rankOf(x) >= leastRank &&
           !tensorTypeOf(x).hasStaticShape() &&
           elementCount(g.shape(x)) <= 2000;
  });
  if (found && g.percent(80))
    return found;
  Shape shape = g.several(g.between(leastRank, 4), 1, 5);
  Flags axes(shape.size());
  axes[g.below(shape.size())] = axes[g.below(shape.size())] = true;
  return g.flexibleInput(shape, axes);
}

/// `x.expand(target)`, where -1 keeps an extent.
static Value expand(Graph &g, Value x, const Values &target) {
  Value wanted = vectorOf(g, target), shape = g.unary("shape", x);
  Value full = g.op(
      "select",
      {{"cond", g.binary("equal", wanted, -1)}, {"a", shape}, {"b", wanted}});
  return g.op("tile", {{"x", x}, {"reps", g.binary("real_div", full, shape)}});
}

static Value reshapeTo(Graph &g, Value x, const Values &target) {
  return g.op("reshape", {{"x", x}, {"shape", vectorOf(g, target)}});
}

/// Makes outputs of what the analysis claims of the ops of any recipe.
static void addComparison(Graph &g) {
  Value x = flexible(g), y = x;
  for (int64_t steps = g.between(1, 2); steps > 0; --steps) {
    if (rankOf(y) >= 3 && g.percent(40))
      y = convolution(g, y);
    else if (rankOf(y) >= 1)
      y = g.oneOf({rearrangement, randomSlice, randomPad, arithmetic, reduction,
                   product})(g, y);
  }
  if (rankOf(y) == 0)
    return;
  g.unary("shape", y);
  Value a = disguise(g, measure(g, x, g.below(rankOf(x))));
  Value b = disguise(g, measure(g, y, g.below(rankOf(y))));
  g.binary(g.oneOf({"sub", "equal", "less", "greater_equal", "minimum",
                    "floor_div", "mul"}),
           a, g.percent(70) ? b : integer(g, g.between(0, 6)));
  if (g.percent(30))
    g.unary("shape",
            g.op("range_1d", {{"start", a},
                              {"end", b},
                              {"step", g.oneOf<int64_t>({1, 2, -1})}}));
}

/// Heads of a flexible batch and length, which a near miss swaps.
static void addHeads(Graph &g) {
  int64_t heads = g.between(1, 3), depth = g.between(2, 4);
  Value x = g.flexibleInput({g.between(1, 3), g.between(2, 5), heads * depth},
                            {g.percent(80), true, false});
  Value y = g.flip() ? activation(g, x) : x;
  if (g.shape(y) != g.shape(x))
    return;
  auto leading = [&](Value of) {
    Values extents{measure(g, of, 0), measure(g, of, 1)};
    if (g.percent(12))
      std::swap(extents[0], extents[1]);
    return extents;
  };
  Values target = leading(y);
  target.insert(target.end(),
                {integer(g, g.flip() ? heads : -1), integer(g, depth)});
  if (g.percent(30))
    y = g.op("reshape", {{"x", y}, {"shape", Shape{-1, heads * depth}}});
  y = g.transpose(reshapeTo(g, y, target), {0, 2, 1, 3});
  if (g.flip()) {
    Value scores = g.op("matmul", {{"x", y}, {"y", y}, {"transpose_y", true}});
    y = g.binary("matmul", g.unary("softmax", g.binary("mul", scores, 0.25)),
                 y);
  } else {
    y = activation(g, y);
  }
  target = leading(x);
  target.push_back(integer(g, g.flip() ? heads * depth : -1));
  reshapeTo(g, g.transpose(y, {0, 2, 1, 3}), target);
}

/// An `expand` or a `fill` to another value's shape, and a user of both.
static void addExpansion(Graph &g) {
  Value x = flexible(g);
  Shape small = g.shape(x);
  Flags axes;
  Values target, whole;
  for (auto [axis, extent] : llvm::enumerate(small)) {
    bool grows = g.flip();
    whole.push_back(measure(g, x, axis));
    target.push_back(grows || g.flip() ? whole.back() : integer(g, -1));
    axes.push_back(g.percent(grows ? 10 : 60));
    extent = grows ? 1 : extent;
  }
  Value large = g.percent(75)
                    ? expand(g, g.flexibleInput(small, axes), target)
                    : g.op("fill", {{"shape", vectorOf(g, whole)},
                                    {"value", g.oneOf({0.0, 1.0, 0.5})}});
  Value other = g.percent(70) ? x : g.partner(x);
  if (g.percent(80))
    g.commuted(g.oneOf({"add", "mul", "maximum"}), large, other);
  else
    g.op("select", {{"cond", g.flip() ? g.scalar(g.flip(), DType::Bool)
                                      : g.binary("greater", g.partner(x), 0.0)},
                    {"a", large},
                    {"b", other}});
}

static Value sliceBetween(Graph &g, Value x, int64_t axis, Value begin,
                          Value end) {
  if (axis >= rankOf(x))
    return x;
  Values begins, ends;
  Flags whole(rankOf(x), true);
  for (int64_t other : llvm::seq(rankOf(x))) {
    begins.push_back(other == axis ? begin : integer(g, 0));
    ends.push_back(other == axis ? end : integer(g, 0));
  }
  whole[axis] = false;
  return g.op("slice_by_index", {{"x", x},
                                 {"begin", vectorOf(g, begins)},
                                 {"end", vectorOf(g, ends)},
                                 {"end_mask", whole}});
}

static void addComputedSlices(Graph &g) {
  Value x = flexible(g);
  int64_t axis = g.below(rankOf(x));
  Value length = measure(g, x, axis);
  auto bound = [&] {
    return g.percent(70) ? disguise(g, length) : integer(g, g.between(-3, 8));
  };
  Value first = g.percent(70) ? integer(g, 0) : bound(), middle = bound();
  Value head = sliceBetween(g, x, axis, first, middle);
  if (g.flip()) {
    Value tail = sliceBetween(g, x, axis, g.percent(80) ? middle : bound(),
                              g.flip() ? length : bound());
    g.op("concat", {{"values", Values{head, tail}}, {"axis", axis}});
  } else if (g.flip()) {
    sliceBetween(g, head, g.below(rankOf(x)), integer(g, g.between(0, 1)),
                 bound());
  } else {
    randomSlice(g, head);
  }
}

/// A decoder's layer, which takes its place in the cache from its mask.
static void addCachedAttention(Graph &g) {
  if (g.opset < Opset::ios18 || g.depth > 0)
    return;
  int64_t count = g.between(1, 3), total = count + g.between(0, 3);
  int64_t context = total + g.between(0, 5), layer = g.below(2);
  int64_t groups = g.between(1, 2), repeats = g.between(1, 3), depth = 4;
  const Flags rows{false, false, true, false};
  Value query = g.flexibleInput({1, groups * repeats, count, depth}, rows);
  Value fresh = g.flexibleInput({1, groups, count, depth}, rows);
  Value mask =
      g.flexibleInput({1, 1, count, total}, {false, false, true, true});
  Value state = g.state({2, 1, groups, context, depth});

  Value past = g.binary("sub", measure(g, mask, 3), measure(g, query, 2));
  Value end = g.binary("add", past, measure(g, fresh, 2));
  Value zero = integer(g, 0);
  const Flags picksLayer{true, false, false, false, false};
  Value updated =
      g.op("slice_update",
           {{"x", g.op("read_state", {{"input", state}})},
            {"update", fresh},
            {"begin", vectorOf(g, {integer(g, layer), zero, zero, past, zero})},
            {"end", vectorOf(g, {zero, zero, zero, end, zero})},
            {"end_mask", Flags{false, true, true, false, true}},
            {"squeeze_mask", picksLayer}});
  g.create("write_state", {{"input", state}, {"data", updated}});
  Value keys = g.op("slice_by_index",
                    {{"x", g.op("read_state", {{"input", state}})},
                     {"begin", Shape{layer, 0, 0, 0, 0}},
                     {"end", Shape{layer + 1, 1, groups, 0, depth}},
                     {"end_mask", Flags{false, true, true, true, true}},
                     {"squeeze_mask", picksLayer}});
  keys = sliceBetween(g, keys, 2, zero, g.percent(85) ? end : disguise(g, end));
  Value length = measure(g, keys, 2);
  keys = expand(g, g.op("expand_dims", {{"x", keys}, {"axes", Shape{2}}}),
                {integer(g, 1), integer(g, groups), integer(g, repeats), length,
                 integer(g, depth)});
  keys = g.op("reshape",
              {{"x", keys}, {"shape", Shape{1, groups * repeats, -1, depth}}});
  Value scores = g.op(
      "matmul",
      {{"x", g.binary("mul", query, 0.5)}, {"y", keys}, {"transpose_y", true}});
  scores = g.binary("add", scores, sliceBetween(g, mask, 3, zero, length));
  Value mixed = g.binary("matmul", g.unary("softmax", scores), keys);
  product(g, reshapeTo(g, g.transpose(mixed, {0, 2, 1, 3}),
                       {integer(g, 1), measure(g, query, 2), integer(g, -1)}));
}

llvm::ArrayRef<Recipe> extentRecipes() {
  static const Recipe recipes[] = {{10, addComparison},
                                   {5, addHeads},
                                   {5, addExpansion},
                                   {6, addComputedSlices},
                                   {3, addCachedAttention}};
  return recipes;
}

} // namespace mil::random
