//===- Lora.h - Reads low-rank adapters -----------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_EDITS_LORA_H
#define MIL_PASSES_TRANSFORMS_EDITS_LORA_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"

#include <filesystem>

namespace mil {

/// `factor * up * down`, for one layer.
struct LoraUpdate {
  /// `[rank, In, kernel...]` and `[Out, rank, 1...]`.
  Tensor down, up;
  double factor = 1;
  /// Whether the weight is `[In, Out]`, as an embedding is.
  bool isTransposed = false;

  Shape shape() const;
  /// The sum in fp32. `weight` has as many elements as the update.
  Tensor addedTo(const Tensor &weight) const;
};

/// By the names of the parameters.
struct WeightChanges {
  TensorMap replacements;
  std::map<std::string, LoraUpdate> updates;
};

/// `--mil-merge-lora` describes the files and the numbers.
mlir::FailureOr<WeightChanges> readLora(std::filesystem::path path,
                                        std::optional<double> alpha,
                                        double scale,
                                        mlir::MLIRContext *context);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_EDITS_LORA_H
