//===- Graph.cpp - Finding, building and replacing ops --------------------===//

#include "lib/graph/Graph.h"

#include "dialect/ArgumentChecks.h"
#include "dialect/Constants.h"
#include "dialect/DeadOps.h"
#include "dialect/Defaults.h"
#include "dialect/ops/Checks.h"
#include "lib/graph/Retyper.h"
#include "lib/interchange/Expressible.h"
#include "lib/model/InterfaceEdits.h"
#include "lib/package/Report.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace mil::graph {

std::vector<const OpSchema *> allSchemas(MLIRContext *context) {
  std::vector<const OpSchema *> schemas;
  for (RegisteredOperationName name : context->getRegisteredOperations())
    if (auto *model = name.getInterface<MILOp>())
      schemas.push_back(&model->getSchema());
  return schemas;
}

const OpSchema *findSchema(MLIRContext *context, StringRef kind) {
  if (const OpSchema *schema = lookupSchema(context, kind))
    return schema;
  const OpSchema *nearest =
      std::ranges::min(allSchemas(context), {}, [&](const OpSchema *schema) {
        return kind.edit_distance(schema->name);
      });
  (void)failAt(UnknownLoc::get(context),
               "MIL has no op '{}'; the nearest is '{}'", kind, nearest->name);
  return nullptr;
}

Graph::Graph(func::FuncOp function)
    : function(function), handles(function.getContext()),
      journal([this](Operation *op) {
        handles.forget(op);
        if (scope)
          for (Value result : op->getResults())
            scope->visible.erase(result);
      }) {}

Location Graph::nowhere() const {
  return UnknownLoc::get(function->getContext());
}

LogicalResult Graph::checkIdle() const {
  if (!scope)
    return success();
  return failAt(nowhere(), "a block or a replacement is being built; expected "
                           "only new ops until it is done");
}

FailureOr<std::vector<Operation *>> Graph::ops(ArrayRef<std::string> kinds) {
  std::vector<Operation *> found;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!op->hasTrait<OpTrait::IsTerminator>() &&
        (kinds.empty() ? !isa<ConstOp>(op)
                       : llvm::is_contained(kinds, kindOf(op))))
      found.push_back(op);
  });
  for (StringRef kind : kinds)
    if (kind != "const" &&
        llvm::none_of(found,
                      [&](Operation *op) { return kindOf(op) == kind; }) &&
        !findSchema(function.getContext(), kind))
      return failure();
  return found;
}

//===----------------------------------------------------------------------===//
// Building
//===----------------------------------------------------------------------===//

static SmallVector<Value> valuesAmong(ArrayRef<GivenArgument> arguments) {
  SmallVector<Value> values;
  for (const GivenArgument &argument : arguments)
    for (const Operand &operand : argument.operands)
      if (const auto *value = std::get_if<Value>(&operand))
        values.push_back(*value);
  return values;
}

FailureOr<InsertPoint> Graph::placeFor(ArrayRef<Value> operands, bool atEnd,
                                       StringRef kind) {
  if (!scope)
    return placeAfter(function, operands, atEnd, kind);
  for (Value value : operands)
    if (!scope->visible.contains(value) && !isVisibleAt(value, scope->place))
      return failAt(nowhere(),
                    "{}: {} does not exist where this is being built; expected "
                    "an earlier value",
                    kind, describe(value));
  return scope->place;
}

LogicalResult Graph::buildAt(InsertPoint place, ArrayRef<Value> visible,
                             function_ref<LogicalResult()> work) {
  Scope inner{place, {visible.begin(), visible.end()}};
  llvm::SaveAndRestore enter(scope, &inner);
  return journal.attempt(work);
}

