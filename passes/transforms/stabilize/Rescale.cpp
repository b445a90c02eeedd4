//===- Rescale.cpp - Scales values by powers of two -----------------------===//
//
// A value has the shift `n` when it is held divided by 2^n.
//
//===----------------------------------------------------------------------===//

#include "passes/transforms/stabilize/Rescale.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "lib/reference/Evaluator.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mil {
namespace {

/// How a factor on an op's operands reaches its results.
enum class Rule : uint8_t {
  None,
  /// All float operands have one shift, and so do the results.
  Uniform,
  /// The shifts of two factors add up, and a bias has their sum.
  Product,
  Quotient,
  /// The shift vanishes, if epsilon has twice as much.
  Norm,
};

/// Values that one factor must serve.
struct Group {
  SmallVector<Operation *> ops;
  double magnitude = 0;
};

} // namespace

/// Beyond this, the factor or its reciprocal is not a normal fp16 number.
constexpr int largestShift = 14;

static bool holdsFloats(Value value) {
  return isa<RankedTensorType>(value.getType()) &&
         isa<FloatType>(elementTypeOf(value));
}

static Rule ruleOf(Operation *op) {
  if (op->getNumResults() == 0 || !holdsFloats(op->getResult(0)) ||
      llvm::none_of(op->getOperands(), holdsFloats))
    return Rule::None;
  if (isa<MulOp, MatmulOp, EinsumOp, LinearOp, ConvOp, ConvTransposeOp>(op))
    return Rule::Product;
  if (isa<RealDivOp>(op))
    return Rule::Quotient;
  if (isa<LayerNormOp, InstanceNormOp, L2NormOp>(op))
    return Rule::Norm;
  bool isUniform =
      isa<AddOp, SubOp, MaximumOp, MinimumOp, SelectOp, AbsOp, ReluOp, CastOp,
          IdentityOp, ReduceSumOp, ReduceMeanOp, ReduceMaxOp, ReduceMinOp,
          ReduceL1NormOp, ReduceL2NormOp, CumsumOp, AvgPoolOp, MaxPoolOp,
          ReshapeOp, TransposeOp, ExpandDimsOp, SqueezeOp, ConcatOp, StackOp,
          SplitOp, SliceByIndexOp, SliceBySizeOp, SliceUpdateOp, GatherOp,
          TileOp, PadOp>(op);
  return isUniform ? Rule::Uniform : Rule::None;
}

/// Whether the op can take the shift without losing a constant to zero, as an
/// epsilon easily is.
static bool canShift(Operation *op, int shift) {
  auto survives = [](std::optional<double> value, int by) {
    return !value || *value == 0 ||
           roundTo(DType::Fp16, std::ldexp(*value, -by)) != 0;
  };
  switch (ruleOf(op)) {
  case Rule::None:
    return false;
  case Rule::Uniform:
    return llvm::all_of(op->getOperands(), [&](Value operand) {
      return !holdsFloats(operand) || survives(matchSplat(operand), shift);
    });
  case Rule::Norm: {
    MutableArrayRef<OpOperand> epsilon = getArgument(op, "epsilon");
    return !epsilon.empty() &&
           survives(matchFloat(epsilon[0].get()), 2 * shift);
  }
  default:
    return true;
  }
}

namespace {

class Shifter {
public:
  Shifter(MLIRContext *context, const ValueSet &large, int shift)
      : builder(context), large(large), shift(shift) {}

  LogicalResult apply(Operation *op);

private:
  int shiftOf(Value value) const { return large.contains(value) ? shift : 0; }
  Value multiply(Value value, int exponent, Location loc);
  /// Divides the operand by a further 2^`by`.
  LogicalResult divide(OpOperand &operand, int by);
  /// Prepares the operands, and gives the shift that the results then have.
  FailureOr<int> shiftOperands(Operation *op);

  OpBuilder builder;
  const ValueSet &large;
  int shift;
};

} // namespace

Value Shifter::multiply(Value value, int exponent, Location loc) {
  Builder b(builder, loc);
  while (exponent != 0) {
    int step = std::clamp(exponent, -largestShift, largestShift);
    value = b.binary<MulOp>(
        value, b.scalar(std::ldexp(1, step), elementTypeOf(value)));
    exponent -= step;
  }
  return value;
}

