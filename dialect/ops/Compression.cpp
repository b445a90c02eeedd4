//===- Compression.cpp - Compressed constants -----------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Compression.cpp.inc"

using namespace mlir;

namespace mil {

void registerCompressionOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Compression.cpp.inc"
      >(dialect);
}

} // namespace mil
