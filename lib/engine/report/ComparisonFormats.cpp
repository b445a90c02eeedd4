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
  std::string samples =
      comparison.samples > 1
          ? fmt::format(" on {} of {} samples", beyond ? "some" : "each",
                        comparison.samples)
          : "";
  if (beyond == 0)
    return fmt::format("Every output is within the tolerance of {:g}{}.",
                       comparison.tolerance, samples);
  return fmt::format("Beyond the tolerance of {:g}{}: {} of {} outputs.",
                     comparison.tolerance, samples, beyond,
                     comparison.outputs.size());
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

/// The headings and figures of a difference, with `-` for one that it lacks.
std::vector<std::pair<std::string, std::string>>
figuresOf(const Difference &difference, bool withClasses, size_t samples) {
  bool isMeasured = std::isfinite(difference.relativeError);
  std::vector<std::pair<std::string, std::string>> figures = {
      {"relative error", spellError(difference.relativeError)},
      {"largest error", spellError(difference.maxAbsoluteError)},
      {"PSNR", isMeasured ? fmt::format("{:.1f} dB", difference.psnr) : "-"},
      {"cosine", isMeasured ? fmt::format("{:.5f}", difference.cosine) : "-"}};
  if (withClasses) {
    figures.emplace_back("KL",
                         difference.divergence
                             ? fmt::format("{:.3g}", *difference.divergence)
                             : "-");
    figures.emplace_back(
        "top-1",
        difference.top1 ? fmt::format("{:.1f}%", 100 * *difference.top1) : "-");
  }
  if (samples > 1)
    figures.emplace_back("worst sample",
                         fmt::format("{} (#{})",
                                     spellError(difference.worstError),
                                     difference.worstSample));
  return figures;
}

std::string tabulate(const std::string &heading,
                     const std::vector<Difference> &differences, size_t most,
                     size_t samples) {
  std::vector<Difference> ranked = worstFirst(differences);
  llvm::ArrayRef<Difference> shown = llvm::ArrayRef(ranked).take_front(most);
  bool withClasses = llvm::any_of(
      shown, [](const Difference &row) { return row.divergence.has_value(); });
  std::vector<std::vector<std::string>> rows(1);
  for (const auto &[label, figure] : figuresOf({}, withClasses, samples))
    rows.back().push_back(label);
  rows.back().push_back(heading);
  for (const Difference &difference : shown) {
    rows.emplace_back();
    for (const auto &[label, figure] :
         figuresOf(difference, withClasses, samples))
      rows.back().push_back(figure);
    rows.back().push_back(describe(difference.place) + " " +
                          difference.problem);
  }
  std::string text = formatTable(rows);
  if (ranked.size() > most)
    text += fmt::format("  and {} more, with no larger error\n",
                        ranked.size() - most);
  return text;
}

json::Array listDifferences(const std::vector<Difference> &differences,
                            size_t samples = 1) {
  json::Array list;
  for (const Difference &difference : differences) {
    json::Object entry = toJson(difference.place);
    entry["relative_error"] = jsonNumber(difference.relativeError);
    entry["max_abs_error"] = jsonNumber(difference.maxAbsoluteError);
    entry["baseline_magnitude"] = difference.baselineMagnitude;
    entry["magnitude"] = difference.magnitude;
    entry["psnr"] = jsonNumber(difference.psnr);
    entry["cosine"] = difference.cosine;
    if (difference.divergence) {
      entry["kl"] = jsonNumber(*difference.divergence);
      entry["top1"] = *difference.top1;
    }
    if (samples > 1) {
      entry["worst_sample"] = static_cast<int64_t>(difference.worstSample);
      entry["worst_relative_error"] = jsonNumber(difference.worstError);
    }
    if (!difference.problem.empty())
      entry["problem"] = difference.problem;
    list.push_back(std::move(entry));
  }
  return list;
}

} // namespace

std::string toText(const Comparison &comparison) {
  std::string text =
      verdict(comparison) + "\n" +
      tabulate("output", comparison.outputs, 20, comparison.samples);
  if (!comparison.values.empty())
    text += "\n" + describeFirstDifference(comparison) + "\n";
  if (llvm::any_of(comparison.values,
                   [](const Difference &value) { return value.exceeds(0); }))
    text += tabulate("value", comparison.values, 5, 1);
  return text;
}

json::Object toJson(const Comparison &comparison) {
  const Difference *first = comparison.firstDifference();
  return json::Object{
      {"passed", comparison.passed()},
      {"tolerance", comparison.tolerance},
      {"first_difference", first ? json::Value(first->place.name) : nullptr},
      {"samples", static_cast<int64_t>(comparison.samples)},
      {"outputs", listDifferences(comparison.outputs, comparison.samples)},
      {"values", listDifferences(comparison.values)}};
}

std::string toHtml(const Comparison &comparison, const std::string &title) {
  const Difference *first = comparison.firstDifference();
  Page page{
      .title = title,
      .findings = {verdict(comparison)},
      .passed = comparison.passed(),
      .tolerance = comparison.tolerance,
      .columns = {{"relative_error", "relative error", Page::Chart::Error},
                  {"baseline_magnitude", "magnitude in the first",
                   Page::Chart::Range},
                  {"magnitude", "in the second", Page::Chart::Range}},
      .rows = listDifferences(comparison.values),
      .culprit = first ? first->place.name : ""};
  if (!comparison.values.empty())
    page.findings.push_back(describeFirstDifference(comparison));
  std::vector<Difference> ranked = worstFirst(comparison.outputs);
  for (const Difference &output : llvm::ArrayRef(ranked).take_front(5)) {
    std::string finding = "has an error of " + spellError(output.relativeError);
    auto figures =
        figuresOf(output, output.divergence.has_value(), comparison.samples);
    for (const auto &[label, figure] : llvm::drop_begin(figures, 2))
      finding += fmt::format(", {} {}", label, figure);
    page.findings.push_back(
        fmt::format("Output {} {}.", describe(output.place),
                    output.problem.empty() ? finding : output.problem));
  }
  return renderPage(std::move(page));
}

} // namespace mil
