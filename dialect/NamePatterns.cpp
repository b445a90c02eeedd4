//===- NamePatterns.cpp - Picks values by their names ---------------------===//

#include "dialect/NamePatterns.h"

#include "dialect/Format.h"

using namespace llvm;

namespace mil {

NamePatterns::NamePatterns(ArrayRef<std::string> patterns) {
  for (StringRef pattern : patterns) {
    names.insert(pattern);
    if (pattern.find_first_of(".^$+|(\\") != StringRef::npos)
      expressions.emplace_back(fmt::format("^({})$", pattern));
    else if (pattern.find_first_of("*?[") == StringRef::npos)
      continue;
    else if (auto glob =
                 llvm::expectedToOptional(llvm::GlobPattern::create(pattern)))
      globs.push_back(*glob);
  }
}

bool NamePatterns::matches(StringRef name) const {
  auto match = [&](const auto &pattern) { return pattern.match(name); };
  return spells(name) || llvm::any_of(globs, match) ||
         llvm::any_of(expressions, match);
}

} // namespace mil
