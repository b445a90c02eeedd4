//===- Encodings.h - A setting in MIL's ops -------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_ENCODINGS_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_ENCODINGS_H

#include "passes/transforms/compression/Compressor.h"

namespace mil {

/// `4-bit palette, groups of 16`, `int4, blocks of 32`
std::string spell(const Setting &setting);
/// What is wrong with its bits, such as `bits is 5; expected 4 or 8`, or
/// nothing.
std::string checkBits(const Setting &setting);

Opset opsetFor(const Setting &setting);
/// The part of the setting that needs that opset, such as `a 3-bit palette`.
std::string newestPartOf(const Setting &setting);

/// Why the setting does not fit such a weight, or nothing.
std::string objectionTo(const Setting &setting, const ChannelLayout &layout);
/// The sizes of the tensors that hold a weight of `type` under the setting.
llvm::SmallVector<int64_t> tensorBytes(const Setting &setting,
                                       const ChannelLayout &layout, DType type,
                                       Opset opset);

Encoding toEncoding(const Rounded &rounded, const Setting &setting,
                    const ChannelLayout &layout, Opset opset);
/// The encoding with the least error in the weight itself.
Encoding encodeWithoutData(mlir::MLIRContext *context, const Setting &setting,
                           const Tensor &weight, const ChannelLayout &layout,
                           Opset opset);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_ENCODINGS_H
