//===- Mutate.cpp - Makes a program odd or hostile ------------------------===//
//
// Recipes make what converters make. A stranger's model can hold anything that
// the verifier lets through, so edits here follow the schema and nothing else.
//
//===----------------------------------------------------------------------===//

#include "test/random/Mutate.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/support/Limits.h"
#include "mlir/IR/Verifier.h"
#include "test/random/OddValues.h"
#include "test/random/Sizes.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mil::random {
namespace {

/// Makes one edit at one op. An edit that does not apply gives false.
class Editor {
public:
  Editor(Program &program, Dice &dice)
      : program(program), dice(dice), odd(dice),
        builder(program.function().getContext()) {
    std::vector<Operation *> ops;
    program.function().walk([&](MILOp known) { ops.push_back(known); });
    op = ops.empty() ? nullptr : ops[dice.below(ops.size())];
  }

  /// Gives the edited op, or null.
  Operation *edit() {
    if (!op || op->getNumOperands() == 0)
      return nullptr;
    builder.setInsertionPoint(op);
    operand = &op->getOpOperand(dice.below(op->getNumOperands()));
    auto change = dice.oneOf(
        {&Editor::changeConstant, &Editor::changeConstant, &Editor::changeInput,
         &Editor::changeInput, &Editor::makeInput, &Editor::makeInput,
         &Editor::takeEarlierValue, &Editor::changeParameter,
         &Editor::changeParameter, &Editor::changeKind, &Editor::changeResult,
         &Editor::hideValue});
    return (this->*change)() ? op : nullptr;
  }

  /// Whether the op's result types are as they are on purpose.
  bool declaresResults = false;

private:
  Value constant(TypedAttr value) {
    return ConstOp::create(builder, builder.getUnknownLoc(), value);
  }
  Value constant(const Tensor &tensor) {
    return constant(toAttribute(builder.getContext(), tensor));
  }

  Tensor constantOperand() {
    auto source = operand->get().getDefiningOp<ConstOp>();
    return source ? readTensor(source).value_or(Tensor()) : Tensor();
  }

  RankedTensorType withOpenExtents(RankedTensorType type, int chance) {
    Shape shape = type.getShape().vec();
    for (int64_t &extent : shape)
      if (dice.percent(chance))
        extent = ShapedType::kDynamic;
    return type.clone(shape);
  }

  bool changeConstant() {
    Tensor old = constantOperand();
    if (old)
      operand->set(constant(odd.changed(old)));
    return bool(old);
  }

  /// Every user of the input sees the change.
  bool changeInput() {
    auto input = dyn_cast<BlockArgument>(operand->get());
    if (!input || input.getOwner() != &program.function().front() ||
        !isa<RankedTensorType>(input.getType()))
      return false;
    Tensor &value = program.inputs[input.getArgNumber()];
    value = odd.changed(value);
    input.setType(withOpenExtents(typeOf(builder.getContext(), value),
                                  dice.oneOf({0, 50, 100})));
    return true;
  }

  /// What only the run knows gets past the verifier.
  bool makeInput() {
    Tensor value = constantOperand();
    if (auto type = dyn_cast<RankedTensorType>(operand->get().getType());
        !value && type)
      value = odd.ofType(type);
    if (!value || bitWidth(value.dtype()) < 8)
      return false;
    if (dice.percent(85))
      value = odd.changed(value);
    operand->set(
        program.addInput(withOpenExtents(typeOf(builder.getContext(), value),
                                         dice.oneOf({0, 50, 100})),
                         value));
    return true;
  }

  bool takeEarlierValue() {
    SmallVector<Value> values(program.function().getArguments());
    for (Operation &earlier :
         llvm::make_range(op->getBlock()->begin(), op->getIterator()))
      llvm::append_range(values, earlier.getResults());
    if (!values.empty())
      operand->set(values[dice.below(values.size())]);
    return !values.empty();
  }

  /// As an unknown op does, or a weight file that was not published.
  bool hideValue() {
    Value value = operand->get();
    if (Tensor tensor = constantOperand();
        tensor && tensor.dtype() != DType::String && dice.flip()) {
      operand->set(constant(BlobAttr::get(
          builder.getContext(), value.getType(),
          builder.getStringAttr("@model_path/weights/absent.bin"), 64)));
      return true;
    }
    operand->set(OpaqueOp::create(builder, builder.getUnknownLoc(),
                                  TypeRange(value.getType()), "unknown",
                                  builder.getStrArrayAttr({"x"}), value, 0)
                     .getResult(0));
    return true;
  }

  /// Binds a parameter anew, or unbinds it.
  bool changeParameter() {
    const OpSchema &schema = cast<MILOp>(op).getSchema();
    const ParamSchema &param = schema.params[dice.below(schema.params.size())];
    SmallVector<Argument> arguments = getArguments(op);
    llvm::erase_if(arguments, [&](const Argument &argument) {
      return argument.name == param.name;
    });
    if (!param.optional || dice.percent(75))
      arguments.emplace_back(param.name, constant(odd.forParameter(param)));
    return rebuild(schema, arguments);
  }

