//===- NamePatterns.h - Picks values by their names -----------------------===//

#ifndef MIL_DIALECT_NAMEPATTERNS_H
#define MIL_DIALECT_NAMEPATTERNS_H

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/GlobPattern.h"
#include "llvm/Support/Regex.h"

#include <string>
#include <vector>

namespace mil {

/// Each pattern matches whole names. It is a regular expression if it has any
/// of `.^$+|(\`, and otherwise a glob.
class NamePatterns {
public:
  /// A pattern that does not parse matches nothing.
  explicit NamePatterns(llvm::ArrayRef<std::string> patterns);

  bool matches(llvm::StringRef name) const;
  bool spells(llvm::StringRef name) const { return names.contains(name); }

private:
  llvm::StringSet<> names;
  std::vector<llvm::GlobPattern> globs;
  std::vector<llvm::Regex> expressions;
};

} // namespace mil

#endif // MIL_DIALECT_NAMEPATTERNS_H
