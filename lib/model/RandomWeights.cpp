//===- RandomWeights.cpp - Weights for a model that came without ----------===//
//
// A weight's role is read from the op that uses it, through casts, reshapes and
// decompression. Each weight has its own stream of numbers, keyed by its place
// in the absent file, so passes that ran before do not change it.
//
//===----------------------------------------------------------------------===//

#include "lib/model/RandomWeights.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "lib/model/Blobs.h"
#include "lib/reference/Random.h"
#include "lib/support/Limits.h"
#include "lib/weights/WeightStore.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/MapVector.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace mil {
namespace {

struct Distribution {
  double mean = 0;
  double deviation = 0;
};

constexpr Distribution nearZero{0, 0.05};
constexpr Distribution nearOne{1, 0.05};
constexpr Distribution unit{0, 1};

/// How a constant is used.
struct Use {
  explicit Use(OpOperand &operand) : op(operand.getOwner()), kind(kindOf(op)) {
    if (isa<MILOp>(op))
      param = getParam(operand).name;
  }

  Value sibling(StringRef name) const {
    MutableArrayRef<OpOperand> operands = getArgument(op, name);
    return operands.empty() ? Value() : operands.front().get();
  }
  bool is(std::initializer_list<StringRef> params) const {
    return llvm::is_contained(params, param);
  }

  Operation *op;
  StringRef kind;
  StringRef param;
};

} // namespace

//===----------------------------------------------------------------------===//
// Roles
//===----------------------------------------------------------------------===//

static double knownProduct(ArrayRef<int64_t> extents) {
  double product = 1;
  for (int64_t extent : extents)
    product *= static_cast<double>(std::max<int64_t>(extent, 1));
  return product;
}

/// How many products are summed for each result, if the use multiplies.
static std::optional<double> fanIn(const Use &use, ArrayRef<int64_t> shape) {
  if (shape.empty())
    return std::nullopt;
  if (use.param.starts_with("weight"))
    return use.kind == "conv_transpose"
               ? knownProduct(shape) / knownProduct(shape.slice(1, 1))
               : knownProduct(shape.drop_front());
  if (use.kind == "einsum")
    return knownProduct(shape.take_back());
  if (use.kind != "matmul")
    return std::nullopt;
  bool isLeft = use.param == "x";
  bool transposed =
      matchBool(use.sibling(isLeft ? "transpose_x" : "transpose_y"))
          .value_or(false);
  return knownProduct(isLeft != transposed ? shape.take_back()
                                           : shape.take_back(2).take_front());
}

/// Quantized values spread evenly this far to each side of their zero point.
static int64_t reachOf(DType type) {
  return std::max((1 << (std::min(bitWidth(type), 8) - 1)) - 1, 1);
}

static int64_t zeroPointOf(DType type) {
  return isUnsignedInteger(type) && bitWidth(type) > 1 ? reachOf(type) + 1 : 0;
}

/// The type of the integers that a dequantizing op scales.
static DType quantizedType(const Use &use) {
  for (StringRef name : {"quantized_data", "data", "nonzero_data"})
    if (Value data = use.sibling(name))
      return toDType(data.getType()).value_or(DType::Int8);
  return DType::Int8;
}

static Distribution distributionOf(Value value, int depth = 0);

static std::optional<Distribution>
distributionFor(const Use &use, ArrayRef<int64_t> shape, int depth) {
  auto ofResult = [&] {
    return distributionOf(use.op->getResults().back(), depth + 1);
  };
  if (use.is({"zero_point", "offset"}))
    return Distribution{static_cast<double>(zeroPointOf(quantizedType(use))),
                        0};
  if (use.param == "scale" &&
      (use.op->hasTrait<Constexpr>() || use.kind.ends_with("quantize"))) {
    Distribution result =
        use.op->hasTrait<Constexpr>() ? ofResult() : Distribution{0, 2};
    double scale = std::hypot(result.mean, result.deviation) *
                   std::numbers::sqrt3 /
                   static_cast<double>(reachOf(quantizedType(use)));
    return Distribution{scale, scale * nearOne.deviation};
  }
  if (use.op->hasTrait<Constexpr>() ||
      llvm::is_contained<StringRef>(
          {"cast", "identity", "reshape", "transpose", "expand_dims", "squeeze",
           "tile", "slice_by_index", "slice_by_size", "concat"},
          use.kind))
    return ofResult();
  if (std::optional<double> count = fanIn(use, shape))
    return Distribution{0, 1 / std::sqrt(*count)};
  if (use.is({"gamma", "variance"}) ||
      llvm::is_contained<StringRef>(
          {"mul", "real_div", "pow", "sqrt", "rsqrt", "log", "inverse"},
          use.kind))
    return nearOne;
  if (use.kind.starts_with("gather"))
    return unit;
  return std::nullopt;
}

