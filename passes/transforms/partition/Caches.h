//===- Caches.h - States that hold a row for each layer -------------------===//
//
// A language model keeps its keys in one state of shape [layers, ...]. Where
// each layer touches only its own rows, a part of a split needs only those.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_PARTITION_CACHES_H
#define MIL_PASSES_TRANSFORMS_PARTITION_CACHES_H

#include "dialect/Ops.h"
#include "llvm/ADT/MapVector.h"

#include <map>

namespace mil {

/// From `begin` up to `end`, along the first axis.
struct Rows {
  int64_t begin = 0;
  int64_t end = 0;
};

/// How one function uses such a state.
struct Cache {
  mlir::BlockArgument state;
  /// The values that hold all of it: reads, and their casts and updates.
  llvm::DenseSet<mlir::Value> versions;
  /// The ops that take or give a version, in order.
  llvm::SmallVector<mlir::Operation *> ops;
  /// Those of them that slice or update it.
  llvm::MapVector<mlir::Operation *, Rows> accesses;

  mlir::func::FuncOp function() const {
    return llvm::cast<mlir::func::FuncOp>(state.getOwner()->getParentOp());
  }
};

/// By the state's name, for each function that declares it.
using Caches = std::map<std::string, std::vector<Cache>>;

/// By a state's name, why it cannot be divided.
using Obstacles = std::map<std::string, std::string>;

/// The states that every function uses only by constant rows.
Caches findCaches(mlir::ModuleOp program, Obstacles &obstacles);

/// An op like `access`, on `share`, which has the cache's rows from `first` on.
mlir::Value accessShare(mlir::OpBuilder &builder, mlir::Operation *access,
                        Rows rows, mlir::Value share, int64_t first);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_PARTITION_CACHES_H
