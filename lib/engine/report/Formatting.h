//===- Formatting.h - What the reports share ------------------------------===//

#ifndef MIL_LIB_ENGINE_REPORT_FORMATTING_H
#define MIL_LIB_ENGINE_REPORT_FORMATTING_H

#include "lib/engine/InnerValues.h"

#include "llvm/Support/JSON.h"

namespace mil {

/// `softmax 'probs' (line 12) near 'q_weight'`
std::string describe(const Place &place);

/// Columns, indented by two and aligned left. The first row is the heading.
std::string formatTable(llvm::ArrayRef<std::vector<std::string>> rows);

/// `1.2e-03`, or `0`.
std::string spellError(double error);

/// The number, or null if it is not finite.
llvm::json::Value jsonNumber(double value);
/// `name`, `op`, `line` and `weight`.
llvm::json::Object toJson(const Place &place);
/// Indented, with a final newline.
std::string spellJson(llvm::json::Value value);

/// Charts and a table of values, in the order that the model computes them.
struct Page {
  enum class Chart : uint8_t { None, Error, Range };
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
};

std::string renderPage(Page page);

} // namespace mil

#endif // MIL_LIB_ENGINE_REPORT_FORMATTING_H
