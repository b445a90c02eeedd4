//===- Families.h - Registration of each op family ------------------------===//

#ifndef MIL_DIALECT_OPS_FAMILIES_H
#define MIL_DIALECT_OPS_FAMILIES_H

#include "dialect/Ops.h"

namespace mil {

template <typename... Ops>
void registerOps(MILDialect &dialect) {
  (mlir::RegisteredOperationName::insert<Ops>(dialect), ...);
}

void registerCoreOps(MILDialect &dialect);

inline void registerAllOps(MILDialect &dialect) { registerCoreOps(dialect); }

} // namespace mil

#endif // MIL_DIALECT_OPS_FAMILIES_H
