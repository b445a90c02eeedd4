//===- Summary.h - A few lines on what the passes changed -----------------===//

#ifndef MIL_TOOLS_MIL_OPT_SUMMARY_H
#define MIL_TOOLS_MIL_OPT_SUMMARY_H

#include "lib/model/Model.h"

namespace mil {

/// Over all functions and stages of a model. Constants are not ops here.
struct Totals {
  explicit Totals(Model &model);

  int64_t ops = 0;
  int64_t transposes = 0;
  int64_t weightBytes = 0;
  /// Whether it has left the `mil` dialect, and so has no summary.
  bool isLowered = false;
};

void printSummary(const Totals &before, const Totals &after,
                  llvm::raw_ostream &stream);

} // namespace mil

#endif // MIL_TOOLS_MIL_OPT_SUMMARY_H
