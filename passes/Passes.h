//===- Passes.h - Registration of passes and dialects ---------------------===//

#ifndef MIL_PASSES_PASSES_H
#define MIL_PASSES_PASSES_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mil {

/// Makes our passes, and upstream's general ones, known to pipeline parsers.
void registerPasses();

/// Adds `mil`, and the upstream dialects and interfaces that lowered IR needs.
void registerDialects(mlir::DialectRegistry &registry);

} // namespace mil

#endif // MIL_PASSES_PASSES_H
