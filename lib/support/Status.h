//===- Status.h - Making and passing on errors ----------------------------===//

#ifndef MIL_LIB_SUPPORT_STATUS_H
#define MIL_LIB_SUPPORT_STATUS_H

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fmt/format.h"

#include <string>
#include <utility>

namespace mil {

/// An error in what the user supplied.
template <typename... Args>
absl::Status invalid(fmt::format_string<Args...> format, Args &&...args) {
  return absl::InvalidArgumentError(
      fmt::format(format, std::forward<Args>(args)...));
}

/// Abseil's `string_view` converts to neither the standard one nor LLVM's.
inline std::string messageOf(const absl::Status &status) {
  return std::string(status.message());
}

} // namespace mil

#define MIL_RETURN_IF_ERROR(expression)                                        \
  do {                                                                         \
    if (absl::Status milStatus = (expression); !milStatus.ok())                \
      return milStatus;                                                        \
  } while (false)

#endif // MIL_LIB_SUPPORT_STATUS_H
