//===- Canonicalize.cpp - Rewrites that always simplify -------------------===//

#include "dialect/Ops.h"

void mil::MILDialect::getCanonicalizationPatterns(
    mlir::RewritePatternSet &patterns) const {}
