//===- Blocks.cpp - Moves between space and depth -------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Blocks.cpp.inc"

using namespace mlir;

namespace mil {

void registerBlocksOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Blocks.cpp.inc"
      >(dialect);
}

} // namespace mil
