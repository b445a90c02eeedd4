//===- Arithmetic.cpp - Element-wise ops, reductions and ranking ----------===//

#include "test/random/recipes/Recipes.h"

namespace mil::random {

static Value positive(Graph &g, Value x) {
  return g.binary("add", g.unary("abs", x),
                  g.dtype(x) == DType::Int32 ? 1 : 0.5);
}

Value activation(Graph &g, Value x) {
  double alpha = g.real(0.1, 1.2), beta = g.real(1.2, 2);
  switch (g.below(12)) {
  case 0:
    return g.op(g.oneOf({"elu", "leaky_relu", "thresholded_relu", "threshold"}),
                {{"x", x}, {"alpha", alpha}});
  case 1:
    return g.op(g.oneOf({"clamped_relu", "linear_activation", "scaled_tanh",
                         "sigmoid_hard", "clip"}),
                {{"x", x}, {"alpha", alpha}, {"beta", beta}});
  case 2:
    return g.op("gelu",
                {{"x", x},
                 g.maybe({"mode", g.oneOf({"EXACT", "TANH_APPROXIMATION",
                                           "SIGMOID_APPROXIMATION"})})});
  case 3:
    return g.op(g.oneOf({"log", "rsqrt", "inverse"}),
                {{"x", positive(g, x)}, g.maybe({"epsilon", alpha})});
  case 4:
    return g.unary(g.oneOf({"acos", "asin", "atanh", "tan"}),
                   g.binary("mul", g.unary("tanh", x), 0.75));
  case 5:
    return g.unary("sqrt", positive(g, x));
  default:
    return g.unary(
        g.oneOf({"relu", "relu6", "sigmoid", "silu", "softplus", "softsign",
                 "abs", "atan", "cos", "cosh", "erf", "exp", "exp2", "sin",
                 "sinh", "square", "tanh", "identity"}),
        x);
  }
}

Value arithmetic(Graph &g, Value x) {
  switch (g.below(10)) {
  case 0:
    return g.binary("real_div", x, positive(g, g.partner(x)));
  case 1:
    return g.flip() ? g.binary("pow", x, g.oneOf({0.0, 1.0, 2.0, 3.0}))
                    : g.binary("pow", positive(g, x),
                               g.oneOf({0.5, -0.5, -1.0, 1.7}));
  case 2: {
    // No-ops, unless they broadcast or have their operands the other way round.
    Shape shape = g.percent(70) ? Shape() : g.shape(g.partner(x));
    double neutral = g.oneOf({0.0, 1.0});
    return g.commuted(g.oneOf({"add", "sub", "mul", "real_div"}), x,
                      g.constant(shape, g.dtype(x), neutral, neutral));
  }
  case 3:
    return g.op("select",
                {{"a", x},
                 {"b", g.partner(x)},
                 {"cond", g.shaped(g.shape(g.partner(x)), DType::Bool)}});
  default:
    return g.commuted(
        g.oneOf({"add", "add", "sub", "mul", "mul", "maximum", "minimum"}), x,
        g.partner(x));
  }
}

Value reduction(Graph &g, Value x) {
  if (rankOf(x) == 0)
    return x;
  if (g.percent(12))
    return g.op("cumsum", {{"x", x},
                           {"axis", g.axisOf(x)},
                           g.maybe({"exclusive", true}),
                           g.maybe({"reverse", true})});
  llvm::StringRef kind =
      g.oneOf({"reduce_l1_norm", "reduce_l2_norm", "reduce_log_sum",
               "reduce_log_sum_exp", "reduce_max", "reduce_mean", "reduce_min",
               "reduce_prod", "reduce_sum", "reduce_sum_square"});
  if (!isFloat(g.dtype(x)))
    kind = g.oneOf({"reduce_max", "reduce_min", "reduce_sum"});
  Arg axes = {"axes", g.axesOf(rankOf(x))};
  return g.op(kind, {{"x", kind == "reduce_log_sum" ? positive(g, x) : x},
                     g.percent(80) ? axes : g.maybe(axes),
                     g.maybe({"keep_dims", true})});
}

static Value comparison(Graph &g, Value x) {
  return g.binary(g.oneOf({"equal", "not_equal", "less", "less_equal",
                           "greater", "greater_equal"}),
                  x, g.partner(x));
}

static void addLogic(Graph &g) {
  Value x = g.exactFloats();
  Value flag = comparison(g, x);
  if (g.flip())
    flag = g.binary(g.oneOf({"logical_and", "logical_or", "logical_xor"}), flag,
                    comparison(g, x));
  if (g.percent(30))
    flag = g.unary("logical_not", flag);
  if (g.flip())
    g.op("select", {{"a", g.partner(x)}, {"b", g.partner(x)}, {"cond", flag}});
  else if (g.percent(20))
    g.unary("non_zero", flag);
}

static void addRounding(Graph &g) {
  Value x = g.flip()
                ? g.exactFloats()
                : g.input(g.extents(g.between(1, 3)), DType::Int32, -20, 20);
  if (g.flip())
    g.binary(g.oneOf({"floor_div", "mod"}), x, g.oneOf({2.0, 4.0, -2.0}));
  else
    g.unary(g.oneOf({"ceil", "floor", "round", "sign"}), x);
}

static void addCasts(Graph &g) {
  Value x = g.flip() ? g.anything() : g.exactFloats();
  for (int64_t count = g.between(1, 3); count > 0; --count)
    x = g.op("cast",
             {{"x", x},
              {"dtype", g.oneOf({"fp16", "fp32", "fp32", "int32", "bool",
                                 "int8", "uint8", "int16", "uint16"})}});
  if (g.percent(70))
    g.op("cast", {{"x", x}, {"dtype", nameOf(g.floatType).data()}});
}

static void addRanking(Graph &g) {
  Value x = g.exactFloats();
  int64_t axis = g.axisOf(x), size = g.shape(x)[positiveAxis(axis, rankOf(x))];
  if (g.flip())
    g.op(g.oneOf({"reduce_argmax", "reduce_argmin"}),
         {{"x", x}, {"axis", axis}, g.maybe({"keep_dims", true})});
  else if (g.flip())
    g.op("topk", {{"x", x},
                  {"k", g.between(1, size)},
                  {"axis", axis},
                  g.maybe({"ascending", true})});
  else
    g.op("argsort", {{"x", x}, {"axis", axis}, g.maybe({"ascending", true})});
}

static void addQuantization(Graph &g) {
  Value x = g.exactFloats();
  int64_t axis = g.axisOf(x);
  bool perChannel = g.flip();
  Shape shape =
      perChannel ? Shape{g.shape(x)[positiveAxis(axis, rankOf(x))]} : Shape();
  DType type = g.oneOf({DType::Int8, DType::UInt8});
  Value scale = g.constant(shape, 0.03125, 0.03125);
  Arg zero = g.maybe({"zero_point", g.constant(shape, type, 0, 100)});
  Arg along = perChannel ? Arg{"axis", axis} : Arg{"axis", Value()};
  x = g.op("quantize", {{"input", x},
                        {"scale", scale},
                        zero,
                        along,
                        {"output_dtype", nameOf(type).data()}});
  g.op("dequantize",
       {{"input", x}, {"scale", g.constant(shape, 0.01, 0.04)}, zero, along});
}

static void addDraw(Graph &g) {
  Arg shape = {"shape", g.extents(g.between(1, 3))},
      seed = g.maybe({"seed", g.below(3)});
  switch (g.below(4)) {
  case 0:
    g.op("random_normal", {shape, seed, {"mean", 0.75}, {"stddev", 0.5}});
    break;
  case 1:
    g.op("random_uniform", {shape, seed, {"low", -1.0}, {"high", 2.0}});
    break;
  case 2:
    g.op("random_bernoulli",
         {shape, seed, {"prob", g.oneOf({0.0, 0.375, 1.0})}});
    break;
  default:
    g.op("random_categorical",
         {{"x", g.input(g.extents(g.between(1, 2)), g.floatType, 0.125, 2)},
          seed,
          {"mode", g.oneOf({"logits", "probs"})},
          {"size", g.between(1, 4)}});
  }
}

static void addSuppression(Graph &g) {
  int64_t images = g.between(1, 2), count = g.between(1, 9);
  auto table = [&](int64_t fields) {
    return g.input(g.opset >= Opset::ios17 ? Shape{images, fields, count}
                                           : Shape{images, count, fields},
                   g.floatType, 0.5, 2);
  };
  g.op("non_maximum_suppression", {{"boxes", table(4)},
                                   {"scores", table(g.between(1, 3))},
                                   {"iou_threshold", g.oneOf({0.1171, 0.3713})},
                                   {"score_threshold", 1.0},
                                   {"max_boxes", g.between(1, 6)},
                                   {"per_class_suppression", g.flip()}});
}

static void addClassifier(Graph &g) {
  if (g.depth > 0)
    return;
  std::vector<Tensor> classes(g.between(1, 5));
  DType type = g.oneOf({DType::String, DType::Int64});
  for (auto [index, label] : llvm::enumerate(classes)) {
    label = Tensor(type, {});
    if (type == DType::String)
      label.as<std::string>()[0] = fmt::format("class \"{}\"", index);
    else
      label.setInt(0, 7 - static_cast<int64_t>(index));
  }
  g.create("classify",
           {{"probabilities", g.input({1, std::ssize(classes)}, DType::Fp32)},
            {"classes", g.constantList(classes)}});
}

llvm::ArrayRef<Recipe> arithmeticRecipes() {
  static const Recipe recipes[] = {
      {10, [](Graph &g) { activation(g, g.floats(g.percent(90))); }},
      {12, [](Graph &g) { arithmetic(g, g.floats(g.percent(90))); }},
      {2,
       [](Graph &g) {
         Value x = g.anything();
         g.binary(g.oneOf({"add", "sub", "mul", "maximum"}), x, g.partner(x));
       }},
      {7, [](Graph &g) { reduction(g, g.anything()); }},
      {3, addLogic},
      {2, addRounding},
      {4, addCasts},
      {3, addRanking},
      {1, addQuantization},
      {2, addDraw},
      {1, addSuppression},
      {1, addClassifier}};
  return recipes;
}

} // namespace mil::random
