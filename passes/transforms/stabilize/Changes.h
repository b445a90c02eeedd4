//===- Changes.h - What a repair did to a model ---------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_STABILIZE_CHANGES_H
#define MIL_PASSES_TRANSFORMS_STABILIZE_CHANGES_H

#include "dialect/Names.h"
#include "passes/analysis/NearestWeight.h"

namespace mil {

constexpr llvm::StringLiteral keptInFp32 = "kept in fp32";

struct Change {
  Change(llvm::StringRef repair, mlir::Operation *op)
      : repair(repair), op(describe(op)), line(sourceLine(op->getLoc())),
        weight(nearestWeight(op)) {}

  /// Such as `kept in fp32`.
  llvm::StringRef repair;
  /// The op as it was, such as `exp 'weights'`, and its line or 0.
  std::string op;
  unsigned line;
  llvm::StringRef weight;
};

using Changes = std::vector<Change>;

/// An indented line for each kind of repair, with its first few ops. Each line
/// starts with its newline.
std::string spellChanges(llvm::ArrayRef<Change> changes);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_STABILIZE_CHANGES_H
