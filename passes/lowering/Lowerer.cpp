//===- Lowerer.cpp - The walk over a function -----------------------------===//
//
//
// One pass in program order, with a table of rules. Neither of MLIR's rewrite
// drivers is needed, and they would take seconds on a language model.
//
//===----------------------------------------------------------------------===//

#include "passes/lowering/Lowerer.h"

#include "dialect/DeadOps.h"
#include "dialect/Names.h"
#include "lib/support/Interrupt.h"
#include "lib/support/Limits.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "passes/lowering/ops/Families.h"

#include <deque>

using namespace mlir;

namespace mil::lowering {

void Rules::insert(TypeID op, const Rule &rule) { rules[op] = rule; }

const Rules::Rule *Rules::find(Operation *op) const {
  auto found = rules.find(op->getName().getTypeID());
  return found == rules.end() ? nullptr : &found->second;
}

static const Rules &allRules() {
  static const Rules all = [] {
    Rules rules;
    for (auto *add :
         {addBlockRules, addControlFlowRules, addConvolutionRules,
          addElementwiseRules, addImageRules, addIndexingRules, addLayoutRules,
          addLinearRules, addListRules, addNormalizationRules, addRandomRules,
          addRankingRules, addRecurrentRules, addReductionRules,
          addSamplingRules, addSlicingRules, addTensorRules})
      add(rules);
    return rules;
  }();
  return all;
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

RankedTensorType Lowerer::arrayTypeOf(Value value) {
  Type type = value.getType();
  SmallVector<int64_t> shape;
  if (auto state = dyn_cast<StateType>(type)) {
    type = state.getValueType();
  } else if (isa<ListType, DictType>(type)) {
    auto list = dyn_cast<ListType>(type);
    type = list ? list.getElementType() : cast<DictType>(type).getValueType();
    // Programs declare a length even for lists that grow.
    shape.push_back(ShapedType::kDynamic);
  }
  if (auto tensor = dyn_cast<RankedTensorType>(type)) {
    llvm::append_range(shape, tensor.getShape());
    type = tensor.getElementType();
  }
  if (!type.isIntOrFloat() ||
      (type.getIntOrFloatBitWidth() < 8 && !type.isSignlessInteger(1))) {
    fail(fmt::format("cannot compute with {}; expected booleans, or numbers of "
                     "8 bits or more",
                     describe(value)));
    type = getI32Type();
  }
  return RankedTensorType::get(shape, type);
}

Scalars Lowerer::placeholderShape(Value value) {
  return llvm::map_to_vector<5>(
      arrayTypeOf(value).getShape(), [&](int64_t extent) {
        return ShapedType::isStatic(extent) ? Scalar(extent)
                                            : convert(0, getIndexType());
      });
}

Array Lowerer::in(Value value) {
  if (!value)
    return {};
  if (auto found = arrays.find(value); found != arrays.end())
    return found->second;
  if (Array *state = stateOf(value))
    return *state;
  return arrays[value] = lowerConstant(value);
}

Arrays Lowerer::in(ValueRange values) {
  return llvm::map_to_vector<2>(values, [&](Value value) { return in(value); });
}

Scalars Lowerer::ints(Value value, int64_t count) {
  if (std::optional<SmallVector<int64_t>> literals = matchInts(value))
    return Scalars(literals->begin(), literals->end());
  Array vector = in(value);
  if (!vector.size().known())
    agree(vector.size(), count,
          "the length of a parameter and the one that the result needs");
  vector = reshape(vector, Scalar(vector.size().known().value_or(count)));
  Scalars elements;
  for (int64_t position : llvm::seq(*vector.size().known()))
    elements.push_back(toIndex(load(vector, Scalar(position))));
  return elements;
}

Scalar Lowerer::scalar(Value value) {
  bool isFloat = isa<FloatType>(elementTypeOf(value));
  if (std::optional<double> literal =
          isFloat ? matchFloat(value) : std::nullopt)
    return *literal;
  Array x = in(value);
  require(x.size() == 1, "{} is not a single element", describe(value));
  Scalar element = load(x, Scalars(x.rank(), 0));
  return isFloat || x.type.isInteger(1) ? element : toIndex(element);
}

Array Lowerer::conform(const Array &x, Value declared) {
  if (declared.getType() == x.value.getType())
    return x;
  RankedTensorType type = arrayTypeOf(declared);
  Scalars shape = x.shape;
  // Some programs declare a scalar where the rule gives one element of a
  // vector.
  if (type.getRank() != x.rank() && type.hasStaticShape()) {
    require(x.size() == type.getNumElements(), "the result does not fit {}",
            describe(declared));
    return reshape(x, Scalars(type.getShape().begin(), type.getShape().end()));
  }
  for (auto [extent, expected] : llvm::zip(shape, type.getShape()))
    if (ShapedType::isStatic(expected) && !extent.is(expected)) {
      require(extent == expected, "the shape {} turns out not to be that of {}",
              spellShape(staticShape(x.shape)), describe(declared));
      extent = expected;
    }
  return withShape(x, shape);
}

//===----------------------------------------------------------------------===//
// Ops and blocks
//===----------------------------------------------------------------------===//

static bool hasValue(ParamKind kind, Value value) {
  switch (kind) {
  case ParamKind::Int:
    return matchInt(value).has_value();
  case ParamKind::Ints:
    return matchInts(value).has_value();
  case ParamKind::Float:
    return matchFloat(value).has_value();
  case ParamKind::Bool:
    return matchBool(value).has_value();
  case ParamKind::Bools:
    return matchBools(value).has_value();
  case ParamKind::String:
    return matchString(value).has_value();
  default:
    return true;
  }
}

/// Lets rules take the typed accessors of constant parameters for granted.
void Lowerer::checkParameters(Operation *op) {
  for (OpOperand &operand : op->getOpOperands()) {
    auto constant = operand.get().getDefiningOp<ConstOp>();
    if (constant && !isa<BlobAttr>(constant.getVal()))
      continue;
    const ParamSchema &param = getParam(operand);
    if (param.constant && !hasValue(param.kind, operand.get()))
      fail(fmt::format(
          "'{}' is {}, whose value is not known; expected a constant",
          param.name, describe(operand.get())));
  }
}

/// Most values never reach memory, so allocation alone would not stop a tiny
/// program from looping over a vast one. An extent of 0 counts as 1, since the
/// loops around it would still run.
void Lowerer::checkSize(const Array &x, Value declared) {
  if (!options.keepForCodegen || hasFailed())
    return;
  int64_t room =
      limits().allocationBytes / ((x.type.getIntOrFloatBitWidth() + 7) / 8);
  Scalar flexible = 1;
  for (Scalar extent : x.shape) {
    if (extent.known())
      room /= std::max<int64_t>(*extent.known(), 1);
    else
      flexible = flexible * max(extent, 1);
  }
  Scalar fits = room > 0 ? flexible <= room : false;
  if (fits.known() ? !*fits.known()
                   : checkedSizes.insert(fits.getValue()).second)
    require(fits,
            "the extents of {} pass the limit of {} bytes; --max-allocation "
            "raises it",
            describe(declared), limits().allocationBytes);
}

void Lowerer::lowerOp(Operation *op) {
  if (isa<ConstOp>(op) || op->hasTrait<Constexpr>())
    return;
  setSource(op);
  if (isInterrupted())
    return fail(interruptedMessage);
  const Rules::Rule *rule = allRules().find(op);
  if (!rule)
    return fail("this op is unknown, so it can be kept but not run");
  if (isa<MILOp>(op))
    checkParameters(op);
  if (hasFailed())
    return;
  Arrays results = (*rule)(*this, op);
  for (auto [result, array] : llvm::zip(op->getResults(), results)) {
    if (!array || hasFailed())
      continue;
    if (isa<RankedTensorType>(result.getType()) &&
        !isa<StringType>(elementTypeOf(result)))
      array = conform(array, result);
    checkSize(array, result);
    arrays[result] = array;
  }
}

Arrays Lowerer::lowerBlock(Block &block, ArrayRef<Array> arguments) {
  for (auto [argument, array] : llvm::zip(block.getArguments(), arguments))
    if (array)
      arrays[argument] = array;
  for (Operation &op : block.without_terminator())
    if (!hasFailed())
      lowerOp(&op);
  setSource(block.getParentOp());
  Arrays results;
  for (Value value : block.getTerminator()->getOperands())
    results.push_back(hasFailed() ? empty(placeholderShape(value),
                                          arrayTypeOf(value).getElementType())
                                  : in(value));
  return results;
}

LogicalResult Lowerer::run() {
  setSource(function);
  auto storedType = [&](Value value) {
    RankedTensorType type = arrayTypeOf(value);
    return type.clone(storageType(type.getElementType()));
  };
  Region body;
  Block *entry = createBlock(&body);
  Block &source = function.front();
  arrays.reserve(source.getOperations().size());

  Arrays arguments;
  std::deque<Array> stateValues;
  for (BlockArgument argument : source.getArguments()) {
    Array array =
        adopt(entry->addArgument(storedType(argument), argument.getLoc()),
              arrayTypeOf(argument).getElementType());
    array.rounded = true;
    checkSize(array, argument);
    if (isa<StateType>(argument.getType()))
      aliasState(argument, &stateValues.emplace_back(std::exchange(array, {})));
    arguments.push_back(array);
  }

  Arrays outputs = lowerBlock(source, arguments);
  SmallVector<Value> results;
  SmallVector<DictionaryAttr> resultAttrs;
  function.getAllResultAttrs(resultAttrs);
  for (auto [output, value, attrs] :
       llvm::zip(outputs, source.getTerminator()->getOperands(), resultAttrs)) {
    if (!output.spareRows.is(0))
      output = slice(output, 0, {0, output.shape[0] - output.spareRows});
    if (output.labels) {
      NamedAttrList list(attrs);
      list.set(labelsAttrName, output.labels);
      attrs = list.getDictionary(getContext());
    }
    results.push_back(output.labels
                          ? output.value
                          : castTo(output, storedType(value).getShape()));
  }
  for (BlockArgument argument : source.getArguments())
    if (Array *state = stateOf(argument)) {
      results.push_back(castTo(*state, storedType(argument).getShape()));
      resultAttrs.push_back(function.getArgAttrDict(argument.getArgNumber()));
    }
  func::ReturnOp::create(*this, source.getTerminator()->getLoc(), results);
  entry->getOperations().splice(entry->begin(), constants.getOperations());
  if (hasFailed())
    return failure();

  function.setType(getFunctionType(entry->getArgumentTypes(),
                                   ValueRange(results).getTypes()));
  function.setAllResultAttrs(resultAttrs);
  function.getBody().takeBody(body);
  // Rules make sizes, constants and conversions before they know that they need
  // them.
  removeDeadOps(function);
  return success();
}

} // namespace mil::lowering

void mil::insertLoweredDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect,
                  linalg::LinalgDialect, math::MathDialect, scf::SCFDialect,
                  tensor::TensorDialect>();
}

LogicalResult mil::lowerToLinalg(func::FuncOp function,
                                 const LoweringOptions &options) {
  if (function.isExternal())
    return success();
  function.getContext()
      ->loadDialect<arith::ArithDialect, cf::ControlFlowDialect,
                    linalg::LinalgDialect, math::MathDialect, scf::SCFDialect,
                    tensor::TensorDialect>();
  return lowering::Lowerer(function, options).run();
}
