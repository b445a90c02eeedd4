//===- Placement.cpp - Keeps each value ahead of its uses -----------------===//

#include "lib/graph/Placement.h"

#include "dialect/Names.h"
#include "lib/package/Report.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace mil::graph {

static bool comesFirst(Operation *a, Operation *b) {
  return a->isBeforeInBlock(b);
}

FailureOr<InsertPoint> placeAfter(func::FuncOp function, ArrayRef<Value> values,
                                  bool atEnd, StringRef what) {
  Block *block = &function.front();
  Value innermost;
  for (Value value : values) {
    Region *region = value.getParentRegion();
    if (block->getParent()->isProperAncestor(region)) {
      block = value.getParentBlock();
      innermost = value;
    } else if (!region->isAncestor(block->getParent())) {
      return failAt(UnknownLoc::get(function.getContext()),
                    "{}: {} and {} are in different blocks; expected values "
                    "that one block can see",
                    what, describe(innermost), describe(value));
    }
  }
  Operation *last = nullptr;
  for (Value value : values) {
    Operation *op = value.getDefiningOp();
    if (op && op->getBlock() == block) {
      if (!last || comesFirst(last, op))
        last = op;
    } else if (!isVisibleAt(value, {block, block->begin()})) {
      return failAt(UnknownLoc::get(function.getContext()),
                    "{}: {} is computed after the block that holds {}; "
                    "expected values that one block can see",
                    what, describe(value), describe(innermost));
    }
  }
  if (atEnd)
    return InsertPoint(block, block->getTerminator()->getIterator());
  return InsertPoint(block,
                     last ? std::next(last->getIterator()) : block->begin());
}

bool isVisibleAt(Value value, InsertPoint place) {
  Block *block = place.getBlock();
  Operation *next =
      place.getPoint() == block->end() ? nullptr : &*place.getPoint();
  while (block != value.getParentBlock()) {
    next = block->getParentOp();
    if (isa<func::FuncOp>(next))
      return false;
    block = next->getBlock();
  }
  Operation *op = value.getDefiningOp();
  return !op || !next || comesFirst(op, next);
}

/// The ops of its block that `root` is computed from, back to `first`.
static SetVector<Operation *> sourcesOf(Operation *root, Operation *first) {
  SetVector<Operation *> sources;
  sources.insert(root);
  for (size_t next = 0; next < sources.size(); ++next) {
    sources[next]->walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (Operation *source = operand.getDefiningOp();
            source && source->getBlock() == root->getBlock() &&
            !comesFirst(source, first))
          sources.insert(source);
    });
  }
  return sources;
}

/// Whether the two must keep their order, as a read and a write of a state do.
static bool conflict(Operation *a, Operation *b) {
  if (isMemoryEffectFree(a) || isMemoryEffectFree(b) ||
      (wouldOpBeTriviallyDead(a) && wouldOpBeTriviallyDead(b)))
    return false;
  auto isAccess = llvm::IsaPred<ReadStateOp, WriteStateOp>;
  return !isAccess(a) || !isAccess(b) || a->getOperand(0) == b->getOperand(0);
}

FailureOr<DenseSet<Operation *>> makeVisibleTo(Journal &journal, Value value,
                                               ArrayRef<Operation *> users) {
  Block *block = value.getParentBlock();
  // Each user, or the op of this block that holds it.
  SmallVector<Operation *> anchors;
  for (Operation *user : users)
    if (!anchors.emplace_back(block->findAncestorOpInBlock(*user)))
      return LogicalResult(emitOpError(
          user, fmt::format("cannot see {}, which is inside {}; expected a "
                            "value of its own block or an outer one",
                            describe(value), describe(block->getParentOp()))));
  DenseSet<Operation *> served(users.begin(), users.end());
  Operation *root = value.getDefiningOp();
  if (!root || anchors.empty())
    return served;
  Operation *first = *llvm::min_element(anchors, comesFirst);
  if (comesFirst(root, first))
    return served;

  SetVector<Operation *> sources = sourcesOf(root, first);
  Operation *target = nullptr;
  for (auto [user, anchor] : llvm::zip(users, anchors)) {
    if (sources.contains(anchor))
      served.erase(user);
    else if (!target || comesFirst(anchor, target))
      target = anchor;
  }
  SmallVector<Operation *> late = llvm::filter_to_vector(
      sources, [&](Operation *op) { return target && comesFirst(target, op); });
  llvm::sort(late, comesFirst);
  for (Operation *op : late) {
    if (!isMemoryEffectFree(op))
      for (Operation *passed = target; passed != op;
           passed = passed->getNextNode())
        if (conflict(op, passed))
          return LogicalResult(emitOpError(
              target,
              fmt::format("cannot use {}, since {} would have to run "
                          "before {}; expected states to keep their "
                          "order of reads and writes",
                          describe(value), describe(op), describe(passed))));
    journal.moveBefore(op, target);
  }
  return served;
}

} // namespace mil::graph
