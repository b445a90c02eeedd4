//===- Lists.cpp - Lists of tensors ---------------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Lists.cpp.inc"

using namespace mlir;

namespace mil {

void registerListsOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Lists.cpp.inc"
      >(dialect);
}

} // namespace mil
