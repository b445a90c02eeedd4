//===- TileKernel.cpp - Products of many rows -----------------------------===//
//
// Bound by the multipliers. An item is a block of rows by one panel of columns.
// For each stretch of depth, the panel is decoded into scratch memory, where it
// stays in cache while tiles of rows sweep it with their sums in registers.
//
// Depth comes in segments, along each of which the left operand has one stride.
// All extents are arguments, so one kernel serves every size.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/kernels/Product.h"
#include "passes/codegen/kernels/Quantize.h"
#include "passes/codegen/kernels/StripDecoder.h"

using namespace mlir;

namespace mil::codegen {
namespace {

constexpr int64_t maxBlockRows = 512;
/// With 64 columns of fp32, a stretch takes a quarter of a 1 MB second-level
/// cache, which leaves room for the sums and the next weights.
constexpr int64_t maxStretchDepth = 1024;
/// When few rows sweep a stretch, it must stay in the first-level cache.
constexpr int64_t fewRows = 32, shortStretchDepth = 128;
constexpr int64_t maxSegments = 256;
/// Room for a stretch that is widened to whole chunks at both ends.
constexpr int64_t chunkSlack = 64;

/// The length of a segment: the depth cut evenly into pieces of at most
/// `longest`.
Size segmentLength(PlanBuilder &builder, const Size &depth,
                   const Size &longest) {
  constexpr int64_t multiple = 32;
  Size even = builder.ceilDiv(depth, builder.ceilDiv(depth, longest));
  return builder.compute(Opcode::Min,
                         builder.ceilDiv(even, multiple) * multiple, depth);
}

class TileKernel {
public:
  /// With `quantized`, the product is in 16-bit integers.
  TileKernel(Unit &unit, const Product &product,
             const std::optional<QuantizedRows> &quantized)
      : target(unit.options.target), product(product),
        isQuantized(quantized.has_value()),
        tile(RegisterTile::choose(target, product.column.extent)),
        lanes(target.lanes), width(int64_t{tile.strips} * lanes),
        call(unit, quantized ? "tiles_int16" : "tiles",
             /*fixesStrides=*/false) {
    PlanBuilder &builder = unit.builder;
    const Nest &nest = product.nest;
    Loops loops = product.resultLoops();
    Size rows = tripCount(product.rows),
         panelCount = builder.ceilDiv(product.column.extent, width);
    isRagged = !product.column.extent.divideExactly(lanes);
    call.describe(tile.rows, tile.strips, isRagged);
    call.credit(nest.combiner);

    // Threads need several items each, so a product with few panels has shorter
    // blocks.
    constexpr int64_t wantedItems = 16, shortestBlock = 96;
    Size blocks = builder.compute(
        Opcode::Max, builder.ceilDiv(rows, maxBlockRows),
        builder.compute(
            Opcode::Min,
            builder.ceilDiv(wantedItems, panelCount * tripCount(product.batch)),
            builder.ceilDiv(rows, shortestBlock)));
    Size blockLength =
        builder.ceilDiv(builder.ceilDiv(rows, blocks), tile.rows) * tile.rows;
    blocks = builder.ceilDiv(rows, blockLength);
    itemExtents = call.extents(product.batch);
    llvm::append_values(itemExtents, call.pass(blocks), call.pass(panelCount));
    // Dividing by a constant is a multiplication, and a convolution divides for
    // each row.
    for (const Loop &loop : product.rows)
      rowExtents.push_back(rowExtents.empty() ? call.pass(loop.extent)
                                              : call.fix(loop.extent));
    rowCount = call.pass(rows);
    blockRows = call.pass(blockLength);
    columnCount = call.pass(product.column.extent);

    bindDepth(builder, rows);
    bindLeft(quantized);
    bindRight(unit);
    destination = call.access(nest.destination, loops);
    formula = call.formula(nest.result, loops);
    call.launch(
        product.work(unit, tripCount(product.batch) * blocks * panelCount),
        [&](Emitter &e) { emit(e); });
  }

private:
  ArrayRef<Loop> outerDepth() const {
    return ArrayRef(product.depth).drop_back();
  }

