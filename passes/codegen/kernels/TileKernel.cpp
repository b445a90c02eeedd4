//===- TileKernel.cpp - Products of many rows -----------------------------===//

#include "passes/codegen/kernels/TileKernel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "passes/codegen/kernels/StripDecoder.h"

using namespace mlir;

namespace mil::codegen {

constexpr int64_t maxBlockRows = 512, maxItemColumns = 256;
/// Threads need several items each.
constexpr int64_t wantedItems = 16;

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
  // Two registers at a time hide the latency of an activation's long chain.
  bool isPaired = tile.strips % 2 == 0 &&
                  product.column.extent.divideExactly(int64_t{2} * lanes);
  resultLanes = isPaired ? 2 * lanes : lanes;
  call.describe(tile.rows, tile.strips, isRagged, resultLanes);
  call.credit(nest.combiner);

  Size together = choosePanelsOfItem(rows, panelCount, bindDepth(rows));
  Size groups = builder.ceilDiv(panelCount, together);
  panelsOfItem = call.pass(together);

  // A product with few panels has shorter blocks.
  constexpr int64_t shortestBlock = 96;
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
  llvm::append_values(itemExtents, call.pass(blocks), call.pass(groups));
  // Dividing by a constant is a multiplication, and a convolution divides for
  // each row.
  for (const Loop &loop : product.rows)
    rowExtents.push_back(rowExtents.empty() ? call.pass(loop.extent)
                                            : call.fix(loop.extent));
  rowCount = call.pass(rows);
  blockRows = call.pass(blockLength);
  columnCount = call.pass(product.column.extent);

  Layout left = bindLeft();
  leftStrides = call.strides(left, ArrayRef(loops).drop_back());
  leftDepthStrides = call.strides(left, product.depth);
  for (const WindowAxis &window : nest.windows)
    windows.push_back(
        {call.pass(window.position.offset), call.pass(window.extent),
         call.strides(window.position, ArrayRef(loops).drop_back()),
         call.strides(window.position, product.depth)});
  bindRight();
  destination = call.output(nest.destination, loops);
  formula = call.formula(nest.result, loops);
  call.launch(product.work(unit, tripCount(product.batch) * blocks * groups),
              [&](Emitter &e) { emit(e); });
}

/// A shallow product is bound by memory. With several panels at hand, a tile of
/// rows is read once for them all, and its results are written in long runs.
Size TileKernel::choosePanelsOfItem(const Size &rows, const Size &panels,
                                    const Size &stretches) const {
  Size depth = tripCount(product.depth);
  if (!holdsSeveralPanels() || !depth.isStatic())
    return 1;
  PlanBuilder &builder = unit.builder;
  int64_t fitting =
      std::min(maxItemColumns,
               maxItemWeights() / (depth.getFactor() + chunkSlack)) /
      width;
  Size spare = builder.compute(Opcode::Div,
                               tripCount(product.batch) *
                                   builder.ceilDiv(rows, maxBlockRows) * panels,
                               wantedItems);
  Size most = builder.compute(Opcode::Max, 1,
                              builder.compute(Opcode::Min, spare, fitting));
  Size even = builder.compute(
      Opcode::Max, 1, builder.ceilDiv(panels, builder.ceilDiv(panels, most)));
  return builder.compute(Opcode::Select,
                         builder.compute(Opcode::Equal, stretches, 1), even, 1);
}

Size TileKernel::bindDepth(const Size &rows) {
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
  return stretches;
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
  Vals indices = e.unflatten(run, ArrayRef(depthExtents).drop_back());
  return {run * e[runLength] + inRun,
          min(e[segmentDepth], e[runLength] - inRun), piece,
          e.dot(indices, leftDepthStrides), indices};
}

