//===- PassPipeline.h - Runs passes that a string names -------------------===//

#ifndef MIL_LIB_ENGINE_PASSPIPELINE_H
#define MIL_LIB_ENGINE_PASSPIPELINE_H

#include "lib/model/Model.h"

namespace mil {

/// Runs a pipeline such as `mil-optimize,mil-palettize{bits=4}` on each of the
/// model's programs. The passes have the JIT, and an interrupt stops them.
mlir::LogicalResult runPassPipeline(Model &model, llvm::StringRef pipeline);

} // namespace mil

#endif // MIL_LIB_ENGINE_PASSPIPELINE_H