FailureOr<Value> Graph::toValue(const Operand &operand, Value like) {
  const auto *data = std::get_if<Tensor>(&operand);
  if (!data) {
    MIL_CHECK(placeFor(std::get<Value>(operand), false, "the result"));
    return std::get<Value>(operand);
  }
  OpBuilder ops = OpBuilder::atBlockBegin(&function.front(), &journal);
  if (scope)
    ops.restoreInsertionPoint(scope->place);
  else if (Operation *op = like.getDefiningOp())
    ops.setInsertionPoint(op);
  Builder builder(ops, nowhere());
  std::optional<DType> type = like ? toDType(like.getType()) : std::nullopt;
  return makeConstant(builder, *data, type.value_or(narrowed(data->dtype())),
                      like ? "the data for " + describe(like) : "a constant");
}

LogicalResult Graph::fillBlock(Region &region, const BlockBuilder &fill) {
  Operation *parent = region.getParentOp();
  Block &block = region.emplaceBlock();
  if (isa<WhileLoopOp>(parent))
    for (Type type : parent->getOperandTypes())
      block.addArgument(type, nowhere());
  return buildAt({&block, block.end()}, {}, [&]() -> LogicalResult {
    FailureOr<std::vector<Operand>> results = fill(block.getArguments());
    MIL_CHECK(results);
    SmallVector<Value> values;
    for (const Operand &result : *results) {
      FailureOr<Value> value = toValue(result, nullptr);
      MIL_CHECK(value);
      values.push_back(*value);
    }
    OpBuilder ops = OpBuilder::atBlockEnd(&block, &journal);
    YieldOp::create(ops, nowhere(), values);
    return success();
  });
}

FailureOr<Operation *> Graph::create(Builder &builder, const OpSchema &schema,
                                     ArrayRef<Argument> arguments,
                                     StringRef name,
                                     ArrayRef<BlockBuilder> blocks) {
  if (std::optional<std::string> fault = findBindingFault(schema, arguments))
    return failAt(nowhere(), "{}: {}", schema.name, *fault);
  // The number of results is not known yet, so the checks read a draft.
  OperationState state(name.empty() ? nowhere() : namedLoc(nowhere(), {}, name),
                       ("mil." + schema.name).str());
  addArguments(state, schema, arguments);
  if (state.regions.size() != blocks.size())
    return failAt(nowhere(), "{}: has {} blocks; expected {}", schema.name,
                  blocks.size(), state.regions.size());
  size_t mark = journal.size();
  auto draft = cast<MILOp>(builder.getOpBuilder().create(state));
  MIL_CHECK(verifyOperands(draft));
  for (auto [region, fill] : llvm::zip(draft->getRegions(), blocks))
    MIL_CHECK(fillBlock(region, fill));
  TypeInference inference(draft);
  if (failed(draft.inferTypes(inference)))
    return LogicalResult(emitOpError(draft, inference.getMessage()));
  SmallVector<Type> types(inference.getTypes());
  if (types.empty() && !draft->hasTrait<OpTrait::ZeroResults>())
    return LogicalResult(emitOpError(
        draft, "has no result whose type can be inferred; expected parameters "
               "whose values are known"));
  for (Type type : types)
    if (absl::Status status = checkExpressible(type); !status.ok())
      return LogicalResult(emitOpError(draft, messageOf(status)));

  journal.keepSince(mark);
  Operation *op = builder.create(schema, arguments, types);
  for (auto [region, source] : llvm::zip(op->getRegions(), draft->getRegions()))
    region.takeBody(source);
  journal.erase(draft);
  adopt(op, name);
  MIL_CHECK(verifyAgainstSchema(op));
  return op;
}

void Graph::adopt(Operation *op, StringRef name) {
  if (scope)
    scope->visible.insert_range(op->getResults());
  if (name.empty())
    return;
  SmallVector<std::string> names;
  for (unsigned index : llvm::seq(op->getNumResults()))
    names.push_back(op->getNumResults() == 1
                        ? name.str()
                        : fmt::format("{}_{}", name, index));
  op->setLoc(namedLoc(nowhere(), llvm::to_vector_of<StringRef>(names), name));
  for (Value result : op->getResults())
    noteName(result);
}

