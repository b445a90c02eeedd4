//===- Weights.cpp - Compressed constants and quantization ----------------===//
//
// A weight is stored as the model has it, beside the nodes that decode it.
// Runtimes fold those nodes as they load, `DequantizeLinear` aside.
//
//===----------------------------------------------------------------------===//

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "lib/onnx/Translator.h"
#include "lib/reference/Evaluator.h"
#include "lib/weights/WeightStore.h"

using namespace mlir;

namespace mil::onnx {

/// The bytes of `tensor`, read as another type and shape.
static Tensor viewOf(const Tensor &tensor, DType type, Shape shape) {
  return Tensor::view(type, std::move(shape), tensor.bytes(),
                      std::make_shared<Tensor>(tensor));
}

/// Of integers, which may be narrower than a byte.
static Tensor transposeOf(const Tensor &matrix) {
  DType type = matrix.dtype();
  return matrix.cast(bitWidth(type) < 8 ? DType::Int8 : type)
      .transposed({1, 0})
      .cast(type);
}

/// The `const` that `value` comes from, read as `held` and stored as `type`.
static Wire store(Site &s, Value value, DType held, DType type, Shape shape,
                  bool transposes = false) {
  auto op = value.getDefiningOp<ConstOp>();
  Tensor bytes = s.translator.read(op);
  if (!bytes)
    return s.graph.fresh(type);
  Tensor tensor = viewOf(bytes, held, shape);
  WeightStore *weights = &weightsOf(op.getContext());
  auto read = [=]() -> FailureOr<Tensor> {
    Tensor converted = transposes ? transposeOf(tensor) : tensor.cast(type);
    if (converted.bytes() != tensor.bytes())
      weights->release(tensor);
    return converted;
  };
  if (transposes)
    std::ranges::reverse(shape);
  Wire wire = s.graph.stored(op.getVal().getAsOpaquePointer(),
                             {type, shape, read}, transposes);
  if (!s.graph.valueOf(wire))
    s.graph.suggestName(wire, nameOf(value));
  return wire;
}

/// As int32, the numbers of so many bits each that an operand packs.
static Wire unpack(Site &s, StringRef name, int bits, const Shape &shape) {
  Value packed = s.value(name);
  if (!packed.getDefiningOp<ConstOp>())
    return s[name].to(DType::Int32);
  // ONNX has no numbers of 3 or 6 bits, so those take a little more room.
  if (bits > 2)
    return store(s, packed, *parseDType(fmt::format("uint{}", bits)),
                 bits > 4 ? DType::UInt8 : DType::UInt4, shape)
        .to(DType::Int32);
  int64_t count = elementCount(shape);
  Wire bytes = store(s, packed, DType::UInt8, DType::UInt8,
                     {llvm::divideCeilSigned(count * bits, 8), 1});
  Shape places;
  for (int shift = 0; shift < 8; shift += bits)
    places.push_back(1 << shift);
  Wire numbers = bytes / s.graph.ints(places).to(DType::UInt8) % (1 << bits);
  if (count * bits % 8 != 0)
    numbers =
        numbers.reshape(-1).slice(0, s.graph.ints(0), s.graph.ints(count));
  return numbers.reshape(shape).to(DType::Int32);
}

/// For the rare forms that have no nodes here.
static Results expanded(Site &s) {
  Wires results;
  for (Value result : s.op->getResults()) {
    DType type = *wireTypeOf(result.getType());
    results.push_back(s.graph.stored(
        result.getAsOpaquePointer(),
        {type, shapeOf(result).vec(), [=]() -> FailureOr<Tensor> {
           FailureOr<Tensor> tensor = evaluateConstant(result);
           if (failed(tensor))
             return failure();
           return tensor->cast(type);
         }}));
  }
  return results;
}

/// An operand that a runtime computes with as it loads.
static Wire widened(Site &s, StringRef name) {
  Wire wire = s[name];
  return wire.to(s.translator.widened(wire.type));
}

/// The entries of the op's palettes at `indices`, which have this shape.
static Wire lookUp(Site &s, Wire indices, const Shape &shape) {
  ArrayRef<int64_t> lut = s.shape("lut");
  int64_t rank = std::ssize(shape);
  if (s.has("shape"))
    return widened(s, "lut").gather(indices);
  // The palettes are one table, in which each group's indices start further on.
  int64_t stride = lut[rank], length = lut.back();
  for (int64_t axis : llvm::reverse(llvm::seq(rank))) {
    if (lut[axis] == 1)
      continue;
    Shape along(rank - axis, 1);
    along[0] = shape[axis];
    int64_t size = shape[axis] / lut[axis];
    Wire starts = iota(s.graph.ints(shape[axis])) / size * stride;
    indices = indices + starts.to(DType::Int32).reshape(along);
    stride *= lut[axis];
  }
  Wire table = widened(s, "lut");
  if (length == 1)
    return table.reshape(stride).gather(indices);
  int64_t axis = s.axis("vector_axis", rank);
  return table.reshape({stride, length})
      .gather(indices)
      .transpose(movingAxis(rank + 1, rank, axis + 1))
      .reshape(shapeOf(s.result()));
}

static Results lutToDense(Site &s) {
  bool isPacked = s.has("shape");
  if (isPacked && !s.value("indices").getDefiningOp<ConstOp>())
    return expanded(s);
  ArrayRef<int64_t> lut = s.shape("lut");
  int bits = llvm::Log2_64(isPacked ? lut[0] : lut.end()[-2]);
  Shape shape = (isPacked ? shapeOf(s.result()) : s.shape("indices")).vec();
  return lookUp(s, unpack(s, "indices", bits, shape), shape);
}

/// A tensor of `shape`, with the elements of `values` where `mask` is 1.
static Wire spread(Wire mask, Wire values, Ints shape) {
  Graph &graph = *mask.graph;
  Wire flat = mask.reshape(-1);
  Wire places = flat.apply("CumSum", graph.scalar(0, DType::Int64)) * flat;
  return graph.concat({graph.scalar(0, values.type).reshape(1), values})
      .gather(places)
      .reshape(shape);
}

/// The results of an op that gives a sparse tensor.
static Wires compact(Wire mask, Wire dense) {
  return {mask, dense.apply("Compress", mask.to(DType::Bool).reshape(-1))};
}

/// A vector of any type, which stays packed in the file.
static Wire nonzeros(Site &s, StringRef name) {
  DType type = *toDType(s.value(name).getType());
  if (!s.value(name).getDefiningOp<ConstOp>() || bitWidth(type) >= 8)
    return widened(s, name);
  Shape shape = s.shape(name).vec();
  return type == DType::Int4
             ? store(s, s.value(name), type, type, shape).to(DType::Int32)
             : unpack(s, name, bitWidth(type), shape);
}

static Results sparseToDense(Site &s) {
  if (s.has("shape") && !s.value("mask").getDefiningOp<ConstOp>())
    return expanded(s);
  Shape shape = shapeOf(s.result()).vec();
  Wire mask = unpack(s, "mask", 1, shape);
  return spread(mask, nonzeros(s, "nonzero_data"), shape);
}

static Results lutToSparse(Site &s) {
  if (s.shape("lut").back() != 1)
    return expanded(s);
  Shape shape = s.shape("indices_mask").vec();
  Wire mask = unpack(s, "indices_mask", 1, shape);
  Wire indices = nonzeros(s, "indices_nonzero_data").to(DType::Int32);
  return compact(mask, lookUp(s, spread(mask, indices, shape), shape));
}

//===----------------------------------------------------------------------===//
// Scales
//===----------------------------------------------------------------------===//

namespace {

/// How a tensor falls into blocks that each have a scale and an offset.
struct Blocks {
  Blocks(Site &s, Ints shape, StringRef offsetName)
      : shape(shape.vec()), offset(s.value(offsetName)) {
    if (!s.op->hasTrait<Constexpr>() ||
        isa<ConstexprAffineDequantizeOp>(s.op)) {
      counts.assign(shape.size(), 1);
      if (productOf(s.shape("scale")) > 1 ||
          (offset && productOf(shapeOf(offset)) > 1)) {
        int64_t axis = s.axis("axis", std::ssize(shape));
        counts[axis] = this->shape[axis] =
            std::max(productOf(s.shape("scale")),
                     offset ? productOf(shapeOf(offset)) : 1);
      }
    } else {
      counts = s.shape("scale").vec();
    }
  }

