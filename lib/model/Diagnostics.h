//===- Diagnostics.h - Prints diagnostics with their source lines ---------===//

#ifndef MIL_LIB_MODEL_DIAGNOSTICS_H
#define MIL_LIB_MODEL_DIAGNOSTICS_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/SourceMgr.h"

namespace mil {

/// Unlike MLIR's handler, this shows lines only of buffers in `sources`: the
/// locations in a stranger's `.mlir` must not open files. It also cuts long
/// lines down to the part around the caret.
void printDiagnostic(const mlir::Diagnostic &diagnostic,
                     llvm::SourceMgr &sources, llvm::raw_ostream &stream);

} // namespace mil

#endif // MIL_LIB_MODEL_DIAGNOSTICS_H
