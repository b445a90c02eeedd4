//===- Convolution.cpp - Convolutions -------------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Convolution.cpp.inc"

using namespace mlir;

namespace mil {

void registerConvolutionOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Convolution.cpp.inc"
      >(dialect);
}

} // namespace mil
