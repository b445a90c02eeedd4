//===- Lint.h - What may keep a model off the Neural Engine ---------------===//
//
//
// The findings are risks, each with its source and how sure that is. Where a
// model runs also depends on sizes and neighbours, and only a device can tell.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_LINT_LINT_H
#define MIL_PASSES_LINT_LINT_H

#include "dialect/Ops.h"
#include "lib/samples/SampleFiles.h"

namespace mil {

struct LintOptions {
  /// `m1` to `m5`, or `a13` to `a18`, which also have the limits of iOS.
  std::string chip = "m1";
  /// Ids of rules, risks, `default` or `all`. With none, it is `default`.
  std::vector<std::string> rules;
  std::vector<std::string> skip;
  /// For the rules that depend on the range of a value; see `Samples::open`.
  std::vector<std::string> inputs;
  /// A finding about speed is trivial below this share of its function's bytes
  /// or FLOPs.
  double minShare = 1e-3;
  /// Further samples, which are in memory.
  std::vector<RawSample> samples;
};

struct LintFinding {
  std::string function;
  /// The kind of op, or `input`, `state` or `model`.
  std::string kind;
  std::string name;
  /// In the source, or 0.
  unsigned line = 0;
  std::string detail;
  /// False if it depends on a range that no sample gave.
  bool isCertain = true;
  /// Whether its group's `fix` removes it.
  bool isFixable = false;
  /// The name of the nearest weight, or empty.
  std::string weight;
  /// For a rule about speed: the bytes or else the FLOPs at stake, and their
  /// share of those in one call of the function.
  double bytes = 0;
  double flops = 0;
  double share = 0;
};

/// The findings of one rule, in the order of the program, or by their share
/// if they are about speed.
struct LintGroup {
  std::string rule;
  /// `placement`, `results` or `speed`.
  std::string risk;
  std::string reason;
  /// `documented`, `measured`, `one report` or `disputed`.
  std::string confidence;
  std::vector<std::string> sources;
  /// A flag of mil-opt. Empty if it would remove none of the findings.
  std::string fix;
  /// What else can be done.
  std::string advice;
  std::vector<LintFinding> findings;
};

struct LintReport {
  std::string chip;
  /// Only rules that found something. Those about speed are ranked by the sum
  /// of their shares.
  std::vector<LintGroup> groups;
  /// Rules that say nothing without samples.
  std::vector<std::string> unchecked;
  /// How many findings about speed were left out as trivial.
  size_t trivial = 0;
};

/// Changes nothing. Fixes are tried on a copy of the program, and found by
/// name, so `registerPasses` must have run.
mlir::FailureOr<LintReport>
lintForNeuralEngine(mlir::ModuleOp program, const LintOptions &options = {});

/// Lists at most `places` findings of each rule.
void printLintReport(const LintReport &report, size_t places,
                     llvm::raw_ostream &stream);
void printLintReportAsJson(const LintReport &report, llvm::raw_ostream &stream);
/// The page of the manual that lists the rules.
void printLintRules(llvm::raw_ostream &stream);

} // namespace mil

#endif // MIL_PASSES_LINT_LINT_H
