//===- Graph.cpp - Adds ops, and keeps those that are valid ---------------===//

#include "test/random/Graph.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "test/random/Sizes.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace mil::random {

Graph::Graph(MLIRContext *context, uint64_t seed)
    : Dice(seed),
      opset(percent(60) ? Opset::ios18
                        : oneOf({Opset::ios15, Opset::ios16, Opset::ios17})),
      floatType(percent(60) ? DType::Fp32 : DType::Fp16),
      isDynamic(percent(25)), builder(context), samples(seed) {
  Location loc = builder.getUnknownLoc();
  program.module = ModuleOp::create(loc);
  program.module.get()->setAttr(
      versionAttrName,
      builder.getStringAttr(opset == Opset::ios18 ? "1.3" : "1.0"));
  builder.setInsertionPointToEnd(program.module->getBody());
  auto main = func::FuncOp::create(builder, loc, "main",
                                   builder.getFunctionType({}, {}));
  main->setAttr(opsetAttrName, builder.getStringAttr(nameOf(opset)));
  builder.setInsertionPointToEnd(main.addEntryBlock());
  builder.setInsertionPoint(func::ReturnOp::create(builder, loc));
}

Program Graph::finish() {
  Values outputs = labels;
  for (Value value : pool)
    if (value.getDefiningOp() && percent(value.use_empty() ? 95 : 4))
      outputs.push_back(value);
  if (outputs.empty())
    outputs.push_back(unary("identity", input({1}, floatType)));
  program.setOutputs(outputs);
  program.function().walk([](ConstOp op) {
    if (op->use_empty())
      op.erase();
  });
  program.removeUnusedInputs();
  listSizes(program, *this);
  return std::move(program);
}

void Graph::name(Operation *op) {
  SmallVector<std::string> results(op->getNumResults());
  for (std::string &result : results)
    result = fmt::format("v{}", names++);
  op->setLoc(namedLoc(builder.getUnknownLoc(),
                      llvm::to_vector_of<StringRef>(results)));
}

void Graph::offer(Operation *op) {
  name(op);
  for (Value result : op->getResults())
    if (isa<ClassifyOp>(op))
      labels.push_back(result);
    else if (!op->hasTrait<Constexpr>() &&
             isa<RankedTensorType>(result.getType()) &&
             !samples[result].isExtreme)
      pool.push_back(result);
}

Value Graph::constant(const Tensor &tensor) {
  Location loc = builder.getUnknownLoc();
  auto op =
      ConstOp::create(builder, loc, toAttribute(loc.getContext(), tensor));
  if (isa<BlobAttr>(op.getVal()) || flip())
    name(op);
  else
    op->setLoc(literalLoc(loc));
  samples[op] = Samples::Sample::ofConstant(tensor);
  return op;
}

Value Graph::constantList(ArrayRef<Tensor> elements) {
  MLIRContext *context = builder.getContext();
  auto type = ListType::get(context, typeOf(context, elements.front()),
                            std::ssize(elements));
  auto op = ConstOp::create(
      builder, literalLoc(builder.getUnknownLoc()),
      AggregateAttr::get(context, type,
                         builder.getArrayAttr(llvm::map_to_vector(
                             elements, [&](const Tensor &element) -> Attribute {
                               return toDenseAttr(context, element);
                             }))));
  samples.evaluate(op);
  return op;
}

Value Graph::input(const Shape &shape, DType type, double low, double high) {
  Shape declared = shape.empty() ? Shape{1} : shape;
  Tensor contents = tensor(declared, type, low, high);
  for (int64_t &extent : declared)
    if (isDynamic && !shape.empty() && percent(30))
      extent = ShapedType::kDynamic;
  Value value = declare(declared, contents);
  return shape.empty() ? unary("squeeze", value) : value;
}

Value Graph::flexibleInput(const Shape &shape, const Flags &axes) {
  Shape declared = shape;
  for (size_t axis : llvm::seq(shape.size()))
    if (axes[axis])
      declared[axis] = ShapedType::kDynamic;
  return declare(declared, tensor(shape, floatType, -2, 2));
}

Value Graph::declare(const Shape &declared, const Tensor &contents) {
  Value value = program.addInput(
      typeOf(builder.getContext(), contents).clone(declared), contents);
  samples[value] = {contents};
  return pool.emplace_back(value);
}

Value Graph::state(const Shape &shape) {
  Tensor contents = tensor(shape, floatType, -2, 2);
  Value value = program.addInput(
      builder.getType<StateType>(typeOf(builder.getContext(), contents)),
      contents);
  samples[value] = {contents};
  return states.emplace_back(value);
}

