//===- Weights.h - The weights behind a value -----------------------------===//

#ifndef MIL_PASSES_ANALYSIS_WEIGHTS_H
#define MIL_PASSES_ANALYSIS_WEIGHTS_H

#include "dialect/Ops.h"

namespace mil {

/// The `const` ops that store a weight: the value itself, or the parts of its
/// `constexpr_*` chain. Scalars and lists of axes or extents are not weights.
llvm::SmallVector<ConstOp> storageOf(mlir::Value value);

/// An attribute that constants share if they are stored once.
mlir::Attribute storageKey(ConstOp op);

/// The bytes that a tensor of fixed shape takes.
int64_t byteSizeOf(mlir::Value value);

/// How a constant is stored, such as `fp16` or `6-bit palette, int8 quantized`.
std::string encodingOf(mlir::Value constant);

/// `12.3 MB`
std::string spellBytes(double bytes);

} // namespace mil

#endif // MIL_PASSES_ANALYSIS_WEIGHTS_H
