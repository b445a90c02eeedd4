//===- FixAne.cpp - Fixes what the lint finds -----------------------------===//

#include "mlir/Pass/Pass.h"
#include "passes/numerics/Masks.h"
#include "passes/numerics/Samples.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/ane/Repairs.h"
#include "passes/transforms/stabilize/SafeForms.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_FIXANEPASS
#define GEN_PASS_DEF_FIXANEPASS
#include "passes/transforms/ane/FixAne.h.inc"

namespace {

/// Keeps the ranges true to the program while ops are replaced.
class Fixer : RewriterBase::Listener {
public:
  Fixer(ModuleOp program, lint::Chip chip, ArrayRef<const lint::Rule *> rules,
        RangeMap ranges)
      : program(program), chip(chip), rules(rules), ranges(std::move(ranges)),
        rewriter(program.getContext(), this) {}

  LogicalResult run();

private:
  std::vector<lint::Hit> hitsOf(StringRef id, Operation *root) const;
  LogicalResult repairAll(ArrayRef<std::pair<StringRef, Repair *>> repairs);
  LogicalResult raiseMasks();
  void useSafeForms(func::FuncOp function);

  void notifyOperationReplaced(Operation *op, ValueRange values) override {
    for (auto [old, value] : llvm::zip(op->getResults(), values))
      if (auto found = ranges.find(old); found != ranges.end()) {
        NumberRange range = found->second;
        ranges.erase(found);
        ranges[value] = range;
      }
  }

  ModuleOp program;
  lint::Chip chip;
  ArrayRef<const lint::Rule *> rules;
  RangeMap ranges;
  IRRewriter rewriter;
};

} // namespace

std::vector<lint::Hit> Fixer::hitsOf(StringRef id, Operation *root) const {
  for (const lint::Rule *rule : rules)
    if (rule->id == id)
      return rule->findHits(root, chip, ranges);
  return {};
}

LogicalResult
Fixer::repairAll(ArrayRef<std::pair<StringRef, Repair *>> repairs) {
  for (auto [id, repair] : repairs)
    for (const lint::Hit &hit : hitsOf(id, program)) {
      rewriter.setInsertionPoint(hit.op);
      if (hit.mayBeFixed && hasKnownParameters(hit.op) &&
          failed(repair(rewriter, hit.op, chip)))
        return failure();
    }
  return success();
}

LogicalResult Fixer::raiseMasks() {
  for (const lint::Hit &hit : hitsOf("mask-inf", program))
    for (const MaskSource &source : findMaskSources(hit.op, ranges))
      if (source.isReplaceable && failed(raiseMask(*source.use)))
        return failure();
  return success();
}

void Fixer::useSafeForms(func::FuncOp function) {
  DenseSet<Value> culprits;
  for (StringRef id : {"softplus", "lse", "log-softmax", "exp", "square"})
    for (const lint::Hit &hit : hitsOf(id, function))
      culprits.insert(hit.value);
  applySafeForms(
      function,
      {.breaks = [&](Value value) { return culprits.contains(value); },
       .mayExceed = [&](Value value,
                        double) { return culprits.contains(value); },
       .mayVanish = [](Value, double) { return false; }});
}

LogicalResult Fixer::run() {
  if (failed(raiseMasks()) || failed(repairAll({{"mac", scaleAroundProduct},
                                                {"slice", sliceAlongHeight}})))
    return failure();
  for (auto function : program.getOps<func::FuncOp>())
    useSafeForms(function);
  // The safe forms erase ops unheard, and no later rule asks for a range.
  ranges.clear();
  if (failed(repairAll({{"rank", lowerRank},
                        {"no-path", replaceWithoutPath},
                        {"argmax", splitArgmax},
                        {"pad", padByConcat},
                        {"epsilon", spellEpsilon},
                        {"lut-scale", scaleAfterProduct},
                        {"linear-rank", flattenLinear},
                        {"wide", cutProduct},
                        {"kernel", splitKernel},
                        {"dyn-conv", splitBatch},
                        {"conv-8x8", squareRows}})))
    return failure();
  removeDeadOps(program);
  program.walk(updateResultTypes);
  return success();
}

namespace {
struct FixAnePass : impl::FixAnePassBase<FixAnePass> {
  using Base::Base;

  LogicalResult run() {
    FailureOr<lint::Chip> target = lint::parseChip(&getContext(), chip);
    auto selected = lint::selectRules(&getContext(), rules, skip);
    if (failed(target) || failed(selected))
      return failure();
    for (const lint::Rule *rule : *selected)
      if (llvm::is_contained(rules, rule->id) &&
          rule->fix.flag != getArgument())
        return emitError(
            UnknownLoc::get(&getContext()),
            fmt::format("--mil-fix-ane has no rewrite for '{}'{}", rule->id,
                        rule->fix.flag.empty() ? ""
                                               : "; use " + rule->spellFix()));
    FailureOr<Samples> samples = Samples::open(getOperation(), *inputs);
    if (failed(samples))
      return failure();
    FailureOr<RangeMap> ranges = measureRanges(*samples);
    if (failed(ranges))
      return failure();
    return Fixer(getOperation(), *target, *selected, std::move(*ranges)).run();
  }

  void runOnOperation() override {
    if (failed(run()))
      signalPassFailure();
  }
};
} // namespace

} // namespace mil