Val TileKernel::isInside(Emitter &e, Val row, Val segment) const {
  Val inside = e.integer(1, e.getI1Type());
  for (int64_t axis : llvm::seq(std::ssize(windows))) {
    Val position = (rowPositions + (row * std::ssize(windows) + axis)).load() +
                   (field(segment, TapPositions) + axis).load();
    inside = inside & e.make<arith::CmpIOp>(arith::CmpIPredicate::ult,
                                            position.get(),
                                            e[windows[axis].extent].get());
  }
  return inside;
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

Pointer TileKernel::aheadOf(const Item &item, Val segment) const {
  if (!product.weight)
    return {};
  Val first = field(segment.like(0), StepsBefore).load();
  Val before = first * item.tiles + item.tileIndex * item.stretchSteps +
               field(segment, StepsBefore).load() - first;
  return item.nextWeights + before * item.bytesOfStep;
}

TileKernel::Item TileKernel::panelOf(Emitter &e, Item item, Val index) const {
  item.firstColumn = item.firstColumn + index * width;
  item.strips = min(e.integer(tile.strips), item.strips - index * tile.strips);
  item.panel = panel + index * (e[stepCount] + chunkSlack) * width;
  if (product.weight)
    item.nextWeights = item.nextWeights + index * e[stripBytes] * tile.strips;
  return item;
}

void TileKernel::locateRows(Emitter &e, const Item &item) const {
  e.loop(item.rows + tile.rows, [&](Val row) {
    Vals indices = indicesOf(e, item, min(row, item.rows - 1));
    (rowOffsets + row).store(e.dot(indices, leftStrides));
    for (int64_t axis : llvm::seq(std::ssize(windows)))
      (rowPositions + (row * std::ssize(windows) + axis))
          .store(e[windows[axis].origin] +
                 e.dot(indices, windows[axis].rowStrides));
  });
}

void TileKernel::finish(Emitter &e, const Item &item, Pointer tileSums,
                        Val firstRow, Val endRow) const {
  Val columns = min(item.strips * lanes, e[columnCount] - item.firstColumn);
  e.loop(firstRow, endRow, 1, [&](Val row) {
    Vals indices = indicesOf(e, item, row);
    Pointer rowSums = tileSums + (row - firstRow) * width;
    e.vectorLoop(
        e.integer(0), columns, resultLanes, !isRagged, {},
        [&](Val column, const Lanes &active, const Vals &) {
          Position position{indices, indices.size(), active};
          position.indices.push_back(item.firstColumn + column);
          Val sum =
              (rowSums + (column + column / width * ((tile.rows - 1) * width)))
                  .load({resultLanes});
          store(e, destination, position,
                formula.evaluate(e, product.nest.result, position, sum));
          return Vals();
        });
  });
}

/// There is code for a few heights. A last tile may take one that is too tall,
/// and repeat its last row.
void TileKernel::sweepTile(Emitter &e, const Item &item, Rows rows, Val height,
                           Val segmentsOfSweep) const {
  int below = 0;
  for (int taken : {2, tile.rows - 2, tile.rows - 1, tile.rows}) {
    Val fits = (height > below) & (height < taken + 1);
    e.loop(convert(fits, e.getI64Type()), [&](Val) {
      rows.starts.clear();
      for (int row = 0; row < taken; ++row)
        rows.starts.push_back((rowOffsets + rows.first + row).load());
      sweep(e, item, rows, segmentsOfSweep);
    });
    below = taken;
  }
}

void TileKernel::emitStretch(Emitter &e, Item item, Val stretch) const {
  Val first = stretch * e[segmentsOfStretch],
      count = min(e[segmentsOfStretch], e[segmentCount] - first);
  Val panels = (item.strips + (tile.strips - 1)) / tile.strips;
  // A product with no depth has one empty stretch.
  e.loop(select(count > 0, panels, e.integer(0)), [&](Val index) {
    prepareStretch(e, panelOf(e, item, index), first, count);
  });
  for (int64_t axis : llvm::seq(std::ssize(windows)))
    e.loop(count, [&](Val index) {
      (field(index, TapPositions) + axis)
          .store(e.dot(segmentAt(e, first + index).runIndices,
                       windows[axis].depthStrides));
    });
  item.stretchSteps = count * e[segmentDepth] / stepDepth();
  // The rows are shared evenly, since a short tile waits for its own sums.
  Val shortest = max(item.rows / item.tiles, e.integer(tile.rows - 2)),
      longer = max(item.rows - shortest * item.tiles, e.integer(0));
  e.loop(item.tiles, [&](Val index) {
    auto startOf = [&](Val at) { return at * shortest + min(at, longer); };
    Val begin = startOf(index), end = min(startOf(index + 1), item.rows);
    item.tileIndex = index;
    // Sums that no later stretch adds to need not outlive their tile.
    Pointer tileSums = sums + select(e[stretchCount] > 1, index, e.integer(0)) *
                                  (tile.rows * width);
    e.loop(panels, [&](Val part) {
      Pointer panelSums = tileSums + part * (tile.rows * width);
      e.loop(select(stretch > 0, e.integer(0), e.integer(1)), [&](Val) {
        storeTile(panelSums, Vals(static_cast<size_t>(tile.rows) * tile.strips,
                                  e.zeros(lanes)));
      });
      sweepTile(e, panelOf(e, item, part), {begin, panelSums}, end - begin,
                count);
    });
    // Finishing each tile at once lets its stores drain during the next.
    finish(e, item, tileSums, begin,
           select(stretch + 1 < e[stretchCount], begin, end));
  });
}

void TileKernel::emit(Emitter &e) {
  int64_t longestBlock = maxBlockRows + int64_t{2} * tile.rows;
  segments = e.scratch(e.getI64Type(), maxSegments * FieldCount);
  rowOffsets = e.scratch(e.getI64Type(), longestBlock);
  rowPositions = e.scratch(e.getI64Type(), longestBlock * std::ssize(windows));
  sums = e.scratch(e.getF32Type(), longestBlock * width);
  panel = e.scratch(
      e.getF32Type(),
      std::max((maxStretchDepth() + chunkSlack) * width, maxItemWeights()));
  reserveScratch(e);

  e.forEachItem([&](Val flat) {
    Item item{e.unflatten(flat, itemExtents)};
    item.firstColumn = item.batch.pop_back_val() * e[panelsOfItem] * width;
    item.firstRow = item.batch.pop_back_val() * e[blockRows];
    item.flatBatch =
        item.batch.empty()
            ? e.integer(0)
            : flat / (e[itemExtents.end()[-1]] * e[itemExtents.end()[-2]]);
    item.rows = min(e[blockRows], e[rowCount] - item.firstRow);
    item.strips =
        min(e[panelsOfItem] * tile.strips,
            (e[columnCount] - item.firstColumn + (lanes - 1)) / lanes);
    item.tiles = (item.rows + (tile.rows - 1)) / tile.rows;
    locateRows(e, item);
    if (product.weight) {
      Val bytes = e[stripBytes] * tile.strips;
      item.nextWeights =
          stripAt(e, item, item.firstColumn) + bytes * e[panelsOfItem];
      item.bytesOfStep =
          bytes / max(item.tiles * e[stepCount], e.integer(1)) + 1;
    }

    e.loop(e[stretchCount],
           [&](Val stretch) { emitStretch(e, item, stretch); });
  });
}

} // namespace mil::codegen
