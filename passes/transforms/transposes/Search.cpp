//===- Search.cpp - Finding where a transpose should go -------------------===//
//
//
// Think of the program without its transposes: each value is given in one
// layout and wanted in some others, and costs one copy for each of those. A
// search starts at one such mismatch and asks the op on one side of it to
// change layout. That moves the mismatch on, perhaps to several places, and the
// search follows, breadth first. It keeps the cheapest state that it passes.
//
//===----------------------------------------------------------------------===//

#include "passes/transforms/transposes/Search.h"

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/products/Dense.h"
#include "passes/transforms/transposes/Relayout.h"
#include "passes/transforms/views/Trace.h"

#include <deque>

using namespace mlir;

namespace mil {
namespace {

/// These bound one search, which keeps the pass linear in the program.
constexpr size_t mostChanges = 128;
constexpr size_t mostUses = 256;

/// A use of a value, or of transposes of it, by an op that is no transpose.
struct Use {
  OpOperand *operand;
  /// The operand is the value in this layout.
  Layout layout;
};

struct Move {
  /// The change in the total cost, which is negative if there are any changes.
  double price = 0;
  std::vector<std::pair<Operation *, Relayout>> changes;

  bool operator<(const Move &other) const {
    return std::pair(price, changes.size()) <
           std::pair(other.price, other.changes.size());
  }
};

class Search {
public:
  Search(WeightTransposer &weights, ExtentAnalysis &extents,
         std::optional<Accounting> accounting)
      : weights(weights), extents(extents), accounting(accounting) {}

  /// The best way towards having `base` in `layout`.
  Move run(Value base, const Layout &layout, LinearForm form);
  /// Whether any run so far came to a `linear`, and to one that a `matmul`
  /// cannot stand for at no cost: it has a bias, or pictures as its operand.
  bool metLinear() const { return hasMetLinear; }
  bool wantsConv() const { return hasUseForConv; }

private:
  /// Nothing if there are too many.
  const std::optional<std::vector<Use>> &usesOf(Value base);
  Layout given(Value base) const;
  Layout wanted(const Use &use) const;
  Cost costOf(Value base);
  void askUsers(Value base);
  bool attempt(LayoutRequest request);

  WeightTransposer &weights;
  ExtentAnalysis &extents;
  std::optional<Accounting> accounting;
  bool hasMetLinear = false, hasUseForConv = false;
  DenseMap<Value, std::optional<std::vector<Use>>> uses;

