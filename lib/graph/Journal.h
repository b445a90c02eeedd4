//===- Journal.h - Changes to the IR that can be taken back ---------------===//

#ifndef MIL_LIB_GRAPH_JOURNAL_H
#define MIL_LIB_GRAPH_JOURNAL_H

#include "dialect/Ops.h"
#include "mlir/IR/Builders.h"

#include <functional>

namespace mil::graph {

/// As a builder's listener, it also records the ops that are made. Erasing
/// cannot be taken back, so an edit leaves that until it has succeeded.
class Journal : public mlir::OpBuilder::Listener {
public:
  /// `beforeErase` hears of each op that `erase` or an undo is about to erase.
  explicit Journal(std::function<void(mlir::Operation *)> beforeErase = nullptr)
      : beforeErase(std::move(beforeErase)) {}

  /// Undoes what `edit` did if it fails. Attempts may nest.
  mlir::LogicalResult attempt(llvm::function_ref<mlir::LogicalResult()> edit);

  void setType(mlir::Value value, mlir::Type type);
  void setOperand(mlir::OpOperand &operand, mlir::Value value);
  /// Binds these parameters anew, and keeps the others.
  void rebind(MILOp op, llvm::ArrayRef<Argument> changes);
  void moveBefore(mlir::Operation *op, mlir::Operation *next);
  /// Call it before changing the op's attributes.
  void saveAttributes(mlir::Operation *op);
  void erase(mlir::Operation *op);

  size_t size() const { return undos.size(); }
  /// Keeps for good the changes made since the journal had this size.
  void keepSince(size_t size) { undos.resize(size); }

  void notifyOperationInserted(mlir::Operation *op,
                               mlir::OpBuilder::InsertPoint) override;

private:
  std::function<void(mlir::Operation *)> beforeErase;
  std::vector<std::function<void()>> undos;
  int depth = 0;
};

/// The arguments of `op`, with `changes` in place of those of their names.
llvm::SmallVector<Argument> argumentsWith(mlir::Operation *op,
                                          llvm::ArrayRef<Argument> changes);

} // namespace mil::graph

#endif // MIL_LIB_GRAPH_JOURNAL_H
