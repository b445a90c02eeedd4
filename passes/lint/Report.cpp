//===- Report.cpp - Findings as text and JSON, and the rules' page --------===//

#include "lib/package/Json.h"
#include "passes/analysis/NearestWeight.h"
#include "passes/analysis/Weights.h"
#include "passes/lint/Lint.h"
#include "passes/lint/Rules.h"

using namespace mlir;
namespace json = llvm::json;

namespace mil {
using namespace lint;

static std::string spellPlace(const LintFinding &finding) {
  std::string text = finding.kind;
  if (!finding.name.empty())
    text += fmt::format(" '{}'", finding.name);
  if (finding.line != 0)
    text += fmt::format(" line {}", finding.line);
  return text + spellNear(finding.weight);
}

/// Empty for findings that are not about speed.
static std::string spellStakes(ArrayRef<LintFinding> findings) {
  double bytes = 0, flops = 0;
  for (const LintFinding &finding : findings) {
    bytes += finding.bytes;
    flops += finding.flops;
  }
  std::vector<std::string> parts;
  for (auto [size, unit] :
       {std::pair(1e9, "GFLOP"), {1e6, "MFLOP"}, {1e3, "kFLOP"}, {1, "FLOP"}})
    if (flops >= size && parts.empty())
      parts.push_back(fmt::format("{:.1f} {}", flops / size, unit));
  if (bytes > 0)
    parts.push_back(spellBytes(bytes));
  return fmt::to_string(fmt::join(parts, " and "));
}

/// Up to three places share a line, and only the first has its detail.
static void printPlaces(ArrayRef<LintFinding> findings, size_t count,
                        raw_ostream &stream) {
  bool shareLine = count <= 3;
  std::vector<std::string> places;
  for (const LintFinding &finding : findings.take_front(count))
    places.push_back(
        finding.detail.empty() || (shareLine && !places.empty())
            ? spellPlace(finding)
            : fmt::format("{} ({})", spellPlace(finding), finding.detail));
  if (places.empty())
    return;
  if (findings.size() > count)
    places.push_back(fmt::format("and {} more", findings.size() - count));
  stream << fmt::format("  {}\n", fmt::join(places, shareLine ? ", " : "\n  "));
}

static void printGroup(const LintGroup &group, size_t places,
                       raw_ostream &stream) {
  size_t count = group.findings.size();
  size_t fixable =
      llvm::count_if(group.findings, std::mem_fn(&LintFinding::isFixable));
  bool isCertain =
      llvm::any_of(group.findings, std::mem_fn(&LintFinding::isCertain));
  stream << fmt::format("{} ({}{}): {} [{}, {}]\n", group.rule, count,
                        isCertain ? "" : " possible", group.reason, group.risk,
                        group.confidence);
  printPlaces(group.findings, places, stream);
  if (fixable == count)
    stream << fmt::format("  fix: {}\n", group.fix);
  else if (fixable != 0)
    stream << fmt::format("  fix for {}: {}\n", fixable, group.fix);
  else if (!group.advice.empty())
    stream << fmt::format("  advice: {}\n", group.advice);
  if (std::string stakes = spellStakes(group.findings); !stakes.empty())
    stream << fmt::format("  at stake: {}\n", stakes);
}

void printLintReport(const LintReport &report, size_t places,
                     raw_ostream &stream) {
  stream << fmt::format("Neural Engine risks on the {}:{}\n", report.chip,
                        report.groups.empty() ? " none found" : "");
  std::vector<std::string> open = report.unchecked;
  for (const LintGroup &group : report.groups) {
    printGroup(group, places, stream);
    if (!llvm::all_of(group.findings, std::mem_fn(&LintFinding::isCertain)))
      open.push_back(group.rule);
  }
  if (report.trivial != 0)
    stream << fmt::format(
        "Left out as trivial: {} about speed; min-share=0 lists them\n",
        report.trivial);
  if (!open.empty())
    stream << fmt::format("Give inputs=FILE.npz to settle: {}\n",
                          fmt::join(open, ", "));
}

void printLintReportAsJson(const LintReport &report, raw_ostream &stream) {
  auto text = [](StringRef given) -> json::Value {
    if (given.empty())
      return nullptr;
    return asUtf8(given);
  };
  json::Array groups;
  for (const LintGroup &group : report.groups) {
    json::Array findings;
    for (const LintFinding &finding : group.findings)
      findings.push_back(
          json::Object{{"function", text(finding.function)},
                       {"kind", text(finding.kind)},
                       {"name", text(finding.name)},
                       {"line", finding.line},
                       {"detail", text(finding.detail)},
                       {"certain", finding.isCertain},
                       {"weight", text(finding.weight)},
                       {"bytes", finding.bytes},
                       {"flops", finding.flops},
                       {"share", finding.share},
                       {"fix", text(finding.isFixable ? group.fix : "")}});
    groups.push_back(json::Object{{"rule", group.rule},
                                  {"risk", group.risk},
                                  {"reason", group.reason},
                                  {"confidence", group.confidence},
                                  {"sources", group.sources},
                                  {"fix", text(group.fix)},
                                  {"advice", text(group.advice)},
                                  {"count", findings.size()},
                                  {"findings", std::move(findings)}});
  }
  json::OStream(stream, 2).value(json::Object{{"chip", report.chip},
                                              {"rules", std::move(groups)},
                                              {"trivial", report.trivial},
                                              {"unchecked", report.unchecked}});
  stream << '\n';
}

constexpr StringLiteral introduction = R"(# Neural Engine rules

<!-- Generated by `mil-opt MODEL --mil-lint-ane=list-rules` from passes/lint/Rules.cpp. Do not edit. -->

`mil-opt --mil-lint-ane` checks these rules; [the guide](neural-engine.md) shows it at work. They are
what others have published, and none was checked on a device for this project.

- **Confidence** is *documented* by Apple, *measured* by others, from *one report*, or *disputed*.
  The ANE guide bypasses Core ML, and has the limits of later chips largely from compiler tables.
- **Axes** are N, C, H, W. A tensor of lower rank lacks the first ones.
- **Chips.** `a13` to `a17` count as `m1` to `m5`, as in the ANE guide, and `a18` as `m5`.
- **Samples.** Rules marked * depend on the range of a value. Without `inputs`, they report what is
  possible. Those marked ** are checked only with `inputs`.
- **Speed.** These findings are ranked by their share of the bytes or the FLOPs of one call, in which
  a flexible extent counts as 64. Those below `min-share` are left out, unless one fix removes ten
  times that.
- **Fixes.** A finding names its rule's fix only if that removes it. The advice is for the others.
)";

