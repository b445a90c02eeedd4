//===- Patterns.cpp - What the passes look for, and near misses -----------===//

#include "test/random/recipes/Recipes.h"

#include <cmath>

namespace mil::random {

double nearly(Graph &g, double number) {
  return g.percent(92) ? number : number * g.oneOf({-1.0, 1.2, 2.0});
}

static void addSpelledActivation(Graph &g) {
  Value x = g.floats();
  auto same = [&] { return g.percent(94) ? x : g.shaped(g.shape(x)); };
  auto times = [&](Value value, double factor) {
    Shape shape(g.percent(85) ? 0 : g.between(1, 5), 1);
    factor = nearly(g, factor);
    return g.percent(25)
               ? g.binary("real_div", value, 1 / factor)
               : g.commuted("mul", value, g.constant(shape, factor, factor));
  };
  if (g.percent(35)) {
    g.commuted("mul", same(),
               g.unary("sigmoid", g.flip() ? x : times(x, 1.702)));
    return;
  }
  Value gate;
  if (g.flip()) {
    gate = g.unary("erf", times(x, M_SQRT1_2));
  } else {
    Value cube = g.flip() ? g.binary("pow", x, nearly(g, 3))
                          : g.commuted("mul", same(), g.binary("mul", x, x));
    gate =
        g.unary("tanh", times(g.commuted("add", same(), times(cube, 0.044715)),
                              std::sqrt(M_2_PI)));
  }
  gate = g.commuted("add", gate, g.scalar(nearly(g, 1)));
  if (g.flip())
    g.commuted("mul", gate, times(same(), 0.5));
  else
    times(g.commuted("mul", gate, same()), 0.5);
}

/// Arithmetic by a constant that varies along at most one axis, or along all.
static Value scaleOrShift(Graph &g, Value x) {
  Shape shape = g.shape(x);
  int64_t rank = rankOf(x),
          kept =
              g.oneOf<int64_t>({-1, -1, 1, rank - 1, rank - 1, g.below(rank)});
  if (g.percent(92))
    for (int64_t axis : llvm::seq(rank))
      shape[axis] = axis == kept ? shape[axis] : 1;
  while (!shape.empty() && shape[0] == 1 && g.percent(70))
    shape.erase(shape.begin());
  if (g.percent(5))
    shape.insert(shape.begin(), 1);
  Value constant = g.percent(80) ? g.constant(shape, 0.25, 1.75)
                                 : g.constant(shape, -1.5, -0.5);
  return g.commuted(g.oneOf({"mul", "mul", "add", "add", "sub", "real_div"}), x,
                    constant);
}

static Value scalesAndShifts(Graph &g, Value x) {
  for (int64_t count = g.below(4); count > 0; --count)
    x = g.percent(75) ? scaleOrShift(g, x)
        : g.flip()    ? rearrangement(g, x)
                      : normalization(g, x);
  return x;
}

static void addSpelledNorm(Graph &g) {
  Value x = g.floats();
  Shape axes = g.flip() ? Shape{-1} : g.axesOf(rankOf(x));
  auto reduce = [&](const char *kind, Value value) {
    return g.op(kind, {{"x", value},
                       {"axes", g.percent(92) ? axes : g.axesOf(rankOf(x))},
                       {"keep_dims", g.percent(94)}});
  };
  if (g.percent(25)) {
    Value powers = g.unary(
        "exp", g.flip() ? x : g.binary("sub", x, reduce("reduce_max", x)));
    Value sum = g.percent(80)
                    ? reduce("reduce_sum", powers)
                    : g.commuted("add", powers, g.scalar(nearly(g, 1)));
    Value result = g.flip() ? g.binary("real_div", powers, sum) : sum;
    if (g.flip())
      g.unary("log", result);
    return;
  }
  Value centred = g.percent(15) ? x
                  : g.percent(90)
                      ? g.binary("sub", x, reduce("reduce_mean", x))
                      : g.binary("sub", reduce("reduce_mean", x), x);
  Value squares = g.flip()   ? g.binary("mul", centred, centred)
                  : g.flip() ? g.unary("square", centred)
                             : g.binary("pow", centred, nearly(g, 2));
  Value variance =
      reduce(g.percent(90) ? "reduce_mean" : "reduce_sum", squares);
  double epsilon = g.oneOf({1e-5, 0.01, 0.25});
  if (g.percent(85))
    variance = g.commuted("add", variance, g.scalar(epsilon));
  Value unit =
      g.flip() ? g.binary("real_div", centred,
                          g.flip() ? g.unary("sqrt", variance)
                                   : g.binary("pow", variance, nearly(g, 0.5)))
               : g.commuted("mul", centred,
                            g.percent(75)
                                ? g.op("rsqrt", {{"x", variance},
                                                 g.maybe({"epsilon", epsilon})})
                                : g.binary("pow", variance, -0.5));
  scalesAndShifts(g, unit);
}

static void addScaledProduct(Graph &g) {
  bool convolves = g.flip();
  Value x = g.floats(convolves ? 3 : 1);
  if (g.percent(30))
    x = scaleOrShift(g, x);
  if (convolves && g.flip())
    x = randomPad(g, x);
  scalesAndShifts(g, convolves ? convolution(g, x) : product(g, x));
}

static void addTransposedRegion(Graph &g) {
  Value x = g.floats(2);
  Shape order = g.permutation(rankOf(x)), inverse(order.size());
  for (auto [index, axis] : llvm::enumerate(order))
    inverse[axis] = static_cast<int64_t>(index);
  x = g.transpose(x, order);
  for (int64_t count = g.below(4); count > 0; --count)
    x = g.oneOf({activation, arithmetic, arithmetic, rearrangement,
                 rearrangement, reduction, normalization, product})(g, x);
  if (rankOf(x) > 1)
    g.transpose(x, rankOf(x) == std::ssize(order) && g.percent(75)
                       ? inverse
                       : g.permutation(rankOf(x)));
}

static void addChainOfViews(Graph &g) {
  Value x =
      g.percent(10) ? weight(g, g.extents(g.between(2, 3)), 1) : g.anything();
  auto step = g.oneOf({randomSlice, randomReshape, rearrangement});
  for (int64_t count = g.between(2, 3); count > 0; --count)
    x = step(g, x);
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

/// A mask for scores of this shape, as flags or as numbers to add.
static Value maskFor(Graph &g, Shape scores, DType type) {
  for (int64_t &size : llvm::drop_end(scores))
    size = g.flip() ? 1 : size;
  scores.erase(scores.begin(), scores.begin() + g.below(scores.size() - 1));
  if (g.percent(40))
    return g.shaped(scores, type);
  Tensor mask(type, scores);
  double hidden = g.oneOf<double>({-INFINITY, -1e4});
  for (int64_t i : llvm::seq(mask.size())) {
    bool visible = i % scores.back() == scores.back() - 1 || g.percent(60);
    mask.setFloat(i, type == DType::Bool ? visible : visible ? 0 : hidden);
  }
  return g.constant(mask);
}

static Value attentionWeights(Graph &g, Value scores, int64_t keyAxis) {
  if (rankOf(scores) < 2)
    return scores;
  if (g.percent(70))
    scores = g.flip() ? g.commuted("mul", scores,
                                   g.scalar(g.oneOf({0.25, 0.35, -0.2})))
                      : g.binary("real_div", scores, 3);
  if (g.percent(40))
    scores =
        g.commuted("add", scores, maskFor(g, g.shape(scores), g.floatType));
  if (g.percent(15))
    scores =
        g.op("select",
             {{"a", scores},
              {"b", g.scalar(g.oneOf<double>({-INFINITY, -INFINITY, -1e4, 0}))},
              {"cond", maskFor(g, g.shape(scores), DType::Bool)}});
  if (g.percent(6))
    scores = scaleOrShift(g, scores);
  return g.op(
      "softmax",
      {{"x", scores}, {"axis", g.percent(92) ? keyAxis : g.axisOf(scores)}});
}

static Value matmulAttention(Graph &g, Value q, Value k, Value v) {
  if (g.percent(25))
    q = g.binary("mul", q, g.oneOf({0.5, 1.25}));
  Shape swap(rankOf(k));
  std::iota(swap.begin(), swap.end(), 0);
  std::reverse(swap.end() - std::min<int64_t>(2, rankOf(k)), swap.end());
  bool byFlag = g.flip();
  Value scores = g.op("matmul", {{"x", q},
                                 {"y", byFlag ? k : g.transpose(k, swap)},
                                 {"transpose_y", byFlag}});
  return g.binary("matmul", attentionWeights(g, scores, -1), v);
}

static void addAttention(Graph &g) {
  int64_t batch = g.oneOf({1, 1, 2}), heads = g.between(1, 4),
          keyHeads = g.percent(70) ? heads : g.divisorOf(heads);
  auto length = [&] {
    return g.percent(75) ? g.between(1, 6) : g.oneOf({16, 19, 35, 50, 66, 130});
  };
  int64_t queries = length(), keys = g.flip() ? queries : length(),
          depth = g.oneOf({1, 2, 3, 4, 4, 8, 16, 20});
  int64_t width = g.percent(75) ? depth : g.between(1, 18);
  auto operand = [&](int64_t count, int64_t rows, int64_t columns) {
    if (g.flip())
      return g.shaped({batch, count, rows, columns});
    Value flat = g.shaped({batch, rows, count * columns});
    if (count * columns <= 32 && g.flip())
      flat = g.op("linear",
                  {{"x", flat},
                   {"weight", weight(g, {count * columns, count * columns},
                                     count * columns)}});
    return g.transpose(g.reshape(flat, {batch, rows, count, columns}),
                       {0, 2, 1, 3});
  };
  int64_t layout = g.below(5);
  if (layout == 0) {
    // Channels first, with an einsum for each head.
    Value q = g.shaped({batch, heads * depth, 1, queries}),
          k = g.shaped({batch, keys, 1, keyHeads * depth}),
          v = g.shaped({batch, keyHeads * width, 1, keys});
    Values parts;
    for (int64_t head : llvm::seq(heads)) {
      int64_t shared =
          g.percent(92) ? head * keyHeads / heads : g.below(keyHeads);
      Value scores =
          g.op("einsum",
               {{"values",
                 Values{g.slice(k, 3, shared * depth, (shared + 1) * depth),
                        g.slice(q, 1, head * depth, (head + 1) * depth)}},
                {"equation", "bkhc,bchq->bkhq"}});
      scores = g.binary("mul", scores, nearly(g, 0.25));
      parts.push_back(
          g.op("einsum",
               {{"values",
                 Values{g.slice(v, 1, shared * width, (shared + 1) * width),
                        g.op("softmax", {{"x", scores}, {"axis", 1}})}},
                {"equation", "bchk,bkhq->bchq"}}));
    }
    if (g.percent(10))
      g.shuffle(parts);
    g.op("concat", {{"values", parts}, {"axis", 1}});
    return;
  }
  bool fused = layout == 1 && g.opset == Opset::ios18;
  if (fused || keyHeads != 1)
    keyHeads = heads;
  Value q = operand(heads, queries, depth), k = operand(keyHeads, keys, depth),
        v = operand(keyHeads, keys, width), result;
  if (fused) {
    result = g.op("scaled_dot_product_attention",
                  {{"query", q},
                   {"key", k},
                   {"value", v},
                   g.maybe({"attn_mask",
                            maskFor(g, {batch, heads, queries, keys},
                                    g.flip() ? DType::Bool : g.floatType)})});
  } else if (layout == 2) {
    // In tiles of heads or of queries.
    int64_t axis = g.between(1, 2), size = axis == 1 ? heads : queries,
            cut = g.between(1, size - 1);
    Values parts;
    for (auto [begin, end] :
         {std::pair<int64_t, int64_t>{0, cut}, {cut, size}}) {
      auto part = [&](Value x) {
        return axis == 1 && keyHeads > 1 ? g.slice(x, 1, begin, end) : x;
      };
      parts.push_back(
          matmulAttention(g, g.slice(q, axis, begin, end), part(k), part(v)));
    }
    result = g.op("concat", {{"values", parts}, {"axis", axis}});
  } else {
    result = matmulAttention(g, q, k, v);
  }
  if (g.flip())
    g.reshape(g.transpose(result, {0, 2, 1, 3}),
              {batch, queries, heads * width});
}

llvm::ArrayRef<Recipe> patternRecipes() {
  static const Recipe recipes[] = {
      {5, addSpelledActivation}, {7, addSpelledNorm},  {12, addScaledProduct},
      {14, addTransposedRegion}, {9, addChainOfViews}, {8, addAttention}};
  return recipes;
}

} // namespace mil::random
