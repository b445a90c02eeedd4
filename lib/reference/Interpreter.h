//===- Interpreter.h - Runs a function op by op ---------------------------===//
//
// Callers that compare two runs step an interpreter for each in turn, so that
// neither has to keep values past their last use.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_REFERENCE_INTERPRETER_H
#define MIL_LIB_REFERENCE_INTERPRETER_H

#include "lib/execution/Executable.h"
#include "lib/reference/Lists.h"

namespace mil::reference {

/// While a pass narrows a model, an fp16 `const` keeps its fp32 value in this
/// attribute, and `Rounding::None` reads that.
constexpr llvm::StringLiteral unroundedAttrName = "unrounded";

/// Which of the values that are declared fp16 are rounded to it.
enum class Rounding : uint8_t {
  /// None, as in the fp32 model that an fp16 one was made from.
  None,
  /// The results of `cast`, and states.
  Stored,
  All,
};

/// An op that has just run. Values that are not tensors are null.
struct Step {
  mlir::Operation *op;
  llvm::ArrayRef<Tensor> operands;
  /// The results before they are rounded to fp16.
  llvm::ArrayRef<Tensor> unrounded;
  llvm::ArrayRef<Tensor> results;
};

class Interpreter {
public:
  /// Hears of each op but constants, those of nested blocks included.
  using Listener = std::function<void(const Step &)>;

  Interpreter(mlir::func::FuncOp function, Rounding rounding,
              Listener listener = nullptr);

  /// A run is `start`, then `execute` for each op of the function's body but
  /// its terminator, then `finish`.
  llvm::LogicalResult start(llvm::ArrayRef<Tensor> arguments);
  /// After `start`: gives the states values that need not be rounded.
  void holdStates(llvm::ArrayRef<Tensor> values);
  llvm::LogicalResult execute(mlir::Operation *op);
  /// Gives the outputs, and stores the states in their arguments.
  mlir::FailureOr<std::vector<Tensor>> finish();
  /// In place of `finish`: the outputs and then the states, as they are held.
  mlir::FailureOr<std::vector<Tensor>> inspect();

  /// `start`, then every `execute`. Calls `afterEach`, if given, between ops.
  llvm::LogicalResult runBody(llvm::ArrayRef<Tensor> arguments,
                              llvm::function_ref<void()> afterEach = nullptr);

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
  Rounding rounding;
  Listener listener;

  /// The values that nothing needs after an op.
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<mlir::Value, 2>> lastUses;
  llvm::DenseMap<mlir::Value, RuntimeValue> live;
  /// Constants are decoded when an op needs them, and only some are kept.
  llvm::DenseMap<mlir::Value, RuntimeValue> constants;
  int64_t constantBytes = 0;
  /// Of all loops together, since nested ones multiply.
  int64_t trips = 0;
  /// The argument that each state came from, and its present value.
  llvm::SmallVector<std::pair<Tensor, std::shared_ptr<Tensor>>> states;
};

} // namespace mil::reference

#endif // MIL_LIB_REFERENCE_INTERPRETER_H