  void bindDepth(PlanBuilder &builder, const Size &rows) {
    Size run = product.depth.back().extent;
    Size stretch = builder.compute(Opcode::Select,
                                   builder.compute(Opcode::Less, rows, fewRows),
                                   shortStretchDepth, maxStretchDepth);
    Size length =
        segmentLength(builder, run, isQuantized ? maxQuantizedDepth : stretch);
    Size perRun = builder.ceilDiv(run, length),
         total = tripCount(outerDepth()) * perRun;
    Size fitting = builder.compute(
        Opcode::Div, isQuantized ? maxStretchDepth : stretch, length);
    fitting = builder.compute(
        Opcode::Min, builder.compute(Opcode::Max, fitting, 1), maxSegments);
    Size stretches =
        builder.compute(Opcode::Max, builder.ceilDiv(total, fitting), 1);
    stepCount = call.pass(
        builder.ceilDiv(tripCount(product.depth), isQuantized ? 2 : 1));
    runLength = call.pass(run);
    segmentDepth = call.pass(length);
    segmentsOfRun = call.pass(perRun);
    segmentCount = call.pass(total);
    stretchCount = call.pass(stretches);
    segmentsOfStretch = call.pass(builder.ceilDiv(total, stretches));
    depthExtents = call.extents(product.depth);
  }

  void bindLeft(const std::optional<QuantizedRows> &quantized) {
    View view = product.nest.left->getView();
    if (quantized) {
      // Offsets count whole rows of the buffer, which index both values and
      // scales.
      const Size &run = product.depth.back().extent;
      view.layout.offset = *view.layout.offset.divideExactly(run);
      for (Size &stride : view.layout.strides)
        stride = stride.divideExactly(run).value_or(0);
      leftAddress =
          call.address(quantized->values->slot, quantized->values->storage,
                       view.layout.offset * quantized->paddedLength);
      leftScales =
          call.address(quantized->scales->slot, quantized->scales->storage,
                       view.layout.offset * quantized->blocks);
      paddedRun = call.pass(quantized->paddedLength);
    } else {
      leftAddress = call.address(view);
    }
    leftStrides =
        call.strides(view.layout, ArrayRef(product.resultLoops()).drop_back());
    leftDepthStrides = call.strides(view.layout, product.depth);
  }

  void bindRight(Unit &unit) {
    if (!product.weight) {
      right = call.access(product.nest.right->getView(), product.batch);
      rightDepthStrides =
          call.strides(product.nest.right->layout, product.depth);
      rightColumnStride =
          call.stride(product.nest.right->layout.stride(product.column.dim));
      return;
    }
    describeFormat(call, product.weight->format);
    right.address =
        call.address(product.weight->slot, IntegerType::get(unit.context, 8));
    stripBytes = call.pass(product.weight->format.stripBytes(
        tripCount(product.depth).getFactor()));
  }

  struct Item {
    Vals batch;
    Val flatBatch, firstRow, rows, firstColumn, strips;
    Pointer nextWeights;
    Val tiles, bytesOfStep, stretchSteps;
  };
  struct Segment {
    /// Its place in the whole depth, and its length.
    Val start, length;
    /// Which piece of its run it is, and the left operand's offset at the run.
    Val piece, runOffset;
  };

  Segment segmentAt(Emitter &e, Val index) const {
    bool hasRuns = !outerDepth().empty();
    Val run = hasRuns ? index / e[segmentsOfRun] : e.integer(0),
        piece = hasRuns ? index % e[segmentsOfRun] : index;
    Val inRun = piece * e[segmentDepth];
    return {run * e[runLength] + inRun,
            min(e[segmentDepth], e[runLength] - inRun), piece,
            e.dot(e.unflatten(run, ArrayRef(depthExtents).drop_back()),
                  leftDepthStrides)};
  }

  Vals indicesOf(Emitter &e, const Item &item, Val row) const {
    Vals indices = item.batch;
    llvm::append_range(indices, e.unflatten(item.firstRow + row, rowExtents));
    return indices;
  }

  Lanes lanesAt(Emitter &e, Val column) const {
    return isRagged ? e.firstLanes(lanes, e[columnCount] - column)
                    : Lanes{lanes};
  }

  int64_t chunkDepth() const {
    return product.weight ? product.weight->format.chunkDepth() : 1;
  }

  Pointer stripAt(Emitter &e, const Item &item, Val column) const {
    Val index = item.flatBatch * ((e[columnCount] + (lanes - 1)) / lanes) +
                column / lanes;
    return e[right.address] + index * e[stripBytes];
  }

