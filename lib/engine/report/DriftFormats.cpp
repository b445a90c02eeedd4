//===- DriftFormats.cpp - A drift report, for people and scripts ----------===//

#include "lib/engine/report/Formatting.h"
#include "lib/engine/report/Reports.h"

namespace json = llvm::json;

namespace mil {
namespace {

double severity(const OutputDrift &output) {
  return output.isFinite ? output.error : INFINITY;
}

std::string verdict(const DriftReport &report) {
  auto worst = std::ranges::max_element(report.outputs, {}, severity);
  if (worst == report.outputs.end())
    return "The model has no output that holds numbers.";
  if (!worst->isFinite)
    return fmt::format("In fp16, output '{}' is not finite: it holds {}.",
                       worst->name, worst->range.spell());
  return fmt::format(
      "In fp16, {} the tolerance of {:g}: the worst, '{}', has an error of {}.",
      report.passed ? "every output is finite and within"
                    : "not every output is within",
      report.tolerance, worst->name, spellError(worst->error));
}

/// What broke, then each range that went in.
std::vector<std::string> describeFirstFailure(const DriftReport &report) {
  if (report.failures.empty())
    return {
        "No op overflows, makes a NaN or loses a value that matters to zero."};
  const DriftReport::BrokenOp &first = report.failures.front();
  std::vector<std::string> lines = {fmt::format(
      "First failure{}: {} {}",
      report.samples > 1 ? fmt::format(", on sample {}", first.sample + 1) : "",
      describe(first.place), first.explanation)};
  for (const auto &[name, range] : first.operands)
    lines.push_back(fmt::format("  {} went in as {}",
                                name.empty() ? "a constant" : "'" + name + "'",
                                range.spell()));
  return lines;
}

/// Causes that no single op's error shows.
std::vector<std::string> describeCauses(const DriftReport &report) {
  constexpr size_t mostStates = 3;
  std::vector<std::string> lines;
  for (const OutputDrift &state : report.outputs)
    if (state.isState && state.firstBadCall > 1 && lines.size() < mostStates)
      lines.push_back(fmt::format(
          "State '{}' drifts over the calls: it passes the tolerance at call "
          "{} of {}, and reaches {}. Each call rounds it{}, and no pass "
          "changes a state's type.",
          state.name, state.firstBadCall, report.calls, spellError(state.error),
          state.writer.empty() ? "" : " after " + state.writer));
  if (report.grids.empty())
    return lines;
  const DriftReport::Grid &first = report.grids.front();
  lines.push_back(fmt::format(
      "Activations are quantized, and rounding to their grid is what magnifies "
      "the error: a small difference moves a value by a whole step. {} turns "
      "{} into {}{}.",
      describe(first.place), spellError(first.errorBefore),
      spellError(first.errorAfter),
      report.grids.size() > 1
          ? fmt::format(", and {} more do the like", report.grids.size() - 1)
          : ""));
  return lines;
}

/// The repair looks at one call, so it would not find what builds up.
bool needsRepair(const DriftReport &report) {
  return !report.repairCommand.empty() && !report.passed &&
         llvm::any_of(report.outputs, [&](const OutputDrift &output) {
           return severity(output) > report.tolerance &&
                  output.firstBadCall <= 1;
         });
}

std::vector<const DriftReport::Op *> byOwnError(const DriftReport &report) {
  std::vector<const DriftReport::Op *> ranked;
  llvm::append_range(ranked, llvm::make_pointer_range(report.ops));
  std::ranges::sort(ranked, {}, [](const DriftReport::Op *op) {
    return std::pair(-op->ownError, op);
  });
  return ranked;
}

json::Object rangeToJson(const NumberRange &range) {
  return json::Object{
      {"min", jsonNumber(range.low)},
      {"max", jsonNumber(range.high)},
      {"nan", range.hasNaN},
      {"inf", range.hasPositiveInfinity || range.hasNegativeInfinity}};
}

json::Object opToJson(const DriftReport::Op &op) {
  json::Object entry = toJson(op.place);
  entry["own_error"] = jsonNumber(op.ownError);
  entry["inherited_error"] = jsonNumber(op.inheritedError);
  entry["error"] = jsonNumber(op.error);
  entry["magnitude"] = op.range.magnitude();
  entry["range"] = rangeToJson(op.range);
  return entry;
}

json::Object failureToJson(const DriftReport::BrokenOp &failure) {
  json::Array operands;
  for (const auto &[name, range] : failure.operands)
    operands.push_back(
        json::Object{{"name", name}, {"range", rangeToJson(range)}});
  json::Object entry = toJson(failure.place);
  entry["kind"] = nameOf(failure.kind);
  entry["explanation"] = failure.explanation;
  entry["sample"] = failure.sample;
  entry["also_in_fp32"] = failure.alsoInFp32;
  entry["operands"] = std::move(operands);
  return entry;
}

} // namespace

std::string toText(const DriftReport &report) {
  constexpr size_t mostFailures = 5, mostOps = 8;
  std::string text = fmt::format("{}\n{}\n", verdict(report),
                                 fmt::join(describeFirstFailure(report), "\n"));
  llvm::ArrayRef<DriftReport::BrokenOp> failures = report.failures;
  if (failures.size() > 1) {
    text += "Later failures:\n";
    for (const auto &failure : failures.take_front(mostFailures).drop_front())
      text += fmt::format("  {} {}\n", describe(failure.place),
                          failure.explanation);
    if (failures.size() > mostFailures)
      text += fmt::format("  and {} more\n", failures.size() - mostFailures);
  }
  for (const std::string &cause : describeCauses(report))
    text += cause + '\n';

  std::vector<std::vector<std::string>> rows = {
      {"own error", "inherited", "range in fp32", "op"}};
  for (const DriftReport::Op *op : byOwnError(report))
    if (op->ownError > 0 && rows.size() <= mostOps)
      rows.push_back({spellError(op->ownError), spellError(op->inheritedError),
                      op->range.spell(), describe(op->place)});
  if (rows.size() > 1)
    text += "\nThe ops that add the most error:\n" + formatTable(rows);
  if (needsRepair(report))
    text += fmt::format("\nTo repair it:\n  {}\n", report.repairCommand);
  return text;
}

json::Object toJson(const DriftReport &report) {
  json::Array ops, failures, outputs, grids;
  for (const DriftReport::Op *op : byOwnError(report))
    ops.push_back(opToJson(*op));
  for (const DriftReport::BrokenOp &failure : report.failures)
    failures.push_back(failureToJson(failure));
  for (const OutputDrift &output : report.outputs)
    outputs.push_back(json::Object{
        {"name", output.name},
        {"relative_error", jsonNumber(output.error)},
        {"finite", output.isFinite},
        {"state", output.isState},
        {"first_bad_call",
         output.firstBadCall ? json::Value(output.firstBadCall) : nullptr},
        {"range", rangeToJson(output.range)}});
  for (const DriftReport::Grid &grid : report.grids) {
    json::Object entry = toJson(grid.place);
    entry["error_before"] = jsonNumber(grid.errorBefore);
    entry["error_after"] = jsonNumber(grid.errorAfter);
    grids.push_back(std::move(entry));
  }
  return json::Object{
      {"calls", report.calls},
      {"grids", std::move(grids)},
      {"passed", report.passed},
      {"tolerance", report.tolerance},
      {"first_failure", report.failures.empty()
                            ? json::Value(nullptr)
                            : report.failures.front().place.name},
      {"failures", std::move(failures)},
      {"outputs", std::move(outputs)},
      {"ops", std::move(ops)}};
}

std::string toHtml(const DriftReport &report, const std::string &title) {
  Page page{.title = title,
            .findings = {verdict(report)},
            .passed = report.passed,
            .tolerance = report.tolerance,
            .columns = {{"error", "error in all", Page::Chart::Error},
                        {"own_error", "own error", Page::Chart::Error},
                        {"magnitude", "magnitude in fp32", Page::Chart::Range}},
            .culprit = report.failures.empty()
                           ? ""
                           : report.failures.front().place.name,
            .ranking = "own_error"};
  llvm::append_range(page.findings, describeFirstFailure(report));
  llvm::append_range(page.findings, describeCauses(report));
  if (needsRepair(report)) {
    page.findings.emplace_back("To repair it:");
    page.command = report.repairCommand;
  }
  for (const DriftReport::Op &op : report.ops) {
    json::Object row = opToJson(op);
    // A NaN that fp32 has too is no error, but must not be drawn as a healthy
    // zero.
    if (op.range.hasNaN)
      for (const char *key : {"error", "magnitude"})
        row[key] = nullptr;
    page.rows.push_back(std::move(row));
  }
  return renderPage(std::move(page));
}

} // namespace mil
