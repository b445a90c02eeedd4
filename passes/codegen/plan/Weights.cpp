//===- Weights.cpp - Chooses how a product's weight is packed -------------===//
//
// A compressed weight stays so when each column has one palette and its scales
// change only between blocks of depth. Any other is expanded once.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/plan/Weights.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "lib/reference/Evaluator.h"
#include "lib/runtime/Pages.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace mil::codegen {
namespace {

/// Takes the place of an absent weight, in pages that stay untouched.
FailureOr<Tensor> standInFor(Value constant) {
  DType type = *toDType(constant.getType());
  Shape shape = shapeOf(constant);
  int64_t bytes = byteSize(type, elementCount(shape));
  absl::Status limit = checkAllocation("a weight", bytes);
  std::shared_ptr<std::byte> pages =
      limit.ok() ? runtime::allocatePages(bytes) : nullptr;
  if (!pages)
    return LogicalResult(emitOpError(constant.getDefiningOp(),
                                     limit.ok() ? "there is no memory for it"
                                                : messageOf(limit)));
  Tensor standIn = Tensor::view(type, shape, pages.get(), pages);
  // Zero points of 0, and fp32 palettes that fp16 holds, are special cases.
  if (bytes > 0)
    standIn.setFloat(0, 1.1);
  return standIn;
}

class CompressedReader {
public:
  explicit CompressedReader(Unit &unit) : unit(unit) {}

  std::optional<Compressed> read(Value constant) {
    std::optional<Compressed> weight =
        llvm::TypeSwitch<Operation *, std::optional<Compressed>>(
            constant.getDefiningOp())
            .Case<ConstexprLutToDenseOp, ConstexprAffineDequantizeOp,
                  ConstexprBlockwiseShiftScaleOp>(
                [&](auto op) { return readOp(op); })
            .Default([](Operation *) { return std::nullopt; });
    return unit.hasFailed ? std::nullopt : weight;
  }

private:
  Tensor valueOf(Value constant) {
    if (unit.hasFailed)
      return {};
    FailureOr<Tensor> value = unit.options.isDryRun && !isAvailable(constant)
                                  ? standInFor(constant)
                                  : evaluateConstant(constant);
    unit.hasFailed = failed(value);
    return value.value_or(Tensor());
  }

  std::optional<Compressed> readOp(ConstexprLutToDenseOp op) {
    ArrayRef<int64_t> lut = shapeOf(op.getLut());
    bool isFlat = op.getShape() != nullptr;
    if (!isFlat && lut.back() != 1)
      return std::nullopt;
    Compressed weight{.codes = valueOf(op.getIndices()),
                      .palette = valueOf(op.getLut()).cast(DType::Fp32)};
    weight.entries =
        static_cast<int>(isFlat ? lut.back() : lut[lut.size() - 2]);
    weight.tableGroups =
        isFlat ? Shape(rankOf(op.getResult()), 1) : Shape(lut.drop_back(2));
    if (isFlat) {
      DType type =
          *parseDType(fmt::format("uint{}", llvm::Log2_32(weight.entries)));
      weight.codes =
          Tensor::view(type, shapeOf(op.getResult()), weight.codes.bytes(),
                       std::make_shared<Tensor>(weight.codes));
    }
    return weight;
  }

  std::optional<Compressed> readOp(ConstexprAffineDequantizeOp op) {
    Compressed weight{.codes = valueOf(op.getQuantizedData())};
    Tensor scales = valueOf(op.getScale()), zeros = valueOf(op.getZeroPoint());
    std::optional<int64_t> axis = op.getAxisValue();
    if (unit.hasFailed || !axis)
      return std::nullopt;
    // Either may be one number beside the other's vector.
    int64_t count = std::max(scales.size(), zeros.size());
    weight.scales = Tensor(DType::Fp32, {count});
    weight.zeros = Tensor(DType::Fp32, {count});
    for (int64_t i = 0; i < count; ++i) {
      weight.scales.setFloat(i, scales.getFloat(i % scales.size()));
      weight.zeros.setFloat(i, zeros.getFloat(i % zeros.size()));
    }
    weight.scaleGroups = Shape(weight.codes.rank(), 1);
    weight.scaleGroups[positiveAxis(*axis, weight.codes.rank())] = count;
    weight.isHalf = scales.dtype() == DType::Fp16;
    return weight;
  }