  /// Writes depths `begin` to `end` of a strip, widened to whole chunks,
  /// `stride` apart.
  void decodeStrip(Emitter &e, const Item &item, Val strip, Val begin, Val end,
                   Pointer to, int64_t stride) const {
    // A last panel repeats its last strip, to keep stale denormals out of the
    // sums.
    Val column = item.firstColumn + min(strip, item.strips - 1) * lanes;
    if (!product.weight) {
      Pointer from = e[right.address] + (e.dot(item.batch, right.strides) +
                                         column * e[rightColumnStride]);
      Lanes active = lanesAt(e, column);
      return e.loop(begin, end, 1, [&](Val k) {
        Val offset = e.dot(e.unflatten(k, depthExtents), rightDepthStrides);
        (to + (k - begin) * stride)
            .store((from + offset).load(active, e[rightColumnStride]), {lanes});
      });
    }

    StripDecoder decoder(e, target, product.weight->format,
                         stripAt(e, item, column));
    Val first = begin / chunkDepth();
    e.loop(first, (end + (chunkDepth() - 1)) / chunkDepth(), 1, [&](Val chunk) {
      Pointer start = to + (chunk - first) * (chunkDepth() * stride);
      decoder.decode(
          chunk, static_cast<int>(chunkDepth()),
          [&](int k, Val weights) { (start + k * stride).store(weights); });
    });
  }

  /// What the tiles need of each segment of a stretch is worked out once.
  enum Field : uint8_t {
    LeftOffset,
    PanelOffset,
    Steps,
    StepsBefore,
    ScaleOffset,
    FieldCount
  };
  Pointer field(Val segment, Field which) const {
    return segments + (segment * int64_t{FieldCount} + int64_t{which});
  }

  void prepareStretch(Emitter &e, const Item &item, Val first,
                      Val count) const {
    Segment last = segmentAt(e, first + count - 1);
    Val begin = segmentAt(e, first).start,
        origin = begin / chunkDepth() * chunkDepth();
    e.loop(count, [&](Val index) {
      Segment segment = segmentAt(e, first + index);
      field(index, LeftOffset)
          .store(segment.runOffset +
                 segment.piece * e[segmentDepth] * e[leftDepthStrides.back()]);
      field(index, PanelOffset).store((segment.start - origin) * width);
      field(index, Steps).store(segment.length);
      field(index, StepsBefore).store(segment.start);
    });
    e.loop(e.integer(tile.strips), [&](Val strip) {
      decodeStrip(e, item, strip, begin, last.start + last.length,
                  panel + strip * lanes, width);
    });
  }

  void prepareQuantizedStretch(Emitter &e, const Item &item, Val first,
                               Val count) const {
    e.loop(e.integer(tile.strips), [&](Val strip) {
      e.loop(count, [&](Val index) {
        Segment segment = segmentAt(e, first + index);
        Val pairOffset = index * ((e[segmentDepth] + 1) / 2) * width;
        field(index, LeftOffset)
            .store(segment.runOffset * e[paddedRun] +
                   segment.piece * e[segmentDepth]);
        field(index, PanelOffset).store(pairOffset);
        field(index, Steps).store((segment.length + 1) / 2);
        field(index, StepsBefore).store(segment.start / 2);
        field(index, ScaleOffset)
            .store(segment.runOffset * e[segmentsOfRun] + segment.piece);
        decodeStrip(e, item, strip, segment.start,
                    segment.start + segment.length, decoded, lanes);
        Pointer pairs = panel.as(e.getI32Type()) + (pairOffset + strip * lanes);
        Val scales =
            quantizeColumns(e, decoded + segment.start % chunkDepth() * lanes,
                            segment.length, lanes, pairs, width);
        (panelScales + (index * width + strip * lanes)).store(scales);
      });
    });
  }

  /// Memory is idle while tiles multiply, so each of their steps fetches a
  /// little of the next item's weights.
  void fetchAhead(const Item &item, Pointer start, Val step) const {
    if (product.weight)
      (start + step * item.bytesOfStep).prefetch(/*level=*/2);
  }

  /// Where the fetching stands when a tile starts on a segment.
  Pointer aheadOf(const Item &item, Val firstRow, Val segment) const {
    if (!product.weight)
      return {};
    Val first = field(segment.like(0), StepsBefore).load();
    Val before = first * item.tiles + firstRow / tile.rows * item.stretchSteps +
                 field(segment, StepsBefore).load() - first;
    return item.nextWeights + before * item.bytesOfStep;
  }

  void sweep(Emitter &e, const Item &item, Val firstRow, int rows,
             Val count) const {
    Pointer place = sums + firstRow * width;
    Vals starts;
    for (int row = 0; row < rows; ++row)
      starts.push_back((rowOffsets + firstRow + row).load());
    if (isQuantized)
      return e.loop(count, [&](Val segment) {
        sweepQuantized(e, item, firstRow, starts, segment);
      });
    storeTile(place, e.loop(e.integer(0), count, 1,
                            loadTile(place, rows, tile.strips, lanes),
                            [&](Val segment, const Vals &partial) {
                              Pointer left = e[leftAddress] +
                                             field(segment, LeftOffset).load();
                              Pointer ahead = aheadOf(item, firstRow, segment);
                              return multiplyTile(
                                  e, partial, tile.strips,
                                  field(segment, Steps).load(),
                                  panel + field(segment, PanelOffset).load(),
                                  [&](int row, Val k) {
                                    if (row == 0)
                                      fetchAhead(item, ahead, k);
                                    return (left + starts[row] +
                                            k * e[leftDepthStrides.back()])
                                        .load();
                                  });
                            }));
  }

