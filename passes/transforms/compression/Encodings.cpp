//===- Encodings.cpp - A setting in MIL's ops -----------------------------===//

#include "passes/transforms/compression/Encodings.h"

#include "lib/compression/Compression.h"
#include "lib/compression/Objective.h"
#include "passes/transforms/compression/HostAlgebra.h"

using namespace mlir;

namespace mil {

std::string spell(const Setting &setting) {
  std::string text = setting.isPalette()
                         ? fmt::format("{}-bit palette", setting.bits)
                         : fmt::format("int{}", setting.bits);
  if (setting.groupSize)
    text += fmt::format(", groups of {}", setting.groupSize);
  if (setting.blockSize)
    text += fmt::format(", blocks of {}", setting.blockSize);
  return text + (setting.channelScales ? ", scaled" : "") +
         (setting.symmetric ? "" : ", zero points");
}

std::string checkBits(const Setting &setting) {
  if (setting.bits == 4 || setting.bits == 8 ||
      (setting.isPalette() && llvm::is_contained({1, 2, 3, 6}, setting.bits)))
    return {};
  return fmt::format("bits is {}; expected {}", setting.bits,
                     setting.isPalette() ? "1, 2, 3, 4, 6 or 8" : "4 or 8");
}

Opset opsetFor(const Setting &setting) {
  return setting.groupSize || setting.blockSize || setting.channelScales ||
                 setting.bits == (setting.isPalette() ? 3 : 4)
             ? Opset::ios18
             : Opset::ios16;
}

std::string newestPartOf(const Setting &setting) {
  if (setting.groupSize)
    return "a palette for each group";
  if (setting.channelScales)
    return "a palette with scales";
  if (setting.blockSize)
    return "a scale for each block";
  return setting.isPalette() ? fmt::format("a {}-bit palette", setting.bits)
                             : fmt::format("an int{} weight", setting.bits);
}

std::string objectionTo(const Setting &setting, const ChannelLayout &layout) {
  if (setting.groupSize && layout.outputs() % setting.groupSize)
    return fmt::format("{} does not divide its {} output channels",
                       setting.groupSize, layout.outputs());
  if (setting.blockSize && layout.inputs() % setting.blockSize)
    return fmt::format("{} does not divide its {} input channels",
                       setting.blockSize, layout.inputs());
  return {};
}

static int64_t groupsOf(const Setting &setting, const ChannelLayout &layout) {
  return setting.groupSize ? layout.outputs() / setting.groupSize : 1;
}

static int64_t blocksOf(const Setting &setting, const ChannelLayout &layout) {
  return setting.blockSize ? layout.inputs() / setting.blockSize : 1;
}

static DType codeTypeOf(const Setting &setting) {
  return *parseDType(
      fmt::format("{}int{}", setting.isPalette() ? "u" : "", setting.bits));
}

SmallVector<int64_t> tensorBytes(const Setting &setting,
                                 const ChannelLayout &layout, DType type,
                                 Opset opset) {
  DType codes = codeTypeOf(setting);
  int64_t scales = layout.outputs() * blocksOf(setting, layout);
  SmallVector<int64_t> sizes = {byteSize(codes, elementCount(layout.shape))};
  if (setting.isPalette())
    sizes.push_back(byteSize(type, groupsOf(setting, layout) << setting.bits));
  if (!setting.isPalette() || setting.channelScales)
    sizes.push_back(byteSize(type, scales));
  if (!setting.isPalette() && (!setting.symmetric || opset < Opset::ios18))
    sizes.push_back(byteSize(codes, scales));
  return sizes;
}

static Encoding asPalettes(const Rounded &rounded, const Setting &setting,
                           const ChannelLayout &layout, Opset opset) {
  Tensor indices = pack(layout.restore(rounded.codes), codeTypeOf(setting));
  int64_t entries = int64_t{1} << setting.bits;
  Encoding encoding{.op = &ConstexprLutToDenseOp::getSchema(),
                    .error = rounded.error};
  if (opset < Opset::ios18) {
    encoding.arguments = {
        {"indices", Tensor::view(DType::UInt8, {indices.byteSize()},
                                 indices.bytes(), nullptr)
                        .clone()},
        {"lut", rounded.palettes.reshaped({entries})},
        {"shape",
         Tensor::fromInts(DType::UInt32, {indices.rank()}, indices.shape())}};
    return encoding;
  }
  Shape shape(indices.rank(), 1);
  shape[layout.axes.front()] = groupsOf(setting, layout);
  shape.insert(shape.end(), {entries, 1});
  encoding.arguments = {{"indices", indices},
                        {"lut", rounded.palettes.reshaped(shape)}};
  if (rounded.scales)
    encoding.channelScales =
        layout.restore(rounded.scales, layout.outputs(), 1);
  return encoding;
}

static Encoding asIntegers(const Rounded &rounded, const Setting &setting,
                           const ChannelLayout &layout, Opset opset) {
  Tensor data = pack(layout.restore(rounded.codes), codeTypeOf(setting));
  if (Shape vector = {layout.outputs()}; opset < Opset::ios18)
    return {
        &ConstexprAffineDequantizeOp::getSchema(),
        {{"quantized_data", data},
         {"scale", rounded.scales.reshaped(vector)},
         {"zero_point", setting.symmetric
                            ? Tensor(DType::Int8, vector)
                            : rounded.zeroPoints.reshaped(vector)},
         {"axis", Tensor::fromInts(DType::Int32, {}, {layout.axes.front()})}},
        rounded.error};

  auto perBlock = [&](const Tensor &numbers) {
    return layout.restore(numbers, layout.outputs(), blocksOf(setting, layout));
  };
  Encoding encoding{&ConstexprBlockwiseShiftScaleOp::getSchema(),
                    {{"data", data}, {"scale", perBlock(rounded.scales)}},
                    rounded.error};
  if (!setting.symmetric)
    encoding.arguments.emplace_back(
        "offset", pack(perBlock(rounded.zeroPoints), codeTypeOf(setting)));
  return encoding;
}

Encoding toEncoding(const Rounded &rounded, const Setting &setting,
                    const ChannelLayout &layout, Opset opset) {
  return setting.isPalette() ? asPalettes(rounded, setting, layout, opset)
                             : asIntegers(rounded, setting, layout, opset);
}

Encoding encodeWithoutData(MLIRContext *context, const Setting &setting,
                           const Tensor &weight, const ChannelLayout &layout,
                           Opset opset) {
  if (std::string objection = objectionTo(setting, layout); !objection.empty())
    return {.objection = objection};
  auto bits = static_cast<int>(setting.bits);
  Rounded rounded;
  if (setting.channelScales) {
    HostAlgebra algebra(context);
    Matrix matrix = byInputs(layout.arrange(weight, layout.outputs()));
    rounded = Objective(algebra, matrix, weight.dtype(),
                        matrix.rows() / layout.inputs(), {})
                  .round(setting)
                  .rounded;
  } else if (setting.isPalette()) {
    Palettized result =
        palettize(layout.arrange(weight, groupsOf(setting, layout)), bits);
    rounded = {.codes = result.indices,
               .palettes = result.palettes,
               .error = result.error};
  } else {
    Quantized result = quantize(
        layout.arrange(weight, layout.outputs() * blocksOf(setting, layout)),
        bits, setting.symmetric);
    rounded = {result.data, {}, result.scales, result.zeroPoints, result.error};
  }
  return toEncoding(rounded, setting, layout, opset);
}

} // namespace mil
