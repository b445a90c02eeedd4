//===- Defaults.h - The values of parameters that an op leaves out --------===//
//
// MIL's reference gives many parameters a default, but only converters apply
// it: Apple's compiler refuses an op that leaves one out.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_DEFAULTS_H
#define MIL_DIALECT_DEFAULTS_H

#include "dialect/Ops.h"

namespace mil {

struct Default {
  const ParamSchema *param;
  mlir::TypedAttr value;
};

/// What an op with these valid arguments must still be given, in the order of
/// its schema.
llvm::SmallVector<Default> missingDefaults(const OpSchema &schema,
                                           llvm::ArrayRef<Argument> arguments,
                                           Opset opset,
                                           mlir::MLIRContext *context);
llvm::SmallVector<Default> missingDefaults(MILOp op);

/// Binds the missing defaults to literals, in place: all of them, or those that
/// are `wanted`.
void writeDefaults(
    MILOp op, llvm::function_ref<bool(const ParamSchema &)> wanted = nullptr);

/// Whether `value` is a vector of zeros in the program's text, as the default
/// bias of a `linear` is.
bool isDefaultBias(mlir::Value value);

} // namespace mil

#endif // MIL_DIALECT_DEFAULTS_H