static void printRule(const Rule &rule, raw_ostream &stream) {
  std::vector<std::string> remedies, links;
  if (!rule.fix.flag.empty())
    remedies.push_back(fmt::format("`{}` {}.", rule.spellFix(), rule.rewrite));
  if (!rule.advice.empty())
    remedies.push_back(fmt::format("Advice: {}.", rule.advice));
  for (const Source &source : rule.sources)
    links.push_back(fmt::format("[{}]({})", source.title, source.url));
  stream << fmt::format(
      "| `{}`{} | {} | {} | {} | {}: {} |\n", rule.id,
      std::array{"", " *", " **"}[static_cast<size_t>(rule.samples)],
      rule.condition, rule.reason, fmt::join(remedies, " "),
      nameOf(rule.confidence), fmt::join(links, ", "));
}

void printLintRules(raw_ostream &stream) {
  stream << introduction;
  std::string section;
  for (const Rule &rule : allRules()) {
    std::string title = rule.confidence == Confidence::Disputed
                            ? "Disputed, and off unless named"
                            : "Risks to " + nameOf(rule.risk).str();
    if (std::exchange(section, title) != title)
      stream << fmt::format("\n## {}\n\n| rule | fires when | why | fix | "
                            "confidence and source |\n"
                            "| --- | --- | --- | --- | --- |\n",
                            title);
    printRule(rule, stream);
  }
}

} // namespace mil
