//===- Formatting.cpp - What the reports share ----------------------------===//

#include "lib/engine/report/Formatting.h"

#include "passes/analysis/NearestWeight.h"

#include <cmath>

namespace json = llvm::json;

namespace mil {

std::string describe(const Place &place) {
  return fmt::format("{}{}'{}'{}", place.kind, place.kind.empty() ? "" : " ",
                     place.name,
                     place.line ? fmt::format(" (line {})", place.line) : "") +
         spellNear(place.weight);
}

std::string formatTable(llvm::ArrayRef<std::vector<std::string>> rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const std::vector<std::string> &row : rows)
    for (auto [width, cell] : llvm::zip_equal(widths, row))
      width = std::max(width, cell.size());
  std::string text;
  for (const std::vector<std::string> &row : rows) {
    for (auto [width, cell] : llvm::zip_equal(widths, row))
      text += fmt::format("  {:{}}", cell, width);
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

std::string spellError(double error) {
  return error == 0 ? "0" : fmt::format("{:.1e}", error);
}

json::Value jsonNumber(double value) {
  return std::isfinite(value) ? json::Value(value) : json::Value(nullptr);
}

json::Object toJson(const Place &place) {
  json::Object object{{"name", place.name}};
  if (!place.kind.empty())
    object["op"] = place.kind;
  if (place.line)
    object["line"] = place.line;
  if (!place.weight.empty())
    object["weight"] = place.weight;
  return object;
}

std::string spellJson(json::Value value) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  json::OStream(stream, /*IndentSize=*/1).value(value);
  return text + '\n';
}

} // namespace mil
