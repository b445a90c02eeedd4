//===- Page.h - A report as one web page ----------------------------------===//

#ifndef MIL_PASSES_ANALYSIS_PAGE_H
#define MIL_PASSES_ANALYSIS_PAGE_H

#include "llvm/Support/JSON.h"

namespace mil {

/// Charts and a table of values, in the order that the model computes them.
struct Page {
  /// A `Number` is only listed.
  enum class Chart : uint8_t { None, Error, Range, Number };
  struct Column {
    /// A field of each row: text, a number, or null for an infinite one.
    std::string key;
    std::string label;
    Chart chart = Chart::None;
  };

  std::string title;
  /// The first is the verdict.
  std::vector<std::string> findings;
  bool passed = true;
  double tolerance = 0;
  /// Those after `name`, `op`, `weight` and `line`.
  std::vector<Column> columns;
  llvm::json::Array rows;
  /// The value to mark in the charts, if any.
  std::string culprit;
  /// A command line that repairs what was found, if any.
  std::string command;
  /// The column whose largest rows open the page, if any.
  std::string ranking;

  /// What a row stands for.
  std::string rowName = "value";
  std::string errorTitle = "Relative error along the model";
  /// Pairs of a size in bytes and an error, if any, and one that was measured.
  llvm::json::Array curve;
  std::string curveName;
  std::optional<std::pair<double, double>> point;
};

std::string renderPage(Page page);

} // namespace mil

#endif // MIL_PASSES_ANALYSIS_PAGE_H
