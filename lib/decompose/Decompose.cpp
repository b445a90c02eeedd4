//===- Decompose.cpp - Ops spelled out in simpler ops of MIL --------------===//

#include "lib/decompose/Decompose.h"

#include "dialect/DeadOps.h"
#include "dialect/Names.h"
#include "lib/decompose/Speller.h"

using namespace mlir;

namespace mil {

using spelling::Speller;
using spelling::Table;

static const Table &decompositions() {
  static const Table table = [] {
    Table all;
    spelling::addFormulas(all);
    spelling::addImages(all);
    spelling::addLayouts(all);
    spelling::addRecurrent(all);
    return all;
  }();
  return table;
}

std::vector<StringRef> decomposableOps() {
  std::vector<StringRef> names;
  llvm::append_range(names, decompositions().keys());
  llvm::sort(names);
  return names;
}

/// A reshape cannot ask for an extent of 0.
static bool isEmpty(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && llvm::is_contained(tensor.getShape(), 0);
}

namespace {

struct NewOps : RewriterBase::Listener {
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    ops.insert(op);
  }

  llvm::SetVector<Operation *> ops;
};

} // namespace

/// Gives the ops that took the place of `op`, if any did.
static SmallVector<Operation *> spellOut(Operation *op,
                                         spelling::Decomposition spell) {
  NewOps built;
  IRRewriter rewriter(op, &built);
  Speller speller(op, rewriter);
  SmallVector<Value> values;
  for (auto [term, old] : llvm::zip(spell(speller).terms, op->getResults())) {
    Value value = speller.convert(term, elementTypeOf(old));
    if (!built.ops.contains(value.getDefiningOp()) ||
        value.getDefiningOp<ConstOp>())
      value = speller.builder.unary<IdentityOp>(value);
    value.setType(old.getType());
    values.push_back(value);
  }
  if (values.empty())
    return {};
  replace(rewriter, op, values);
  return llvm::to_vector(built.ops);
}

void decompose(func::FuncOp function,
               function_ref<bool(Operation *)> isWanted) {
  SmallVector<Operation *> pending;
  function.walk([&](MILOp op) { pending.push_back(op); });
  bool changed = false;
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val();
    spelling::Decomposition spell =
        isa<MILOp>(op) ? decompositions().lookup(kindOf(op)) : nullptr;
    if (!spell || Parameters(op).findUnreadable() ||
        llvm::any_of(op->getOperandTypes(), isEmpty) ||
        llvm::any_of(op->getResultTypes(), isEmpty) || !isWanted(op))
      continue;
    llvm::append_range(pending, spellOut(op, spell));
    changed = true;
  }
  if (changed)
    removeDeadOps(function);
}

} // namespace mil