  void sweepQuantized(Emitter &e, const Item &item, Val firstRow,
                      const Vals &starts, Val segment) const {
    Pointer place = sums + firstRow * width;
    Type pair = e.getI32Type();
    Pointer ahead = aheadOf(item, firstRow, segment);
    SmallVector<Pointer> left;
    for (Val start : starts)
      left.push_back((e[leftAddress] + (start * e[paddedRun] +
                                        field(segment, LeftOffset).load()))
                         .as(pair));
    Vals products = multiplyTile(
        e,
        Vals(starts.size() * tile.strips, broadcast(e.integer(0, pair), lanes)),
        tile.strips, field(segment, Steps).load(),
        panel.as(pair) + field(segment, PanelOffset).load(),
        [&](int row, Val k) {
          if (row == 0)
            fetchAhead(item, ahead, k);
          return (left[row] + k).load();
        },
        [&](Val a, Val b, Val sum) {
          return addPairProducts(target, a, b, sum);
        });
    Pointer rowScales = e[leftScales] + field(segment, ScaleOffset).load();
    Vals columnScales =
        loadTile(panelScales + segment * width, 1, tile.strips, lanes);
    for (auto [row, start] : llvm::enumerate(starts)) {
      Val rowScale = (rowScales + start * e[segmentsOfRun]).load();
      for (auto [strip, columnScale] : llvm::enumerate(columnScales)) {
        size_t index = row * tile.strips + strip;
        Pointer sum = place + static_cast<int64_t>(index * lanes);
        sum.store(
            multiplyAdd(convert(products[index], e.getF32Type()) * columnScale,
                        rowScale, sum.load({lanes})));
      }
    }
  }

  void finish(Emitter &e, const Item &item, Val firstRow, Val endRow) const {
    e.loop(firstRow, endRow, 1, [&](Val row) {
      Vals indices = indicesOf(e, item, row);
      e.loop(item.strips, [&](Val strip) {
        Val column = item.firstColumn + strip * lanes;
        Position position{indices, indices.size(), lanesAt(e, column)};
        position.indices.push_back(column);
        Val sum = (sums + (row * width + strip * lanes)).load({lanes});
        store(e, destination, position,
              formula.evaluate(e, product.nest.result, position, sum));
      });
    });
  }

  void emitStretch(Emitter &e, Item item, Val stretch) const {
    Val first = stretch * e[segmentsOfStretch],
        count = min(e[segmentsOfStretch], e[segmentCount] - first);
    // A product with no depth has one empty stretch.
    e.loop(min(count, e.integer(1)), [&](Val) {
      if (isQuantized)
        prepareQuantizedStretch(e, item, first, count);
      else
        prepareStretch(e, item, first, count);
    });
    item.stretchSteps = count * e[segmentDepth] / (isQuantized ? 2 : 1);
    e.loop(e.integer(0), item.rows, tile.rows, [&](Val begin) {
      Val end = min(begin + tile.rows, item.rows);
      forEachTile(e, end - begin, tile.rows, [&](Val offset, int rows) {
        sweep(e, item, begin + offset, rows, count);
      });
      // Finishing each tile at once lets its stores drain during the next.
      finish(e, item, begin, select(stretch + 1 < e[stretchCount], begin, end));
    });
  }

