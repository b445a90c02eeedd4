//===- Model.h - Opens or saves any container -----------------------------===//
//
// The container is chosen by the path: `.mil`, `.mlir`, `.mlmodelc` or
// `.mlpackage`. Each program has its own context, which owns its weight files.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_MODEL_MODEL_H
#define MIL_LIB_MODEL_MODEL_H

#include "dialect/Ops.h"

#include <filesystem>
#include <memory>
#include <vector>

namespace mil {

struct LoadOptions {
  /// Where the model's diagnostics go, with their source lines; null is
  /// standard error.
  llvm::raw_ostream *diagnostics = nullptr;
  /// Dialects to accept in `.mlir`, beside `mil` and `func`.
  const mlir::DialectRegistry *dialects = nullptr;
};

class Model {
public:
  /// Reads and verifies a model; `-` is MIL or MLIR text on standard input.
  /// Gives null after reporting an error.
  static std::unique_ptr<Model> load(const std::filesystem::path &path,
                                     const LoadOptions &options = {});
  ~Model();

  /// The output appears whole or not at all.
  mlir::LogicalResult save(const std::filesystem::path &path);

  /// The one program, or those of a pipeline in order.
  std::vector<mlir::ModuleOp> programs();

private:
  struct Impl;
  explicit Model(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl;
};

} // namespace mil

#endif // MIL_LIB_MODEL_MODEL_H