  std::optional<Compressed> readOp(ConstexprBlockwiseShiftScaleOp op) {
    std::optional<Compressed> weight;
    if (auto lookup = op.getData().getDefiningOp<ConstexprLutToDenseOp>())
      weight = readOp(lookup);
    else if (isa<IntegerType>(elementTypeOf(op.getData())))
      weight = Compressed{.codes = valueOf(op.getData())};
    if (!weight ||
        (op.getOffset() && shapeOf(op.getOffset()) != shapeOf(op.getScale())))
      return std::nullopt;
    weight->scales = valueOf(op.getScale()).cast(DType::Fp32);
    if (op.getOffset())
      weight->zeros = valueOf(op.getOffset()).cast(DType::Fp32);
    weight->scaleGroups = shapeOf(op.getScale());
    weight->isHalf = elementTypeOf(op.getScale()).isF16();
    return weight;
  }

  Unit &unit;
};

/// The offset of each point of `dims`, in row-major order.
std::vector<int64_t> offsetsOf(const Layout &layout, ArrayRef<Size> extents,
                               ArrayRef<unsigned> dims) {
  std::vector<int64_t> offsets = {0};
  for (unsigned dim : dims) {
    std::vector<int64_t> inner;
    int64_t extent = extents[dim].getFactor(),
            stride = layout.stride(dim).getFactor();
    for (int64_t offset : offsets)
      for (int64_t index = 0; index < extent; ++index)
        inner.push_back(offset + index * stride);
    offsets = std::move(inner);
  }
  return offsets;
}

/// Finds the group of each column and of each depth, which add up to that of an
/// element.
class Grouping {
public:
  Grouping(const Shape &shape, const Shape &groups)
      : shape(shape), groups(groups) {}

  /// Holds when columns and depths move along different axes of the constant.
  static bool isSeparable(const Shape &shape,
                          const runtime::MatrixSource &source) {
    uint64_t columnAxes = axesOf(shape, source.columnOffsets);
    return (columnAxes & axesOf(shape, source.depthOffsets)) == 0;
  }

  std::vector<int64_t> operator()(ArrayRef<int64_t> offsets) const {
    std::vector<int64_t> indices;
    for (int64_t offset : offsets) {
      int64_t index = 0, stride = 1;
      for (size_t axis = shape.size(); axis-- > 0 && offset > 0;
           offset /= shape[axis]) {
        index += offset % shape[axis] / (shape[axis] / groups[axis]) * stride;
        stride *= groups[axis];
      }
      indices.push_back(index);
    }
    return indices;
  }

private:
  static uint64_t axesOf(const Shape &shape, ArrayRef<int64_t> offsets) {
    uint64_t axes = 0;
    for (int64_t offset : offsets)
      for (size_t axis = shape.size(); axis-- > 0 && offset > 0;
           offset /= shape[axis])
        axes |= uint64_t{offset % shape[axis] != 0} << axis;
    return axes;
  }

