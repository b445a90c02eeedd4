//===- MlirReader.h - MLIR text from strangers ----------------------------===//
//
// MLIR's parser has no limits, and accepts much that no other container can
// hold. This refuses both kinds of input before a verifier or a pass meets it.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_MODEL_MLIRREADER_H
#define MIL_LIB_MODEL_MLIRREADER_H

#include "dialect/Ops.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/SourceMgr.h"

namespace mil {

/// Parses and verifies the main file. Gives null after reporting an error.
mlir::OwningOpRef<mlir::ModuleOp> importMLIR(llvm::SourceMgr &sources,
                                             mlir::MLIRContext *context);

} // namespace mil

#endif // MIL_LIB_MODEL_MLIRREADER_H
