//===- Interpreter.h - Runs a function op by op ---------------------------===//
//
// Callers that compare two runs step an interpreter for each in turn, so that
// neither has to keep values past their last use.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_REFERENCE_INTERPRETER_H
#define MIL_LIB_REFERENCE_INTERPRETER_H

#include "lib/reference/Executable.h"
#include "lib/reference/Lists.h"

namespace mil::reference {

/// An op that has just run. Values that are not tensors are null.
struct Step {
  mlir::Operation *op;
  llvm::ArrayRef<Tensor> operands;
  /// The results before `Precision::Fp16` rounds them.
  llvm::ArrayRef<Tensor> unrounded;
  llvm::ArrayRef<Tensor> results;
};

class Interpreter {
public:
  /// Hears of each op but constants, those of nested blocks included.
  using Listener = std::function<void(const Step &)>;

  Interpreter(mlir::func::FuncOp function, Precision precision,
              Listener listener = nullptr);

  /// A run is `start`, then `execute` for each op of the function's body but
  /// its terminator, then `finish`.
  llvm::LogicalResult start(llvm::ArrayRef<Tensor> arguments);
  llvm::LogicalResult execute(mlir::Operation *op);
  /// Gives the outputs, and stores the states in their arguments.
  mlir::FailureOr<std::vector<Tensor>> finish();

private:
  using Values = llvm::SmallVector<RuntimeValue, 4>;

  void findLastUses(mlir::Block &block);
  void define(mlir::Value value, RuntimeValue contents);
  void freeAfter(mlir::Operation *op);
  mlir::FailureOr<RuntimeValue> readConstant(mlir::Value value);
  mlir::FailureOr<Values> readOperands(mlir::Operation *op);

  mlir::FailureOr<Values> runOp(mlir::Operation *op, Values operands);
  mlir::FailureOr<Values> runBlock(mlir::Block &block, Values arguments);
  mlir::FailureOr<Values> runLoop(mlir::Operation *op, Values variables);

  mlir::func::FuncOp function;
  Precision precision;
  Listener listener;

  /// The values that nothing needs after an op.
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<mlir::Value, 2>> lastUses;
  llvm::DenseMap<mlir::Value, RuntimeValue> live;
  /// Constants are decoded when an op needs them, and only some are kept.
  llvm::DenseMap<mlir::Value, RuntimeValue> constants;
  int64_t constantBytes = 0;
  /// The argument that each state came from, and its present value.
  llvm::SmallVector<std::pair<Tensor, std::shared_ptr<Tensor>>> states;
};

} // namespace mil::reference

#endif // MIL_LIB_REFERENCE_INTERPRETER_H