  const Shape &shape, &groups;
};

/// Whether `values` is made of runs of `length` equal ones, where `matters`
/// holds.
bool hasRuns(ArrayRef<int64_t> values, int64_t length,
             function_ref<bool(size_t)> matters) {
  for (size_t i = 0; i < values.size(); ++i)
    if (matters(i) && values[i] != values[i - i % length])
      return false;
  return true;
}

/// Whether `target` looks a palette up faster by its planes than by a gather.
bool prefersPlanes(const Target &target, const StripFormat &format,
                   int planes) {
  // Beyond one shuffle for every two codes, loading each entry is quicker.
  int mostShuffles = 2 * target.lanes, entries = format.tablesOfGroup()
                                                 << format.bits;
  const ByteLookup &lookup =
      format.tables > 1 ? target.groupLookup : target.byteLookup;
  return !lookup.inOneRegister.empty() && entries <= 256 &&
         planes * entries / lookup.entries <= mostShuffles;
}

bool usePalette(const Compressed &weight, const Target &target,
                runtime::MatrixSource &source, StripFormat &format) {
  Grouping tableOf(weight.codes.shape(), weight.tableGroups);
  if (!llvm::all_equal(tableOf(source.depthOffsets)))
    return false;
  source.palette = weight.palette;
  source.entries = weight.entries;
  source.columnTables = tableOf(source.columnOffsets);
  while (!hasRuns(source.columnTables, format.lanes / format.tables,
                  [&](size_t i) { return source.columnOffsets[i] >= 0; }))
    format.tables *= 2;
  bool fitsHalf = llvm::all_of(weight.palette.as<float>(), [](float value) {
    return halfToFloat(floatToHalf(value)) == value;
  });
  format.planes = fitsHalf ? 2 : 4;
  format.lookup = prefersPlanes(target, format, format.planes)
                      ? StripFormat::Lookup::Planes
                      : StripFormat::Lookup::Gather;
  return true;
}

bool useScales(const Compressed &weight, runtime::MatrixSource &source,
               StripFormat &format) {
  Grouping scaleOf(weight.codes.shape(), weight.scaleGroups);
  std::vector<int64_t> depthScales = scaleOf(source.depthOffsets);
  auto depth = static_cast<int64_t>(depthScales.size());
  int64_t run =
      llvm::find_if(depthScales, [](int64_t index) { return index != 0; }) -
      depthScales.begin();
  if (run < depth && (run % StripFormat::depthOfCodes != 0 ||
                      !hasRuns(depthScales, run, [](size_t) { return true; })))
    return false;
  for (int64_t k = 0; k < depth; k += run)
    source.blockScales.push_back(depthScales[k]);
  source.columnScales = scaleOf(source.columnOffsets);
  source.scales = weight.scales;
  source.zeros = weight.zeros;
  format.blocks = static_cast<int64_t>(source.blockScales.size());
  format.blockDepth = format.blocks > 1 ? run : 0;
  format.storesZero =
      weight.zeros && !llvm::all_of(weight.zeros.as<float>(),
                                    [](float zero) { return zero == 0; });
  format.isHalf = weight.isHalf;
  return true;
}

/// Of a table's magnitudes. Zeros are exact in any form, so they do not count.
struct TableSizes {
  float median, largest;
};

/// None if an entry is not finite.
std::optional<TableSizes> measureTable(ArrayRef<float> table) {
  std::vector<float> sizes;
  for (float entry : table) {
    if (!std::isfinite(entry))
      return std::nullopt;
    if (entry != 0)
      sizes.push_back(std::abs(entry));
  }
  llvm::sort(sizes);
  return sizes.empty() ? TableSizes{}
                       : TableSizes{sizes[sizes.size() / 2], sizes.back()};
}

/// Makes each table integers times a scale, unless that would lose more than
/// fp16 does.
void roundPalette(runtime::MatrixSource &source, StripFormat &format) {
  constexpr float widestRange = 32;
  Tensor rounded = source.palette.clone();
  std::vector<float> tableScales;
  for (int64_t first = 0; first < rounded.size(); first += source.entries) {
    MutableArrayRef<float> table(rounded.as<float>().data() + first,
                                 source.entries);
    std::optional<TableSizes> sizes = measureTable(table);
    if (!sizes || sizes->largest > widestRange * sizes->median)
      return;
    float scale =
        sizes->largest == 0 ? 1 : sizes->largest / StripFormat::largestEntry;
    if (!std::isnormal(scale))
      return;
    for (float &entry : table)
      entry = std::round(entry / scale);
    tableScales.push_back(scale);
  }
  source.palette = rounded;
  source.tableScales = std::move(tableScales);
  if (!format.blocks) {
    source.scales = Tensor(DType::Fp32, {1});
    source.scales.setFloat(0, 1);
    source.columnScales.resize(source.columnOffsets.size());
    source.blockScales = {0};
    format.blocks = 1;
  }
  format.lookup = StripFormat::Lookup::Planes;
  format.planes = 2;
  format.hasIntegerPalette = true;
  format.isHalf = false;
}

/// Whether each table's typical and largest entries are normal numbers of fp16.
bool isInHalfRange(const runtime::MatrixSource &source) {
  const float *entries = source.palette.as<float>().data();
  for (int64_t first = 0; first < source.palette.size();
       first += source.entries) {
    std::optional<TableSizes> sizes =
        measureTable(ArrayRef(entries + first, source.entries));
    if (!sizes || sizes->largest > 65504 ||
        (sizes->median > 0 && sizes->median < 0x1p-14))
      return false;
  }
  return true;
}

/// Gathers take longer than reading fp16 does, so such palettes are expanded,
/// for as long as a function's allowance of memory lasts.
void widenIfGathered(Unit &unit, bool mayRoundPalette, WeightToPack &job) {
  constexpr int64_t allowance = int64_t{128} << 20;
  const StripFormat &format = job.format;
  if (format.lookup != StripFormat::Lookup::Gather || format.blocks ||
      !unit.options.target.convertsHalves)
    return;
  if (format.planes != 2 && !(mayRoundPalette && isInHalfRange(job.source)))
    return;
  StripFormat dense{.lanes = format.lanes, .bits = 16};
  int64_t added = job.stripCount() *
                  (dense.stripBytes(std::ssize(job.source.depthOffsets)) -
                   job.stripBytes());
  if (unit.widenedBytes + added > allowance)
    return;
  unit.widenedBytes += added;
  job.format = dense;
}

/// Turns a job for dense floats into one for `weight`, if it can stay
/// compressed.
void keepCompressed(const Compressed &weight, const Target &target,
                    bool mayRoundPalette, WeightToPack &job) {
  int bits = bitWidth(weight.codes.dtype());
  bool isGrouped =
      elementCount(weight.tableGroups) * elementCount(weight.scaleGroups) > 1;
  if (bits > 8 ||
      (isGrouped && !Grouping::isSeparable(weight.codes.shape(), job.source)))
    return;
  runtime::MatrixSource source = job.source;
  StripFormat format{.lanes = target.lanes, .bits = bits == 3 ? 4 : bits};
  format.fixedZero =
      isSignedInteger(weight.codes.dtype()) ? 1 << (bits - 1) : 0;
  if ((weight.palette && !usePalette(weight, target, source, format)) ||
      (weight.scales && !useScales(weight, source, format)))
    return;
  if (mayRoundPalette && weight.palette && !format.storesZero &&
      prefersPlanes(target, format, /*planes=*/2))
    roundPalette(source, format);
  source.elements = weight.codes;
  job = {job.slot, /*dense=*/nullptr, std::move(source), format};
}

} // namespace

