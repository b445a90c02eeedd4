//===- TileKernel.h - Products of many rows -------------------------------===//
//
// Bound by the multipliers. An item is a block of rows by one panel of columns,
// or by several if they are shallow.
// For each stretch of depth, the panel is decoded into scratch memory, where it
// stays in cache while tiles of rows sweep it with their sums in registers.
//
// Depth comes in segments, along each of which the left operand has one stride.
// In a convolution that skips its padding, no segment spans two taps.
// All extents are arguments, so one kernel serves every size.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_CODEGEN_KERNELS_TILEKERNEL_H
#define MIL_PASSES_CODEGEN_KERNELS_TILEKERNEL_H

#include "passes/codegen/kernels/Product.h"

namespace mil::codegen {

/// The blocking of a product. A subclass is its arithmetic: how the operands
/// are held, and how a tile of them is multiplied.
class TileKernel {
public:
  virtual ~TileKernel() = default;

  /// Adds the call to the plan.
  void launch();

  /// The length of a segment: the depth cut evenly into pieces of at most
  /// `longest`.
  static Size segmentLength(PlanBuilder &builder, const Size &depth,
                            const Size &longest);

protected:
  TileKernel(Unit &unit, const Product &product, llvm::StringRef kind);

  struct Item {
    Vals batch;
    Val flatBatch, firstRow, rows, firstColumn, strips;
    Pointer panel, nextWeights;
    Val tiles, tileIndex, bytesOfStep, stretchSteps;
  };
  /// The rows of one register tile.
  struct Rows {
    Val first;
    Pointer sums;
    /// The left operand's offset at each.
    Vals starts;
  };

  //===--------------------------------------------------------------------===//
  // The arithmetic
  //===--------------------------------------------------------------------===//

  struct DepthLimits {
    Size segment, stretch;
  };
  virtual DepthLimits depthLimits(const Size &rows) = 0;
  /// Whether it keeps nothing for a panel but `Item::panel`, so that an item
  /// may have several.
  virtual bool holdsSeveralPanels() const { return false; }
  /// The depth that one multiplication covers.
  virtual int64_t stepDepth() const = 0;
  /// Binds the left operand, and gives the layout that `sweep` reads it by.
  virtual Layout bindLeft() = 0;
  virtual void reserveScratch(Emitter &e) {}
  /// Fills the panel and the fields for `count` segments from `first`.
  virtual void prepareStretch(Emitter &e, const Item &item, Val first,
                              Val count) const = 0;
  /// Adds the products of those segments to the sums of `rows`.
  virtual void sweep(Emitter &e, const Item &item, const Rows &rows,
                     Val count) const = 0;

  //===--------------------------------------------------------------------===//
  // What it works with
  //===--------------------------------------------------------------------===//

  struct Segment {
    /// Its place in the whole depth, and its length.
    Val start, length;
    /// Which piece of its run it is, and the left operand's offset at the run.
    Val piece, runOffset;
    /// The run's index in each outer loop of the depth.
    Vals runIndices;
  };

  /// What the tiles need of each segment of a stretch is worked out once.
  enum Field : uint8_t {
    LeftOffset,
    PanelOffset,
    Steps,
    StepsBefore,
    ScaleOffset,
    /// What its tap adds to the position on each window's axis.
    TapPositions,
    FieldCount = TapPositions + maxWindowAxes
  };
  Pointer field(Val segment, Field which) const {
    return segments + (segment * int64_t{FieldCount} + int64_t{which});
  }

  Segment segmentAt(Emitter &e, Val index) const;
  /// Whether a row of the block reads the input in a segment, and not padding.
  Val isInside(Emitter &e, Val row, Val segment) const;
  int64_t chunkDepth() const {
    return product.weight ? product.weight->format.chunkDepth() : 1;
  }
  /// Writes depths `begin` to `end` of a strip, widened to whole chunks,
  /// `stride` apart. A weight is multiplied by any `factors`, one for each
  /// depth.
  void decodeStrip(Emitter &e, const Item &item, Val strip, Val begin, Val end,
                   Pointer to, int64_t stride, Pointer factors = {}) const;
  /// Memory is idle while tiles multiply, so each of their steps fetches a
  /// little of the next item's weights.
  void fetchAhead(const Item &item, Pointer start, Val step) const;
  /// Where the fetching stands when a tile starts on a segment.
  Pointer aheadOf(const Item &item, Val segment) const;

  /// The bytes of one depth of the widest panel, 64 columns of fp32.
  static constexpr int64_t panelRowBytes = 256;
  /// A stretch takes a quarter of the second-level cache, which leaves room for
  /// the sums and the next weights.
  int64_t maxStretchDepth() const {
    return target.caches.secondLevelBytes / 4 / panelRowBytes;
  }
  static constexpr int64_t maxSegments = 256;
  /// Room for a stretch that is widened to whole chunks at both ends.
  static constexpr int64_t chunkSlack = 64;

  Unit &unit;
  const Target &target;
  const Product &product;
  RegisterTile tile;
  int lanes;
  int64_t width;
  Call call;

  // The kernel's arguments and scratch memory.
  Param segmentDepth, segmentsOfRun;
  llvm::SmallVector<Param> leftDepthStrides;
  Pointer sums, panel;

private:
  /// Gives the number of stretches.
  Size bindDepth(const Size &rows);
  Size choosePanelsOfItem(const Size &rows, const Size &panels,
                          const Size &stretches) const;
  /// Several panels take an eighth of the second-level cache.
  int64_t maxItemWeights() const {
    return target.caches.secondLevelBytes / 8 / int64_t{sizeof(float)};
  }
  Item panelOf(Emitter &e, Item item, Val index) const;
  void locateRows(Emitter &e, const Item &item) const;
  void bindRight();
  Vals indicesOf(Emitter &e, const Item &item, Val row) const;
  Lanes lanesAt(Emitter &e, Val column) const;
  Pointer stripAt(Emitter &e, const Item &item, Val column) const;
  void finish(Emitter &e, const Item &item, Pointer tileSums, Val firstRow,
              Val endRow) const;
  void sweepTile(Emitter &e, const Item &item, Rows rows, Val height,
                 Val segmentsOfSweep) const;
  void emitStretch(Emitter &e, Item item, Val stretch) const;
  void emit(Emitter &e);

  bool isRagged = false;
  /// Of the vectors that `finish` works on.
  int resultLanes = 0;
  llvm::SmallVector<Param> itemExtents, rowExtents, depthExtents;
  Param rowCount, blockRows, columnCount, panelsOfItem;
  struct Window {
    Param origin, extent;
    llvm::SmallVector<Param> rowStrides, depthStrides;
  };
  llvm::SmallVector<Window, 0> windows;
  Param stepCount, runLength, segmentCount, stretchCount, segmentsOfStretch;
  llvm::SmallVector<Param> leftStrides, rightDepthStrides;
  Param rightColumnStride, stripBytes;
  Access right, destination;
  Formula formula;
  Pointer segments, rowOffsets, rowPositions;
};

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_KERNELS_TILEKERNEL_H
