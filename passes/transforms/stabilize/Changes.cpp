//===- Changes.cpp - What a repair did to a model -------------------------===//

#include "passes/transforms/stabilize/Changes.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mil {

std::string spellChanges(ArrayRef<Change> changes) {
  constexpr size_t shown = 3;
  llvm::MapVector<StringRef, std::vector<std::string>> groups;
  for (const Change &change : changes)
    groups[change.repair].push_back(
        change.op +
        (change.line ? fmt::format(" (line {})", change.line) : "") +
        spellNear(change.weight));
  std::string text;
  for (auto &[repair, ops] : groups)
    text += fmt::format("\n  {}: {}{}", repair,
                        fmt::join(ArrayRef(ops).take_front(shown), ", "),
                        ops.size() > shown
                            ? fmt::format(" and {} more", ops.size() - shown)
                            : "");
  return text;
}

} // namespace mil
