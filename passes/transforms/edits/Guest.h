//===- Guest.h - Another model, brought into this one's context -----------===//

#ifndef MIL_PASSES_TRANSFORMS_EDITS_GUEST_H
#define MIL_PASSES_TRANSFORMS_EDITS_GUEST_H

#include "lib/package/Specification.h"

namespace mil {

/// Reads a single program, and settles its description. Its weights are copied
/// to the scratch file, since a context's files lie in one folder.
mlir::FailureOr<Specification> readGuest(llvm::StringRef path,
                                         mlir::MLIRContext *context);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_EDITS_GUEST_H
