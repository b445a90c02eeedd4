//===- Blocks.cpp - Moving blocks of pixels between axes ------------------===//
//
//
// Each op splits axes into factors, transposes, and merges them again.
//
//===----------------------------------------------------------------------===//

#include "passes/lowering/ops/Families.h"

using namespace mlir;

namespace mil::lowering {

static Scalar splitOff(Lowerer &b, Scalar extent, int64_t factor,
                       StringRef what) {
  b.require(extent % factor == 0, "{} does not divide {}", factor, what);
  return extent / factor;
}

/// `blockFirst` says whether the place in the block is the slower part of the
/// channel.
static Array channelsToPixels(Lowerer &b, const Array &x, int64_t size,
                              bool blockFirst) {
  Scalar n = x.shape[0],
         c = splitOff(b, x.shape[1], size * size, "the channels"),
         h = x.shape[2], w = x.shape[3];
  Array blocks = blockFirst
                     ? b.transpose(b.reshape(x, {n, size, size, c, h, w}),
                                   {0, 3, 4, 1, 5, 2})
                     : b.transpose(b.reshape(x, {n, c, size, size, h, w}),
                                   {0, 1, 4, 2, 5, 3});
  return b.reshape(blocks, {n, c, h * size, w * size});
}

/// `[N, C, H / rows, rows, W / columns, columns]`
static Array splitPixels(Lowerer &b, const Array &x, int64_t rows,
                         int64_t columns) {
  return b.reshape(x, {x.shape[0], x.shape[1],
                       splitOff(b, x.shape[2], rows, "the height"), rows,
                       splitOff(b, x.shape[3], columns, "the width"), columns});
}

static Array pixelsToChannels(Lowerer &b, const Array &x, int64_t size,
                              bool blockFirst) {
  Array split = splitPixels(b, x, size, size);
  Array blocks = blockFirst ? b.transpose(split, {0, 3, 5, 1, 2, 4})
                            : b.transpose(split, {0, 1, 3, 5, 2, 4});
  return b.reshape(blocks, {x.shape[0], x.shape[1] * (size * size),
                            split.shape[2], split.shape[4]});
}

static Array lowerSpaceToBatch(Lowerer &b, SpaceToBatchOp op) {
  SmallVector<int64_t> block = *op.getBlockShapeValue(),
                       pad = *op.getPaddingsValue();
  Array x =
      b.pad(b.in(op.getX()), {0, 0, pad[0], pad[2]}, {0, 0, pad[1], pad[3]}, 0);
  Array blocks =
      b.transpose(splitPixels(b, x, block[0], block[1]), {3, 5, 0, 1, 2, 4});
  return b.reshape(blocks, join({x.shape[0] * (block[0] * block[1]),
                                 blocks.extents().take_back(3)}));
}

static Array lowerBatchToSpace(Lowerer &b, BatchToSpaceOp op) {
  SmallVector<int64_t> block = *op.getBlockShapeValue();
  Array x = b.in(op.getX());
  Scalar n = splitOff(b, x.shape[0], block[0] * block[1], "the batch"),
         c = x.shape[1], h = x.shape[2], w = x.shape[3];
  Array blocks = b.transpose(b.reshape(x, {block[0], block[1], n, c, h, w}),
                             {2, 3, 4, 0, 5, 1});
  return cropImage(b, b.reshape(blocks, {n, c, h * block[0], w * block[1]}),
                   *op.getCropsValue());
}

void addBlockRules(Rules &rules) {
  rules.add(lowerBatchToSpace);
  rules.add(lowerSpaceToBatch);
  rules.add([](Lowerer &b, DepthToSpaceOp op) {
    return channelsToPixels(b, b.in(op.getX()), *op.getBlockSizeValue(), true);
  });
  rules.add([](Lowerer &b, PixelShuffleOp op) {
    return channelsToPixels(b, b.in(op.getX()), *op.getUpscaleFactorValue(),
                            false);
  });
  rules.add([](Lowerer &b, PixelUnshuffleOp op) {
    return pixelsToChannels(b, b.in(op.getX()), *op.getDownscaleFactorValue(),
                            false);
  });
  rules.add([](Lowerer &b, SpaceToDepthOp op) {
    return pixelsToChannels(b, b.in(op.getX()), *op.getBlockSizeValue(), true);
  });
}

} // namespace mil::lowering
