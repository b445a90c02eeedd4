//===- Match.h - Small constants as C++ values ----------------------------===//
//
// Each gives nothing for a null value, one that is not a constant, or one whose
// weight file is absent. The ops' typed accessors are built on them.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_MATCH_H
#define MIL_DIALECT_MATCH_H

#include "mlir/IR/Value.h"

#include <optional>

namespace mil {

/// These take a tensor of one element, whatever its rank.
std::optional<int64_t> matchInt(mlir::Value value);
std::optional<double> matchFloat(mlir::Value value);
std::optional<bool> matchBool(mlir::Value value);
std::optional<llvm::StringRef> matchString(mlir::Value value);

/// These flatten a tensor of any rank.
std::optional<llvm::SmallVector<int64_t>> matchInts(mlir::Value value);
std::optional<llvm::SmallVector<bool>> matchBools(mlir::Value value);

} // namespace mil

#endif // MIL_DIALECT_MATCH_H
