//===- NearestWeight.cpp - Tells which layer an op is in ------------------===//

#include "passes/analysis/NearestWeight.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace mil {

static bool holdsFloats(Value value) {
  return isa<RankedTensorType>(value.getType()) &&
         isa<FloatType>(elementTypeOf(value));
}

static bool isNamedWeight(Value value) {
  return isConstant(value) && holdsFloats(value) && !nameOf(value).empty() &&
         llvm::any_of(shapeOf(value), [](int64_t size) { return size > 1; });
}

/// Whether coremltools made the name up, as `op_35_to_fp16` or `const_4`.
static bool isNumbered(StringRef name) {
  return (name.consume_front("op_") || name.consume_front("var_") ||
          name.consume_front("const_")) &&
         !name.empty() && llvm::isDigit(name.front());
}

StringRef nearestWeight(Operation *start) {
  // These keep each query constant in time. A value with many users, such as a
  // mask, joins layers that are far apart.
  constexpr size_t mostOps = 64, mostOperands = 16, mostUsers = 16;
  llvm::SmallSetVector<Operation *, 16> ops;
  ops.insert(start);
  StringRef numbered;
  for (size_t i = 0; i < std::min(ops.size(), mostOps); ++i) {
    Operation *op = ops[i];
    for (Value operand : op->getOperands().take_front(mostOperands)) {
      if (isNamedWeight(operand) && !isNumbered(nameOf(operand)))
        return nameOf(operand);
      if (isNamedWeight(operand) && numbered.empty())
        numbered = nameOf(operand);
      if (holdsFloats(operand) && !isConstant(operand) &&
          operand.getDefiningOp() && !operand.hasNUsesOrMore(mostUsers))
        ops.insert(operand.getDefiningOp());
    }
    for (Value result : op->getResults().take_front(mostOperands))
      if (!result.hasNUsesOrMore(mostUsers))
        for (Operation *user : result.getUsers())
          if (!isa<ShapeOp, func::ReturnOp>(user))
            ops.insert(user);
  }
  return numbered;
}

std::string spellNear(StringRef weight) {
  return weight.empty() ? "" : fmt::format(" near '{}'", weight);
}

std::string describeWithWeight(Operation *op) {
  return describe(op) + spellNear(nearestWeight(op));
}

} // namespace mil
