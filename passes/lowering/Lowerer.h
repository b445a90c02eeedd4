//===- Lowerer.h - What the rule of an op works with ----------------------===//
//
//
// A rule takes a MIL op and gives its lowered results. The MIL ops are only
// read: the new function body is built beside them.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_LOWERING_LOWERER_H
#define MIL_PASSES_LOWERING_LOWERER_H

#include "dialect/Types.h"
#include "mlir/IR/IRMapping.h"
#include "passes/lowering/Lowering.h"
#include "passes/lowering/emit/Emitter.h"
#include "llvm/ADT/STLExtras.h"

#include <functional>

namespace mil::lowering {

class Lowerer : public Emitter {
public:
  Lowerer(mlir::func::FuncOp function, const LoweringOptions &options)
      : Emitter(function.getLoc(), options.roundResults), function(function),
        options(options) {}

  mlir::LogicalResult run();
  const LoweringOptions &getOptions() const { return options; }

  /// The lowered operand, or no array for an absent one. A list is its elements
  /// along a first axis, and a dictionary its values.
  Array in(mlir::Value value);
  Arrays in(mlir::ValueRange values);
  /// The elements of an integer vector, which has `count` if its type does not
  /// say.
  Scalars ints(mlir::Value value, int64_t count);
  /// The one element of an operand; an index if it is an integer.
  Scalar scalar(mlir::Value value);

  /// Lowers the ops of a block, and gives the operands of its terminator. Each
  /// state among the arguments must have been given its variable.
  Arrays lowerBlock(mlir::Block &block, llvm::ArrayRef<Array> arguments);
  /// Requires `x` to have the extents that `declared` has.
  Array conform(const Array &x, mlir::Value declared);
  /// The tensor type of a value's array, with MIL's element type.
  mlir::RankedTensorType arrayTypeOf(mlir::Value value);
  /// The extents of that type, with a run-time 0 for each dynamic one.
  Scalars placeholderShape(mlir::Value value);

  /// Whether the `make_list` that a list comes from lets it grow.
  bool mayGrow(mlir::Value list);

  /// The variable that holds a state's current value.
  Array *stateOf(mlir::Value state) { return states.lookup(state); }
  void aliasState(mlir::Value state, Array *variable) {
    states[state] = variable;
  }

private:
  void lowerOp(mlir::Operation *op);
  void checkParameters(mlir::Operation *op);
  void checkSize(const Array &x, mlir::Value declared);
  Array lowerConstant(mlir::Value value);
  mlir::Value keepWeight(mlir::Value value);

  mlir::func::FuncOp function;
  const LoweringOptions &options;
  llvm::DenseMap<mlir::Value, Array> arrays;
  llvm::DenseMap<mlir::Value, Array *> states;
  llvm::DenseMap<mlir::Value, bool> growingLists;
  /// The conditions that `checkSize` has required. Most values share one.
  llvm::DenseSet<mlir::Value> checkedSizes;
  /// Constants, made on first use, which end up at the start of the function.
  mlir::Block constants;
  mlir::IRMapping keptWeights;
};

/// The rule for each op.
class Rules {
public:
  using Rule = std::function<Arrays(Lowerer &, mlir::Operation *)>;

  /// `rule` takes the lowerer and an op, and gives an `Array` or `Arrays`.
  template <typename Function>
  void add(Function rule) {
    using Op = llvm::function_traits<Function>::template arg_t<1>;
    add<Op>([rule](Lowerer &b, mlir::Operation *op) {
      return Arrays{rule(b, mlir::cast<Op>(op))};
    });
  }
  template <typename... Ops>
  void add(const Rule &rule) {
    (insert(mlir::TypeID::get<Ops>(), rule), ...);
  }
  const Rule *find(mlir::Operation *op) const;

private:
  void insert(mlir::TypeID op, const Rule &rule);

  llvm::DenseMap<mlir::TypeID, Rule> rules;
};

/// The element type of the op's first result.
inline mlir::Type resultTypeOf(mlir::Operation *op) {
  return elementTypeOf(op->getResult(0));
}

} // namespace mil::lowering

#endif // MIL_PASSES_LOWERING_LOWERER_H
