//===- Labels.h - A classifier's labels -----------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_EDITS_LABELS_H
#define MIL_PASSES_TRANSFORMS_EDITS_LABELS_H

#include "dialect/Ops.h"

#include <filesystem>

namespace mil {

/// The list that `classify` takes. Warns of a label that comes twice.
mlir::FailureOr<AggregateAttr> makeLabels(llvm::ArrayRef<std::string> labels,
                                          mlir::Location loc);

/// The same from a file; `--mil-make-classifier` lists its forms.
mlir::FailureOr<AggregateAttr> readLabels(const std::filesystem::path &path,
                                          mlir::MLIRContext *context);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_EDITS_LABELS_H