static Distribution distributionOf(Value value, int depth) {
  constexpr int deepest = 8;
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (type && depth < deepest)
    for (OpOperand &operand : value.getUses())
      if (std::optional<Distribution> found =
              distributionFor(Use(operand), type.getShape(), depth))
        return *found;
  return nearZero;
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

/// Nearly normal, but never beyond 3.5 deviations, so that a scale or a
/// variance stays positive.
static double bellCurve(uint64_t bits) {
  double sum = 0;
  for (int i = 0; i < 4; ++i)
    sum += static_cast<double>((bits >> (16 * i)) & 0xffff) / 0xffff;
  return (sum - 2) * std::numbers::sqrt3;
}

template <typename Element>
static void drawFromPool(const Tensor &pool, uint64_t key, Tensor &tensor) {
  absl::Span<Element> from = pool.as<Element>();
  absl::Span<Element> to = tensor.as<Element>();
  uint64_t bits = 0;
  for (size_t i = 0; i < to.size(); ++i, bits >>= 16) {
    if (i % 4 == 0)
      bits = randomBits(~key, i);
    to[i] = from[bits & 0xffff];
  }
}

static void fillFloats(Distribution distribution, uint64_t key,
                       Tensor &tensor) {
  // Rounding each of a billion elements is slow, so large tensors draw from a
  // pool.
  constexpr int64_t poolSize = 1 << 16;
  int width = bitWidth(tensor.dtype());
  bool pooled = tensor.size() > poolSize && (width == 16 || width == 32);
  Tensor pool = pooled ? Tensor(tensor.dtype(), {poolSize}) : tensor;
  for (int64_t i = 0; i < pool.size(); ++i) {
    // Opposite pairs keep the pool's own mean out of long sums.
    double draw = pooled ? bellCurve(randomBits(key, i / 2)) * (i % 2 ? -1 : 1)
                         : bellCurve(randomBits(key, i));
    pool.setFloat(i, distribution.mean + distribution.deviation * draw);
  }
  if (pooled && width == 16)
    drawFromPool<uint16_t>(pool, key, tensor);
  else if (pooled)
    drawFromPool<uint32_t>(pool, key, tensor);
}

/// Evenly spaced entries, so that random indices give the right mean however
/// small the palette is.
static void fillPalettes(Distribution distribution, uint64_t key,
                         Tensor &tensor) {
  int64_t vector = tensor.rank() > 1 ? tensor.shape().back() : 1;
  int64_t entries =
      tensor.rank() > 1 ? tensor.shape()[tensor.rank() - 2] : tensor.size();
  if (isInteger(tensor.dtype()))
    distribution = {static_cast<double>(zeroPointOf(tensor.dtype())),
                    static_cast<double>(reachOf(tensor.dtype())) / 2};
  for (int64_t i = 0; i < tensor.size(); ++i) {
    int64_t palette = i / vector / entries;
    int64_t entry = (i / vector + i % vector) % entries;
    double position =
        static_cast<double>(2 * entry + 1) / static_cast<double>(entries) - 1;
    double spread =
        std::numbers::sqrt3 * (0.9 + 0.2 * randomUnit(key, palette));
    tensor.setFloat(i, distribution.mean +
                           distribution.deviation * spread * position);
  }
}

static void fillBits(uint64_t key, Tensor &tensor) {
  int64_t size = tensor.byteSize();
  for (int64_t i = 0; i < size; i += 8) {
    uint64_t bits = randomBits(key, i);
    std::memcpy(tensor.bytes() + i, &bits, std::min<int64_t>(size - i, 8));
  }
  if (int64_t used = tensor.size() * bitWidth(tensor.dtype()) % 8)
    tensor.bytes()[size - 1] &= static_cast<std::byte>((1 << used) - 1);
}

/// Sets as many bits as the op has nonzero values for.
static void fillMask(const Use &use, uint64_t key, Tensor &tensor) {
  Value nonzeros = use.sibling(
      use.param == "indices_mask" ? "indices_nonzero_data" : "nonzero_data");
  auto wanted =
      static_cast<int64_t>(nonzeros ? knownProduct(shapeOf(nonzeros)) : 0);
  int64_t bits = std::min(
      tensor.size() * bitWidth(tensor.dtype()),
      static_cast<int64_t>(knownProduct(shapeOf(use.op->getResult(0)))));
  for (int64_t i = 0; i < bits; ++i) {
    if (std::cmp_less(randomBits(key, i) % (bits - i), wanted)) {
      tensor.bytes()[i / 8] |= static_cast<std::byte>(1 << (i % 8));
      --wanted;
    }
  }
}

static void fillIntegers(const Use &use, uint64_t key, Tensor &tensor) {
  DType type = tensor.dtype();
  if (use.is({"zero_point", "offset"})) {
    for (int64_t i = 0; i < tensor.size(); ++i)
      tensor.setInt(i, zeroPointOf(type));
  } else if (use.op->hasTrait<Constexpr>() && use.param.ends_with("mask")) {
    fillMask(use, key, tensor);
  } else if (use.kind.starts_with("constexpr_lut")) {
    fillBits(key, tensor);
  } else if (use.op->hasTrait<Constexpr>() || use.kind == "dequantize") {
    int64_t reach = reachOf(type);
    for (int64_t i = 0; i < tensor.size(); ++i)
      tensor.setInt(
          i, zeroPointOf(type) - reach +
                 static_cast<int64_t>(randomBits(key, i) % (2 * reach + 1)));
  }
  // Any other integers are indices or positions, for which 0 is always safe.
}

static void fill(Value value, uint64_t key, Tensor &tensor) {
  std::optional<Use> use;
  if (!value.use_empty())
    use.emplace(*value.use_begin());
  if (use && use->param == "lut")
    fillPalettes(distributionOf(value), key, tensor);
  else if (isFloat(tensor.dtype()))
    fillFloats(distributionOf(value), key, tensor);
  else if (use && isInteger(tensor.dtype()))
    fillIntegers(*use, key, tensor);
}

/// An absent file may also have held a parameter such as a permutation, which
/// the verifier could not check until now. A failure leaves `program` as it
/// was.
static LogicalResult replaceBlobs(ModuleOp program,
                                  const DenseMap<BlobAttr, BlobAttr> &filled) {
  auto replacement = [&](BlobAttr blob) {
    return filled.lookup_or(blob, blob);
  };
  OwningOpRef<ModuleOp> trial = program.clone();
  mapBlobs(*trial, replacement);
  ScopedDiagnosticHandler explain(program.getContext(), [](Diagnostic &error) {
    error << "; its value was made up, so this needs the real weight file";
    return failure();
  });
  if (failed(verify(*trial)))
    return failure();
  mapBlobs(program, replacement);
  return success();
}

LogicalResult fillRandomWeights(ModuleOp program, uint64_t seed) {
  MLIRContext *context = program.getContext();
  WeightStore &store = weightsOf(context);
  auto isAbsent = [&](StringRef path) {
    return !store.hasFile(path) || store.isLfsPointer(path);
  };
  // Apple's compiler leaves dead copies of constants, which tell no role.
  llvm::MapVector<BlobAttr, ConstOp> absent;
  program.walk([&](ConstOp constant) {
    auto blob = dyn_cast<BlobAttr>(constant.getVal());
    if (blob && isAbsent(blob.getPath().getValue()) &&
        (!absent[blob] || absent[blob]->use_empty()))
      absent[blob] = constant;
  });

  DenseMap<BlobAttr, BlobAttr> filled;
  for (auto [blob, constant] : absent) {
    auto type = dyn_cast<RankedTensorType>(blob.getType());
    std::optional<DType> dtype = type ? toDType(type) : std::nullopt;
    std::optional<int64_t> count =
        dtype ? checkedElementCount(type.getShape()) : std::nullopt;
    if (!count || *dtype == DType::String)
      return emitOpError(constant, fmt::format("a weight file cannot hold {}",
                                               spell(blob.getType())));
    if (absl::Status fits =
            checkAllocation(spell(type), byteSize(*dtype, *count));
        !fits.ok())
      return emitOpError(constant, messageOf(fits));

    Tensor tensor(*dtype, type.getShape().vec());
    uint64_t file = llvm::xxh3_64bits(blob.getPath().getValue());
    fill(constant, randomBits(randomBits(seed, file), blob.getOffset()),
         tensor);
    absl::StatusOr<BlobRef> added = store.add(tensor);
    if (!added.ok())
      return emitOpError(constant, messageOf(added.status()));
    filled[blob] = BlobAttr::get(
        context, type, StringAttr::get(context, added->path), added->offset);
  }
  return filled.empty() ? success() : replaceBlobs(program, filled);
}

} // namespace mil
