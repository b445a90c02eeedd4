//===- Padding.h - Whether unused tokens can reach a result ---------------===//

#ifndef MIL_PASSES_TRANSFORMS_CACHE_PADDING_H
#define MIL_PASSES_TRANSFORMS_CACHE_PADDING_H

#include "dialect/extents/ExtentAnalysis.h"

namespace mil {

/// Checks that each flexible extent in `function` is `total`, and that making
/// those axes longer changes no result, as long as the inputs that have such an
/// axis mask what is added. Reports the first op that is in the way.
mlir::LogicalResult checkPadding(mlir::func::FuncOp function,
                                 ExtentAnalysis &extents,
                                 mlir::AffineExpr total);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_CACHE_PADDING_H
