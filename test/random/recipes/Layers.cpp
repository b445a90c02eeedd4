//===- Layers.cpp - Products, windows, norms and recurrent layers ---------===//

#include "test/random/recipes/Recipes.h"

namespace mil::random {

Value product(Graph &g, Value x) {
  Shape shape = g.shape(x);
  int64_t rank = rankOf(x),
          columns = g.percent(25) ? g.between(16, 80) : g.extent();
  if (rank == 0 || shape.back() > 300)
    return x;
  if (g.percent(45))
    return g.op("linear",
                {{"x", x},
                 {"weight", weight(g, {columns, shape.back()}, shape.back())},
                 g.maybe({"bias", g.constant({columns})})});
  // The flag of `x` is named for the left side, and swapped if it goes right.
  bool flipsX = rank > 1 && g.percent(25), flipsY = g.flip(),
       goesRight = rank > 1 && g.percent(25);
  int64_t depth = shape[rank - 1 - flipsX];
  Shape other = flipsY ? Shape{columns, depth} : Shape{depth, columns};
  if (rank > 2 && g.flip())
    for (int64_t axis = rank - 3; axis >= g.between(0, 1); --axis)
      other.insert(other.begin(), g.percent(25) ? 1 : shape[axis]);
  if (!flipsY && !goesRight && g.percent(10))
    other = {depth};
  if (elementCount(other) > 12000)
    return x;
  Value y = g.flip() ? weight(g, other, depth) : g.shaped(other);
  if (goesRight)
    return g.op("matmul", {{"y", x},
                           {"x", y},
                           {"transpose_y", !flipsX},
                           {"transpose_x", !flipsY}});
  return g.op(
      "matmul",
      {{"x", x}, {"y", y}, {"transpose_x", flipsX}, {"transpose_y", flipsY}});
}

static std::vector<Arg> windowArguments(Graph &g, Value x) {
  int64_t spatial = rankOf(x) - 2;
  const char *padding =
      g.oneOf({"valid", "same", "custom", "custom",
               g.opset > Opset::ios15 ? "same_lower" : "same"});
  return {
      {"x", x},
      {"strides", g.several(spatial, 1, g.between(1, 3))},
      {"pad_type", padding},
      {"pad", g.several(2 * spatial, 0, llvm::StringRef(padding) == "custom")}};
}

Value convolution(Graph &g, Value x) {
  Shape shape = g.shape(x);
  if (shape.size() < 3 || shape[1] > 130)
    return x;
  bool transposed = g.percent(25);
  int64_t groups = g.percent(60) ? 1 : g.divisorOf(shape[1]),
          each = groups > 4 ? g.between(1, 2) : g.extent() % 40 + 1;
  Shape kernel = g.several(shape.size() - 2, 1, g.oneOf({1, 3, 3}));
  int64_t fanIn = elementCount(kernel) * shape[1] / groups;
  if (elementCount(shape) * elementCount(kernel) * each > 300000)
    return x;
  kernel.insert(kernel.begin(), {transposed ? shape[1] : groups * each,
                                 transposed ? each : shape[1] / groups});
  std::vector<Arg> arguments = windowArguments(g, x);
  arguments.insert(
      arguments.end(),
      {{"weight", g.percent(92) ? weight(g, kernel, fanIn)
                                : g.input(kernel, g.floatType, -0.4, 0.4)},
       g.maybe({"bias", g.constant({groups * each})}),
       {"groups", groups},
       g.maybe({"dilations", g.several(shape.size() - 2, 1, 2)})});
  return g.op(transposed ? "conv_transpose" : "conv", arguments);
}

Value normalization(Graph &g, Value x) {
  Shape shape = g.shape(x);
  if (shape.empty())
    return x;
  Shape channels = {shape[shape.size() > 1]};
  auto affine = [&](const char *name, const Shape &extents) {
    return g.maybe({name, g.constant(extents, -1.5, 1.5)});
  };
  switch (g.below(shape.size() < 3 ? 4 : 10)) {
  case 0:
  case 1:
    return g.op("softmax", {{"x", x}, g.maybe({"axis", g.axisOf(x)})});
  case 2:
  case 3: {
    Shape axes = g.flip() ? Shape{-1} : g.axesOf(rankOf(x)), extents;
    llvm::sort(axes, [&](int64_t a, int64_t b) {
      return positiveAxis(a, rankOf(x)) < positiveAxis(b, rankOf(x));
    });
    for (int64_t axis : axes)
      extents.push_back(shape[positiveAxis(axis, rankOf(x))]);
    return g.op("layer_norm", {{"x", x},
                               {"axes", axes},
                               affine("gamma", extents),
                               affine("beta", extents),
                               {"epsilon", g.oneOf({1e-5, 0.1})}});
  }
  case 4:
    return g.op("instance_norm", {{"x", x},
                                  affine("gamma", channels),
                                  affine("beta", channels),
                                  g.maybe({"epsilon", 0.1})});
  case 5:
    return g.flip()
               ? g.unary("l2_norm", x)
               : g.op("local_response_norm",
                      {{"x", x}, {"size", g.between(1, 4)}, {"alpha", 0.3}});
  case 6:
    return g.flip()
               ? g.op("prelu", {{"x", x}, {"alpha", g.constant(channels)}})
               : g.op("softplus_parametric", {{"x", x},
                                              {"alpha", g.constant(channels)},
                                              {"beta", g.constant(channels)}});
  default:
    return g.op("batch_norm", {{"x", x},
                               {"mean", g.constant(channels)},
                               {"variance", g.constant(channels, 0.5, 2)},
                               affine("gamma", channels),
                               affine("beta", channels),
                               g.maybe({"epsilon", 0.1})});
  }
}

static void addQuantizedConvolution(Graph &g) {
  Value x = g.floats(3, 4);
  Shape kernel = g.several(rankOf(x), 1, 3);
  kernel[1] = g.shape(x)[1];
  Shape channels = g.flip() ? Shape{kernel[0]} : Shape();
  std::vector<Arg> arguments = windowArguments(g, x);
  arguments.insert(arguments.end(),
                   {{"weight", g.constant(kernel, DType::UInt8, 0, 255)},
                    {"quantization_type", "linear"},
                    {"quant_scale", g.constant(channels, 0.002, 0.004)},
                    {"quant_bias", g.constant(channels, -0.5, -0.25)}});
  g.op("conv_quantized", arguments);
}

static void addWarp(Graph &g) {
  Value x = g.floats(4, 4);
  g.op("affine",
       {{"x", x},
        {"transform_matrix",
         g.input({g.flip() ? 1 : g.shape(x)[0], 6}, g.floatType, -0.9, 0.9)},
        {"output_height", g.between(1, 4)},
        {"output_width", g.between(1, 4)},
        {"sampling_mode", "bilinear"},
        {"padding_mode", "constant"},
        {"padding_value", 0.0},
        {"coordinates_mode", "normalized_minus_one_to_one"},
        {"align_corners", true}});
}

static void addPool(Graph &g) {
  Value x = g.floats(3);
  llvm::StringRef kind = g.oneOf({"avg_pool", "max_pool", "l2_pool"});
  std::vector<Arg> arguments = windowArguments(g, x);
  arguments.insert(arguments.end(),
                   {{"kernel_sizes", g.several(rankOf(x) - 2, 2, 3)},
                    {"ceil_mode", g.percent(25)}});
  if (kind == "avg_pool")
    arguments.push_back({"exclude_padding_from_average", g.flip()});
  g.op(kind, arguments);
}

static void addEinsum(Graph &g) {
  Value x = g.floats(3, 4);
  Shape other = g.shape(x);
  other.end()[-3] = std::exchange(other.back(), g.between(1, 6));
  if (elementCount(other) < 5000)
    g.op("einsum", {{"values", Values{x, g.shaped(other)}},
                    {"equation",
                     other.size() == 4 ? "nchw,nwhu->nchu" : "chw,whr->chr"}});
}

static void addResize(Graph &g) {
  Value x = g.floats(3, 4);
  Arg height = {"target_size_height", g.between(1, 7)},
      width = {"target_size_width", g.between(1, 19)};
  Arg taller = {"scale_factor_height", g.between(1, 3)},
      wider = {"scale_factor_width", g.between(1, 2)};
  // Raising the opset of `crop_resize` needs boxes of a static width.
  switch (g.below(g.isDynamic && g.opset < Opset::ios17 ? 6 : 7)) {
  case 5:
    g.op("resize",
         {{"x", x},
          {"shape", g.several(2, 0, 9)},
          {"resized_dims", g.scalar(2, DType::UInt32)},
          {"interpolation_mode", g.oneOf({"LINEAR", "NEAREST_NEIGHBOR"})}});
    break;
  case 6:
    g.op("crop_resize",
         {{"x", x},
          {"boxes", g.input({2, 4}, g.floatType, 0.05, 0.85)},
          {"box_indices", g.indices({2}, g.shape(x)[0])},
          {"roi", g.input({2, 1, 4, 1, 1}, g.floatType, 0.05, 0.85)},
          {"normalized_coordinates", true},
          {"target_height", g.between(1, 4)},
          {"target_width", g.between(1, 4)}});
    break;
  case 0:
    g.op("resize_bilinear",
         {{"x", x},
          height,
          width,
          {"sampling_mode",
           g.oneOf({"DEFAULT", "STRICT_ALIGN_CORNERS", "ALIGN_CORNERS",
                    "OFFSET_CORNERS", "UNALIGN_CORNERS"})}});
    break;
  case 1:
    g.op("resize_nearest_neighbor", {{"x", x}, height, width});
    break;
  case 2:
    g.op("upsample_bilinear",
         {{"x", x}, taller, wider, {"align_corners", g.flip()}});
    break;
  case 3:
    g.op("upsample_nearest_neighbor", {{"x", x}, taller, wider});
    break;
  default:
    g.op("resample",
         {{"x", x},
          {"coordinates", g.input({g.shape(x)[0], 2, g.between(1, 5), 2},
                                  g.floatType, -1.2, 1.2)},
          {"sampling_mode", "bilinear"},
          {"padding_mode", g.oneOf({"constant", "border", "reflection"})},
          {"padding_value", 0.5},
          {"coordinates_mode", "normalized_minus_one_to_one"},
          {"align_corners", g.flip()}});
  }
}

static void addRecurrent(Graph &g) {
  Value x = g.shaped({g.between(1, 4), g.between(1, 3), g.extent()});
  Shape shape = g.shape(x);
  int64_t gates = g.oneOf({1, 3, 4}), hidden = g.oneOf({1, 3, 4, 17}),
          rows = gates * hidden;
  bool bothWays = gates == 4 && g.percent(30);
  Shape state = {shape[1], bothWays ? 2 * hidden : hidden};
  std::vector<Arg> arguments = {
      {"x", x},
      {"initial_h", g.shaped(state)},
      {"weight_ih", weight(g, {rows, shape[2]}, shape[2])},
      {"weight_hh", weight(g, {rows, hidden}, hidden)},
      g.maybe({"bias", g.constant({rows})}),
      {"output_sequence", g.flip()},
      {"direction",
       bothWays ? "bidirectional" : g.oneOf({"forward", "reverse"})}};
  if (gates == 4)
    arguments.insert(arguments.end(),
                     {{"initial_c", g.shaped(state)},
                      g.maybe({"peephole", g.constant({3 * hidden})})});
  if (bothWays)
    arguments.insert(arguments.end(),
                     {{"weight_ih_back", weight(g, {rows, shape[2]}, shape[2])},
                      {"weight_hh_back", weight(g, {rows, hidden}, hidden)}});
  g.op(gates == 1 ? "rnn" : gates == 3 ? "gru" : "lstm", arguments);
}

/// Extents that fill the product kernels' tiles and leave a remainder.
static void addLargeProduct(Graph &g) {
  int64_t rows = g.oneOf({1, 1, 2, 5, 13, 17, 35, 67}),
          depth = g.oneOf({16, 32, 33, 64, 70, 128});
  if (g.percent(10))
    std::tie(rows, depth) = std::pair{g.between(100, 600), g.between(8, 40)};
  else if (g.percent(10))
    std::tie(rows, depth) =
        std::pair{g.between(1, 9), g.oneOf({129, 256, 300, 2100})};
  Value x = g.shaped(g.flip() ? Shape{rows, depth}
                              : Shape{g.between(1, 2), rows, depth});
  if (depth <= 300)
    x = product(g, x);
  else
    x = g.op("linear", {{"x", x}, {"weight", weight(g, {19, depth}, depth)}});
  if (g.flip())
    g.oneOf({activation, arithmetic, rearrangement})(g, x);
}

llvm::ArrayRef<Recipe> layerRecipes() {
  static const Recipe recipes[] = {
      {8, [](Graph &g) { product(g, g.floats()); }},
      {6, [](Graph &g) { convolution(g, g.floats(3)); }},
      {7, [](Graph &g) { normalization(g, g.floats()); }},
      {3, addLargeProduct},
      {1, addQuantizedConvolution},
      {1, addWarp},
      {3, addPool},
      {2, addEinsum},
      {3, addResize},
      {2, addRecurrent}};
  return recipes;
}

} // namespace mil::random
