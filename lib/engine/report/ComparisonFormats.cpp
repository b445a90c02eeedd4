//===- ComparisonFormats.cpp - A comparison, for people and scripts -------===//

#include "lib/engine/report/Formatting.h"
#include "lib/engine/report/Reports.h"

namespace json = llvm::json;

namespace mil {
namespace {

std::string verdict(const Comparison &comparison) {
  auto beyond =
      llvm::count_if(comparison.outputs, [&](const Difference &output) {
        return output.exceeds(comparison.tolerance);
      });
  if (beyond == 0)
    return fmt::format("Every output is within the tolerance of {:g}.",
                       comparison.tolerance);
  return fmt::format("Beyond the tolerance of {:g}: {} of {} outputs.",
                     comparison.tolerance, beyond, comparison.outputs.size());
}

std::string describeFirstDifference(const Comparison &comparison) {
  const Difference *first = comparison.firstDifference();
  if (!first)
    return fmt::format(
        "None of the {} values that share a name is beyond the tolerance.",
        comparison.values.size());
  return fmt::format("Of the {} values that share a name, the first to part is "
                     "{}, with an error of {}.",
                     comparison.values.size(), describe(first->place),
                     spellError(first->relativeError));
}

std::vector<Difference> worstFirst(std::vector<Difference> differences) {
  std::ranges::sort(differences, {}, [](const Difference &difference) {
    return std::tuple(difference.problem.empty(), -difference.relativeError,
                      difference.place.line,
                      std::string_view(difference.place.name));
  });
  return differences;
}

std::string tabulate(const std::string &heading,
                     const std::vector<Difference> &differences, size_t most) {
  std::vector<std::vector<std::string>> rows = {
      {"relative error", "largest error", heading}};
  std::vector<Difference> ranked = worstFirst(differences);
  for (const Difference &difference : llvm::ArrayRef(ranked).take_front(most))
    rows.push_back({spellError(difference.relativeError),
                    spellError(difference.maxAbsoluteError),
                    describe(difference.place) + " " + difference.problem});
  std::string text = formatTable(rows);
  if (ranked.size() > most)
    text += fmt::format("  and {} more, with no larger error\n",
                        ranked.size() - most);
  return text;
}

json::Array listDifferences(const std::vector<Difference> &differences) {
  json::Array list;
  for (const Difference &difference : differences) {
    json::Object entry = toJson(difference.place);
    entry["relative_error"] = jsonNumber(difference.relativeError);
    entry["max_abs_error"] = jsonNumber(difference.maxAbsoluteError);
    entry["baseline_magnitude"] = difference.baselineMagnitude;
    entry["magnitude"] = difference.magnitude;
    if (!difference.problem.empty())
      entry["problem"] = difference.problem;
    list.push_back(std::move(entry));
  }
  return list;
}

} // namespace

std::string toText(const Comparison &comparison) {
  std::string text =
      verdict(comparison) + "\n" + tabulate("output", comparison.outputs, 20);
  if (!comparison.values.empty())
    text += "\n" + describeFirstDifference(comparison) + "\n";
  if (llvm::any_of(comparison.values,
                   [](const Difference &value) { return value.exceeds(0); }))
    text += tabulate("value", comparison.values, 5);
  return text;
}

json::Object toJson(const Comparison &comparison) {
  const Difference *first = comparison.firstDifference();
  return json::Object{
      {"passed", comparison.passed()},
      {"tolerance", comparison.tolerance},
      {"first_difference", first ? json::Value(first->place.name) : nullptr},
      {"outputs", listDifferences(comparison.outputs)},
      {"values", listDifferences(comparison.values)}};
}

std::string toHtml(const Comparison &comparison, const std::string &title) {
  const Difference *first = comparison.firstDifference();
  Page page{
      .title = title,
      .findings = {verdict(comparison), describeFirstDifference(comparison)},
      .passed = comparison.passed(),
      .tolerance = comparison.tolerance,
      .columns = {{"relative_error", "relative error", Page::Chart::Error},
                  {"baseline_magnitude", "magnitude in the first",
                   Page::Chart::Range},
                  {"magnitude", "in the second", Page::Chart::Range}},
      .rows = listDifferences(comparison.values),
      .culprit = first ? first->place.name : ""};
  std::vector<Difference> ranked = worstFirst(comparison.outputs);
  for (const Difference &output : llvm::ArrayRef(ranked).take_front(5))
    page.findings.push_back(
        fmt::format("Output {} {}.", describe(output.place),
                    output.problem.empty()
                        ? "has an error of " + spellError(output.relativeError)
                        : output.problem));
  return renderPage(std::move(page));
}

} // namespace mil
