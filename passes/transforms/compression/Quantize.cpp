//===- Quantize.cpp - Compresses weights to integers ----------------------===//

#include "lib/compression/Compression.h"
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

  Encoding encode(const Tensor &weight, const ChannelLayout &layout,
                  Opset opset) {
    if (blockSize && layout.inputs() % blockSize)
      return {.objection =
                  fmt::format("{} does not divide its {} input channels",
                              blockSize.getValue(), layout.inputs())};
    int64_t blocks = blockSize ? layout.inputs() / blockSize : 1;
    Quantized result = quantize(
        layout.arrange(weight, layout.outputs() * blocks), bits, symmetric);
    DType type = bits == 4 ? DType::Int4 : DType::Int8;
    Tensor data = pack(layout.restore(result.data), type);
    if (opset < Opset::ios18)
      return {
          &ConstexprAffineDequantizeOp::getSchema(),
          {{"quantized_data", data},
           {"scale", result.scales},
           {"zero_point", result.zeroPoints},
           {"axis", Tensor::fromInts(DType::Int32, {}, {layout.axes.front()})}},
          result.error};

    auto perBlock = [&](const Tensor &numbers) {
      return layout.restore(numbers, layout.outputs(), blocks);
    };
    Encoding encoding{&ConstexprBlockwiseShiftScaleOp::getSchema(),
                      {{"data", data}, {"scale", perBlock(result.scales)}},
                      result.error};
    if (!symmetric)
      encoding.arguments.emplace_back("offset",
                                      pack(perBlock(result.zeroPoints), type));
    return encoding;
  }

  void runOnOperation() override {
    if (bits != 4 && bits != 8) {
      emitError(UnknownLoc::get(&getContext())) << fmt::format(
          "--mil-quantize: bits is {}; expected 4 or 8", bits.getValue());
      return signalPassFailure();
    }
    CompressionMethod method{
        blockSize ? "a scale for each block"
                  : fmt::format("an int{} weight", bits.getValue()),
        blockSize || bits == 4 ? Opset::ios18 : Opset::ios16,
        std::bind_front(&QuantizePass::encode, this)};
    if (failed(compressWeights(getOperation(),
                               {names, exclude, minSize, maxSize}, method)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mil
