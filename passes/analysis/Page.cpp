//===- Page.cpp - A report as one web page --------------------------------===//

#include "passes/analysis/Page.h"

#include "lib/package/Json.h"

#include <cmath>

namespace json = llvm::json;

namespace mil {

std::string renderPage(Page page) {
  constexpr llvm::StringLiteral chartNames[] = {"", "error", "range", "number"};
  json::Array columns;
  for (const Page::Column &column : page.columns)
    columns.push_back(
        json::Object{{"key", column.key},
                     {"label", column.label},
                     {"chart", chartNames[static_cast<int>(column.chart)]}});
  json::Object fields{{"title", page.title},
                      {"findings", page.findings},
                      {"passed", page.passed},
                      {"columns", std::move(columns)},
                      {"rows", std::move(page.rows)},
                      {"culprit", page.culprit},
                      {"command", page.command},
                      {"ranking", page.ranking},
                      {"rowName", page.rowName},
                      {"errorTitle", page.errorTitle},
                      {"curve", std::move(page.curve)},
                      {"curveName", page.curveName}};
  if (std::isfinite(page.tolerance))
    fields["tolerance"] = page.tolerance;
  if (page.point && std::isfinite(page.point->second))
    fields["point"] = json::Array{page.point->first, page.point->second};
  std::string data = printJson(std::move(fields));
  llvm::StringRef layout =
#include "passes/analysis/Page.html.inc"
      ;
  auto [before, after] = layout.split("@DATA@");
  std::string html = before.str();
  // Without `<`, no name from the model can end the element that holds it.
  for (char c : data)
    html += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  return html + after.str();
}

} // namespace mil
