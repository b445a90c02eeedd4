//===- CompiledFiles.h - The small binary files of a .mlmodelc ------------===//
//
// Their layout is known from samples alone, so a file that we rewrite keeps
// every byte whose meaning we do not know.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_MODEL_COMPILEDFILES_H
#define MIL_LIB_MODEL_COMPILEDFILES_H

#include "lib/package/Specification.h"

namespace mil {

constexpr const char *headerFile = "coremldata.bin";

/// The parts of a `coremldata.bin`, as views into it.
struct CompiledHeader {
  ModelKind kind;
  /// What lies between the kind and the target.
  llvm::StringRef preamble;
  llvm::StringRef target;
  int32_t version;
  llvm::StringRef description;
  llvm::StringRef trailer;

  /// Whether the trailer is a whole model.mlmodel, with no description before
  /// it.
  bool holdsSpecification() const { return target == "spec"; }
  /// Of a pipeline, and at least 1.
  uint64_t stageCount() const;
};

std::optional<CompiledHeader> parseCompiledHeader(llvm::StringRef bytes);
/// The file for a reconciled model, whose stages already have theirs. `before`
/// is that of its source, or empty.
std::string writeCompiledHeader(const Specification &model,
                                llvm::StringRef before);

/// Whether Apple's compiler stores this kind of stage as it came, behind a
/// header.
bool compilesToItself(ModelKind kind);
std::string wrapSpecification(const Specification &model,
                              llvm::StringRef bytes);

/// `analytics/coremldata.bin`, which must exist.
bool isAnalytics(llvm::StringRef bytes);
std::string writeAnalytics(const Specification &model);

/// A pipeline's `modelNames/coremldata.bin`.
std::optional<std::vector<std::string>> parseStageNames(llvm::StringRef bytes);
std::string writeStageNames(const Specification &pipeline);

/// `model0` and so on: a stage's folder, and its name if it has no other.
std::string stageFolder(size_t index);

} // namespace mil

#endif // MIL_LIB_MODEL_COMPILEDFILES_H
