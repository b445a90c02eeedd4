//===- Retyper.cpp - Infers types again downstream of a change ------------===//

#include "lib/graph/Retyper.h"

#include "dialect/ArgumentChecks.h"
#include "dialect/FlexibleTypes.h"
#include "dialect/extents/ShortTensors.h"
#include "dialect/ops/Checks.h"
#include "lib/interchange/Expressible.h"
#include "lib/package/Report.h"

using namespace mlir;

namespace mil::graph {

/// `type`, with a flexible extent wherever `isOpen` says of its axis.
static Type opened(Type type, function_ref<bool(int64_t)> isOpen) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return type;
  Extents shape(tensor.getShape());
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (isOpen(static_cast<int64_t>(axis)))
      extent = dynamicExtent;
  return tensor.clone(shape);
}

static bool reachesAnEffect(Operation *root) {
  SetVector<Operation *> reached;
  reached.insert(root);
  for (size_t next = 0; next < reached.size(); ++next) {
    if (!wouldOpBeTriviallyDead(reached[next]))
      return true;
    reached.insert_range(reached[next]->getUsers());
  }
  return false;
}

void updateFunctionType(func::FuncOp function, Journal &journal) {
  Block &body = function.front();
  auto type = FunctionType::get(function.getContext(), body.getArgumentTypes(),
                                body.getTerminator()->getOperandTypes());
  if (type == function.getFunctionType())
    return;
  journal.saveAttributes(function);
  function.setType(type);
}

void Retyper::mark(Operation *op, Change change) {
  // What a block yields decides the types of the op that holds it.
  if (isa<YieldOp>(op))
    mark(op->getParentOp(), change);
  for (; op != function; op = op->getParentOp(), change = Change::Data) {
    Change &known = pending.try_emplace(op, change).first->second;
    known = std::max(known, change);
  }
}

void Retyper::markUse(OpOperand &use, bool isRetyped) {
  Operation *user = use.getOwner();
  bool isParameter =
      isa<ReshapeLikeOp>(user) ||
      (isa<MILOp>(user) && getParam(use).kind != ParamKind::Tensor);
  mark(user, isRetyped     ? Change::Type
             : isParameter ? Change::Parameter
                           : Change::Data);
}

void Retyper::noteRetyped(Value value, Type old) {
  bool isRetyped = value.getType() != old || (repairs && isFlexible(old));
  if (isRetyped || repairs || isShort(old))
    for (OpOperand &use : value.getUses())
      markUse(use, isRetyped);
}

void Retyper::setType(Value value, Type type) {
  Type old = value.getType();
  journal.setType(value, type);
  noteRetyped(value, old);
}

void Retyper::setOperand(OpOperand &operand, Value value) {
  markUse(operand, value.getType() != operand.get().getType());
  journal.setOperand(operand, value);
}

LogicalResult Retyper::infer(MILOp op, Change change) {
  MIL_CHECK(verifyOperands(op));
  SmallVector<Type> declared(op->getResultTypes());
  // Inference falls back on declared extents, which may no longer hold.
  if (change != Change::Data)
    for (Value result : op->getResults())
      result.setType(opened(result.getType(), [](int64_t) { return true; }));
  TypeInference inference(op);
  LogicalResult inferred = op.inferTypes(inference);
  for (auto [result, type] : llvm::zip(op->getResults(), declared))
    result.setType(type);
  if (failed(inferred))
    return emitOpError(op, inference.getMessage());
  if (inference.getTypes().size() != declared.size())
    return emitOpError(op, fmt::format("would have {} results; expected {}",
                                       inference.getTypes().size(),
                                       declared.size()));
  for (auto [result, type] :
       llvm::zip(op->getResults(), inference.getTypes())) {
    if (absl::Status status = checkExpressible(type); !status.ok())
      return emitOpError(op, messageOf(status));
    if (change != Change::Data || !refinesType(result.getType(), type))
      journal.setType(result, type);
  }
  return op->hasTrait<Constexpr>() ? verifyAgainstSchema(op) : success();
}