  Shape shape;
  /// Of the blocks along each axis.
  Shape counts;
  /// May be null.
  Value offset;
};

/// The same blocks, as `QuantizeLinear` and `DequantizeLinear` take them.
struct LinearForm {
  std::vector<Setting> settings() const {
    std::vector<Setting> all;
    if (!parameters.empty())
      all.emplace_back("axis", axis);
    if (blockSize != 0)
      all.emplace_back("block_size", blockSize);
    return all;
  }

  Shape data;
  Shape parameters;
  int64_t axis = 0;
  int64_t blockSize = 0;
};

} // namespace

static std::optional<LinearForm> linearFormOf(const Blocks &blocks) {
  Extents divided, coarse;
  for (auto [axis, count, extent] :
       llvm::enumerate(blocks.counts, blocks.shape)) {
    if (count != 1)
      divided.push_back(static_cast<int64_t>(axis));
    if (count != extent)
      coarse.push_back(static_cast<int64_t>(axis));
  }
  if (divided.empty())
    return LinearForm{blocks.shape};
  int64_t last = divided.back(), total = elementCount(blocks.counts);
  if (divided.size() == 1 && !llvm::is_contained(coarse, last))
    return LinearForm{blocks.shape, {total}, last};
  if (coarse.size() == 1) {
    int64_t axis = coarse.front();
    return LinearForm{blocks.shape, blocks.counts, axis,
                      blocks.shape[axis] / blocks.counts[axis]};
  }
  // Blocks that are runs of elements are the rows of a matrix.
  if (coarse.empty() || coarse.front() >= last)
    return LinearForm{{total, elementCount(blocks.shape) / total}, {total}};
  return std::nullopt;
}

/// A parameter with an element for each block, or with one for all.
static Wire perBlock(Wire wire, Ints own, Ints shape) {
  if (own == shape)
    return wire;
  return productOf(own) == productOf(shape)
             ? wire.reshape(shape)
             : wire.apply("Expand", wire.graph->ints(shape));
}

/// The offsets as integers of `type`, with a null wire for zeros. Fails if it
/// cannot hold them.
static FailureOr<Wire> zeroPoints(Site &s, Value offset, DType type,
                                  const Shape &shape, bool transposes) {
  if (!offset)
    return Wire();
  auto op = offset.getDefiningOp<ConstOp>();
  Tensor given = op ? s.translator.read(op) : Tensor();
  if (!given)
    return failure();
  Tensor points(type, shape);
  bool allZero = true;
  for (int64_t i : llvm::seq(points.size())) {
    double number = given.getFloat(i % given.size());
    if (roundTo(type, number) != number)
      return failure();
    allZero &= number == 0;
    points.setFloat(i, number);
  }
  if (allZero)
    return Wire();
  if (transposes)
    points = transposeOf(points);
  return s.graph.stored(
      op.getVal().getAsOpaquePointer(),
      {type, points.shape(), [points] { return FailureOr<Tensor>(points); }},
      transposes);
}

/// `scale * (data - offset)`, in plain arithmetic.
static Wire shiftAndScale(Site &s, Wire data, const Blocks &blocks) {
  Shape split, along;
  for (auto [count, extent] : llvm::zip(blocks.counts, blocks.shape)) {
    llvm::append_values(split, count, extent / count);
    llvm::append_values(along, count, 1);
  }
  // A runtime that has no fp16 arithmetic could not fold it.
  auto parameter = [&](Value value) {
    Wire wire = s.translator.wireOf(value).to(DType::Fp32);
    return productOf(shapeOf(value)) == 1 ? wire.reshape({})
                                          : wire.reshape(along);
  };
  Wire y = data.to(DType::Fp32).reshape(split);
  if (blocks.offset)
    y = y - parameter(blocks.offset);
  // MIL rounds the difference, which for integers changes nothing.
  if (blocks.offset && elementTypeOf(blocks.offset).isF16())
    y = y.to(*toDType(s.value("scale").getType())).to(DType::Fp32);
  return (y * parameter(s.value("scale"))).reshape(blocks.shape);
}

static Results dequantize(Site &s, StringRef name, StringRef offsetName) {
  Blocks blocks(s, s.shape(name), offsetName);
  Value data = s.value(name);
  bool isStored = bool(data.getDefiningOp<ConstOp>());
  DType type = isStored ? *toDType(data.getType()) : s[name].type;
  auto hasUser = [&](auto isSuch) {
    return llvm::any_of(s.op->getUsers(), isSuch);
  };

  // ONNX Runtime fuses a dequantized matrix into the `MatMul` that takes it,
  // and then rounds the other operand to 8 bits. A third axis prevents that.
  bool isFactor = isStored && blocks.shape.size() == 2 &&
                  hasUser(llvm::IsaPred<LinearOp, MatmulOp, TransposeOp>);
  bool fuses = isFactor && s.translator.options.fusableWeights;
  Blocks laidOut = blocks;
  if (isFactor && !fuses)
    for (Shape *extents : {&laidOut.shape, &laidOut.counts})
      extents->insert(extents->begin(), 1);
  std::optional<LinearForm> form = linearFormOf(laidOut);
  bool transposes =
      fuses && form && form->data == blocks.shape && hasUser([](Operation *op) {
        return isa<LinearOp>(op) ||
               (isa<MatmulOp>(op) && Parameters(op).flag("transpose_y"));
      });
  bool transposesParameters = transposes && form->parameters.size() == 2;

  // A palette must be folded, or it would be looked up in every call.
  bool isPart =
      hasUser([](Operation *user) { return user->hasTrait<Constexpr>(); });
  FailureOr<Wire> points;
  if (form && !isPart && isInteger(type))
    points = zeroPoints(s, blocks.offset, type, form->parameters,
                        transposesParameters);
  if (failed(points)) {
    if (!llvm::all_of(blocks.shape, isKnown))
      return s.refuse("its zero point is computed, and its shape is open");
    return shiftAndScale(
        s, isStored ? store(s, data, type, type, blocks.shape) : s[name],
        blocks);
  }

  bool reshapes = form->data != blocks.shape;
  Wire integers = isStored ? store(s, data, type, type, form->data, transposes)
                  : reshapes ? s[name].reshape(form->data)
                             : s[name];
  Wire scale =
      perBlock(widened(s, "scale"), s.shape("scale"), form->parameters);
  if (transposesParameters)
    scale = scale.transpose({1, 0});
  // ONNX Runtime may make up a zero point of the wrong shape.
  if (!*points && isa<DequantizeOp>(s.op))
    points = s.graph.constant(Tensor(type, form->parameters));
  if (transposes)
    form->axis = 1 - form->axis;
  Wire y = s.graph.add("DequantizeLinear", {integers, scale, *points},
                       scale.type, form->settings());
  return transposes ? y.transpose({1, 0})
         : reshapes ? y.reshape(blocks.shape)
                    : y;
}

/// ONNX Runtime moves a dequantization of int8 with one scale past reshapes and
/// slices, and then fails to load the result. Before a `conv` it stays put.
static Results dequantizeActivations(Site &s) {
  auto isSingle = [&](StringRef name) {
    return !s.has(name) || productOf(s.shape(name)) == 1;
  };
  if (s["input"].type != DType::Int8 || !isSingle("scale") ||
      !isSingle("zero_point") ||
      llvm::all_of(s.op->getUsers(), llvm::IsaPred<ConvOp, func::ReturnOp>))
    return dequantize(s, "input", "zero_point");
  Wire scale = widened(s, "scale").reshape({}), x = s["input"].to(scale.type);
  if (s.has("zero_point"))
    x = x - s["zero_point"].to(scale.type).reshape({});
  return x * scale;
}

static Results sparseShiftAndScale(Site &s) {
  Blocks blocks(s, s.shape("data_mask"), "offset");
  Wire mask = unpack(s, "data_mask", 1, blocks.shape);
  Wire data = spread(mask, nonzeros(s, "nonzero_data"), blocks.shape);
  return compact(mask, shiftAndScale(s, data, blocks));
}

static Results quantize(Site &s) {
  LinearForm form = *linearFormOf(Blocks(s, s.shape("input"), "zero_point"));
  // MIL divides in fp32, and the last bit can decide a rounding.
  Wire x = s["input"].to(DType::Fp32);
  Wire scale =
      perBlock(s["scale"].to(DType::Fp32), s.shape("scale"), form.parameters);
  Wire points =
      s.has("zero_point")
          ? perBlock(s["zero_point"], s.shape("zero_point"), form.parameters)
          : perBlock(s.graph.scalar(0, s.resultType()), {}, form.parameters);
  return s.graph.add("QuantizeLinear", {x, scale, points}, s.resultType(),
                     form.settings());
}

void addWeights(Table &table) {
  table["constexpr_affine_dequantize"] = {
      [](Site &s) { return dequantize(s, "quantized_data", "zero_point"); }};
  table["constexpr_blockwise_shift_scale"] = {
      [](Site &s) { return dequantize(s, "data", "offset"); }};
  table["constexpr_cast"] = {
      [](Site &s) -> Results { return s["source_val"].to(DType::Fp32); }};
  table["constexpr_lut_to_dense"] = {lutToDense};
  table["constexpr_lut_to_sparse"] = {lutToSparse};
  table["constexpr_sparse_blockwise_shift_scale"] = {sparseShiftAndScale};
  table["constexpr_sparse_to_dense"] = {sparseToDense};
  table["dequantize"] = {dequantizeActivations};
  table["quantize"] = {quantize};
}

} // namespace mil::onnx
