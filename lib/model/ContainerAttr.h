//===- ContainerAttr.h - A container's contents, carried in .mlir ---------===//
//
// MLIR text holds the description and the side files in the attribute
// `mil.container`. A pipeline is a module with a module for each stage.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_MODEL_CONTAINERATTR_H
#define MIL_LIB_MODEL_CONTAINERATTR_H

#include "lib/package/Specification.h"

namespace mil {

/// One module with all of the model. Its programs are left empty.
mlir::OwningOpRef<mlir::ModuleOp> packModule(const Specification &model,
                                             mlir::MLIRContext *context);

/// The reverse. A module without the attribute is a program with no
/// description.
mlir::FailureOr<Specification>
unpackModule(mlir::OwningOpRef<mlir::ModuleOp> module);

} // namespace mil

#endif // MIL_LIB_MODEL_CONTAINERATTR_H
