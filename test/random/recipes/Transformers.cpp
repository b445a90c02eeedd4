//===- Transformers.cpp - The layers of today's networks, and near misses -===//

#include "test/random/recipes/Recipes.h"

#include <cmath>

namespace mil::random {

/// An op that was refused may have left a scalar in its place.
static int64_t lastExtent(Graph &g, Value x) {
  return rankOf(x) == 0 ? 1 : g.shape(x).back();
}

static Value project(Graph &g, Value x, int64_t outputs) {
  int64_t inputs = lastExtent(g, x);
  Value bias = g.percent(75) ? g.constant({outputs})
               : g.flip()    ? g.constant({outputs}, 0, 0)
                             : Value();
  return g.op("linear", {{"x", x},
                         {"weight", weight(g, {outputs, inputs}, inputs)},
                         {"bias", bias}});
}

/// An RMS norm or a layer norm along the last axis, with a scale.
static Value scaledNorm(Graph &g, Value x) {
  Shape channels{lastExtent(g, x)};
  if (g.percent(35))
    return g.op("layer_norm", {{"x", x},
                               {"axes", Shape{-1}},
                               {"epsilon", 0.25},
                               g.maybe({"gamma", g.constant(channels)}),
                               g.maybe({"beta", g.constant(channels)})});
  bool sums = g.percent(30);
  Value squares =
      g.op(sums ? "reduce_sum" : "reduce_mean",
           {{"x", g.flip() ? g.binary("mul", x, x) : g.binary("pow", x, 2)},
            {"axes", Shape{g.percent(90) ? -1 : g.axisOf(x)}},
            {"keep_dims", true}});
  if (sums && g.flip())
    squares = g.binary("real_div", squares,
                       nearly(g, static_cast<double>(channels[0])));
  squares = g.commuted("add", squares, g.scalar(0.25));
  Value gamma = g.constant(channels, 0.5, 1.5);
  if (g.percent(30))
    return g.commuted("mul", gamma,
                      g.binary("real_div", x, g.unary("sqrt", squares)));
  Value factor = g.percent(70) ? g.unary("rsqrt", squares)
                               : g.binary("real_div", g.scalar(nearly(g, 1)),
                                          g.unary("sqrt", squares));
  return g.percent(75) ? g.commuted("mul", gamma, g.commuted("mul", x, factor))
                       : g.commuted("mul", x, g.commuted("mul", factor, gamma));
}

static void addNormBeforeProducts(Graph &g) {
  Value x = scaledNorm(g, g.floats(1, 3));
  for (int64_t count = g.between(1, 3); count > 0; --count)
    g.percent(85) ? project(g, x, g.extent()) : activation(g, x);
}

static void addChannelsLastBlock(Graph &g) {
  Value x = g.floats(3, 4);
  bool isPicture = rankOf(x) == 4;
  Value y = g.transpose(x, isPicture ? Shape{0, 2, 3, 1} : Shape{0, 2, 1});
  y = activation(g, project(g, g.flip() ? scaledNorm(g, y) : y, g.extent()));
  y = project(g, y, g.shape(x)[1]);
  g.commuted("add", x,
             g.transpose(y, g.percent(10) ? g.permutation(rankOf(x))
                            : isPicture   ? Shape{0, 3, 1, 2}
                                          : Shape{0, 2, 1}));
}

static void addHardActivation(Graph &g) {
  Value x = g.floats();
  if (g.percent(25)) {
    x = g.op("thresholded_relu", {{"x", x}, {"alpha", nearly(g, -1)}});
    g.commuted("mul", x,
               g.op("sigmoid_hard",
                    {{"x", x}, {"alpha", nearly(g, 0.5)}, {"beta", 0.5}}));
    return;
  }
  Value inner = g.commuted("add", g.flip() ? x : g.binary("mul", x, 3),
                           g.scalar(nearly(g, 3)));
  Value gate =
      g.flip() ? g.unary("relu6", inner)
      : g.flip()
          ? g.op("clip", {{"x", inner}, {"alpha", 0.0}, {"beta", nearly(g, 6)}})
          : g.commuted("minimum", g.unary("relu", inner), g.scalar(6));
  if (g.flip())
    gate = g.commuted("mul", gate, g.percent(80) ? x : g.partner(x));
  g.binary("real_div", gate, nearly(g, 6));
}

/// The last axis of `x` is twice that of the tables.
static Value rotate(Graph &g, Value x, Value cos, Value sin, int64_t spelling) {
  int64_t axis = rankOf(x) - 1, half = lastExtent(g, x) / 2;
  if (half == 0)
    return x;
  auto join = [&](Value a, Value b) {
    return g.op(
        "concat",
        {{"values", Values{a, b}}, {"axis", -1}, {"interleave", g.percent(8)}});
  };
  auto times = [&](Value a, Value b) { return g.commuted("mul", a, b); };
  Value low = g.slice(x, axis, 0, half),
        high = g.slice(x, axis, half, 2 * half);
  if (g.percent(8))
    std::swap(low, high);
  if (spelling == 0)
    return join(g.binary("sub", times(low, cos), times(high, sin)),
                g.commuted("add", times(high, g.percent(92) ? cos : sin),
                           times(low, sin)));
  Value rotated = spelling == 1
                      ? join(g.binary("mul", high, nearly(g, -1)), low)
                      : join(high, g.binary("mul", low, -1));
  return g.commuted("add", times(x, join(cos, cos)),
                    times(rotated, join(sin, sin)));
}

/// Each head of `x`, which is (B, H, S, D), `copies` times; or nearly that.
static Value repeatHeads(Graph &g, Value x, int64_t copies, int64_t spelling) {
  Shape shape = g.shape(x);
  if (copies == 1 || shape.size() != 4)
    return x;
  Shape order, merged{shape[0], shape[1] * copies, -1, shape[3]};
  for (int64_t head : llvm::seq(merged[1]))
    order.push_back(g.percent(95) ? head / copies : g.below(shape[1]));
  Values parts(copies, x);
  switch (spelling) {
  case 0:
    return g.op("gather", {{"x", x}, {"indices", order}, {"axis", 1}});
  case 1:
    return g.op("concat",
                {{"values", parts}, {"axis", 1}, {"interleave", g.flip()}});
  case 2:
    return g.reshape(g.op("stack", {{"values", parts}, {"axis", 2}}), merged);
  case 3:
    parts.clear();
    for (int64_t head : order)
      parts.push_back(g.slice(x, 1, head, head + 1));
    return g.op("concat", {{"values", parts}, {"axis", 1}});
  default:
    x = g.op("expand_dims", {{"x", x}, {"axes", Shape{2}}});
    return g.reshape(
        g.op("tile", {{"x", x}, {"reps", Shape{1, 1, copies, 1, 1}}}), merged);
  }
}

static Value quantized(Graph &g, Value x) {
  Value scale = g.scalar(0.125);
  Value whole = g.op(
      "quantize", {{"input", x}, {"scale", scale}, {"output_dtype", "int8"}});
  return g.op("dequantize", {{"input", whole}, {"scale", scale}});
}

static Value attend(Graph &g, Value q, Value k, Value v, const Shape &rows) {
  if (g.opset == Opset::ios18 && g.flip())
    return g.op("scaled_dot_product_attention",
                {{"query", q},
                 {"key", k},
                 {"value", v},
                 g.maybe({"attn_mask", g.shaped(rows)})});
  Value scores = g.op("matmul", {{"x", q}, {"y", k}, {"transpose_y", true}});
  if (g.percent(75))
    scores = g.binary("mul", scores, 1 / std::sqrt(lastExtent(g, q)));
  if (g.percent(40)) {
    Value fill = g.scalar(g.oneOf({-1e4, -1e4, -6e4, -3.0}));
    bool attends = g.flip();
    scores = g.op("select", {{"a", attends ? scores : fill},
                             {"b", attends ? fill : scores},
                             {"cond", g.shaped(rows, DType::Bool)}});
  }
  if (g.percent(30))
    scores = g.commuted("add", scores, g.shaped(rows));
  if (g.percent(10))
    scores = quantized(g, scores);
  Value weights =
      g.op("softmax", {{"x", scores}, {"axis", g.percent(92) ? -1 : -2}});
  return g.binary("matmul", g.percent(94) ? weights : activation(g, weights),
                  v);
}

static void addDecoderLayer(Graph &g) {
  int64_t batch = g.oneOf({1, 1, 2}), length = g.between(1, 5),
          keyHeads = g.between(1, 2), group = g.between(1, 3),
          depth = g.oneOf({2, 4}), width = g.between(2, 8);
  Value x = g.shaped({batch, length, width});
  if (g.flip())
    x = scaledNorm(g, x);
  auto heads = [&](int64_t count) {
    return g.transpose(
        g.reshape(project(g, x, count * depth), {batch, -1, count, depth}),
        {0, 2, 1, 3});
  };
  Value q = heads(keyHeads * group), k = heads(keyHeads),
        v = g.percent(92) ? heads(keyHeads) : k;
  if (g.percent(40)) {
    Value cos = g.shaped({length, depth / 2}),
          sin = g.shaped({length, depth / 2});
    int64_t spelling = g.below(3);
    q = rotate(g, q, cos, sin, spelling);
    k = rotate(g, k, cos, sin, spelling);
  }
  int64_t spelling = g.below(5);
  k = repeatHeads(g, k, group, spelling);
  v = repeatHeads(g, v, group, g.percent(90) ? spelling : g.below(5));
  Value y = attend(g, q, k, v, {g.flip() ? 1 : length, length});
  project(g,
          g.reshape(g.transpose(y, {0, 2, 1, 3}),
                    {batch, -1, keyHeads * group * depth}),
          width);
}

llvm::ArrayRef<Recipe> transformerRecipes() {
  static const Recipe recipes[] = {{4, addNormBeforeProducts},
                                   {3, addChannelsLastBlock},
                                   {3, addHardActivation},
                                   {8, addDecoderLayer}};
  return recipes;
}

} // namespace mil::random
