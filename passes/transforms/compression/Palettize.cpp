//===- Palettize.cpp - Compresses weights to palettes ---------------------===//

#include "lib/compression/Compression.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/compression/Compressor.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_PALETTIZEPASS
#define GEN_PASS_DEF_PALETTIZEPASS
#include "passes/transforms/compression/Compression.h.inc"

namespace {

Encoding encodeAsPalettes(const Tensor &weight, const ChannelLayout &layout,
                          Opset opset, int bits, int64_t groupSize) {
  if (groupSize && layout.outputs() % groupSize)
    return {.objection =
                fmt::format("{} does not divide its {} output channels",
                            groupSize, layout.outputs())};
  int64_t groups = groupSize ? layout.outputs() / groupSize : 1;
  Palettized result = palettize(layout.arrange(weight, groups), bits);
  Tensor indices = pack(layout.restore(result.indices),
                        *parseDType(fmt::format("uint{}", bits)));

  Encoding encoding{.op = &ConstexprLutToDenseOp::getSchema(),
                    .error = result.error};
  if (opset >= Opset::ios18) {
    Shape shape(weight.rank(), 1);
    shape[layout.axes.front()] = groups;
    shape.insert(shape.end(), {1 << bits, 1});
    encoding.arguments = {{"indices", indices},
                          {"lut", result.palettes.reshaped(shape)}};
  } else {
    encoding.arguments = {
        {"indices", Tensor::view(DType::UInt8, {indices.byteSize()},
                                 indices.bytes(), nullptr)
                        .clone()},
        {"lut", result.palettes.reshaped({1 << bits})},
        {"shape",
         Tensor::fromInts(DType::UInt32, {weight.rank()}, weight.shape())}};
  }
  return encoding;
}

struct PalettizePass : impl::PalettizePassBase<PalettizePass> {
  using Base::Base;

  void runOnOperation() override {
    if (!llvm::is_contained({1U, 2U, 3U, 4U, 6U, 8U}, bits)) {
      emitError(UnknownLoc::get(&getContext())) << fmt::format(
          "--mil-palettize: bits is {}; expected 1, 2, 3, 4, 6 or 8",
          bits.getValue());
      return signalPassFailure();
    }
    CompressionMethod method{
        groupSize ? "a palette for each group"
                  : fmt::format("a {}-bit palette", bits.getValue()),
        groupSize || bits == 3 ? Opset::ios18 : Opset::ios16,
        [&](const Tensor &weight, const ChannelLayout &layout, Opset opset) {
          return encodeAsPalettes(weight, layout, opset, bits, groupSize);
        }};
    if (failed(compressWeights(getOperation(),
                               {names, exclude, minSize, maxSize}, method)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mil
