//===- Tensor.cpp - Making and scanning tensors ---------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Tensor.cpp.inc"

using namespace mlir;

namespace mil {

void registerTensorOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Tensor.cpp.inc"
      >(dialect);
}

} // namespace mil