FailureOr<Operation *> Graph::build(StringRef kind,
                                    ArrayRef<GivenArgument> arguments,
                                    StringRef name,
                                    ArrayRef<BlockBuilder> blocks) {
  const OpSchema *schema = findSchema(function.getContext(), kind);
  if (!schema || (!name.empty() && failed(checkName(name))))
    return failure();
  bool atEnd =
      !blocks.empty() || schema->params.front().kind == ParamKind::State;
  FailureOr<InsertPoint> place = placeFor(valuesAmong(arguments), atEnd, kind);
  MIL_CHECK(place);
  OpBuilder ops(place->getBlock(), place->getPoint(), &journal);
  Builder builder(ops, nowhere());
  FailureOr<Operation *> op;
  MIL_CHECK(journal.attempt([&]() -> LogicalResult {
    FailureOr<SmallVector<Argument>> bound =
        makeArguments(builder, *schema, arguments);
    MIL_CHECK(bound);
    return op = create(builder, *schema, *bound, name, blocks);
  }));
  return op;
}

FailureOr<Value> Graph::constant(const Tensor &data, std::optional<DType> type,
                                 StringRef name) {
  if (!name.empty())
    MIL_CHECK(checkName(name));
  InsertPoint place = *placeFor({}, false, "const");
  OpBuilder ops(place.getBlock(), place.getPoint(), &journal);
  Builder builder(ops, nowhere());
  FailureOr<Value> value;
  MIL_CHECK(journal.attempt([&]() -> LogicalResult {
    return value = makeConstant(builder, data,
                                type.value_or(narrowed(data.dtype())),
                                "const: val");
  }));
  adopt(value->getDefiningOp(), name);
  return value;
}

//===----------------------------------------------------------------------===//
// Replacing
//===----------------------------------------------------------------------===//

LogicalResult Graph::redirect(Value old, Value with) {
  FailureOr<DenseSet<Operation *>> served =
      makeVisibleTo(journal, with, llvm::to_vector(old.getUsers()));
  MIL_CHECK(served);
  if (served->empty() && !old.use_empty())
    return failAt(nowhere(),
                  "cannot replace {} by {}, which is computed from each of its "
                  "users; expected the old value first",
                  describe(old), describe(with));
  Retyper retyper(function, journal);
  for (OpOperand &use : llvm::make_early_inc_range(old.getUses()))
    if (served->contains(use.getOwner()))
      retyper.setOperand(use, with);
  if (succeeded(retyper.run()))
    return success();
  return failAt(nowhere(), "so {} cannot be replaced by {}", describe(old),
                describe(with));
}

void Graph::eraseWithSources(Operation *root) {
  SetVector<Operation *> doomed;
  doomed.insert(root);
  while (!doomed.empty()) {
    Operation *op = doomed.pop_back_val();
    SetVector<Operation *> sources;
    op->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        // A weight costs nothing to keep, and is often wanted for another op.
        if (Operation *source = operand.getDefiningOp();
            source && !op->isAncestor(source) && !isConstant(operand))
          sources.insert(source);
    });
    journal.erase(op);
    for (Operation *source : sources)
      if (isOpTriviallyDead(source))
        doomed.insert(source);
  }
}

void Graph::retire(Value old, Value with) {
  auto from = dyn_cast<OpResult>(old);
  if (!from)
    return;
  StringRef name = nameOf(old);
  OpOperand *output = findOutput(function, name);
  bool losesOutput = output && output->get() != old;
  if (auto to = dyn_cast<OpResult>(with); to && !name.empty() &&
                                          nameOf(to).empty() &&
                                          (old.use_empty() || losesOutput)) {
    if (isa<UnknownLoc>(to.getLoc()))
      to.getOwner()->setLoc(sourceLoc(old.getLoc()));
    setName(to, name);
  }
  if (isOpTriviallyDead(from.getOwner()))
    return eraseWithSources(from.getOwner());
  if (!name.empty() && (losesOutput || nameOf(with) == name)) {
    std::string other;
    for (int suffix = 0; other.empty() || find(other); ++suffix)
      other = fmt::format("{}_{}", name, suffix);
    setName(from, other);
  }
}

