//===- Handles.h - References to ops and values that may outlive them -----===//

#ifndef MIL_LIB_GRAPH_HANDLES_H
#define MIL_LIB_GRAPH_HANDLES_H

#include "dialect/Ops.h"

namespace mil::graph {

/// Numbers that stand for ops and values. None is used twice, so one whose op
/// is gone gives an error and never another op.
class Handles {
public:
  using Id = size_t;

  explicit Handles(mlir::MLIRContext *context) : context(context) {}

  Id of(mlir::Operation *op);
  Id of(mlir::Value value);

  /// These report what has become of the op or the value.
  mlir::FailureOr<mlir::Operation *> op(Id id) const;
  mlir::FailureOr<mlir::Value> value(Id id) const;
  bool isAlive(Id id) const;

  /// Call it before erasing the op. It covers the values and blocks within.
  void forget(mlir::Operation *op);
  void forget(mlir::Value value);
  /// Has the handle of `from` stand for `to`, which has none yet.
  void move(mlir::Value from, mlir::Value to);

private:
  struct Entry {
    mlir::Operation *op = nullptr;
    mlir::Value value;
    /// Set once it is erased.
    std::string description;
  };

  Id add(const void *key, Entry entry);
  void retire(const void *key, llvm::function_ref<std::string()> describe);
  mlir::LogicalResult refuse(Id id) const;

  mlir::MLIRContext *context;
  std::vector<Entry> entries;
  llvm::DenseMap<const void *, Id> ids;
};

} // namespace mil::graph

#endif // MIL_LIB_GRAPH_HANDLES_H