  // The state of one run.
  Move move;
  DenseMap<Operation *, Layout> resultLayouts;
  DenseMap<OpOperand *, Layout> operandLayouts;
  std::deque<LayoutRequest> requests;
  Cost change;
};

} // namespace

static bool hasOneOrder(Value value) {
  return rankOf(value) - llvm::count(shapeOf(value), 1) < 2;
}

const std::optional<std::vector<Use>> &Search::usesOf(Value base) {
  auto [entry, isNew] = uses.try_emplace(base);
  if (!isNew)
    return entry->second;
  std::vector<Use> found;
  SmallVector<Transposed> pending{{base, identityLayout(rankOf(base))}};
  size_t visited = 0;
  while (!pending.empty()) {
    auto [value, layout] = pending.pop_back_val();
    for (OpOperand &operand : value.getUses()) {
      if (++visited > mostUses)
        return entry->second;
      auto transpose = dyn_cast<TransposeOp>(operand.getOwner());
      if (auto next = transpose ? permutationOf(transpose) : std::nullopt)
        pending.push_back({transpose, applyPermutation(layout, *next)});
      else
        found.push_back({&operand, layout});
    }
  }
  return entry->second = std::move(found);
}

Layout Search::given(Value base) const {
  auto found = resultLayouts.find(base.getDefiningOp());
  return found == resultLayouts.end() ? identityLayout(rankOf(base))
                                      : found->second;
}

Layout Search::wanted(const Use &use) const {
  auto found = operandLayouts.find(use.operand);
  return found == operandLayouts.end()
             ? use.layout
             : applyPermutation(use.layout, found->second);
}

Cost Search::costOf(Value base) {
  ArrayRef<Use> all = *usesOf(base);
  SmallVector<Layout> layouts =
      llvm::map_to_vector(all, [&](const Use &use) { return wanted(use); });
  auto inOrderOf = [&](const Layout &layout) {
    return [&](const Layout &other) { return sameOrder(base, layout, other); };
  };
  bool isStored = base.getDefiningOp<ConstOp>() != nullptr;
  if (!all.empty() && llvm::all_of(layouts, inOrderOf(layouts.front())) &&
      weights.canTranspose(base) && isAvailable(base))
    return {};

  Cost cost;
  SmallVector<Layout> atHand{given(base)};
  for (auto [use, layout] : llvm::zip(all, layouts)) {
    if (llvm::none_of(atHand, inOrderOf(layout))) {
      cost += Cost::ofTranspose(base);
    } else {
      // Axes of extent 1 move by a reshape, which merges with one beside it.
      if (isStored || isReshape(use.operand->getOwner()) ||
          (isReshape(base.getDefiningOp()) && all.size() == 1) ||
          llvm::any_of(atHand, [&](const Layout &other) {
            return sameStorage(base, layout, other);
          }))
        continue;
      cost += Cost::ofReshape(base);
    }
    atHand.push_back(layout);
  }
  return cost;
}

void Search::askUsers(Value base) {
  Layout layout = given(base);
  for (const Use &use : *usesOf(base))
    if (!sameStorage(base, layout, wanted(use)))
      requests.push_back(
          {use.operand->getOwner(), use.operand,
           applyPermutation(invertPermutationVector(use.layout), layout)});
}

/// Whether the opset can transpose and reshape all that the plan may need to.
static bool isExpressible(Operation *op, const Relayout &plan) {
  auto canMove = [&](Value value) {
    return opsetAccepts<TransposeOp>(op, "x", elementTypeOf(value)) &&
           canRearrange(value);
  };
  return canMove(op->getResult(0)) &&
         llvm::all_of(plan.operands,
                      [&](auto &entry) { return canMove(entry.first->get()); });
}

bool Search::attempt(LayoutRequest request) {
  request.extents = &extents;
  Operation *op = request.op;
  if (auto linear = dyn_cast_if_present<LinearOp>(op)) {
    hasMetLinear = true;
    hasUseForConv |= rankOf(linear) == 4 || !isZeroBias(linear.getBias());
  }
  std::optional<Relayout> plan =
      op && !resultLayouts.contains(op) ? planRelayout(request) : std::nullopt;
  if (!plan || !isExpressible(op, *plan) ||
      (plan->absorbed && resultLayouts.contains(plan->absorbed)))
    return false;
  SetVector<Value> affected(op->result_begin(), op->result_end());
  for (auto &[operand, layout] : plan->operands)
    affected.insert(stripTransposes(operand->get()).base);
  affected.remove_if([&](Value value) {
    return hasOneOrder(value) && (isConstant(value) || !usesOf(value));
  });
  if (!llvm::all_of(affected, [&](Value v) { return usesOf(v).has_value(); }))
    return false;

  for (Value value : affected)
    change -= costOf(value);
  resultLayouts[op] = plan->results;
  operandLayouts.insert_range(plan->operands);
  for (Value value : affected)
    change += costOf(value);
  change += plan->cost;
  if (accounting == Accounting::Strict)
    change += plan->sharedCost;
  if (plan->absorbed)
    resultLayouts[plan->absorbed] =
        identityLayout(rankOf(plan->absorbed->getResult(0)));

  for (auto &[operand, layout] : plan->operands) {
    Transposed source = stripTransposes(operand->get());
    Layout needed = applyPermutation(source.layout, layout);
    if (!sameStorage(source.base, needed, given(source.base)))
      requests.push_back({source.base.getDefiningOp(), nullptr, needed});
  }
  for (Value result : op->getResults())
    if (affected.contains(result))
      askUsers(result);
  move.changes.emplace_back(op, std::move(*plan));
  return true;
}

Move Search::run(Value base, const Layout &layout, LinearForm form) {
  move = {};
  resultLayouts.clear();
  operandLayouts.clear();
  requests.clear();
  change = {};
  if (!isIdentityPermutation(layout))
    requests.push_back({base.getDefiningOp(), nullptr, layout});
  else if (usesOf(base))
    askUsers(base);

  size_t kept = 0;
  for (; !requests.empty() && move.changes.size() < mostChanges;
       requests.pop_front()) {
    requests.front().form = form;
    if (!attempt(requests.front()) || (accounting && change.raisesACount()))
      continue;
    // Of two ways to move the same bytes, prefer the one with fewer ops.
    double price = accounting ? change.total()
                              : change.bytes + 0.125 * change.counts[Cost::Ops];
    if (price < move.price) {
      move.price = price;
      kept = move.changes.size();
    }
  }
  move.changes.resize(kept);
  return std::move(move);
}

/// Rebuilds `op` between transposes, which cancel those that are next to them.
static void apply(Operation *op, const Relayout &plan,
                  PatternRewriter &rewriter) {
  rewriter.setInsertionPoint(op);
  Builder builder(rewriter, op->getLoc());
  SmallVector<Value> operands, results;
  for (const auto &[operand, layout] : plan.operands)
    operands.push_back(isIdentityPermutation(layout)
                           ? operand->get()
                           : inLayout(builder, operand->get(), layout));
  for (Value result : plan.build(builder, operands))
    results.push_back(
        inLayout(builder, result, invertPermutationVector(plan.results)));
  substitute(rewriter, op, results);
}

/// Whether the layout moves channels between axis 1 and the last axis.
static bool movesChannels(const Layout &layout) {
  return llvm::is_contained(
      {Layout{0, 2, 1}, Layout{0, 2, 3, 1}, Layout{0, 3, 1, 2}}, layout);
}

LogicalResult moveTranspose(TransposeOp op, WeightTransposer &weights,
                            ExtentAnalysis &extents,
                            std::optional<Accounting> accounting,
                            PatternRewriter &rewriter) {
  auto [base, layout] = stripTransposes(op);
  if (!movesElements(shapeOf(base), layout))
    return rewriter.notifyMatchFailure(op, "moves no elements");

  // The transpose can go down, or up. With the last two axes exchanged, which a
  // matmul on one side may take for free, part of it can go each way.
  Layout identity = identityLayout(rankOf(base));
  Search search(weights, extents, accounting);
  Move best;
  auto consider = [&](const Layout &target, LinearForm form) {
    if (Move found = search.run(base, target, form); found < best)
      best = std::move(found);
  };
  for (const Layout &target :
       {identity, layout, swapLastTwo(layout), swapLastTwo(identity)})
    consider(target, LinearForm::Matmul);
  if (search.wantsConv() && movesChannels(layout))
    for (const Layout &target : {identity, layout})
      consider(target, LinearForm::Conv);
  // The last resort, since later passes must undo it to get a matrix.
  if (search.metLinear() && best.changes.empty())
    consider(layout, LinearForm::Heads);
  if (best.changes.empty())
    return rewriter.notifyMatchFailure(op, "no move costs less");
  for (const auto &[changed, plan] : best.changes)
    apply(changed, plan, rewriter);
  return success();
}

} // namespace mil
