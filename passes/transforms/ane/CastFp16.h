//===- CastFp16.h - --mil-cast-fp16 as a step of another pass -------------===//

#ifndef MIL_PASSES_TRANSFORMS_ANE_CASTFP16_H
#define MIL_PASSES_TRANSFORMS_ANE_CASTFP16_H

#include "mlir/Pass/Pass.h"

namespace mil {

class SelfCheck;

/// Takes its samples from `check`, which the caller is to finish.
std::unique_ptr<mlir::Pass>
createCastFp16Step(SelfCheck &check, llvm::ArrayRef<std::string> keep);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ANE_CASTFP16_H
