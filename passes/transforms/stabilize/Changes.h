//===- Changes.h - What a repair did to a model ---------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_STABILIZE_CHANGES_H
#define MIL_PASSES_TRANSFORMS_STABILIZE_CHANGES_H

#include "dialect/Names.h"

namespace mil {

struct Change {
  Change(llvm::StringRef repair, mlir::Operation *op)
      : repair(repair), op(describe(op)), line(sourceLine(op->getLoc())) {}

  /// Such as `kept in fp32`.
  llvm::StringRef repair;
  /// The op as it was, such as `exp 'weights'`, and its line or 0.
  std::string op;
  unsigned line;
};

using Changes = std::vector<Change>;

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_STABILIZE_CHANGES_H
