//===- Indexing.cpp - Gathers and scatters --------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Indexing.cpp.inc"

using namespace mlir;

namespace mil {

void registerIndexingOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Indexing.cpp.inc"
      >(dialect);
}

} // namespace mil
