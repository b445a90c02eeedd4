//===- Palettize.cpp - Compresses weights to palettes ---------------------===//

#include "mlir/Pass/Pass.h"
#include "passes/transforms/compression/Compressor.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_PALETTIZEPASS
#define GEN_PASS_DEF_PALETTIZEPASS
#include "passes/transforms/compression/Compression.h.inc"

namespace {

struct PalettizePass : impl::PalettizePassBase<PalettizePass> {
  using Base::Base;

  void runOnOperation() override {
    Setting setting{
        .bits = bits, .groupSize = groupSize, .channelScales = channelScales};
    if (failed(applySetting(getArgument(), getOperation(),
                            {names, exclude, minSize, maxSize}, setting,
                            inputs)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mil
