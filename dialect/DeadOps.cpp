//===- DeadOps.cpp - Removal of ops that nothing needs --------------------===//

#include "dialect/DeadOps.h"

#include "mlir/IR/Iterators.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;

namespace mil {

bool removeDeadOps(Operation *root) {
  bool changed = false;
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op)) {
      op->erase();
      changed = true;
    }
  });
  return changed;
}

} // namespace mil
