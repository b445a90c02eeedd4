//===- Roles.h - What each value might be in an attention -----------------===//
//
//
// One forward sweep marks the values. The matcher starts only where a result
// may be, and asks the marks which operand to follow, so it never backtracks.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_ATTENTION_ROLES_H
#define MIL_PASSES_TRANSFORMS_ATTENTION_ROLES_H

#include "dialect/Ops.h"

namespace mil {

enum class Role : uint8_t {
  /// Comes from a product.
  Scores = 1,
  /// Comes from the softmax or the exponential of scores.
  Weights = 2,
  /// Comes from a sum of weights.
  Sum = 4,
  /// Comes from a product with weights.
  Result = 8,
};

class Roles {
public:
  explicit Roles(mlir::func::FuncOp function);

  bool mayBe(mlir::Value value, Role role) const {
    return marks.lookup(value) & static_cast<unsigned>(role);
  }

private:
  unsigned markOf(mlir::Operation *op) const;

  llvm::DenseMap<mlir::Value, unsigned> marks;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ATTENTION_ROLES_H
