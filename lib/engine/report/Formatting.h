//===- Formatting.h - What the reports share ------------------------------===//

#ifndef MIL_LIB_ENGINE_REPORT_FORMATTING_H
#define MIL_LIB_ENGINE_REPORT_FORMATTING_H

#include "lib/engine/InnerValues.h"
#include "passes/analysis/Page.h"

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

} // namespace mil

#endif // MIL_LIB_ENGINE_REPORT_FORMATTING_H
