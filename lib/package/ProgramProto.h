//===- ProgramProto.h - A program as protobuf, in and out -----------------===//

#ifndef MIL_LIB_PACKAGE_PROGRAMPROTO_H
#define MIL_LIB_PACKAGE_PROGRAMPROTO_H

#include "dialect/AttributeNames.h"
#include "dialect/Ops.h"
#include "lib/tensor/DType.h"
#include "mlir/IR/OwningOpRef.h"

namespace mil {

/// Reads and verifies a `proto::Program`. Gives null after reporting an error.
mlir::OwningOpRef<mlir::ModuleOp> readProgram(llvm::StringRef bytes,
                                              int32_t specificationVersion,
                                              mlir::Location loc);
mlir::FailureOr<std::string> writeProgram(mlir::ModuleOp program);

} // namespace mil

#endif // MIL_LIB_PACKAGE_PROGRAMPROTO_H