LogicalResult Retyper::visitBlocks(Operation *op) {
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      if (pending.contains(&inner))
        MIL_CHECK(visit(&inner));
  return success();
}

LogicalResult Retyper::visitLoop(WhileLoopOp loop) {
  auto carry = [&](unsigned index, Type type) {
    bool changes = false;
    for (Region *region : loop.getRegions()) {
      BlockArgument variable = region->getArgument(index);
      changes |= variable.getType() != type;
      if (variable.getType() != type || repairs)
        setType(variable, type);
    }
    return changes;
  };
  Block &body = loop.getBodyRegion().front();
  if (loop.getLoopVars().size() != body.getNumArguments())
    return emitOpError(loop, fmt::format("has {} loop_vars; expected {}",
                                         loop.getLoopVars().size(),
                                         body.getNumArguments()));
  bool isRetyped = pending.lookup(loop) == Change::Type;
  for (auto [index, initial] : llvm::enumerate(loop.getLoopVars())) {
    auto old = dyn_cast<RankedTensorType>(body.getArgument(index).getType());
    if (isRetyped && old)
      carry(index, opened(initial.getType(), [&](int64_t axis) {
              return axis < old.getRank() && old.isDynamicDim(axis);
            }));
  }
  // A variable is flexible where the body makes it so, which ends within as
  // many rounds as the variables have axes.
  for (bool changes = true; changes;) {
    MIL_CHECK(visitBlocks(loop));
    changes = false;
    if (pending.lookup(loop) != Change::Type)
      break;
    for (auto [index, next] :
         llvm::enumerate(body.getTerminator()->getOperands()))
      if (Type joined =
              joinTypes(next.getType(), body.getArgument(index).getType());
          isa_and_present<RankedTensorType>(joined))
        changes |= carry(index, joined);
  }
  return success();
}

LogicalResult Retyper::visit(Operation *op) {
  auto loop = dyn_cast<WhileLoopOp>(op);
  MIL_CHECK(loop ? visitLoop(loop) : visitBlocks(op));
  Change change = pending.lookup(op);
  pending.erase(op);
  auto known = dyn_cast<MILOp>(op);
  if (!known) {
    if (change != Change::Type || op->hasTrait<OpTrait::IsTerminator>())
      return success();
    return emitOpError(op, "is an unknown op, so its types cannot be inferred; "
                           "expected its arguments to keep theirs");
  }
  SmallVector<Type> old(op->getResultTypes());
  if ((repairs && failed(repairs->beforeInference(known))) ||
      failed(infer(known, change)) ||
      (repairs && failed(repairs->afterInference(known)))) {
    if (!reachesAnEffect(op))
      (void)failAt(UnknownLoc::get(op->getContext()),
                   "no output needs {}, so remove_unused would remove it",
                   describe(op));
    return failure();
  }
  for (auto [result, type] : llvm::zip(op->getResults(), old))
    noteRetyped(result, type);
  return success();
}

LogicalResult Retyper::run() {
  Block &body = function.front();
  Operation *op = nullptr;
  for (Operation *marked : llvm::make_first_range(pending))
    if (marked->getBlock() == &body && (!op || marked->isBeforeInBlock(op)))
      op = marked;
  for (; op && !pending.empty(); op = op->getNextNode())
    if (pending.contains(op))
      MIL_CHECK(visit(op));

  for (auto [index, value] :
       llvm::enumerate(body.getTerminator()->getOperands()))
    if (value.getType() != function.getResultTypes()[index] &&
        !isa<RankedTensorType, DictType>(value.getType()))
      return failAt(UnknownLoc::get(function.getContext()),
                    "output '{}' would be {}; expected a tensor",
                    outputName(function, index), spell(value.getType()));
  updateFunctionType(function, journal);
  return success();
}

} // namespace mil::graph
