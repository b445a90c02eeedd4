//===- Lint.cpp - Runs the rules, and tries their fixes -------------------===//

#include "passes/lint/Lint.h"

#include "dialect/ErrorWatch.h"
#include "dialect/Names.h"
#include "dialect/Notices.h"
#include "dialect/Program.h"
#include "lib/support/Ranking.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "passes/analysis/NearestWeight.h"
#include "passes/lint/Rules.h"
#include "passes/lint/Stakes.h"
#include "passes/numerics/Samples.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;

namespace mil {
using namespace lint;

namespace {

/// A copy of the program after a fix. Each op was given a line of its own, and
/// rewrites hand lines on, so a finding is known again in whatever replaced it.
class Trial {
public:
  Trial(ModuleOp program, const Rule &rule);

  /// Clears `mayBeFixed` of the hits that are still there.
  void judge(const Rule &rule, Chip chip, MutableArrayRef<Hit> hits) const;

private:
  OwningOpRef<ModuleOp> copy;
  DenseMap<const void *, unsigned> lines;
};

} // namespace

static BlockArgument inputOf(const Hit &hit) {
  return isa<func::FuncOp>(hit.op) ? cast<BlockArgument>(hit.value) : nullptr;
}

static Location locationOf(const Hit &hit) {
  return inputOf(hit) ? hit.value.getLoc() : hit.op->getLoc();
}

Trial::Trial(ModuleOp program, const Rule &rule) {
  MLIRContext *context = program.getContext();
  IRMapping copies;
  copy = cast<ModuleOp>(program->clone(copies));
  auto number = [&](const void *original) -> Location {
    unsigned line = lines.size() + 1;
    return FileLineColLoc::get(context, "", lines[original] = line, 0);
  };
  program.walk([&](Operation *op) {
    copies.lookup(op)->setLoc(number(op));
    if (auto function = dyn_cast<func::FuncOp>(op);
        function && !function.isExternal())
      for (Value input : function.getArguments())
        copies.lookup(input).setLoc(number(input.getAsOpaquePointer()));
  });

  // What the fix has to say is about the copy.
  ScopedDiagnosticHandler silence(context, [](Diagnostic &) {});
  bool noticed = Notices::of(context).absentWeights;
  auto passes =
      PassManager::on<ModuleOp>(context, PassManager::Nesting::Implicit);
  passes.enableVerifier(false);
  if (failed(parsePassPipeline(
          fmt::format("{}{{{}}}", rule.fix.flag, rule.fixOptions()), passes,
          llvm::nulls())) ||
      failed(passes.run(*copy)))
    copy = nullptr;
  Notices::of(context).absentWeights = noticed;
}

void Trial::judge(const Rule &rule, Chip chip,
                  MutableArrayRef<Hit> hits) const {
  DenseSet<unsigned> left;
  if (copy)
    for (const Hit &hit : rule.findHits(*copy, chip, RangeMap()))
      left.insert(sourceLine(locationOf(hit)));
  for (Hit &hit : hits)
    hit.mayBeFixed &=
        copy && !left.contains(lines.lookup(
                    inputOf(hit) ? hit.value.getAsOpaquePointer() : hit.op));
}

static LintFinding toFinding(const Hit &hit) {
  LintFinding finding{.line = sourceLine(locationOf(hit)),
                      .detail = hit.detail,
                      .isCertain = hit.isCertain,
                      .isFixable = hit.mayBeFixed};
  if (isa<ModuleOp>(hit.op)) {
    finding.kind = "model";
  } else if (BlockArgument input = inputOf(hit)) {
    auto function = cast<func::FuncOp>(hit.op);
    finding.function = function.getName();
    finding.kind = isa<StateType>(input.getType()) ? "state" : "input";
    finding.name = inputName(function, input.getArgNumber());
  } else {
    finding.function = hit.op->getParentOfType<func::FuncOp>().getName();
    finding.kind = kindOf(hit.op);
    finding.weight = nearestWeight(hit.op);
    if (hit.op->getNumResults() != 0)
      finding.name = nameOf(hit.op->getResult(0));
  }
  return finding;
}

static LintGroup toGroup(const Rule &rule, ArrayRef<Hit> hits,
                         ArrayRef<std::string> inputs) {
  LintGroup group{.rule = rule.id.str(),
                  .risk = nameOf(rule.risk).str(),
                  .reason = rule.reason.str(),
                  .confidence = nameOf(rule.confidence).str(),
                  .advice = rule.advice.str()};
  for (const Source &source : rule.sources)
    group.sources.emplace_back(source.url);
  llvm::append_range(group.findings, llvm::map_range(hits, toFinding));
  if (llvm::any_of(hits, std::mem_fn(&Hit::mayBeFixed)))
    group.fix = rule.spellFix(inputs);
  return group;
}

static double shareOf(ArrayRef<LintFinding> findings) {
  double sum = 0;
  for (const LintFinding &finding : findings)
    sum += finding.share;
  return sum;
}

/// Ranks the findings of a rule about speed, and gives how many it drops.
static size_t rankFindings(LintGroup &group, ArrayRef<Hit> hits, Stakes &stakes,
                           double minShare) {
  double fixable = 0;
  for (auto [finding, hit] : llvm::zip_equal(group.findings, hits)) {
    Stake stake = stakes.of(hit);
    finding.bytes = stake.bytes;
    finding.flops = stake.flops;
    finding.share = stake.share;
    fixable += finding.isFixable ? stake.share : 0;
  }
  // One flag removes all that are fixable, so those count together.
  size_t dropped = std::erase_if(group.findings, [&](const auto &finding) {
    return finding.share < minShare &&
           !(finding.isFixable && fixable >= 10 * minShare);
  });
  rankBy(group.findings, &LintFinding::share);
  if (llvm::none_of(group.findings, std::mem_fn(&LintFinding::isFixable)))
    group.fix.clear();
  return dropped;
}

FailureOr<LintReport> lintForNeuralEngine(ModuleOp program,
                                          const LintOptions &options) {
  FailureOr<Chip> chip = parseChip(program.getContext(), options.chip);
  auto rules = selectRules(program.getContext(), options.rules, options.skip);
  if (failed(chip) || failed(rules))
    return failure();
  auto samples =
      mil::Samples::open(program, options.inputs, {}, options.samples);
  if (failed(samples))
    return failure();
  FailureOr<RangeMap> ranges = measureRanges(*samples);
  if (failed(ranges))
    return failure();

  // A check that cannot read a weight reports that, and goes on.
  ErrorWatch watch(program.getContext());

  LintReport report{.chip = StringRef(options.chip).upper()};
  llvm::StringMap<Trial> trials;
  Stakes stakes;
  std::vector<LintGroup> slow;
  for (const Rule *rule : *rules) {
    if (rule->samples == lint::Samples::Required && samples->empty()) {
      report.unchecked.emplace_back(rule->id);
      continue;
    }
    std::vector<Hit> hits = rule->findHits(program, *chip, *ranges);
    if (watch.sawError())
      return failure();
    if (hits.empty())
      continue;
    if (rule->fix.flag.empty())
      for (Hit &hit : hits)
        hit.mayBeFixed = false;
    else if (rule->fix.isTried)
      trials.try_emplace(rule->spellFix(), program, *rule)
          .first->second.judge(*rule, *chip, hits);
    LintGroup group = toGroup(*rule, hits, options.inputs);
    bool isSpeed = rule->risk == Risk::Speed;
    if (isSpeed)
      report.trivial += rankFindings(group, hits, stakes, options.minShare);
    if (!group.findings.empty())
      (isSpeed ? slow : report.groups).push_back(std::move(group));
  }
  rankBy(slow, [](const LintGroup &group) { return shareOf(group.findings); });
  llvm::append_range(report.groups, slow);
  return report;
}

} // namespace mil
