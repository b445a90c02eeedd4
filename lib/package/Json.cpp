//===- Json.cpp - JSON from strangers -------------------------------------===//

#include "lib/package/Json.h"

#include "lib/support/Limits.h"
#include "lib/support/Status.h"

namespace mil {

/// Refuses text that would exhaust the stack of the recursive parser.
static absl::Status checkBracketDepth(llvm::StringRef text) {
  // A low limit, meant for programs, should not refuse their manifests.
  constexpr int64_t bracketsPerLevel = 4;
  int64_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i)
        i += text[i] == '\\';
    } else if (c == '[' || c == '{') {
      MIL_RETURN_IF_ERROR(checkNesting(++depth / bracketsPerLevel));
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
  return absl::OkStatus();
}

llvm::StringRef withoutByteOrderMark(llvm::StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  return text;
}

absl::StatusOr<llvm::json::Value> parseJson(llvm::StringRef text) {
  MIL_RETURN_IF_ERROR(checkBracketDepth(text));
  llvm::Expected<llvm::json::Value> value =
      llvm::json::parse(withoutByteOrderMark(text));
  if (!value)
    return invalid("expected JSON: {}", llvm::toString(value.takeError()));
  return std::move(*value);
}

std::string printJson(const llvm::json::Value &value) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream(stream, /*IndentSize=*/2).value(value);
  return text + "\n";
}

std::string asUtf8(llvm::StringRef bytes) {
  return llvm::json::isUTF8(bytes) ? bytes.str() : llvm::json::fixUTF8(bytes);
}

} // namespace mil
