//===- Graph.h - Checked edits of one function ----------------------------===//
//
// Each edit is checked as it is made, and types are inferred again downstream
// of it. One that fails reports an error that names the op, and leaves the
// function as it was. So the function is valid between any two edits.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_GRAPH_GRAPH_H
#define MIL_LIB_GRAPH_GRAPH_H

#include "dialect/FlexibleShapes.h"
#include "lib/graph/Handles.h"
#include "lib/graph/Literals.h"
#include "lib/graph/Placement.h"
#include "llvm/ADT/StringMap.h"

namespace mil::graph {

/// Builds one block of a `cond` or a `while_loop` from its arguments, and gives
/// what it yields.
using BlockBuilder = std::function<mlir::FailureOr<std::vector<Operand>>(
    mlir::ValueRange arguments)>;

/// The schema of the op that MIL calls `kind`, or null after an error that
/// names the nearest.
const OpSchema *findSchema(mlir::MLIRContext *context, llvm::StringRef kind);
/// Every op that has a schema.
std::vector<const OpSchema *> allSchemas(mlir::MLIRContext *context);

class Graph {
public:
  /// `function` must be valid, and in its program.
  explicit Graph(mlir::func::FuncOp function);
  Graph(const Graph &) = delete;

  mlir::func::FuncOp getFunction() const { return function; }
  Handles &getHandles() { return handles; }

  /// An input, an output, or else the latest value to get this name; or null.
  mlir::Value find(llvm::StringRef name);
  /// The ops of these kinds in order, those in blocks included. With no kinds,
  /// all but `const`.
  mlir::FailureOr<std::vector<mlir::Operation *>>
  ops(llvm::ArrayRef<std::string> kinds);

  /// Adds an op just after its operands, or at the end if it uses a state or
  /// has blocks. Several results are named `name_0`, `name_1` and so on.
  mlir::FailureOr<mlir::Operation *>
  build(llvm::StringRef kind, llvm::ArrayRef<GivenArgument> arguments,
        llvm::StringRef name = {}, llvm::ArrayRef<BlockBuilder> blocks = {});
  mlir::FailureOr<mlir::Value> constant(const Tensor &data,
                                        std::optional<DType> type,
                                        llvm::StringRef name = {});
  /// While `work` runs, new ops go to `place` and other edits are refused. If
  /// it fails, they are erased. `visible` are values known to exist there.
  mlir::LogicalResult buildAt(InsertPoint place,
                              llvm::ArrayRef<mlir::Value> visible,
                              llvm::function_ref<mlir::LogicalResult()> work);
  /// Makes data a constant with the elements of `like`.
  mlir::FailureOr<mlir::Value> toValue(const Operand &operand,
                                       mlir::Value like);

  /// Has the users of `old` read `with`, but for those that `with` is computed
  /// from. What is then unused is erased, apart from other constants.
  mlir::LogicalResult replace(mlir::Value old, const Operand &with);
  /// Replaces a constant, whose handle then stands for the new one.
  mlir::LogicalResult setData(mlir::Value constant, const Tensor &data);
  /// Binds some of an op's parameters anew.
  mlir::LogicalResult update(mlir::Operation *op,
                             llvm::ArrayRef<GivenArgument> changes);
  /// Fails if the op has users.
  mlir::LogicalResult erase(mlir::Operation *op);
  mlir::LogicalResult removeUnused();

  mlir::LogicalResult rename(mlir::Value value, llvm::StringRef name);
  /// The same, for a name that may be one of several outputs of a value.
  mlir::LogicalResult rename(llvm::StringRef from, llvm::StringRef to);
  mlir::FailureOr<mlir::Value> addInput(llvm::StringRef name,
                                        const Shape &shape, DType type);
  mlir::LogicalResult removeInput(llvm::StringRef name);
  /// Without a name, the output gets that of the value.
  mlir::LogicalResult addOutput(mlir::Value value, llvm::StringRef name = {});
  /// Its ops stay, for other uses.
  mlir::LogicalResult removeOutput(llvm::StringRef name);
  /// See `resizeInputs`. An input with new elements is cast to its old ones.
  mlir::LogicalResult setInputs(const FlexibleShapes &shapes,
                                const std::map<std::string, DType> &types);

  /// Fails while `buildAt` runs, when the function may be incomplete.
  mlir::LogicalResult checkIdle() const;

private:
  struct Scope {
    InsertPoint place;
    llvm::DenseSet<mlir::Value> visible;
  };

  mlir::Location nowhere() const;
  mlir::FailureOr<InsertPoint> placeFor(llvm::ArrayRef<mlir::Value> operands,
                                        bool atEnd, llvm::StringRef kind);
  mlir::FailureOr<mlir::Operation *>
  create(Builder &builder, const OpSchema &schema,
         llvm::ArrayRef<Argument> arguments, llvm::StringRef name,
         llvm::ArrayRef<BlockBuilder> blocks);
  mlir::LogicalResult fillBlock(mlir::Region &region, const BlockBuilder &fill);
  void adopt(mlir::Operation *op, llvm::StringRef name);
  mlir::LogicalResult redirect(mlir::Value old, mlir::Value with);
  void retire(mlir::Value old, mlir::Value with);
  void eraseWithSources(mlir::Operation *op);
  mlir::LogicalResult setElements(mlir::BlockArgument input, DType type);
  void describeRetypedOutputs(mlir::FunctionType before);

  mlir::LogicalResult checkName(llvm::StringRef name) const;
  mlir::LogicalResult checkUnused(llvm::StringRef name, mlir::Value owner);
  void setName(mlir::OpResult value, llvm::StringRef name);
  void noteName(mlir::Value value);

  mlir::func::FuncOp function;
  Handles handles;
  Journal journal;
  Scope *scope = nullptr;
  /// The values that have had each name. Filled on first need.
  std::optional<llvm::StringMap<llvm::SmallVector<Handles::Id, 1>>> named;
};

/// Removes the unused ops of a function that has been edited, and verifies it.
mlir::LogicalResult finishEditing(mlir::func::FuncOp function);

} // namespace mil::graph

#endif // MIL_LIB_GRAPH_GRAPH_H
