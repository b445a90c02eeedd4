//===- Ranking.cpp - Ordering and choosing by score -----------------------===//

#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Ranking.cpp.inc"

using namespace mlir;

namespace mil {

void registerRankingOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Ranking.cpp.inc"
      >(dialect);
}

} // namespace mil