FailureOr<Tensor> denseValueOf(Value constant) {
  auto op = constant.getDefiningOp<arith::ConstantOp>();
  return op ? readTensor(op.getValue(), op) : evaluateConstant(constant);
}

std::optional<Compressed> readCompressed(Unit &unit, Value constant) {
  return CompressedReader(unit).read(constant);
}

bool isPackable(const View &view, ArrayRef<Size> extents,
                ArrayRef<unsigned> loops) {
  const Size &offset = view.layout.offset;
  if (!view.buffer->constant || !offset.isStatic() || offset.getFactor() < 0)
    return false;
  // Packing comes before the plan's checks, so the view may be out of range.
  int64_t count = view.buffer->count.getFactor(),
          room = count - offset.getFactor();
  Size elements = 1;
  for (unsigned loop : loops) {
    const Size &extent = extents[loop];
    Size stride = view.layout.stride(loop);
    // Negative offsets would be taken for padding.
    if (room <= 0 || !extent.isStatic() || extent.getFactor() <= 0 ||
        !stride.isStatic() || stride.getFactor() < 0)
      return false;
    room -= (stride * (extent.getFactor() - 1)).getFactor();
    elements = elements * extent;
  }
  return room > 0 && elements.getFactor() <= count;
}

PackedWeight packWeight(Unit &unit, const View &view, ArrayRef<Size> extents,
                        ArrayRef<unsigned> batch, unsigned column,
                        ArrayRef<unsigned> depth, bool mayRoundPalette) {
  std::vector<int64_t> geometry = {view.layout.offset.getFactor()};
  for (ArrayRef<unsigned> dims : {batch, ArrayRef(column), depth}) {
    geometry.push_back(static_cast<int64_t>(dims.size()));
    for (unsigned dim : dims)
      llvm::append_values(geometry, extents[dim].getFactor(),
                          view.layout.stride(dim).getFactor());
  }
  Value constant = view.buffer->constant;
  std::vector<WeightToPack> &jobs = unit.result.weights;
  auto [entry, isNew] = unit.packedWeights.try_emplace(
      {constant.getAsOpaquePointer(), geometry}, jobs.size());
  if (isNew) {
    const Target &target = unit.options.target;
    WeightToPack job{unit.builder.newConstantSlot(), constant};
    job.format = {.lanes = target.lanes,
                  .bits = 8 * storageBytes(view.buffer->storage)};
    job.source.depthOffsets = offsetsOf(view.layout, extents, depth);
    std::vector<int64_t> &columns = job.source.columnOffsets;
    for (int64_t start : offsetsOf(view.layout, extents, batch)) {
      for (int64_t offset : offsetsOf(view.layout, extents, column))
        columns.push_back(view.layout.offset.getFactor() + start + offset);
      columns.resize(llvm::alignTo(columns.size(), target.lanes), -1);
    }
    if (std::optional<Compressed> weight = readCompressed(unit, constant))
      keepCompressed(*weight, target, mayRoundPalette, job);
    widenIfGathered(unit, mayRoundPalette, job);
    unit.result.slots[job.slot] = {constant, view.buffer->storage};
    jobs.push_back(std::move(job));
  }
  return {jobs[entry->second].slot, jobs[entry->second].format};
}

} // namespace mil::codegen