  bool changeKind() {
    auto kinds = builder.getContext()->getRegisteredOperationsByDialect("mil");
    SmallVector<Argument> old = getArguments(op);
    const OpSchema *schema = lookupSchema(
        builder.getContext(), kinds[dice.below(kinds.size())].stripDialect());
    if (!schema || !schema->find(old.front().name))
      return false;
    SmallVector<Argument> arguments;
    for (const ParamSchema &param : schema->params) {
      const Argument *kept =
          std::ranges::find(old, param.name, &Argument::name);
      if (kept != old.end() && (param.variadic || kept->values.size() == 1))
        arguments.push_back(*kept);
      else if (!param.optional)
        arguments.emplace_back(param.name, constant(odd.forParameter(param)));
    }
    return rebuild(*schema, arguments);
  }

  bool rebuild(const OpSchema &schema, ArrayRef<Argument> arguments) {
    OperationState state(op->getLoc(), ("mil." + schema.name).str());
    addArguments(state, schema, arguments);
    state.addTypes(op->getResultTypes());
    if (op->getNumRegions() > 0 || !state.regions.empty() ||
        (state.name.hasTrait<OpTrait::OneResult>() && state.types.size() != 1))
      return false;
    Operation *old = std::exchange(op, builder.create(state));
    old->replaceAllUsesWith(op);
    old->erase();
    return true;
  }

  /// Declares fewer extents than are known, or more, which may be untrue.
  bool changeResult() {
    auto type = op->getNumResults() > 0
                    ? dyn_cast<RankedTensorType>(op->getResult(0).getType())
                    : RankedTensorType();
    if (!type)
      return false;
    op->getResult(0).setType(
        type.hasStaticShape() || dice.flip()
            ? withOpenExtents(type, 60)
            : typeOf(builder.getContext(), odd.ofType(type)));
    return declaresResults = true;
  }

  Program &program;
  Dice &dice;
  OddValues odd;
  OpBuilder builder;
  Operation *op;
  OpOperand *operand = nullptr;
};

/// No reader takes such a type.
bool overflows(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !checkedElementCount(llvm::filter_to_vector(
                       tensor.getShape(), ShapedType::isStatic));
}

/// Gives ops the types that their operands now ask for, and gives the first op
/// for which there are none.
Operation *retype(func::FuncOp function, Operation *declared) {
  Operation *invalid = nullptr;
  function.walk([&](MILOp op) {
    std::optional<SmallVector<Type>> types = inferResults(op);
    if (!types || types->size() != op->getNumResults() ||
        llvm::any_of(*types, overflows)) {
      invalid = op;
      return WalkResult::interrupt();
    }
    if (op != declared)
      for (auto [result, type] : llvm::zip(op->getResults(), *types))
        result.setType(type);
    return WalkResult::advance();
  });
  return invalid;
}

/// Makes an output of each value that nothing uses, so that it must be
/// computed.
bool exposeResults(Program &program) {
  SmallVector<Value> outputs;
  for (Operation &op : program.function().front())
    for (Value result : op.getResults())
      if (!isConstant(result) && !nameOf(result).empty() &&
          isa<RankedTensorType, DictType>(result.getType()) &&
          (result.use_empty() ||
           llvm::any_of(result.getUsers(), llvm::IsaPred<func::ReturnOp>)))
        outputs.push_back(result);
  program.setOutputs(outputs);
  return !outputs.empty();
}

/// Ends the program before the first op that the edit made invalid, which must
/// not be the edited one.
bool tryEdit(Program &program, Dice &dice) {
  Editor editor(program, dice);
  Operation *edited = editor.edit();
  if (!edited)
    return false;
  Block &body = program.function().front();
  if (Operation *invalid = retype(program.function(),
                                  editor.declaresResults ? edited : nullptr)) {
    invalid = body.findAncestorOpInBlock(*invalid);
    if (!body.findAncestorOpInBlock(*edited)->isBeforeInBlock(invalid))
      return false;
    program.setOutputs({});
    for (Operation *last = nullptr; last != invalid;)
      (last = body.getTerminator()->getPrevNode())->erase();
  }
  return exposeResults(program) && succeeded(verify(*program.module));
}

/// Keeps one op, with inputs for its floats, so that edits meet at it. Each
/// kind of op that the program has is as likely.
void isolateOneOp(Program &program, Dice &dice) {
  llvm::MapVector<StringRef, Operation *> kinds;
  for (MILOp op : program.function().getOps<MILOp>())
    if (!op->hasTrait<Constexpr>() && op->getNumResults() > 0 &&
        llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
      kinds[kindOf(op)] = op;
  if (kinds.empty())
    return;
  Operation *op = kinds.begin()[dice.below(kinds.size())].second;
  for (OpOperand &operand : op->getOpOperands())
    if (auto type = dyn_cast<RankedTensorType>(operand.get().getType());
        type && type.hasStaticShape() &&
        isa<FloatType>(type.getElementType()) && !isConstant(operand.get()))
      operand.set(
          program.addInput(type, OddValues(dice).ofType(type, INT64_MAX)));
  program.setOutputs(op->getResults());
  program.removeUnused();
}

} // namespace

Program mutate(Program program, uint64_t seed) {
  ScopedDiagnosticHandler refusals(program.function().getContext(),
                                   [](Diagnostic &) {});
  Dice dice(seed * 3 + 1);
  if (dice.percent(65))
    isolateOneOp(program, dice);
  for (int64_t edits = dice.between(1, 3), tries = 60; edits > 0 && tries > 0;
       --tries) {
    if (Program candidate = program.clone(); tryEdit(candidate, dice)) {
      program = std::move(candidate);
      --edits;
    }
  }
  unlistBrokenSizes(program);
  return program;
}

} // namespace mil::random
