//===- Slicing.cpp - Parts and borders of tensors -------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Slicing.cpp.inc"

using namespace mlir;

namespace mil {

void registerSlicingOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Slicing.cpp.inc"
      >(dialect);
}

} // namespace mil
