//===- Report.h - Diagnostics about a file as a whole ---------------------===//

#ifndef MIL_LIB_PACKAGE_REPORT_H
#define MIL_LIB_PACKAGE_REPORT_H

#include "dialect/Ops.h"
#include "lib/support/Status.h"

#include <filesystem>

namespace mil {

/// A place with no line.
inline mlir::Location fileLoc(mlir::MLIRContext *context,
                              const std::filesystem::path &path) {
  return mlir::FileLineColLoc::get(context, path.string(), 0, 0);
}

template <typename... Args>
mlir::LogicalResult failAt(mlir::Location loc,
                           fmt::format_string<Args...> format, Args &&...args) {
  return mlir::emitError(loc, fmt::format(format, std::forward<Args>(args)...));
}

inline mlir::LogicalResult reportAt(mlir::Location loc,
                                    const absl::Status &status) {
  return status.ok() ? mlir::success() : failAt(loc, "{}", messageOf(status));
}

} // namespace mil

#endif // MIL_LIB_PACKAGE_REPORT_H