void Graph::describeRetypedOutputs(FunctionType before) {
  for (auto [index, old] : llvm::enumerate(before.getResults()))
    if (toDType(old) != toDType(function.getResultTypes()[index]))
      noteRetypedFeature(function, outputName(function, index));
}

LogicalResult Graph::replace(Value old, const Operand &with) {
  MIL_CHECK(checkIdle());
  FunctionType before = function.getFunctionType();
  FailureOr<Value> value;
  MIL_CHECK(journal.attempt([&]() -> LogicalResult {
    MIL_CHECK(value = toValue(with, old));
    return *value == old ? success() : redirect(old, *value);
  }));
  if (*value != old)
    retire(old, *value);
  describeRetypedOutputs(before);
  return success();
}

LogicalResult Graph::setData(Value constant, const Tensor &data) {
  MIL_CHECK(checkIdle());
  if (!isConstant(constant))
    return failAt(nowhere(), "{} is computed; expected a constant",
                  describe(constant));
  FailureOr<Value> value;
  MIL_CHECK(journal.attempt([&]() -> LogicalResult {
    MIL_CHECK(value = toValue(data, constant));
    return redirect(constant, *value);
  }));
  if (isLiteral(constant))
    value->getDefiningOp()->setLoc(constant.getLoc());
  handles.move(constant, *value);
  retire(constant, *value);
  return success();
}

LogicalResult Graph::update(Operation *op, ArrayRef<GivenArgument> changes) {
  MIL_CHECK(checkIdle());
  auto known = dyn_cast<MILOp>(op);
  if (!known)
    return emitOpError(op, "has no parameters that can be checked; expected "
                           "an op of MIL other than const");
  const OpSchema &schema = known.getSchema();
  FunctionType before = function.getFunctionType();
  MIL_CHECK(journal.attempt([&]() -> LogicalResult {
    for (Value value : valuesAmong(changes)) {
      FailureOr<DenseSet<Operation *>> served =
          makeVisibleTo(journal, value, op);
      MIL_CHECK(served);
      if (served->empty())
        return emitOpError(
            op, fmt::format("{} is computed from it; expected an earlier value",
                            describe(value)));
    }
    SmallVector<Argument> unbound;
    for (const GivenArgument &change : changes)
      unbound.emplace_back(change.name, Value());
    OpBuilder ops(op, &journal);
    Builder builder(ops, op->getLoc());
    FailureOr<SmallVector<Argument>> bound =
        makeArguments(builder, schema, changes, argumentsWith(op, unbound));
    MIL_CHECK(bound);
    if (std::optional<std::string> fault =
            findBindingFault(schema, argumentsWith(op, *bound)))
      return emitOpError(op, *fault);
    journal.rebind(known, *bound);
    Retyper retyper(function, journal);
    retyper.noteRebound(op);
    return retyper.run();
  }));
  writeDefaults(known);
  describeRetypedOutputs(before);
  return success();
}

LogicalResult Graph::erase(Operation *op) {
  MIL_CHECK(checkIdle());
  if (op->use_empty()) {
    eraseWithSources(op);
    return success();
  }
  Operation *user = *op->user_begin();
  return emitOpError(
      op, fmt::format("cannot be erased, since {}; expected no users",
                      isa<func::ReturnOp>(user) ? "it gives an output"
                                                : describe(user) + " uses it"));
}

LogicalResult Graph::removeUnused() {
  MIL_CHECK(checkIdle());
  function.getBody().walk<WalkOrder::PostOrder, ReverseIterator>(
      [&](Operation *op) {
        if (isOpTriviallyDead(op))
          journal.erase(op);
      });
  return success();
}

LogicalResult finishEditing(func::FuncOp function) {
  removeDeadOps(function);
  return verify(function);
}

} // namespace mil::graph
