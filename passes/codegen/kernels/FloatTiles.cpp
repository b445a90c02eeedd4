//===- FloatTiles.cpp - Tiles in fp32 -------------------------------------===//

#include "passes/codegen/kernels/TileKernel.h"

using namespace mlir;

namespace mil::codegen {

namespace {

class FloatTiles final : public TileKernel {
public:
  FloatTiles(Unit &unit, const Product &product)
      : TileKernel(unit, product, "tiles") {}

private:
  DepthLimits depthLimits(const Size &rows) override {
    // When few rows sweep a stretch, it must stay in the first-level cache.
    constexpr int64_t fewRows = 32;
    PlanBuilder &builder = unit.builder;
    Size stretch = builder.compute(
        Opcode::Select, builder.compute(Opcode::Less, rows, fewRows),
        target.caches.firstLevelBytes / panelRowBytes, maxStretchDepth());
    return {stretch, stretch};
  }

  bool holdsSeveralPanels() const override { return true; }

  int64_t stepDepth() const override { return 1; }

  Layout bindLeft() override {
    leftAddress = call.address(product.nest.left->getView());
    return product.nest.left->layout;
  }

  void reserveScratch(Emitter &e) override {
    if (product.nest.windows.empty())
      return;
    padding = e.scratch(e.getF32Type(), maxStretchDepth() + chunkSlack);
    e.loop(e.integer(0), e[segmentDepth], lanes,
           [&](Val k) { (padding + k).store(e.zeros(lanes)); });
  }

  void prepareStretch(Emitter &e, const Item &item, Val first,
                      Val count) const override {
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
                  item.panel + strip * lanes, width);
    });
  }

  void sweep(Emitter &e, const Item &item, const Rows &rows,
             Val count) const override {
    auto addSegment = [&](Val segment, const Vals &partial) {
      Pointer origin = e[leftAddress] + field(segment, LeftOffset).load();
      Val steps = field(segment, Steps).load();
      auto left = llvm::map_to_vector(
          rows.starts, [&](Val start) { return origin + start; });
      if (padding.address)
        steps =
            select(skipPadding(e, rows, segment, left), steps, e.integer(0));
      Pointer ahead = aheadOf(item, segment);
      return multiplyTile(
          e, partial, tile.strips, steps,
          item.panel + field(segment, PanelOffset).load(), [&](int row, Val k) {
            if (row == 0)
              fetchAhead(item, ahead, k);
            return (left[row] + k * e[leftDepthStrides.back()]).load();
          });
    };
    storeTile(rows.sums,
              e.loop(e.integer(0), count, 1,
                     loadTile(rows.sums, static_cast<int>(rows.starts.size()),
                              tile.strips, lanes),
                     addSegment));
  }

  /// Points the rows whose tap falls in the padding at zeros, and tells whether
  /// any other is left.
  Val skipPadding(Emitter &e, const Rows &rows, Val segment,
                  MutableArrayRef<Pointer> left) const {
    Val isNeeded = e.integer(0, e.getI1Type());
    for (int64_t row : llvm::seq(std::ssize(left))) {
      Val inside = isInside(e, rows.first + row, segment);
      left[row].address = select(inside, left[row].address, padding.address);
      isNeeded = isNeeded | inside;
    }
    return isNeeded;
  }

  Address leftAddress;
  /// A segment's worth of zeros.
  Pointer padding;
};

} // namespace

void launchFloatTiles(Unit &unit, const Product &product) {
  FloatTiles(unit, product).launch();
}

} // namespace mil::codegen