  void emit(Emitter &e) {
    int64_t longestBlock = maxBlockRows + tile.rows;
    segments = e.scratch(e.getI64Type(), maxSegments * FieldCount);
    rowOffsets = e.scratch(e.getI64Type(), longestBlock);
    sums = e.scratch(e.getF32Type(), longestBlock * width);
    panel = e.scratch(e.getF32Type(), (maxStretchDepth + chunkSlack) * width);
    decoded =
        e.scratch(e.getF32Type(), (maxQuantizedDepth + chunkSlack) * lanes);
    panelScales = e.scratch(e.getF32Type(), maxSegments * width);

    e.forEachItem([&](Val flat) {
      Item item{e.unflatten(flat, itemExtents)};
      item.firstColumn = item.batch.pop_back_val() * width;
      item.firstRow = item.batch.pop_back_val() * e[blockRows];
      item.flatBatch =
          item.batch.empty()
              ? e.integer(0)
              : flat / (e[itemExtents.end()[-1]] * e[itemExtents.end()[-2]]);
      item.rows = min(e[blockRows], e[rowCount] - item.firstRow);
      item.strips =
          min(e.integer(tile.strips),
              (e[columnCount] - item.firstColumn + (lanes - 1)) / lanes);
      e.loop(item.rows, [&](Val row) {
        (rowOffsets + row).store(e.dot(indicesOf(e, item, row), leftStrides));
        storeTile(sums + row * width, Vals(tile.strips, e.zeros(lanes)));
      });
      if (product.weight) {
        Val bytes = e[stripBytes] * tile.strips;
        item.nextWeights = stripAt(e, item, item.firstColumn) + bytes;
        item.tiles = (item.rows + (tile.rows - 1)) / tile.rows;
        item.bytesOfStep =
            bytes / max(item.tiles * e[stepCount], e.integer(1)) + 1;
      }

      e.loop(e[stretchCount],
             [&](Val stretch) { emitStretch(e, item, stretch); });
    });
  }

  const Target &target;
  const Product &product;
  bool isQuantized, isRagged = false;
  RegisterTile tile;
  int lanes;
  int64_t width;
  Call call;

  // The kernel's arguments.
  SmallVector<Param> itemExtents, rowExtents, depthExtents;
  Param rowCount, blockRows, columnCount;
  Param stepCount, runLength, segmentDepth, segmentsOfRun, segmentCount,
      stretchCount, segmentsOfStretch;
  Address leftAddress, leftScales;
  SmallVector<Param> leftStrides, leftDepthStrides, rightDepthStrides;
  Param paddedRun, rightColumnStride, stripBytes;
  Access right, destination;
  Formula formula;

  // Its scratch memory.
  Pointer segments, rowOffsets, sums, panel, decoded, panelScales;
};

/// Whether the left operand is made of whole rows of its buffer, long enough to
/// gain.
bool canQuantize(const Product &product) {
  const Loop &run = product.depth.back();
  const Expr &left = *product.nest.left;
  constexpr int64_t shortestRun = 32;
  if (!run.extent.isStatic() || run.extent.getFactor() < shortestRun ||
      left.layout.stride(run.dim) != 1)
    return false;
  auto isWholeRows = [&](const Size &size) {
    return size.divideExactly(run.extent).has_value();
  };
  auto stepsByRows = [&](const Loop &loop) {
    return isWholeRows(left.layout.stride(loop.dim));
  };
  return isWholeRows(left.buffer->count) && isWholeRows(left.layout.offset) &&
         llvm::all_of(product.resultLoops(), stepsByRows) &&
         llvm::all_of(ArrayRef(product.depth).drop_back(), stepsByRows);
}

/// Splits a merged loop of depth again, so that its innermost part is a row of
/// the buffer.
Product withRowsApart(Product product) {
  Loop &run = product.depth.back();
  const Nest &nest = product.nest;
  Size inner = nest.extents[run.dim];
  for (unsigned dim = 0; dim < nest.extents.size() && run.extent != inner;
       ++dim)
    if (nest.isReduced[dim] && nest.extents[dim] * inner == run.extent &&
        nest.left->layout.stride(dim) == inner) {
      Loop outer{nest.extents[dim], dim};
      run.extent = inner;
      product.depth.insert(product.depth.end() - 1, outer);
      break;
    }
  return product;
}

} // namespace

void launchTileKernel(Unit &unit, const Product &product) {
  auto launchInFloats = [&] {
    [[maybe_unused]] TileKernel kernel(unit, product, std::nullopt);
  };
  Product apart = canQuantize(product) ? product : withRowsApart(product);
  // Quantizing either operand pays only if many of the other's values meet it.
  constexpr int64_t leastReuse = 32;
  if (!unit.options.fast ||
      unit.options.target.pairDot == Target::PairDot::None || !product.weight ||
      product.column.extent.getFactor() < leastReuse || !canQuantize(apart))
    return launchInFloats();

  PlanBuilder &builder = unit.builder;
  Size hasFewRows =
      builder.compute(Opcode::Less, tripCount(product.rows), leastReuse);
  builder.when(hasFewRows, launchInFloats);
  builder.when(builder.compute(Opcode::Xor, hasFewRows, 1), [&] {
    const Size &run = apart.depth.back().extent;
    Buffer &left = *product.nest.left->buffer;
    [[maybe_unused]] TileKernel kernel(
        unit, apart,
        quantizeRows(
            unit, left, run.getFactor(),
            segmentLength(builder, run, maxQuantizedDepth).getFactor()));
  });
}

} // namespace mil::codegen
