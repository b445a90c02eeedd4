//===- Output.h - Where a tool's resulting model goes ---------------------===//

#ifndef MIL_TOOLS_COMMON_OUTPUT_H
#define MIL_TOOLS_COMMON_OUTPUT_H

#include "lib/model/Model.h"
#include "tools/common/CommandLine.h"

namespace mil {

/// The flags of a tool that reads one model and writes one. `-` is standard
/// input or output.
struct ModelFlags {
  ModelFlags();

  /// Refuses the flags for ONNX unless the output is that.
  mlir::LogicalResult check() const;
  OnnxOptions onnx() const {
    return {function, precision, fusableWeights, externalData};
  }

  llvm::cl::opt<std::string> input;
  llvm::cl::opt<std::string> output;
  llvm::cl::opt<std::string> function;
  llvm::cl::opt<OnnxPrecision> precision;
  llvm::cl::opt<bool> fusableWeights;
  llvm::cl::opt<bool> externalData;
};

enum class PrintFormat : uint8_t {
  MIL,
  /// With locations, which hold the names and the source lines.
  MLIR,
  /// With names on the values, for reading. `--mlir-print-debuginfo` gives
  /// locations in their place.
  BriefMLIR,
};

/// Prints the model's text alone. Prints nothing if it fails.
mlir::LogicalResult printModel(Model &model, PrintFormat format);

/// Prints to standard output if the output is `-`. Otherwise saves the
/// model in the container that it names.
mlir::LogicalResult writeModel(Model &model, const ModelFlags &flags,
                               PrintFormat format);

/// Refuses a `path` whose extension contradicts the format that `flag` chose.
mlir::LogicalResult checkExtension(llvm::StringRef path, llvm::StringRef flag,
                                   llvm::StringRef extension);

} // namespace mil

#endif // MIL_TOOLS_COMMON_OUTPUT_H