Values Graph::materialize(const Arg &argument, DType numberType) {
  auto vector = [&](DType type, const Shape &elements) {
    return Values{
        constant(Tensor::fromInts(type, {std::ssize(elements)}, elements))};
  };
  return std::visit(
      llvm::makeVisitor(
          [&](Value value) { return value ? Values{value} : Values(); },
          [&](const Values &values) { return values; },
          [&](int64_t number) {
            return Values{scalar(static_cast<double>(number), DType::Int32)};
          },
          [&](bool flag) { return Values{scalar(flag, DType::Bool)}; },
          [&](double number) { return Values{scalar(number, numberType)}; },
          [&](const char *text) {
            Tensor string(DType::String, {});
            string.as<std::string>()[0] = text;
            return Values{constant(string)};
          },
          [&](const Shape &numbers) { return vector(DType::Int32, numbers); },
          [&](const Flags &flags) {
            return vector(DType::Bool, Shape(flags.begin(), flags.end()));
          }),
      argument.value);
}

Operation *Graph::draft(StringRef kind, ArrayRef<Arg> arguments) {
  const OpSchema *schema = lookupSchema(builder.getContext(), kind);
  const Value *first = std::get_if<Value>(&arguments.front().value);
  bool isTyped = first && *first && isa<RankedTensorType>(first->getType()) &&
                 isFloat(dtype(*first));
  SmallVector<Argument> bound;
  for (const Arg &argument : arguments) {
    const ParamSchema *param = schema->find(argument.name);
    if (!param)
      llvm::reportFatalInternalError(Twine(kind) + " has no " + argument.name);
    if (param->existsIn(opset))
      bound.emplace_back(
          argument.name,
          materialize(argument, isTyped ? dtype(*first) : floatType));
  }
  OperationState state(builder.getUnknownLoc(), ("mil." + kind).str());
  addArguments(state, *schema, bound);
  return builder.create(state);
}

/// Replaces `draft` with an op that has its inferred results, or with null.
Operation *Graph::withResults(Operation *draft) {
  OwningOpRef<Operation *> owner = draft;
  std::optional<SmallVector<Type>> types = inferResults(draft);
  if (!types || (types->empty() && !isa<WriteStateOp>(draft)))
    return nullptr;
  Operation *op = builder.insert(Operation::create(
      draft->getLoc(), draft->getName(), *types, draft->getOperands(),
      draft->getRawDictionaryAttrs(), draft->getPropertiesStorage(), {},
      draft->getNumRegions()));
  for (auto [to, from] : llvm::zip(op->getRegions(), draft->getRegions()))
    to.takeBody(from);
  return op;
}

Operation *Graph::create(StringRef kind, ArrayRef<Arg> arguments) {
  Operation *op = withResults(draft(kind, arguments));
  if (!op)
    return nullptr;
  if (!samples.evaluate(op)) {
    op->erase();
    return nullptr;
  }
  // Converters often know more extents than follow from the operands' types.
  if (isDynamic && depth == 0 && percent(15))
    for (Value result : op->getResults())
      if (auto type = dyn_cast<RankedTensorType>(result.getType()))
        result.setType(type.clone(shape(result)));
  offer(op);
  return op;
}

Value Graph::op(StringRef kind, ArrayRef<Arg> arguments) {
  if (Operation *made = create(kind, arguments))
    return made->getResult(0);
  if (const Values *values = std::get_if<Values>(&arguments.front().value))
    return values->front();
  const Value *first = std::get_if<Value>(&arguments.front().value);
  return first ? *first : floats();
}

void Graph::fill(Region &region, const Values &initial,
                 function_ref<Values(Values)> body) {
  OpBuilder::InsertionGuard guard(builder);
  llvm::SaveAndRestore scope(pool), scopeOfWeights(weights);
  llvm::SaveAndRestore nesting(depth, depth + 1);
  // The block is only being tried, so what it writes must not last.
  std::vector<Samples::Sample> before;
  for (Value state : states)
    before.push_back(samples[state]);

  Block *block = builder.createBlock(&region);
  Values arguments;
  for (Value value : initial) {
    Samples::Sample sample = samples[value];
    arguments.push_back(block->addArgument(
        value.getType(),
        namedLoc(builder.getUnknownLoc(), {fmt::format("v{}", names++)})));
    samples[arguments.back()] = sample;
    pool.push_back(arguments.back());
  }
  Values results = body(arguments);
  YieldOp::create(builder, builder.getUnknownLoc(), results);
  for (auto [state, sample] : llvm::zip(states, before))
    samples[state] = sample;
}

void Graph::nest(StringRef kind, const Arg &argument,
                 function_ref<void(Operation *)> build) {
  Operation *op = draft(kind, argument);
  build(op);
  op = withResults(op);
  if (op && samples.evaluate(op))
    offer(op);
  else if (op)
    op->erase();
}

} // namespace mil::random
