//===- Compression.cpp - Compressed weights and quantization --------------===//

#include "lib/reference/Arithmetic.h"
#include "lib/reference/View.h"

#include <bit>

using namespace mlir;

namespace mil::reference {

/// Cuts `shape` into a grid of `groups` equal blocks, and calls
/// `visit(first, count, group)` for each run of consecutive elements of a
/// block.
static void forEachRun(const Shape &shape, const Shape &groups,
                       function_ref<void(int64_t, int64_t, int64_t)> visit) {
  int64_t size = elementCount(shape), last = std::ssize(shape) - 1;
  while (last >= 0 && groups[last] == 1)
    --last;
  if (size == 0)
    return;
  if (last < 0)
    return visit(0, size, 0);

  int64_t length = volume(shape, last) / groups[last];
  for (int64_t first = 0, row = 0; first < size; ++row) {
    int64_t base = 0, stride = groups[last];
    for (int64_t axis = last - 1, rest = row; axis >= 0; --axis) {
      base += rest % shape[axis] / (shape[axis] / groups[axis]) * stride;
      stride *= groups[axis];
      rest /= shape[axis];
    }
    for (int64_t group = 0; group < groups[last]; ++group, first += length)
      visit(first, length, base + group);
  }
}

/// Element `index` of a stream of `bits`-wide numbers, lowest bit first.
static unsigned unpack(const uint8_t *stream, int64_t index, int bits) {
  int64_t bit = index * bits;
  unsigned window = stream[bit >> 3] | stream[(bit + bits - 1) >> 3] << 8;
  return window >> (bit & 7) & ((1U << bits) - 1);
}

/// `lut` is [groups..., entries, V]. Gives [shape..., V].
template <typename T>
static void lookUp(const Tensor &y, const Tensor &indices, const Shape &shape,
                   const Tensor &lut) {
  int64_t entries = lut.shape().end()[-2], vector = lut.shape().back();
  int bits = std::countr_zero(static_cast<uint64_t>(entries));
  const uint8_t *stream = indices.as<uint8_t>().data();
  forEachRun(shape, subShape(lut.shape(), 0, lut.rank() - 2),
             [=](int64_t first, int64_t count, int64_t group) {
               const T *table = lut.as<T>().data() + group * entries * vector;
               T *out = y.as<T>().data();
               if (vector > 1)
                 for (int64_t i = first; i < first + count; ++i)
                   std::copy_n(table + unpack(stream, i, bits) * vector, vector,
                               out + i * vector);
               else if (bits == 8)
                 for (int64_t i = first; i < first + count; ++i)
                   out[i] = table[stream[i]];
               else
                 for (int64_t i = first; i < first + count; ++i)
                   out[i] = table[unpack(stream, i, bits)];
             });
}

/// Merges the last axis of `x` into `vector_axis`, as that axis' inner part.
static Tensor mergeVectors(const Call &call, const View &x) {
  int64_t rank = std::ssize(x.shape) - 1;
  Shape shape = subShape(x.shape, 0, rank);
  if (x.shape.back() == 1)
    return x.dense().reshaped(shape);
  int64_t axis = call.axis("vector_axis", rank);
  shape[axis] *= x.shape.back();
  Shape order;
  llvm::append_range(order, llvm::seq(rank));
  order.insert(order.begin() + axis + 1, rank);
  return x.permute(order).dense().reshaped(shape);
}

/// `indices` is a packed stream with an index for each element of `shape`.
static Tensor decodePalette(const Call &call, const Tensor &indices,
                            const Shape &shape, const Tensor &lut) {
  Tensor y =
      call.allocate(lut.dtype(), joinShapes({shape, {lut.shape().back()}}));
  if (!y)
    return y;
  if (bitWidth(lut.dtype()) == 8)
    lookUp<uint8_t>(y, indices, shape, lut);
  else if (bitWidth(lut.dtype()) == 16)
    lookUp<uint16_t>(y, indices, shape, lut);
  else
    lookUp<uint32_t>(y, indices, shape, lut);
  return mergeVectors(call, y);
}

static Results lutToDense(const Call &call) {
  Tensor indices = call.tensor("indices"), lut = call.tensor("lut");
  if (!call.has("shape"))
    return decodePalette(call, indices, indices.shape(), lut);

  Shape shape = call.integers("shape");
  int bits = std::countr_zero(static_cast<uint64_t>(lut.size()));
  if (!call.mayAllocate(lut.dtype(), shape) ||
      !call.expectSize("indices",
                       llvm::divideCeil(elementCount(shape) * bits, 8)))
    return {};
  lut = lut.reshaped(joinShapes({Shape(shape.size(), 1), {lut.size(), 1}}));
  return decodePalette(call, indices, shape, lut);
}

/// A tensor of `shape` with `nonzeros` where the packed `mask` is set.
static Tensor expand(const Call &call, const Tensor &mask, const Shape &shape,
                     const Tensor &nonzeros) {
  bool packed = bitWidth(nonzeros.dtype()) < 8;
  Tensor y = call.allocate(nonzeros.dtype(), shape);
  int64_t count = 0;
  for (int64_t i = 0; i < y.size(); ++i) {
    if (!unpack(mask.as<uint8_t>().data(), i, 1) || count++ >= nonzeros.size())
      continue;
    if (packed)
      y.setInt(i, nonzeros.getInt(count - 1));
    else
      copyElements(y, i, nonzeros, count - 1, 1);
  }
  if (y && count != nonzeros.size())
    return call.error("the mask has {} bits set; expected {}, one for each "
                      "non-zero value",
                      count, nonzeros.size());
  return y;
}

/// The mask, and the elements of `dense` where it is set.
static Results compact(const Tensor &mask, const Tensor &dense) {
  Shape positions;
  for (int64_t i = 0; i < mask.size(); ++i)
    if (unpack(mask.as<uint8_t>().data(), i, 1))
      positions.push_back(i);
  return std::vector{mask, take(dense.reshaped({dense.size()}), 0, positions)};
}

static Results sparseToDense(const Call &call) {
  Tensor mask = call.tensor("mask"), nonzeros = call.tensor("nonzero_data");
  if (!call.has("shape"))
    return expand(call, mask, mask.shape(), nonzeros);
  Shape shape = call.integers("shape");
  if (!call.mayAllocate(nonzeros.dtype(), shape) ||
      !call.expectSize("mask", llvm::divideCeil(elementCount(shape), 8)))
    return {};
  return expand(call, mask, shape, nonzeros);
}

static Results lutToSparse(const Call &call) {
  Tensor mask = call.tensor("indices_mask"), lut = call.tensor("lut");
  Tensor indices =
      expand(call, mask, mask.shape(), call.tensor("indices_nonzero_data"));
  Tensor dense =
      indices ? decodePalette(call, indices, mask.shape(), lut) : indices;
  if (!dense)
    return {};
  View repeated =
      View(mask.cast(DType::UInt8).reshaped(joinShapes({mask.shape(), {1}})))
          .broadcast(joinShapes({mask.shape(), {lut.shape().back()}}));
  return compact(mergeVectors(call, repeated).cast(DType::UInt1), dense);
}

/// Replaces each element of `values` with `function(element, parameter)`, where
/// `parameters` has one element for each block. Does nothing without them.
template <typename Function>
static void applyBlocks(const Tensor &values, const Tensor &parameters,
                        Function function) {
  if (!parameters)
    return;
  Tensor floats = parameters.cast(DType::Fp32);
  forEachRun(values.shape(), floats.shape(),
             [&](int64_t first, int64_t count, int64_t group) {
               float parameter = floats.as<float>()[group];
               for (float &value : values.as<float>().subspan(first, count))
                 value = function(value, parameter);
             });
}

/// The elements in fp32, in memory that may be overwritten.
static Tensor scratchFloats(const Tensor &x) {
  return x.dtype() == DType::Fp32 ? x.clone() : x.cast(DType::Fp32);
}

/// `scale * (data - offset)`, with every step in the type of `scale`.
static Tensor shiftAndScale(const Call &call, Tensor data) {
  if (!data || !call.mayAllocate(DType::Fp32, data.shape()))
    return {};
  Tensor scale = call.tensor("scale"), offset = call.tensor("offset");
  Tensor y =
      scratchFloats(isFloat(data.dtype()) ? data.cast(scale.dtype()) : data);
  applyBlocks(y, offset, std::minus<>());
  // Differences of the small integer types are exact in fp16.
  if (offset && offset.dtype() == DType::Fp16)
    y = y.cast(scale.dtype()).cast(DType::Fp32);
  applyBlocks(y, scale, std::multiplies<>());
  return y;
}

static Results sparseShiftAndScale(const Call &call) {
  Tensor mask = call.tensor("data_mask");
  Tensor dense = shiftAndScale(
      call, expand(call, mask, mask.shape(), call.tensor("nonzero_data")));
  return dense ? compact(mask, dense) : Results();
}

/// Applies a scalar parameter, or a vector that lies along `axis`.
template <typename Function>
static bool applyAlongAxis(const Call &call, const Tensor &values,
                           StringRef name, Function function) {
  Tensor parameters = call.tensor(name);
  if (!parameters)
    return true;
  Shape groups(values.rank(), 1);
  if (parameters.size() != 1) {
    int64_t axis = call.axis("axis", values.rank());
    groups[axis] = values.shape()[axis];
    if (!call.expectSize(name, groups[axis]))
      return false;
  }
  applyBlocks(values, parameters.reshaped(groups), function);
  return true;
}

static Results dequantize(const Call &call, const Tensor &quantized) {
  if (!call.mayAllocate(DType::Fp32, quantized.shape()))
    return {};
  Tensor y = scratchFloats(quantized);
  if (!applyAlongAxis(call, y, "zero_point", std::minus<>()) ||
      !applyAlongAxis(call, y, "scale", std::multiplies<>()))
    return {};
  return y;
}

static Results quantize(const Call &call) {
  Tensor y = scratchFloats(call.tensor("input"));
  auto steps = [](float x, float scale) { return std::nearbyint(x / scale); };
  if (!applyAlongAxis(call, y, "scale", steps) ||
      !applyAlongAxis(call, y, "zero_point", std::plus<>()))
    return {};
  return y.cast(call.resultType());
}

void addCompression(DefinitionTable &table) {
  table["constexpr_affine_dequantize"] = [](const Call &call) {
    return dequantize(call, call.tensor("quantized_data"));
  };
  table["constexpr_blockwise_shift_scale"] = [](const Call &call) -> Results {
    return shiftAndScale(call, call.tensor("data"));
  };
  table["constexpr_cast"] = [](const Call &call) -> Results {
    return call.tensor("source_val").cast(call.resultType());
  };
  table["constexpr_lut_to_dense"] = lutToDense;
  table["constexpr_lut_to_sparse"] = lutToSparse;
  table["constexpr_sparse_blockwise_shift_scale"] = sparseShiftAndScale;
  table["constexpr_sparse_to_dense"] = sparseToDense;
  table["dequantize"] = [](const Call &call) {
    return dequantize(call, call.tensor("input"));
  };
  table["quantize"] = quantize;
}

} // namespace mil::reference
