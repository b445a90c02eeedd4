//===- Weights.cpp - Dense and compressed weights -------------------------===//

#include "test/random/recipes/Recipes.h"

#include <cmath>

namespace mil::random {

/// How many palettes or scales there are along each axis.
static Shape blocksOf(Graph &g, Shape shape) {
  for (int64_t &size : shape)
    size = g.flip() ? 1 : g.flip() ? size : g.divisorOf(size);
  return shape;
}

static Value packedShape(Graph &g, const Shape &shape) {
  return g.constant(
      Tensor::fromInts(DType::UInt32, {std::ssize(shape)}, shape));
}

static Value packed(Graph &g, const Tensor &tensor) {
  return g.constant(
      Tensor::view(DType::UInt8, {tensor.byteSize()}, tensor.bytes(), nullptr)
          .clone());
}

static mlir::Operation *palettized(Graph &g, Shape shape, double bound) {
  DType type = g.oneOf({DType::UInt1, DType::UInt2, DType::UInt3, DType::UInt4,
                        DType::UInt4, DType::UInt6, DType::UInt8});
  int entries = 1 << bitWidth(type);
  if (g.opset < Opset::ios18)
    return g.create(
        "constexpr_lut_to_dense",
        {{"indices", packed(g, g.tensor(shape, type, 0, entries - 1))},
         {"lut", g.constant({entries}, -bound, bound)},
         {"shape", packedShape(g, shape)}});
  int64_t axis = g.below(shape.size()),
          width = shape[axis] % 2 == 0 && g.percent(25) ? 2 : 1;
  shape[axis] /= width;
  Shape palettes = blocksOf(g, shape);
  if (elementCount(palettes) * entries > 4096)
    palettes.assign(shape.size(), 1);
  palettes.insert(palettes.end(), {entries, width});
  Value lut = g.constant(palettes, -bound, bound);
  if (g.percent(20))
    lut = g.op("constexpr_blockwise_shift_scale",
               {{"data", g.constant(palettes, DType::Int8, -127, 127)},
                {"scale", g.constant(Shape(palettes.size(), 1), bound / 200,
                                     bound / 100)}});
  return g.create(
      "constexpr_lut_to_dense",
      {{"indices", g.constant(shape, type, 0, entries - 1)},
       {"lut", lut},
       width > 1 ? Arg{"vector_axis", axis} : Arg{"vector_axis", Value()}});
}

static mlir::Operation *quantized(Graph &g, const Shape &shape, double bound) {
  bool inBlocks = g.opset == Opset::ios18 && g.percent(75);
  DType type = inBlocks && g.flip() ? g.oneOf({DType::Int4, DType::UInt4})
                                    : g.oneOf({DType::Int8, DType::UInt8});
  double span = 1 << bitWidth(type),
         low = isSignedInteger(type) ? -span / 2 : 0;
  int64_t axis = g.below(shape.size());
  Shape blocks = inBlocks   ? blocksOf(g, shape)
                 : g.flip() ? Shape{shape[axis]}
                            : Shape();
  Value data = g.constant(shape, type, low, low + span - 1),
        scale = g.constant(blocks, bound / span, 2 * bound / span);
  Value zero = g.constant(blocks, type, low + span / 4, low + span / 2);
  if (inBlocks)
    return g.create(
        "constexpr_blockwise_shift_scale",
        {{"data", data}, {"scale", scale}, g.maybe({"offset", zero})});
  return g.create("constexpr_affine_dequantize", {{"quantized_data", data},
                                                  {"zero_point", zero},
                                                  {"scale", scale},
                                                  {"axis", axis}});
}

static mlir::Operation *sparse(Graph &g, const Shape &shape, double bound) {
  Tensor bits = g.tensor(shape, DType::UInt1, 0, 1);
  bits.setInt(0, 1);
  Shape kept = {llvm::count(bits.toInts(), 1)};
  if (g.opset < Opset::ios18)
    return g.create("constexpr_sparse_to_dense",
                    {{"nonzero_data", g.constant(kept, -bound, bound)},
                     {"mask", packed(g, bits)},
                     {"shape", packedShape(g, shape)}});
  Value mask = g.constant(bits);
  Shape palette(shape.size(), 1);
  palette.insert(palette.end(), {4, 1});
  mlir::Operation *inner = nullptr;
  if (g.percent(30))
    inner = g.create(
        "constexpr_lut_to_sparse",
        {{"indices_mask", mask},
         {"indices_nonzero_data", g.constant(kept, DType::UInt2, 0, 3)},
         {"lut", g.constant(palette, -bound, bound)}});
  else if (g.flip())
    inner = g.create(
        "constexpr_sparse_blockwise_shift_scale",
        {{"data_mask", mask},
         {"nonzero_data", g.constant(kept, DType::Int8, -127, 127)},
         {"scale", g.constant(blocksOf(g, shape), bound / 200, bound / 100)}});
  return g.create("constexpr_sparse_to_dense",
                  {{"nonzero_data", inner ? inner->getResult(1)
                                          : g.constant(kept, -bound, bound)},
                   {"mask", inner ? inner->getResult(0) : mask}});
}

Value weight(Graph &g, const Shape &shape, int64_t fanIn) {
  for (Value old : g.weights)
    if (g.shape(old) == shape && g.percent(70))
      return old;
  double bound = 1.5 / std::sqrt(fanIn);
  mlir::Operation *op = nullptr;
  if (g.floatType == DType::Fp32 && g.percent(4))
    op =
        g.create("constexpr_cast",
                 {{"source_val", g.constant(shape, DType::Fp16, -bound, bound)},
                  {"output_dtype", "fp32"}});
  else if (g.opset >= Opset::ios16 && g.flip())
    op = g.percent(45)   ? palettized(g, shape, bound)
         : g.percent(75) ? quantized(g, shape, bound)
                         : sparse(g, shape, bound);
  return g.weights.emplace_back(op ? op->getResult(0)
                                   : g.constant(shape, -bound, bound));
}

} // namespace mil::random
