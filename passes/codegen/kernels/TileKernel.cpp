//===- TileKernel.cpp - Products of many rows -----------------------------===//

#include "passes/codegen/kernels/TileKernel.h"

#include "passes/codegen/kernels/StripDecoder.h"

using namespace mlir;

namespace mil::codegen {

constexpr int64_t maxBlockRows = 512;

Size TileKernel::segmentLength(PlanBuilder &builder, const Size &depth,
                               const Size &longest) {
  constexpr int64_t multiple = 32;
  Size even = builder.ceilDiv(depth, builder.ceilDiv(depth, longest));
  return builder.compute(Opcode::Min,
                         builder.ceilDiv(even, multiple) * multiple, depth);
}

TileKernel::TileKernel(Unit &unit, const Product &product, StringRef kind)
    : unit(unit), target(unit.options.target), product(product),
      tile(RegisterTile::choose(target, product.column.extent)),
      lanes(target.lanes), width(int64_t{tile.strips} * lanes),
      call(unit, kind, /*fixesStrides=*/false) {}

void TileKernel::launch() {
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

  bindDepth(rows);
  Layout left = bindLeft();
  leftStrides = call.strides(left, ArrayRef(loops).drop_back());
  leftDepthStrides = call.strides(left, product.depth);
  bindRight();
  destination = call.output(nest.destination, loops);
  formula = call.formula(nest.result, loops);
  call.launch(
      product.work(unit, tripCount(product.batch) * blocks * panelCount),
      [&](Emitter &e) { emit(e); });
}

void TileKernel::bindDepth(const Size &rows) {
  PlanBuilder &builder = unit.builder;
  Size run = product.depth.back().extent;
  DepthLimits limits = depthLimits(rows);
  Size length = segmentLength(builder, run, limits.segment);
  Size perRun = builder.ceilDiv(run, length),
       total = tripCount(ArrayRef(product.depth).drop_back()) * perRun;
  Size fitting = builder.compute(Opcode::Div, limits.stretch, length);
  fitting = builder.compute(
      Opcode::Min, builder.compute(Opcode::Max, fitting, 1), maxSegments);
  Size stretches =
      builder.compute(Opcode::Max, builder.ceilDiv(total, fitting), 1);
  stepCount = call.pass(builder.ceilDiv(tripCount(product.depth), stepDepth()));
  runLength = call.pass(run);
  segmentDepth = call.pass(length);
  segmentsOfRun = call.pass(perRun);
  segmentCount = call.pass(total);
  stretchCount = call.pass(stretches);
  segmentsOfStretch = call.pass(builder.ceilDiv(total, stretches));
  depthExtents = call.extents(product.depth);
}

void TileKernel::bindRight() {
  if (!product.weight) {
    right = call.access(product.nest.right->getView(), product.batch);
    rightDepthStrides = call.strides(product.nest.right->layout, product.depth);
    rightColumnStride =
        call.stride(product.nest.right->layout.stride(product.column.dim));
    return;
  }
  describeFormat(call, product.weight->format);
  right.address =
      call.address(product.weight->slot, IntegerType::get(unit.context, 8));
  stripBytes = call.pass(
      product.weight->format.stripBytes(tripCount(product.depth).getFactor()));
}

TileKernel::Segment TileKernel::segmentAt(Emitter &e, Val index) const {
  bool hasRuns = product.depth.size() > 1;
  Val run = hasRuns ? index / e[segmentsOfRun] : e.integer(0),
      piece = hasRuns ? index % e[segmentsOfRun] : index;
  Val inRun = piece * e[segmentDepth];
  return {run * e[runLength] + inRun,
          min(e[segmentDepth], e[runLength] - inRun), piece,
          e.dot(e.unflatten(run, ArrayRef(depthExtents).drop_back()),
                leftDepthStrides)};
}

Vals TileKernel::indicesOf(Emitter &e, const Item &item, Val row) const {
  Vals indices = item.batch;
  llvm::append_range(indices, e.unflatten(item.firstRow + row, rowExtents));
  return indices;
}

Lanes TileKernel::lanesAt(Emitter &e, Val column) const {
  return isRagged ? e.firstLanes(lanes, e[columnCount] - column) : Lanes{lanes};
}

Pointer TileKernel::stripAt(Emitter &e, const Item &item, Val column) const {
  Val index = item.flatBatch * ((e[columnCount] + (lanes - 1)) / lanes) +
              column / lanes;
  return e[right.address] + index * e[stripBytes];
}

void TileKernel::decodeStrip(Emitter &e, const Item &item, Val strip, Val begin,
                             Val end, Pointer to, int64_t stride,
                             Pointer factors) const {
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
        chunk, static_cast<int>(chunkDepth()), [&](int k, Val weights) {
          if (factors.address)
            weights = weights * (factors + (chunk * chunkDepth() + k)).load();
          (start + k * stride).store(weights);
        });
  });
}

void TileKernel::fetchAhead(const Item &item, Pointer start, Val step) const {
  if (product.weight)
    (start + step * item.bytesOfStep).prefetch(/*level=*/2);
}

Pointer TileKernel::aheadOf(const Item &item, Val firstRow, Val segment) const {
  if (!product.weight)
    return {};
  Val first = field(segment.like(0), StepsBefore).load();
  Val before = first * item.tiles + firstRow / tile.rows * item.stretchSteps +
               field(segment, StepsBefore).load() - first;
  return item.nextWeights + before * item.bytesOfStep;
}

void TileKernel::finish(Emitter &e, const Item &item, Val firstRow,
                        Val endRow) const {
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

void TileKernel::emitStretch(Emitter &e, Item item, Val stretch) const {
  Val first = stretch * e[segmentsOfStretch],
      count = min(e[segmentsOfStretch], e[segmentCount] - first);
  // A product with no depth has one empty stretch.
  e.loop(min(count, e.integer(1)),
         [&](Val) { prepareStretch(e, item, first, count); });
  item.stretchSteps = count * e[segmentDepth] / stepDepth();
  e.loop(e.integer(0), item.rows, tile.rows, [&](Val begin) {
    Val end = min(begin + tile.rows, item.rows);
    forEachTile(e, end - begin, tile.rows, [&](Val offset, int rows) {
      Rows swept{begin + offset};
      swept.sums = sums + swept.first * width;
      for (int row = 0; row < rows; ++row)
        swept.starts.push_back((rowOffsets + swept.first + row).load());
      sweep(e, item, swept, count);
    });
    // Finishing each tile at once lets its stores drain during the next.
    finish(e, item, begin, select(stretch + 1 < e[stretchCount], begin, end));
  });
}

void TileKernel::emit(Emitter &e) {
  int64_t longestBlock = maxBlockRows + tile.rows;
  segments = e.scratch(e.getI64Type(), maxSegments * FieldCount);
  rowOffsets = e.scratch(e.getI64Type(), longestBlock);
  sums = e.scratch(e.getF32Type(), longestBlock * width);
  panel = e.scratch(e.getF32Type(), (maxStretchDepth() + chunkSlack) * width);
  reserveScratch(e);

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

} // namespace mil::codegen
