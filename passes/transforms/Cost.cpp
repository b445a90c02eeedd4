//===- Cost.cpp - What ops cost, and whether a rewrite pays ---------------===//

#include "passes/transforms/Cost.h"

#include "dialect/Canonicalize.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "passes/analysis/Flops.h"
#include "passes/numerics/Narrowing.h"
#include "passes/transforms/Rewriting.h"

using namespace mlir;

namespace mil {

/// What a flexible extent is taken to be.
constexpr double typicalExtent = 128;
/// Starting an op takes about a microsecond, in which memory gives this much.
constexpr double bytesPerDispatch = 16384;
/// A transpose strides through memory, where other ops stream.
constexpr double transposeWeight = 2;

static double bytesOf(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || !type.getElementType().isIntOrFloat())
    return 0;
  return llvm::divideCeil(type.getElementTypeBitWidth(), 8) *
         elementCountOf(value, typicalExtent);
}

static double bytesOf(ValueRange values) {
  double bytes = 0;
  for (Value value : values)
    bytes += bytesOf(value);
  return bytes;
}

static bool isFp32(Type type) { return toDType(type) == DType::Fp32; }

Cost Cost::ofReshape(Value value) {
  Cost cost;
  cost.counts[Ops] = 1;
  cost.counts[Fp32Ops] = isFp32(value.getType());
  return cost;
}

Cost Cost::ofElementwise(Value value) {
  Cost cost = ofReshape(value);
  cost.bytes = 2 * bytesOf(value);
  return cost;
}

Cost Cost::ofTranspose(Value value) {
  Cost cost = ofElementwise(value);
  cost.counts[Transposes] = 1;
  cost.bytes *= transposeWeight;
  return cost;
}

Cost Cost::of(Operation *op) {
  if (isa<ConstOp>(op) || op->hasTrait<Constexpr>() ||
      op->hasTrait<OpTrait::IsTerminator>())
    return {};
  if (isa<TransposeOp>(op))
    return ofTranspose(op->getResult(0));
  Cost cost;
  cost.counts[Ops] = 1;
  cost.counts[Fp32Ops] = llvm::any_of(op->getResultTypes(), isFp32);
  cost.counts[Tiles] = isa<TileOp>(op);
  cost.counts[Casts] = isa<CastOp>(op);
  cost.counts[Shapes] = isa<ShapeOp>(op);
  if (isa<SliceByIndexOp, SliceBySizeOp, GatherOp, ShapeOp>(op))
    cost.bytes = 2 * bytesOf(op->getResults());
  else if (!isReshape(op))
    cost.bytes = bytesOf(op->getOperands()) + bytesOf(op->getResults());
  return cost;
}

Cost Cost::within(Operation *root) {
  Cost cost;
  root->walk([&](Operation *op) {
    if (!isa<ModuleOp, func::FuncOp>(op))
      cost += of(op);
  });
  return cost;
}

Cost &Cost::operator+=(const Cost &other) {
  for (auto [count, more] : llvm::zip(counts, other.counts))
    count += more;
  bytes += other.bytes;
  return *this;
}

Cost &Cost::operator-=(const Cost &other) {
  for (auto [count, fewer] : llvm::zip(counts, other.counts))
    count -= fewer;
  bytes -= other.bytes;
  return *this;
}

double Cost::total() const {
  return bytes + bytesPerDispatch * static_cast<double>(counts[Ops]);
}

bool Cost::raisesACount() const { return *llvm::max_element(counts) > 0; }

bool Cost::pays(Accounting accounting) const {
  return total() < 0 && (accounting == Accounting::Strict
                             ? !raisesACount()
                             : counts[Ops] <= 0 && counts[Fp32Ops] <= 0);
}

/// `root` and the ops that would be dead without it, each before its operands.
static SmallVector<Operation *> opsServing(Operation *root, Value kept = {}) {
  SmallVector<Operation *> ops{root};
  DenseMap<Operation *, int64_t> usesLeft;
  for (size_t next = 0; next < ops.size(); ++next)
    for (Value operand : ops[next]->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (!source || isConstant(operand) || source->getNumRegions() != 0 ||
          (kept && source == kept.getDefiningOp()) ||
          !wouldOpBeTriviallyDead(source))
        continue;
      auto [entry, isNew] = usesLeft.try_emplace(source);
      if (isNew)
        entry->second = std::distance(source->use_begin(), source->use_end());
      if (--entry->second == 0)
        ops.push_back(source);
    }
  return ops;
}

Trial::Trial(Operation *op, Accounting accounting, ArrayRef<Value> shared)
    : op(op), before(op->getPrevNode()), accounting(accounting),
      shared(shared) {}

void Trial::eraseUnused(Value kept) {
  for (Operation *built = op->getPrevNode(); built != before;) {
    Operation *current = std::exchange(built, built->getPrevNode());
    if (current->use_empty() &&
        !llvm::is_contained(current->getResults(), kept))
      current->erase();
  }
}

Cost Trial::priceOf(Value replacement) const {
  Operation *last = replacement.getDefiningOp();
  if (!last || !last->use_empty())
    return {};
  Cost price;
  DenseSet<Value> common(shared.begin(), shared.end());
  SmallVector<Operation *> built = opsServing(last);
  for (Operation *part : llvm::reverse(built)) {
    bool isCommon =
        isa<ShapeOp>(part) || llvm::all_of(part->getOperands(), [&](Value x) {
          return isConstant(x) || common.contains(x);
        });
    if (isCommon && accounting == Accounting::Amortized)
      common.insert_range(part->getResults());
    else
      price += Cost::of(part);
  }
  return price;
}

bool Trial::pays(Value replacement) {
  eraseUnused(replacement);
  if (!replacement)
    return false;
  Cost change = priceOf(replacement);
  SmallVector<Operation *> replaced = opsServing(op, replacement);
  for (Operation *old : replaced)
    change -= Cost::of(old);
  if (change.pays(accounting) && llvm::none_of(replaced, isKeptInFp32))
    return true;
  eraseUnused(nullptr);
  return false;
}

bool replaceIfCheaper(Operation *op, function_ref<Value(Builder &)> build,
                      Accounting accounting, ArrayRef<Value> shared) {
  Trial trial(op, accounting, shared);
  IRRewriter rewriter(op);
  Builder builder(rewriter, op->getLoc());
  Value replacement = build(builder);
  if (!trial.pays(replacement))
    return false;
  SmallVector<Operation *> dead = opsServing(op, replacement);
  substitute(rewriter, op, replacement);
  for (Operation *old : llvm::drop_begin(dead))
    old->erase();
  return true;
}

} // namespace mil
