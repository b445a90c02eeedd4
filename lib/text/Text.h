//===- Text.h - MIL text, in and out --------------------------------------===//

#ifndef MIL_LIB_TEXT_TEXT_H
#define MIL_LIB_TEXT_TEXT_H

#include "dialect/Ops.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/SourceMgr.h"

namespace mil {

/// Parses and verifies the main buffer of `sources`, loading the dialect if
/// need be. Gives null after reporting an error. The verifier may read weights,
/// so set the root of the context's `WeightStore` first.
mlir::OwningOpRef<mlir::ModuleOp> importMIL(llvm::SourceMgr &sources,
                                            mlir::MLIRContext *context);

/// Prints the program as Apple's compiler does, with no final newline. Writes
/// nothing if it fails. The IR is left unchanged.
mlir::LogicalResult exportMIL(mlir::ModuleOp program, llvm::raw_ostream &os);

/// Whether the text starts as MIL does, after any byte-order mark and comments.
bool looksLikeMIL(llvm::StringRef text);

} // namespace mil

#endif // MIL_LIB_TEXT_TEXT_H
