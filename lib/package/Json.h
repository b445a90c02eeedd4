//===- Json.h - JSON from strangers ---------------------------------------===//

#ifndef MIL_LIB_PACKAGE_JSON_H
#define MIL_LIB_PACKAGE_JSON_H

#include "absl/status/statusor.h"
#include "llvm/Support/JSON.h"

namespace mil {

/// The text without a leading byte-order mark.
llvm::StringRef withoutByteOrderMark(llvm::StringRef text);

absl::StatusOr<llvm::json::Value> parseJson(llvm::StringRef text);
/// Indented, with sorted keys.
std::string printJson(const llvm::json::Value &value);

/// Replaces what is not UTF-8. JSON values assert on it, and a model's names
/// may hold any bytes.
std::string asUtf8(llvm::StringRef bytes);

} // namespace mil

#endif // MIL_LIB_PACKAGE_JSON_H
