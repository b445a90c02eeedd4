//===- Format.h - Lets fmt print LLVM's strings and MIL's shapes ----------===//

#ifndef MIL_DIALECT_FORMAT_H
#define MIL_DIALECT_FORMAT_H

#include "fmt/format.h"
#include "fmt/ranges.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace mil {
/// `[1, ?, 8]`
std::string spellShape(llvm::ArrayRef<int64_t> shape);
} // namespace mil

template <>
struct fmt::formatter<llvm::StringRef> : fmt::formatter<fmt::string_view> {
  template <typename Context>
  auto format(llvm::StringRef text, Context &context) const {
    return fmt::formatter<fmt::string_view>::format({text.data(), text.size()},
                                                    context);
  }
};

template <>
struct fmt::formatter<llvm::StringLiteral> : fmt::formatter<llvm::StringRef> {};

#endif // MIL_DIALECT_FORMAT_H
