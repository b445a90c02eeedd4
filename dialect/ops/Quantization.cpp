//===- Quantization.cpp - Run-time quantization ---------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Quantization.cpp.inc"

using namespace mlir;

namespace mil {

void registerQuantizationOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Quantization.cpp.inc"
      >(dialect);
}

} // namespace mil
