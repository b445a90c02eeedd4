//===- Call.cpp - One op with the values of its operands ------------------===//

#include "lib/reference/Call.h"

#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/ops/Geometry.h"
#include "lib/support/Limits.h"

#include "lib/support/Interrupt.h"
#include "llvm/ADT/StringExtras.h"

#include <numeric>

using namespace mlir;

namespace mil::reference {

Opset Call::opset() const { return opsetOf(op); }

ArrayRef<Tensor> Call::tensors(StringRef name) const {
  MutableArrayRef<OpOperand> bound = getArgument(op, name);
  if (bound.empty())
    return {};
  return operands.slice(bound.front().getOperandNumber(), bound.size());
}

Tensor Call::tensor(StringRef name) const {
  ArrayRef<Tensor> bound = tensors(name);
  return bound.empty() ? Tensor() : bound.front();
}

Tensor Call::floats(StringRef name) const {
  Tensor held = tensor(name);
  return held ? held.cast(DType::Fp32) : held;
}

Tensor Call::numbers(StringRef name) const {
  Tensor held = tensor(name);
  if (!held)
    return held;
  return held.cast(isFloat(held.dtype()) ? DType::Fp32 : DType::Int32);
}

Shape Call::integers(StringRef name) const {
  Tensor held = tensor(name);
  return held ? held.toInts() : Shape();
}

StringRef Call::defaultOf(StringRef name) const {
  const ParamSchema *param = cast<MILOp>(op).getSchema().find(name);
  return param ? param->defaultValue : "";
}

int64_t Call::integer(StringRef name) const {
  if (Tensor held = tensor(name); held && held.size() > 0)
    return held.getInt(0);
  int64_t fallback = 0;
  llvm::to_integer(defaultOf(name), fallback);
  return fallback;
}

float Call::number(StringRef name) const {
  if (Tensor held = tensor(name); held && held.size() > 0)
    return static_cast<float>(held.getFloat(0));
  double fallback = 0;
  llvm::to_float(defaultOf(name), fallback);
  return static_cast<float>(fallback);
}

bool Call::flag(StringRef name) const {
  return has(name) ? integer(name) != 0 : defaultOf(name) == "true";
}

StringRef Call::text(StringRef name) const {
  if (ArrayRef<Tensor> bound = tensors(name);
      !bound.empty() && bound.front().size() > 0)
    return bound.front().as<std::string>()[0];
  return defaultOf(name).trim('"');
}

Shape Call::axes(StringRef name, int64_t rank) const {
  Shape axes = integers(name);
  if (!has(name)) {
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
  }
  for (int64_t &axis : axes)
    axis = positiveAxis(axis, rank);
  llvm::sort(axes);
  axes.erase(llvm::unique(axes), axes.end());
  return axes;
}

Value Call::value(StringRef name) const {
  return getArgument(op, name).front().get();
}

DType Call::resultType(unsigned index) const {
  return *toDType(op->getResult(index).getType());
}

void Call::report(const std::string &message) const {
  emitOpError(op, message);
}

bool Call::expectShape(StringRef name, const Shape &shape) const {
  Tensor held = tensor(name);
  if (!held || held.shape() == shape)
    return true;
  error("{} has shape {}; expected {}", name, spellShape(held.shape()),
        spellShape(shape));
  return false;
}

bool Call::expectSize(StringRef name, int64_t size) const {
  Tensor held = tensor(name);
  if (!held || held.size() == size)
    return true;
  error("{} has {} elements; expected {}", name, held.size(), size);
  return false;
}

bool Call::mayAllocate(DType type, const Shape &shape) const {
  std::optional<int64_t> count = checkedElementCount(shape);
  if (!count) {
    error("the shape [{}] has an extent that is negative or too large",
          fmt::join(shape, ", "));
    return false;
  }
  int64_t bytes = byteSize(type, *count);
  if (fitsInMemory(bytes))
    return true;
  report(messageOf(checkAllocation(
      fmt::format("tensor<{}, {}>", nameOf(type), spellShape(shape)), bytes)));
  return false;
}

Tensor Call::allocate(DType type, const Shape &shape) const {
  return mayAllocate(type, shape) ? Tensor(type, shape) : Tensor();
}

std::optional<Shape> Call::broadcast(ArrayRef<Shape> shapes) const {
  Shape common;
  for (const Shape &shape : shapes) {
    std::optional<Extents> merged = check(broadcastShapes(common, shape));
    if (!merged)
      return std::nullopt;
    common.assign(merged->begin(), merged->end());
  }
  return common;
}

LogicalResult checkDeclaredShape(Operation *op, Value value,
                                 const Tensor &tensor) {
  auto declared = dyn_cast<RankedTensorType>(value.getType());
  if (!declared ||
      succeeded(verifyCompatibleShape(declared.getShape(), tensor.shape())))
    return success();
  return emitOpError(op,
                     fmt::format("gives shape {} for {}",
                                 spellShape(tensor.shape()), describe(value)));
}

static DefinitionTable makeTable() {
  DefinitionTable table;
  for (auto add :
       {addActivations, addCompression, addConvolutions, addCreation,
        addElementwise, addGatherScatter, addImages, addLinear,
        addNormalizations, addRandom, addRearrangements, addRecurrent,
        addReductions, addReshapes, addSlices, addSorting})
    add(table);
  return table;
}

/// Definitions check the sizes that they compute. This covers results that
/// merely follow their operands.
static bool mayAllocateResults(const Call &call) {
  Operation *op = call.getOp();
  if (isa<ExpandDimsOp, Flatten2dOp, IdentityOp, ReshapeOp, ReshapeLikeOp,
          SqueezeOp>(op))
    return true;
  return llvm::all_of(op->getResults(), [&](Value result) {
    Shape shape = shapeOf(result).vec();
    llvm::replace(shape, ShapedType::kDynamic, int64_t{0});
    return call.mayAllocate(*toDType(result.getType()), shape);
  });
}

/// An empty tensor takes no memory, but loops over its other axes take time.
static bool mayLoopOver(const Call &call, const Tensor &operand) {
  if (operand.size() > 0)
    return true;
  Shape shape = operand.shape();
  llvm::erase(shape, 0);
  std::optional<int64_t> count = checkedElementCount(shape);
  if (count && *count <= limits().allocationBytes / 16)
    return true;
  call.error("{} is empty, but its other extents are too large for the limit "
             "of {} bytes; --max-allocation raises it",
             operand.typeName(), limits().allocationBytes);
  return false;
}

FailureOr<std::vector<Tensor>> define(Operation *op,
                                      ArrayRef<Tensor> operands) {
  static const DefinitionTable table = makeTable();
  Definition definition = isa<MILOp>(op) ? table.lookup(kindOf(op)) : nullptr;
  if (!definition)
    return emitOpError(op, "cannot be run, because the op or one of its "
                           "parameters is unknown");
  for (auto [value, operand] : llvm::zip_equal(op->getOperands(), operands))
    if (!operand)
      return emitOpError(op,
                         fmt::format("{} is not a tensor", describe(value)));

  Call call(op, operands);
  if (!mayAllocateResults(call) ||
      !llvm::all_of(operands, [&](const Tensor &operand) {
        return mayLoopOver(call, operand);
      }))
    return failure();
  std::vector<Tensor> results = definition(call).tensors;
  // The long loops of a definition end early, and leave its results unfinished.
  if (isInterrupted())
    return emitOpError(op, interruptedMessage);
  if (llvm::any_of(results, [](const Tensor &result) { return !result; }))
    return failure();
  // Some ops, such as topk, have results that a program may go without.
  results.resize(op->getNumResults());
  for (auto [value, result] : llvm::zip(op->getResults(), results)) {
    if (failed(checkDeclaredShape(op, value, result)))
      return failure();
    DType declared = toDType(value.getType()).value_or(result.dtype());
    bool staysWide = declared == DType::Fp16 && result.dtype() == DType::Fp32 &&
                     !op->hasTrait<Constexpr>();
    if (!staysWide)
      result = result.cast(declared);
  }
  return results;
}

} // namespace mil::reference
