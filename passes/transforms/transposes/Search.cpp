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
#include "passes/transforms/transposes/Relayout.h"
#include "passes/transforms/views/Trace.h"

#include <deque>

using namespace mlir;

namespace mil {
namespace {

/// These bound one search, which keeps the pass linear in the program.
constexpr size_t mostChanges = 128;
constexpr size_t mostUses = 256;
/// What a dynamic extent is taken to be, in comparing costs.
constexpr double typicalExtent = 128;

/// A use of a value, or of transposes of it, by an op that is no transpose.
struct Use {
  OpOperand *operand;
  /// The operand is the value in this layout.
  Layout layout;
};

using Changes = std::vector<std::pair<Operation *, Relayout>>;

class Search {
public:
  explicit Search(WeightTransposer &weights) : weights(weights) {}

  /// Tries to have `base` in `layout`. Gives the saving, and the changes.
  std::pair<double, Changes> run(Value base, const Layout &layout);

private:
  /// Nothing if there are too many.
  const std::optional<std::vector<Use>> &usesOf(Value base);
  Layout given(Value base) const;
  Layout wanted(const Use &use) const;
  double costOf(Value base);
  void askUsers(Value base);
  bool attempt(const LayoutRequest &request);

  WeightTransposer &weights;
  DenseMap<Value, std::optional<std::vector<Use>>> uses;

  // The state of one run.
  Changes changes;
  DenseMap<Operation *, Layout> resultLayouts;
  DenseMap<OpOperand *, Layout> operandLayouts;
  std::deque<LayoutRequest> requests;
  double saving = 0;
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

double Search::costOf(Value base) {
  SmallVector<Layout> layouts;
  auto add = [&](const Layout &layout) {
    if (llvm::none_of(layouts, [&](const Layout &other) {
          return sameOrder(base, layout, other);
        }))
      layouts.push_back(layout);
  };
  for (const Use &use : *usesOf(base))
    add(wanted(use));
  if (layouts.size() == 1 && weights.canTranspose(base) && isAvailable(base))
    return 0;
  add(given(base));
  double elements = 1;
  for (int64_t extent : shapeOf(base))
    elements *= isKnown(extent) ? static_cast<double>(extent) : typicalExtent;
  // Of two ways to move the same elements, prefer the one with fewer ops.
  return static_cast<double>(layouts.size() - 1) * (elements + 0.125);
}

void Search::askUsers(Value base) {
  Layout layout = given(base);
  for (const Use &use : *usesOf(base))
    if (!sameOrder(base, layout, wanted(use)))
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

bool Search::attempt(const LayoutRequest &request) {
  Operation *op = request.op;
  std::optional<Relayout> plan =
      op && !resultLayouts.contains(op) ? planRelayout(request) : std::nullopt;
  if (!plan || !isExpressible(op, *plan))
    return false;
  SetVector<Value> affected(op->result_begin(), op->result_end());
  for (auto &[operand, layout] : plan->operands)
    affected.insert(stripTransposes(operand->get()).base);
  affected.remove_if(hasOneOrder);
  if (!llvm::all_of(affected, [&](Value v) { return usesOf(v).has_value(); }))
    return false;

  for (Value value : affected)
    saving += costOf(value);
  resultLayouts[op] = plan->results;
  operandLayouts.insert_range(plan->operands);
  for (Value value : affected)
    saving -= costOf(value);

  for (auto &[operand, layout] : plan->operands) {
    Transposed source = stripTransposes(operand->get());
    Layout needed = applyPermutation(source.layout, layout);
    if (!sameOrder(source.base, needed, given(source.base)))
      requests.push_back({source.base.getDefiningOp(), nullptr, needed});
  }
  for (Value result : op->getResults())
    if (affected.contains(result))
      askUsers(result);
  changes.emplace_back(op, std::move(*plan));
  return true;
}

std::pair<double, Changes> Search::run(Value base, const Layout &layout) {
  changes.clear();
  resultLayouts.clear();
  operandLayouts.clear();
  requests.clear();
  saving = 0;
  if (!isIdentityPermutation(layout))
    requests.push_back({base.getDefiningOp(), nullptr, layout});
  else if (usesOf(base))
    askUsers(base);

  double best = 0;
  size_t kept = 0;
  for (; !requests.empty() && changes.size() < mostChanges;
       requests.pop_front())
    if (attempt(requests.front()) && saving > best) {
      best = saving;
      kept = changes.size();
    }
  changes.erase(changes.begin() + static_cast<ptrdiff_t>(kept), changes.end());
  return {best, std::move(changes)};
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

LogicalResult moveTranspose(TransposeOp op, WeightTransposer &weights,
                            PatternRewriter &rewriter) {
  auto [base, layout] = stripTransposes(op);
  if (!movesElements(shapeOf(base), layout))
    return rewriter.notifyMatchFailure(op, "moves no elements");

  // The transpose can go down, or up. With the last two axes exchanged, which a
  // matmul on one side may take for free, part of it can go each way.
  Layout identity = identityLayout(rankOf(base));
  Search search(weights);
  std::pair<double, Changes> best;
  for (const Layout &target :
       {identity, layout, swapLastTwo(layout), swapLastTwo(identity)})
    if (auto found = search.run(base, target);
        found.first > best.first ||
        (found.first == best.first && found.second.size() < best.second.size()))
      best = std::move(found);
  if (best.second.empty())
    return rewriter.notifyMatchFailure(op, "no move leaves less to transpose");
  for (const auto &[changed, plan] : best.second)
    apply(changed, plan, rewriter);
  return success();
}

} // namespace mil
