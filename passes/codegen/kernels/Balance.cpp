//===- Balance.cpp - Evens out the channels of a product ------------------===//

#include "passes/codegen/kernels/Balance.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "passes/codegen/kernels/StripDecoder.h"

using namespace mlir;

namespace mil::codegen {

/// The left operand's stride along `loop`, in rows of its buffer.
static Size rowStride(const Product &product, const Loop &loop) {
  return *product.nest.left->layout.stride(loop.dim).divideExactly(
      product.depth.back().extent);
}

/// Whether the index of a row tells that of `loop`, as it does a convolution's
/// group but not its tap.
static Size partitionsRows(PlanBuilder &builder, const Product &product,
                           const Loop &loop) {
  Size stride = rowStride(product, loop), period = stride * loop.extent;
  Size lowest = builder.compute(Opcode::Rem,
                                *product.nest.left->layout.offset.divideExactly(
                                    product.depth.back().extent),
                                period),
       highest = lowest;
  for (const Loop &other : llvm::concat<const Loop>(
           product.batch, product.rows, ArrayRef(product.depth).drop_back())) {
    Size step = rowStride(product, other);
    if (other.dim == loop.dim || step.divideExactly(period))
      continue;
    Size span = step * builder.add(other.extent, -1);
    lowest = builder.add(lowest, builder.compute(Opcode::Min, span, 0));
    highest = builder.add(highest, builder.compute(Opcode::Max, span, 0));
  }
  return builder.compute(Opcode::And, builder.compute(Opcode::Less, -1, lowest),
                         builder.compute(Opcode::Less, highest, stride));
}

Size canBalance(PlanBuilder &builder, const Product &product) {
  Size can = 1;
  for (const Loop &loop : product.batch)
    if (rowStride(product, loop) != 0)
      can = builder.compute(Opcode::And, can,
                            partitionsRows(builder, product, loop));
  return can;
}

namespace {

/// Threads share a weight's strips in this many parts, whatever their number,
/// so that the sums do not depend on it.
constexpr int64_t partCount = 8;

/// A loop over rows of channels, in the sums of squares and in the tables.
struct Axis {
  int64_t extent, squaresStride, tableStride;
};

/// Sums the squares of each depth over the columns of each part. Columns are
/// scaled to one L1 norm, so that no large one decides for the others.
Buffer *measureChannels(Unit &unit, const Product &product,
                        int64_t paddedDepth) {
  const Target &target = unit.options.target;
  const StripFormat &format = product.weight->format;
  const int lanes = target.lanes, chunkDepth = format.chunkDepth();
  const int64_t columns = product.column.extent.getFactor(),
                strips = llvm::divideCeilSigned(columns, lanes);
  Size items = tripCount(product.batch) * partCount;
  Buffer *squares =
      unit.allocate(Float32Type::get(unit.context), items * paddedDepth);

  Call call(unit, "measure", /*fixesStrides=*/false);
  describeFormat(call, format);
  Address weights = call.address(product.weight->slot,
                                 IntegerType::get(unit.context, 8)),
          sums = call.output({squares});
  Param depth = call.pass(paddedDepth), columnCount = call.pass(columns),
        stripCount = call.pass(strips),
        stripBytes = call.pass(format.stripBytes(paddedDepth));
  auto addStrip = [&](Emitter &e, Val batch, Val strip, Pointer sum) {
    StripDecoder decoder(e, target, format,
                         e[weights] +
                             (batch * e[stripCount] + strip) * e[stripBytes]);
    Val chunks = e[depth] / chunkDepth, zero = e.zeros(lanes);
    Val norm = e.loop(
        e.integer(0), chunks, 1, {zero}, [&](Val chunk, const Vals &before) {
          Val part = zero;
          decoder.decode(chunk, chunkDepth,
                         [&](int, Val weight) { part = part + abs(weight); });
          return Vals{before[0] + part};
        })[0];
    Val counts = e.firstLanes(lanes, e[columnCount] - strip * lanes).mask &
                 (norm > norm.like(0x1p-100));
    Val scale = select(counts, norm.like(1) / norm, zero);
    e.loop(chunks, [&](Val chunk) {
      decoder.decode(chunk, chunkDepth, [&](int k, Val weight) {
        // `max` drops a NaN, which belongs to its own column alone.
        Val scaled = weight * scale, square = max(scaled * scaled, zero);
        Pointer place = sum + (chunk * chunkDepth + k);
        place.store(place.load() + foldLanes(square, std::plus<>()));
      });
    });
  };
  Size vectors = tripCount(product.batch) * strips * paddedDepth;
  call.launch(
      {items, vectors * 8, vectors * (int64_t{6} * lanes),
       tripCount(product.batch) * strips * format.stripBytes(paddedDepth)},
      [&](Emitter &e) {
        e.forEachItem([&](Val item) {
          Pointer sum = e[sums] + item * e[depth];
          e.loop(e[depth], [&](Val k) { (sum + k).store(e.zeros(0)); });
          e.loop(item % partCount, e[stripCount], partCount,
                 [&](Val strip) { addStrip(e, item / partCount, strip, sum); });
        });
      });
  return squares;
}

/// Each point of `apart` gets factors of its own, which those of `pooled`
/// share.
void fillTables(Unit &unit, const Balance &balance, Buffer *squares,
                int64_t channels, int64_t columns, ArrayRef<Axis> apart,
                ArrayRef<Axis> pooled) {
  Call call(unit, "balance", /*fixesStrides=*/false);
  struct BoundAxes {
    SmallVector<Param> extents, squaresStrides, tableStrides;
    int64_t points = 1;
  };
  auto bind = [&](ArrayRef<Axis> axes) {
    BoundAxes bound;
    call.describe(axes.size());
    for (const Axis &axis : axes) {
      bound.extents.push_back(call.pass(axis.extent));
      bound.squaresStrides.push_back(call.pass(axis.squaresStride));
      bound.tableStrides.push_back(call.pass(axis.tableStride));
      bound.points *= axis.extent;
    }
    return bound;
  };
  BoundAxes own = bind(apart), shared = bind(pooled);
  Address sums = call.address({squares}),
          factors = call.output(balance.factors),
          inverses = call.output(balance.inverses);
  Param channelCount = call.pass(channels), sharers = call.pass(shared.points),
        terms = call.pass(shared.points / partCount * columns);
  const int lanes = unit.options.target.lanes;
  Size work = own.points * shared.points * channels;
  call.launch({own.points, work, work, work * 4}, [&](Emitter &e) {
    e.forEachItem([&](Val item) {
      Vals group = e.unflatten(item, own.extents);
      e.vectorLoop(
          e.integer(0), e[channelCount], lanes, /*isWhole=*/false, {},
          [&](Val channel, const Lanes &active, const Vals &) {
            Pointer first =
                e[sums] + (e.dot(group, own.squaresStrides) + channel);
            Val sum =
                e.loop(e.integer(0), e[sharers], 1, {e.zeros(lanes)},
                       [&](Val point, const Vals &sum) {
                         Val offset = e.dot(e.unflatten(point, shared.extents),
                                            shared.squaresStrides);
                         return Vals{sum[0] + (first + offset).load(active)};
                       })[0];
            // At most 1, so that the left operand cannot overflow, and never 0.
            Val mean = sum / convert(e[terms], e.getF32Type());
            Val factor =
                max(e.make<math::SqrtOp>(mean.get()), mean.like(0x1p-60));
            e.loop(e[sharers], [&](Val point) {
              Val place = e.dot(group, own.tableStrides) + channel +
                          e.dot(e.unflatten(point, shared.extents),
                                shared.tableStrides);
              (e[factors] + place).store(factor, active);
              (e[inverses] + place).store(factor.like(1) / factor, active);
            });
            return Vals();
          });
    });
  });
}

} // namespace

Balance balanceChannels(Unit &unit, const Product &product) {
  PlanBuilder &builder = unit.builder;
  const int64_t channels = product.depth.back().extent.getFactor();
  const auto paddedDepth =
      static_cast<int64_t>(llvm::alignTo(tripCount(product.depth).getFactor(),
                                         product.weight->format.chunkDepth()));
  const int64_t entries = tripCount(product.batch).getFactor() * paddedDepth;
  Buffer *tables =
      unit.addTable(Tensor(DType::Fp32, {2 * entries}),
                    product.nest.right->buffer->constant, "balance");
  Balance balance{{tables}, {tables, {entries}}, paddedDepth};

  SmallVector<Axis> apart, pooled = {{partCount, paddedDepth, 0}};
  auto addAxes = [&](ArrayRef<Loop> loops, Axis axis,
                     function_ref<bool(const Loop &)> isApart) {
    for (const Loop &loop : llvm::reverse(loops)) {
      axis.extent = loop.extent.getFactor();
      bool hasOwn = rowStride(product, loop) != 0 && isApart(loop);
      (hasOwn ? apart : pooled).push_back(axis);
      if (hasOwn)
        balance.groups.push_back(
            {rowStride(product, loop), axis.extent, axis.tableStride});
      axis.squaresStride *= axis.extent;
      axis.tableStride *= axis.extent;
    }
  };
  addAxes(ArrayRef(product.depth).drop_back(), {1, channels, channels},
          [&](const Loop &loop) {
            return partitionsRows(builder, product, loop) == 1;
          });
  addAxes(product.batch, {1, partCount * paddedDepth, paddedDepth},
          [](const Loop &) { return true; });

  builder.once([&] {
    fillTables(unit, balance, measureChannels(unit, product, paddedDepth),
               channels, product.column.extent.getFactor(), apart, pooled);
  });
  return balance;
}

} // namespace mil::codegen
