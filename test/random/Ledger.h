//===- Ledger.h - What the checks have really done ------------------------===//
//
// A check also passes if a pass declines, or if the numbers are too sensitive
// to compare. Were that to become the rule, nothing else would show it.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_TEST_RANDOM_LEDGER_H
#define MIL_TEST_RANDOM_LEDGER_H

#include "dialect/Ops.h"

namespace mil::random {

struct Ledger {
  /// How often two runs' numbers were compared.
  uint64_t comparisons = 0;
  /// If set, sees each program that a pass changed or a split made.
  std::function<void(mlir::ModuleOp source, mlir::ModuleOp result)> onResult;
};

inline Ledger &ledger() {
  static Ledger only;
  return only;
}

} // namespace mil::random

#endif // MIL_TEST_RANDOM_LEDGER_H
