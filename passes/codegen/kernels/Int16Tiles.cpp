//===- Int16Tiles.cpp - Tiles in 16-bit integers --------------------------===//

#include "passes/codegen/kernels/Quantize.h"
#include "passes/codegen/kernels/TileKernel.h"

using namespace mlir;

namespace mil::codegen {

namespace {

class Int16Tiles final : public TileKernel {
public:
  Int16Tiles(Unit &unit, const Product &product, const QuantizedRows &quantized,
             const Balance &balance)
      : TileKernel(unit, product, "tiles_int16"), quantized(quantized),
        balance(balance) {}

private:
  DepthLimits depthLimits(const Size &) override {
    return {maxQuantizedDepth, maxStretchDepth()};
  }

  int64_t stepDepth() const override { return 2; }

  Layout bindLeft() override {
    // Offsets count whole rows of the buffer, which index both values and
    // scales.
    Layout layout = product.nest.left->layout;
    const Size &run = product.depth.back().extent;
    layout.offset = *layout.offset.divideExactly(run);
    for (Size &stride : layout.strides)
      stride = stride.divideExactly(run).value_or(0);
    leftAddress = call.address(
        {quantized.values, {layout.offset * quantized.paddedLength}});
    leftScales =
        call.address({quantized.scales, {layout.offset * quantized.blocks}});
    paddedRun = call.pass(quantized.paddedLength);
    inverses = call.address(balance.inverses);
    paddedDepth = call.pass(balance.paddedDepth);
    return layout;
  }

  void reserveScratch(Emitter &e) override {
    decoded =
        e.scratch(e.getF32Type(), (maxQuantizedDepth + chunkSlack) * lanes);
    panelScales = e.scratch(e.getF32Type(), maxSegments * width);
  }

  void prepareStretch(Emitter &e, const Item &item, Val first,
                      Val count) const override {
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
                    segment.start + segment.length, decoded, lanes,
                    e[inverses] + item.flatBatch * e[paddedDepth]);
        Pointer pairs = panel.as(e.getI32Type()) + (pairOffset + strip * lanes);
        Val scales =
            quantizeColumns(e, decoded + segment.start % chunkDepth() * lanes,
                            segment.length, lanes, pairs, width);
        (panelScales + (index * width + strip * lanes)).store(scales);
      });
    });
  }

  void sweep(Emitter &e, const Item &item, const Rows &rows,
             Val count) const override {
    e.loop(count, [&](Val segment) { addSegment(e, item, rows, segment); });
  }

  void addSegment(Emitter &e, const Item &item, const Rows &rows,
                  Val segment) const {
    Type pair = e.getI32Type();
    Pointer ahead = aheadOf(item, segment);
    SmallVector<Pointer> left;
    for (Val start : rows.starts)
      left.push_back((e[leftAddress] + (start * e[paddedRun] +
                                        field(segment, LeftOffset).load()))
                         .as(pair));
    Vals products = multiplyTile(
        e,
        Vals(rows.starts.size() * tile.strips,
             broadcast(e.integer(0, pair), lanes)),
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
    for (auto [row, start] : llvm::enumerate(rows.starts)) {
      Val rowScale = (rowScales + start * e[segmentsOfRun]).load();
      for (auto [strip, columnScale] : llvm::enumerate(columnScales)) {
        size_t index = row * tile.strips + strip;
        Pointer sum = rows.sums + static_cast<int64_t>(index * lanes);
        sum.store(
            multiplyAdd(convert(products[index], e.getF32Type()) * columnScale,
                        rowScale, sum.load({lanes})));
      }
    }
  }

  QuantizedRows quantized;
  const Balance &balance;
  Address leftAddress, leftScales, inverses;
  Param paddedRun, paddedDepth;
  Pointer decoded, panelScales;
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

std::optional<Product> matchInt16Product(const Target &target,
                                         const Product &product) {
  Product apart = canQuantize(product) ? product : withRowsApart(product);
  if (target.pairDot.intrinsic.empty() || !product.weight ||
      product.column.extent.getFactor() < leastInt16Reuse ||
      !canQuantize(apart))
    return std::nullopt;
  return apart;
}

void launchInt16Tiles(Unit &unit, const Product &product) {
  const Size &run = product.depth.back().extent;
  Size block = TileKernel::segmentLength(unit.builder, run, maxQuantizedDepth);
  Balance balance = balanceChannels(unit, product);
  QuantizedRows quantized =
      quantizeRows(unit, *product.nest.left->buffer, run.getFactor(),
                   block.getFactor(), balance);
  Int16Tiles(unit, product, quantized, balance).launch();
}

} // namespace mil::codegen
