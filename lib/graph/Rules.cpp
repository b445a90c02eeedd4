//===- Rules.cpp - Rewrites given as a pattern and a replacement ----------===//

#include "lib/graph/Rules.h"

#include "dialect/ops/Checks.h"
#include "lib/package/Report.h"
#include "lib/support/Interrupt.h"
#include "passes/transforms/Rewriting.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;

namespace mil::graph {
namespace {

/// Applies rules within one function.
class Rewriter : public RewriterBase::Listener {
public:
  Rewriter(func::FuncOp function, MutableArrayRef<Rule> rules)
      : graph(function), rules(rules) {}

  LogicalResult run();
  /// Whether the rule has replaced a result of `root`.
  bool apply(size_t index, Operation *root, PatternRewriter &rewriter);

  void notifyOperationErased(Operation *op) override {
    graph.getHandles().forget(op);
    makers.erase(op);
  }

private:
  /// Null if the rule declines or fails.
  Value buildReplacement(Rule &rule, OpResult root, ArrayRef<Value> variables);

  Graph graph;
  MutableArrayRef<Rule> rules;
  /// The rules that made an op, or the ops that it replaced.
  DenseMap<Operation *, llvm::SmallBitVector> makers;
  bool hasFailed = false;
};

struct RulePattern : RewritePattern {
  /// Earlier rules are tried first.
  RulePattern(MLIRContext *context, Rewriter &owner, ArrayRef<Rule> rules,
              size_t index)
      : RewritePattern(
            "mil." +
                rules[index].pattern.ops[rules[index].pattern.root.op].kind,
            std::min<size_t>(rules.size() - index, INT16_MAX), context),
        owner(owner), index(index) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    return success(owner.apply(index, op, rewriter));
  }

  Rewriter &owner;
  size_t index;
};

Value Rewriter::buildReplacement(Rule &rule, OpResult root,
                                 ArrayRef<Value> variables) {
  Operation *op = root.getOwner();
  bool declines = false;
  FailureOr<Value> value;
  auto build = [&]() -> LogicalResult {
    FailureOr<std::optional<Operand>> made = rule.replace(graph, variables);
    MIL_CHECK(made);
    declines = !made->has_value();
    if (declines)
      return failure();
    MIL_CHECK(value = graph.toValue(**made, root));
    bool fits = op->getNumResults() == 1
                    ? joinTypes(value->getType(), root.getType()) != nullptr
                    : value->getType() == root.getType();
    if (fits)
      return success();
    return emitOpError(op, fmt::format("its replacement is {}; expected {}",
                                       spell(value->getType()),
                                       spell(root.getType())));
  };
  if (succeeded(graph.buildAt(
          {op->getBlock(), op->getIterator()},
          llvm::filter_to_vector(variables, [](Value v) { return bool(v); }),
          build)))
    return *value;
  hasFailed = !declines;
  if (hasFailed)
    (void)failAt(UnknownLoc::get(op->getContext()), "so rule '{}' fails at {}",
                 rule.name, describe(op));
  else if (rule.nearest.matchedOps <= rule.pattern.ops.size())
    rule.nearest = {
        rule.pattern.ops.size() + 1,
        fmt::format("{}: the pattern matches, but the rule declines it",
                    describe(op))};
  return {};
}

bool Rewriter::apply(size_t index, Operation *root, PatternRewriter &rewriter) {
  Rule &rule = rules[index];
  llvm::SmallBitVector lineage = makers.lookup(root);
  lineage.resize(rules.size());
  unsigned number = rule.pattern.root.number;
  if (hasFailed || lineage[index] || number >= root->getNumResults() ||
      root->getResult(number).use_empty() || isInterrupted())
    return false;
  OpResult old = root->getResult(number);
  Operation *previous = root->getPrevNode();
  Value value;
  matchPattern(rule.pattern, root, rule.nearest, [&](ArrayRef<Value> found) {
    value = buildReplacement(rule, old, found);
    return value || hasFailed;
  });
  if (!value)
    return false;

  lineage.set(index);
  for (Operation *made = root->getPrevNode(); made != previous;
       made = made->getPrevNode()) {
    made->walk([&](Operation *op) {
      makers[op] = lineage;
      if (isa<UnknownLoc>(op->getLoc()))
        op->setLoc(sourceLoc(root->getLoc()));
      rewriter.getListener()->notifyOperationInserted(op, {});
    });
  }
  // The driver erases the matched ops that nothing else uses.
  if (root->getNumResults() == 1)
    substitute(rewriter, root, value);
  else
    rewriter.replaceAllUsesWith(old, value);
  ++rule.fired;
  return true;
}

LogicalResult Rewriter::run() {
  MLIRContext *context = graph.getFunction().getContext();
  RewritePatternSet patterns(context);
  for (size_t index : llvm::seq(rules.size()))
    patterns.insert(
        std::make_unique<RulePattern>(context, *this, rules, index));
  MIL_CHECK(applyPatterns(graph.getFunction(), std::move(patterns),
                          /*changed=*/nullptr, this));
  if (isInterrupted())
    return emitError(UnknownLoc::get(context), interruptedMessage);
  return failure(hasFailed);
}

struct RulesPass : PassWrapper<RulesPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RulesPass)

  explicit RulesPass(MutableArrayRef<Rule> rules) : rules(rules) {}

  StringRef getArgument() const override { return "rewrite"; }

  void runOnOperation() override {
    for (const Rule &rule : rules)
      if (failed(checkPattern(rule.pattern, &getContext())))
        return signalPassFailure();
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() && failed(Rewriter(function, rules).run()))
        return signalPassFailure();
  }

  MutableArrayRef<Rule> rules;
};

} // namespace

std::unique_ptr<Pass> createRulesPass(MutableArrayRef<Rule> rules) {
  return std::make_unique<RulesPass>(rules);
}

} // namespace mil::graph
