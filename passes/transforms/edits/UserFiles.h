//===- UserFiles.h - The files that an edit's options name ----------------===//

#ifndef MIL_PASSES_TRANSFORMS_EDITS_USERFILES_H
#define MIL_PASSES_TRANSFORMS_EDITS_USERFILES_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"
#include "llvm/Support/JSON.h"

#include <filesystem>

namespace mil {

/// The text without a byte-order mark.
mlir::FailureOr<std::string> readUtf8(const std::filesystem::path &path,
                                      mlir::MLIRContext *context);
mlir::FailureOr<llvm::json::Value> readJson(const std::filesystem::path &path,
                                            mlir::MLIRContext *context);
mlir::FailureOr<llvm::json::Object>
readJsonObject(const std::filesystem::path &path, mlir::MLIRContext *context);

/// The tensors of an `.npz` or a `.safetensors` file. The latter is mapped.
mlir::FailureOr<TensorMap> readTensors(const std::filesystem::path &path,
                                       mlir::MLIRContext *context);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_EDITS_USERFILES_H
