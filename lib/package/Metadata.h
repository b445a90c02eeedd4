//===- Metadata.h - The metadata.json of a compiled model -----------------===//

#ifndef MIL_LIB_PACKAGE_METADATA_H
#define MIL_LIB_PACKAGE_METADATA_H

#include "lib/package/Specification.h"

namespace mil {

bool isMetadata(llvm::StringRef text);

/// The file for a reconciled model. `before` is that of its source, or empty:
/// entries that still hold are kept, and if they all do, so are its bytes.
std::string writeMetadata(const Specification &model, llvm::StringRef before);

} // namespace mil

#endif // MIL_LIB_PACKAGE_METADATA_H