LogicalResult Shifter::divide(OpOperand &operand, int by) {
  Value value = operand.get();
  Location loc = operand.getOwner()->getLoc();
  builder.setInsertionPoint(operand.getOwner());
  if (by == 0 || !isConstant(value) ||
      (rankOf(value) > 1 && !getParam(operand).constant)) {
    operand.set(multiply(value, -by, loc));
    return success();
  }
  FailureOr<Tensor> tensor = evaluateConstant(value);
  if (failed(tensor))
    return failure();
  Tensor scaled(tensor->dtype(), tensor->shape());
  for (int64_t i = 0; i < scaled.size(); ++i)
    scaled.setFloat(i, std::ldexp(tensor->getFloat(i), -by));
  FailureOr<Value> constant = Builder(builder, loc).constant(scaled);
  if (failed(constant))
    return failure();
  operand.set(*constant);
  return success();
}

FailureOr<int> Shifter::shiftOperands(Operation *op) {
  Rule rule = ruleOf(op);
  if (rule == Rule::Uniform) {
    for (OpOperand &operand : op->getOpOperands())
      if (holdsFloats(operand.get()) &&
          failed(divide(operand, shift - shiftOf(operand.get()))))
        return failure();
    return shift;
  }
  int first = shiftOf(op->getOperand(0));
  if (rule == Rule::Norm) {
    if (failed(divide(getArgument(op, "epsilon")[0], 2 * first)))
      return failure();
    return 0;
  }

  int second = shiftOf(op->getOperand(1));
  int total = rule == Rule::Product ? first + second : first - second;
  // A large result must be small from the start. Weights stay as they are.
  if (large.contains(op->getResult(0)) && total < shift) {
    bool takesSecond = rule == Rule::Product && isConstant(op->getOperand(0));
    if (failed(divide(op->getOpOperand(takesSecond), shift - total)))
      return failure();
    total = shift;
  }
  for (OpOperand &bias : getArgument(op, "bias"))
    if (failed(divide(bias, total - shiftOf(bias.get()))))
      return failure();
  return total;
}

LogicalResult Shifter::apply(Operation *op) {
  FailureOr<int> given = shiftOperands(op);
  if (failed(given))
    return failure();

  // A name stays with the value that it stood for.
  SmallVector<std::string> names;
  builder.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    StringRef name = nameOf(result);
    names.push_back(*given == 0 || name.empty() ? name.str()
                                                : (name + "_scaled").str());
    if (*given == shiftOf(result))
      continue;
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    Value wanted = multiply(result, *given - shiftOf(result), op->getLoc());
    if (!large.contains(result))
      wanted.setLoc(namedLoc(op->getLoc(), name));
    for (OpOperand *use : uses)
      use->set(wanted);
  }
  op->setLoc(namedLoc(op->getLoc(), llvm::to_vector_of<StringRef>(names)));
  return success();
}

FailureOr<Changes> rescale(func::FuncOp function, ValueSet &large,
                           const RangeMap &ranges) {
  llvm::EquivalenceClasses<Operation *> connected;
  for (Value value : large) {
    connected.insert(value.getDefiningOp());
    for (Operation *user : value.getUsers())
      connected.unionSets(value.getDefiningOp(), user);
  }
  llvm::MapVector<Operation *, Group> groups;
  function.walk([&](Operation *op) {
    if (!connected.contains(op))
      return;
    Group &group = groups[connected.getLeaderValue(op)];
    group.ops.push_back(op);
    for (Value result : op->getResults())
      if (large.contains(result))
        group.magnitude =
            std::max(group.magnitude, ranges.lookup(result).magnitude());
  });

  Changes changes;
  DenseSet<Operation *> done;
  for (Group &group : llvm::make_second_range(groups)) {
    // Other inputs get at least twice the room that the samples need.
    int shift = std::ilogb(std::max(group.magnitude, 1.0)) - 14;
    if (shift < 1 || shift > largestShift ||
        !llvm::all_of(group.ops,
                      [&](Operation *op) { return canShift(op, shift); }))
      continue;
    // From the end, so that each op still reads the values that were measured.
    Shifter shifter(function.getContext(), large, shift);
    for (Operation *op : group.ops)
      changes.emplace_back("rescaled by a power of two", op);
    for (Operation *op : llvm::reverse(group.ops))
      if (failed(shifter.apply(op)))
        return failure();
    done.insert_range(group.ops);
  }
  large.remove_if(
      [&](Value value) { return done.contains(value.getDefiningOp()); });
  return changes;
}

} // namespace mil
