//===- Normalization.cpp - Norms ------------------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Normalization.cpp.inc"

using namespace mlir;

namespace mil {

void registerNormalizationOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Normalization.cpp.inc"
      >(dialect);
}

} // namespace mil
