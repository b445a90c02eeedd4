//===- Compressor.h - The frame of a compressing pass ---------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_COMPRESSOR_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_COMPRESSOR_H

#include "dialect/Builder.h"
#include "lib/compression/Setting.h"
#include "passes/transforms/compression/Selection.h"

namespace mil {

/// A weight as the compression methods take it: first the axis of its output
/// channels, then that of its input channels, then the rest.
struct ChannelLayout {
  explicit ChannelLayout(mlir::Value weight);
  ChannelLayout(mlir::Value weight, int64_t outputAxis, int64_t inputAxis);

  /// The weight's elements in that order, in `rows` rows.
  Tensor arrange(const Tensor &weight, int64_t rows) const;
  /// The inverse of `arrange`, for a tensor with a number for each element.
  Tensor restore(const Tensor &rows) const;
  /// The inverse for one with a number for each of `groups` of output channels
  /// and `blocks` of input channels. Other axes get the extent 1.
  Tensor restore(const Tensor &numbers, int64_t groups, int64_t blocks) const;

  int64_t outputs() const { return shape[0]; }
  int64_t inputs() const { return shape[1]; }

  /// The weight's axes in the new order, and their extents.
  Shape axes;
  Shape shape;
};

/// The `constexpr_*` op for a weight, or the reason to keep it dense.
struct Encoding {
  const OpSchema *op = nullptr;
  llvm::SmallVector<std::pair<llvm::StringRef, Tensor>> arguments;
  double error = 0;
  std::string objection;
  /// If there are any, a further op multiplies the result by these.
  Tensor channelScales;
};

struct CompressionMethod {
  /// What the user asked for, such as `a 3-bit palette`.
  std::string description;
  Opset needs;
  std::function<Encoding(const Tensor &weight, const ChannelLayout &, Opset)>
      encode;
};

/// Compresses the selected weights and prints a report. Fails, before it
/// changes anything, if a function with such weights lacks the opset.
mlir::LogicalResult compressWeights(mlir::ModuleOp program,
                                    const Selection &selection,
                                    const CompressionMethod &method);

/// What `--mil-palettize` and `--mil-quantize` do, with samples if there are
/// `inputs`. `pass` is the flag, for messages.
mlir::LogicalResult applySetting(llvm::StringRef pass, mlir::ModuleOp program,
                                 const Selection &selection,
                                 const Setting &setting,
                                 llvm::ArrayRef<std::string> inputs);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_COMPRESSOR_H
