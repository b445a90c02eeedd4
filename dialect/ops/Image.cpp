//===- Image.cpp - Resizing and sampling ----------------------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Image.cpp.inc"

using namespace mlir;

namespace mil {

void registerImageOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Image.cpp.inc"
      >(dialect);
}

} // namespace mil
