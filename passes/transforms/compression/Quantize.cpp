//===- Quantize.cpp - Compresses weights to integers ----------------------===//

#include "mlir/Pass/Pass.h"
#include "passes/transforms/compression/Compressor.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_QUANTIZEPASS
#define GEN_PASS_DEF_QUANTIZEPASS
#include "passes/transforms/compression/Compression.h.inc"

namespace {

struct QuantizePass : impl::QuantizePassBase<QuantizePass> {
  using Base::Base;

  void runOnOperation() override {
    Setting setting{.form = Setting::Form::Integer,
                    .bits = bits,
                    .blockSize = blockSize,
                    .symmetric = symmetric};
    if (failed(applySetting(getArgument(), getOperation(),
                            {names, exclude, minSize, maxSize}, setting,
                            inputs)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mil
