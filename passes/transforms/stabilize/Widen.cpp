//===- Widen.cpp - Keeps chosen values in fp32 ----------------------------===//

#include "passes/transforms/stabilize/Widen.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/reference/Evaluator.h"
#include "lib/reference/Interpreter.h"
#include "passes/numerics/Narrowing.h"
#include "passes/transforms/Rewriting.h"

using namespace mlir;

namespace mil {

static bool isHalf(Type type) {
  return isa<RankedTensorType>(type) && toDType(type) == DType::Fp16;
}

/// The fp32 value that a constant was narrowed from, if it is still known.
static TypedAttr unroundedOf(Value value) {
  auto constant = value.getDefiningOp<ConstOp>();
  return constant
             ? constant->getAttrOfType<TypedAttr>(reference::unroundedAttrName)
             : nullptr;
}

static bool canWiden(Operation *op) {
  auto isTensor = llvm::IsaPred<RankedTensorType>;
  return isa<MILOp>(op) && !op->hasTrait<Constexpr>() &&
         op->getNumRegions() == 0 && isPure(op) &&
         llvm::all_of(op->getOperandTypes(), isTensor) &&
         llvm::all_of(op->getResultTypes(), isTensor) &&
         llvm::any_of(op->getOperandTypes(), isHalf);
}

namespace {

class Widener {
public:
  explicit Widener(MLIRContext *context) : rewriter(context) {}

  /// Gives whether `op` changed.
  FailureOr<bool> widen(Operation *op);
  /// Hands each name back to the fp32 op, where nothing reads its fp16 copy.
  void passNames();

private:
  FailureOr<Value> widen(OpOperand &operand);

  IRRewriter rewriter;
  DenseMap<Value, Value> casts;
  /// Each new op, the location of the old one, and the new one's fp16 copies.
  SmallVector<std::tuple<Operation *, Location, SmallVector<Value>>> widened;
};

} // namespace

FailureOr<Value> Widener::widen(OpOperand &operand) {
  Value value = operand.get();
  Operation *op = operand.getOwner();
  if (!isHalf(value.getType()))
    return value;
  if (isConstant(value)) {
    // From ios17 the weights of these may be narrower than their input.
    if (isa<LinearOp, ConvOp, ConvTransposeOp>(op) &&
        operand.getOperandNumber() > 0 && opsetOf(op) >= Opset::ios17 &&
        !unroundedOf(op->getOperand(1)))
      return value;
    if (TypedAttr exact = unroundedOf(value))
      return ConstOp::create(rewriter, value.getLoc(), exact).getResult();
    if (getParam(operand).constant || rankOf(value) <= 1 ||
        isa<ConvTransposeOp>(op)) {
      FailureOr<Tensor> tensor = evaluateConstant(value);
      if (failed(tensor))
        return failure();
      return Builder(rewriter, op->getLoc())
          .constant(tensor->cast(DType::Fp32));
    }
  }
  Value &wide = casts[value];
  if (!wide) {
    OpBuilder::InsertionGuard guard(rewriter);
    rewriter.setInsertionPointAfterValue(value);
    auto cast = value.getDefiningOp<CastOp>();
    wide = Builder(rewriter, op->getLoc())
               .cast(cast ? cast.getX() : value, rewriter.getF32Type());
  }
  return wide;
}

FailureOr<bool> Widener::widen(Operation *op) {
  rewriter.setInsertionPoint(op);
  Builder b(rewriter, op->getLoc());
  if (auto cast = dyn_cast<CastOp>(op)) {
    auto inner = cast.getX().getDefiningOp<CastOp>();
    if (!inner || isHalf(inner.getX().getType()))
      return false;
    substitute(rewriter, op, b.cast(inner.getX(), elementTypeOf(cast)));
    return true;
  }

  SmallVector<Value> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    FailureOr<Value> wide = widen(operand);
    if (failed(wide))
      return failure();
    operands.push_back(*wide);
  }
  Operation *wide = rewriter.clone(*op);
  wide->setOperands(operands);
  wide->setLoc(b.getLoc());
  SmallVector<Value> results;
  for (Value result : wide->getResults()) {
    Type declared = elementTypeOf(result);
    if (declared.isF16())
      result.setType(tensorTypeOf(result).clone(rewriter.getF32Type()));
    results.push_back(b.cast(result, declared));
  }
  widened.emplace_back(wide, op->getLoc(), results);
  replace(rewriter, op, results);
  return true;
}

void Widener::passNames() {
  for (auto &[op, loc, copies] : widened) {
    StringRef name = nameOf(copies.front());
    if (llvm::all_of(copies, std::mem_fn(&Value::use_empty)))
      op->setLoc(loc);
    else if (!name.empty() && nameOf(op->getResult(0)).empty())
      op->setLoc(namedLoc(loc, {(name + "_fp32").str()}));
    markKeptInFp32(op);
  }
}

FailureOr<Changes> keepInFp32(func::FuncOp function, const ValueSet &values) {
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    auto isChosen = [&](Value value) { return values.contains(value); };
    if ((llvm::any_of(op->getOperands(), isChosen) ||
         llvm::any_of(op->getResults(), isChosen)) &&
        canWiden(op))
      ops.push_back(op);
  });

  Changes changes;
  Widener widener(function.getContext());
  for (Operation *op : ops) {
    Change change(keptInFp32, op);
    FailureOr<bool> changed = widener.widen(op);
    if (failed(changed))
      return failure();
    if (*changed)
      changes.push_back(change);
  }
  widener.passNames();
  if (!changes.empty())
    removeDeadOps(function);
  updateResultTypes(function);
  return changes;
}

FailureOr<bool> widenAll(func::FuncOp function) {
  ValueSet values;
  bool isWhole = true;
  function.walk([&](Operation *op) {
    // What a loop or a list carries keeps its type. A random op without a seed
    // takes one from its name, which would change.
    isWhole &= (op->getNumRegions() == 0 || op == function) &&
               !kindOf(op).starts_with("random_") &&
               llvm::none_of(op->getResultTypes(), llvm::IsaPred<ListType>);
    for (Value operand : op->getOperands())
      if (isHalf(operand.getType()))
        values.insert(operand);
  });
  if (!isWhole)
    return false;
  if (failed(keepInFp32(function, values)))
    return failure();
  for (OpOperand &output : function.front().getTerminator()->getOpOperands())
    if (auto cast = output.get().getDefiningOp<CastOp>();
        cast && isHalf(cast.getType()) && elementTypeOf(cast.getX()).isF32())
      output.set(cast.getX());
  updateResultTypes(function);
  return true;
}

} // namespace mil
