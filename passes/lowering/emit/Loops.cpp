//===- Loops.cpp - Loops and branches over mutable variables --------------===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "passes/lowering/emit/Emitter.h"

using namespace mlir;

namespace mil::lowering {
namespace {

/// The variables of one op, with the types that they had on the way in.
class Carried {
public:
  Carried(Emitter &emitter, ArrayRef<Variable> variables, bool reshapes)
      : emitter(emitter), variables(variables), reshapes(reshapes) {
    for (Variable variable : variables) {
      Array *const *array = std::get_if<Array *>(&variable);
      types.push_back(array ? (*array)->value.getType()
                            : emitter.typeOf(*std::get<Scalar *>(variable)));
      shapes.push_back(array ? (*array)->shape : Scalars());
    }
  }

  TypeRange getTypes() const { return types; }

  SmallVector<Value> currentValues() const {
    SmallVector<Value> values;
    for (auto [variable, type] : llvm::zip(variables, types)) {
      Array *const *array = std::get_if<Array *>(&variable);
      values.push_back(
          array ? emitter.checkedCastTo(**array,
                                        cast<ShapedType>(type).getShape())
                : emitter.materialize(*std::get<Scalar *>(variable), type));
    }
    return values;
  }

  void rebind(ValueRange values) const {
    for (auto [variable, value, shape] : llvm::zip(variables, values, shapes)) {
      if (Array *const *array = std::get_if<Array *>(&variable)) {
        Type type = (*array)->type;
        **array =
            reshapes ? emitter.adopt(value, type) : Array{value, type, shape};
      } else {
        *std::get<Scalar *>(variable) = emitter.wrap(value);
      }
    }
  }

  /// Starts the block of a region whose arguments are the variables.
  void enter(Region &region) const {
    SmallVector<Location> locations(types.size(), emitter.getLoc());
    rebind(emitter.createBlock(&region, {}, types, locations)->getArguments());
  }

  void yield() const { scf::YieldOp::create(emitter, currentValues()); }

  void leave(Operation *op) const {
    emitter.setInsertionPointAfter(op);
    rebind(op->getResults());
  }

private:
  Emitter &emitter;
  ArrayRef<Variable> variables;
  bool reshapes;
  SmallVector<Type> types;
  SmallVector<Scalars, 4> shapes;
};

} // namespace

void Emitter::forEach(Scalar count, ArrayRef<Variable> variables,
                      function_ref<void(Scalar)> body) {
  if (count.is(0))
    return;
  Carried carried(*this, variables, false);
  Value zero = materialize(0, getIndexType());
  Value end = materialize(count, getIndexType());
  Value one = materialize(1, getIndexType());
  auto op = scf::ForOp::create(*this, zero, end, one, carried.currentValues(),
                               [](OpBuilder &, Location, Value, ValueRange) {});
  setInsertionPointToEnd(op.getBody());
  carried.rebind(op.getRegionIterArgs());
  body(wrap(op.getInductionVar()).assumeNonNegative());
  carried.yield();
  carried.leave(op);
}

void Emitter::forEachIndex(ArrayRef<Scalar> shape, ArrayRef<Variable> variables,
                           function_ref<void(ArrayRef<Scalar>)> body) {
  if (shape.empty())
    return forEach(1, variables, [&](Scalar) { body({}); });
  forEach(shape.front(), variables, [&](Scalar first) {
    if (shape.size() == 1)
      return body(first);
    forEachIndex(shape.drop_front(), variables,
                 [&](ArrayRef<Scalar> rest) { body(join({first, rest})); });
  });
}

void Emitter::loopWhile(ArrayRef<Variable> variables,
                        function_ref<Scalar()> condition,
                        function_ref<void()> body, bool reshapes) {
  Carried carried(*this, variables, reshapes);
  auto op =
      scf::WhileOp::create(*this, carried.getTypes(), carried.currentValues());
  carried.enter(op.getBefore());
  Value proceed = materialize(condition(), getI1Type());
  scf::ConditionOp::create(*this, proceed, carried.currentValues());
  carried.enter(op.getAfter());
  body();
  carried.yield();
  carried.leave(op);
}

void Emitter::branch(Scalar condition, ArrayRef<Variable> variables,
                     function_ref<void()> ifTrue, function_ref<void()> ifFalse,
                     bool reshapes) {
  if (condition.known()) {
    if (function_ref<void()> taken = *condition.known() ? ifTrue : ifFalse)
      taken();
    return;
  }
  Carried carried(*this, variables, reshapes);
  SmallVector<Value> before = carried.currentValues();
  auto op = scf::IfOp::create(*this, carried.getTypes(), condition.getValue(),
                              false, false);
  createBlock(&op.getThenRegion());
  ifTrue();
  carried.yield();
  createBlock(&op.getElseRegion());
  carried.rebind(before);
  if (ifFalse)
    ifFalse();
  carried.yield();
  carried.leave(op);
}

} // namespace mil::lowering
