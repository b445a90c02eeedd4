//===- Description.h - Keeps a model's description true to its IR ---------===//

#ifndef MIL_LIB_PACKAGE_DESCRIPTION_H
#define MIL_LIB_PACKAGE_DESCRIPTION_H

#include "dialect/Program.h"
#include "lib/package/Specification.h"

namespace mil {

/// Whether the bytes parse as a description.
bool isDescription(llvm::StringRef bytes);

/// The description with empty metadata if it has none, as Apple's compiler
/// writes it.
std::string withMetadata(const std::string &description);

// These two copy into a program's IR what only its description says.
void adoptDefaultFunction(const Specification &model);
void adoptFlexibleShapes(const Specification &model);

/// Brings the descriptions and versions of the model and its stages in line
/// with the IR, making any that are missing. A description that already agrees
/// keeps its bytes.
void reconcile(Specification &model);

/// What the description says of a function; by default, of the default one.
Interface describedInterface(const Specification &model,
                             llvm::StringRef function = {});

/// Warns of inputs and outputs whose types Core ML cannot pass.
void warnOfUnusableFeatures(mlir::ModuleOp program);

} // namespace mil

#endif // MIL_LIB_PACKAGE_DESCRIPTION_H
