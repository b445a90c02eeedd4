//===- CastFp16.cpp - Moves fp32 arithmetic to fp16 -----------------------===//

#include "passes/transforms/ane/CastFp16.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/NamePatterns.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "lib/reference/Interpreter.h"
#include "lib/weights/WeightStore.h"
#include "passes/numerics/Narrowing.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/ane/Repairs.h"
#include "passes/transforms/products/WeightChange.h"
#include "passes/transforms/stabilize/SelfCheck.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_CASTFP16PASS
#define GEN_PASS_DEF_CASTFP16PASS
#include "passes/transforms/ane/CastFp16.h.inc"

namespace {

class Narrower {
public:
  explicit Narrower(MLIRContext *context)
      : rewriter(context), fp16(rewriter.getF16Type()) {}

  LogicalResult narrow(Operation *op);

private:
  FailureOr<Value> halve(Value value);
  FailureOr<Value> halveConstant(Builder &builder, Value value);

  IRRewriter rewriter;
  Type fp16;
  DenseMap<Value, Value> halves;
};

} // namespace

static void nameAfter(Value half, Value value) {
  if (!nameOf(value).empty())
    half.setLoc(namedLoc(half.getLoc(), {(nameOf(value) + "_fp16").str()}));
  if (isFolded(value))
    markFolded(half);
}

FailureOr<Value> Narrower::halveConstant(Builder &builder, Value value) {
  Operation *op = value.getDefiningOp();
  if (auto constant = dyn_cast<ConstOp>(op)) {
    FailureOr<Tensor> tensor = readTensor(constant);
    if (failed(tensor))
      return failure();
    Tensor half = tensor->cast(DType::Fp16);
    // Such a number is there to keep something from being zero.
    if (half.size() == 1 && half.getFloat(0) == 0 && tensor->getFloat(0) != 0)
      half.setFloat(0, std::copysign(smallestFp16, tensor->getFloat(0)));
    weightsOf(op->getContext()).release(*tensor);
    FailureOr<Value> stored = builder.constant(half);
    if (succeeded(stored))
      stored->getDefiningOp()->setAttr(reference::unroundedAttrName,
                                       constant.getVal());
    return stored;
  }
  SmallVector<Argument> changes;
  for (OpOperand &part : op->getOpOperands()) {
    if (!narrowsWithOp(part))
      continue;
    FailureOr<Value> half = halve(part.get());
    if (failed(half))
      return failure();
    changes.emplace_back(getParam(part).name, *half);
    // A sparse weight takes its mask from the op that gives its values.
    if (half->getDefiningOp()->getNumResults() == 2)
      changes.emplace_back("mask", half->getDefiningOp()->getResult(0));
  }
  return builder.recreate(op, changes)
      ->getResult(cast<OpResult>(value).getResultNumber());
}

FailureOr<Value> Narrower::halve(Value value) {
  if (Value known = halves.lookup(value))
    return known;
  Operation *op = value.getDefiningOp();
  bool isCast = isa_and_present<CastOp, ConstexprCastOp>(op) &&
                shapeOf(op->getOperand(0)) == shapeOf(value);
  Value source = isCast ? op->getOperand(0) : value;
  if (elementTypeOf(source) == fp16)
    return source;
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPointAfterValue(value);
  Builder builder(rewriter, value.getLoc());
  if (!requireWeights(value)) {
    Value half = builder.cast(source, fp16);
    nameAfter(half, value);
    return halves[value] = half;
  }
  FailureOr<Value> half = halveConstant(builder, value);
  if (failed(half))
    return failure();
  // A literal may have become a blob, which needs a `const` of its own.
  if (!isLiteral(value))
    half->getDefiningOp()->setLoc(op->getLoc());
  return halves[value] = *half;
}

LogicalResult Narrower::narrow(Operation *op) {
  // Without a value it gives fp32, whatever its operand is.
  if (auto fill = dyn_cast<FillLikeOp>(op); fill && !fill.getValue()) {
    rewriter.setInsertionPoint(op);
    fill.getValueMutable().assign(
        Builder(rewriter, op->getLoc()).scalar(0, fp16));
  }
  for (OpOperand &operand : op->getOpOperands()) {
    if (!narrowsWithOp(operand))
      continue;
    FailureOr<Value> half = halve(operand.get());
    if (failed(half))
      return failure();
    operand.set(*half);
  }
  rewriter.setInsertionPointAfter(op);
  Builder builder(rewriter, op->getLoc());
  for (Value result : op->getResults()) {
    Type type = elementTypeOf(result);
    if (!type.isF32())
      continue;
    result.setType(tensorTypeOf(result).clone(fp16));
    Value wide = builder.cast(result, type);
    result.replaceAllUsesExcept(wide, wide.getDefiningOp());
    for (Operation *user : llvm::to_vector(wide.getUsers()))
      if (isa<CastOp, ShapeOp>(user)) {
        user->setOperand(0, result);
        if (user->getResult(0).getType() == result.getType())
          rewriter.replaceAllOpUsesWith(user, result);
      }
  }
  return success();
}

namespace {
struct CastFp16Pass : impl::CastFp16PassBase<CastFp16Pass> {
  using Base::Base;

  /// Gives whether any op moved.
  FailureOr<bool> narrow(const Samples &samples) {
    ModuleOp program = getOperation();
    NamePatterns kept(keep);
    std::vector<Operation *> ops;
    program.walk([&](Operation *op) {
      if (computesInFp32(op) && !kept.matches(kindOf(op)) &&
          llvm::none_of(op->getResults(), [&](Value result) {
            return kept.matches(nameOf(result));
          }))
        ops.push_back(op);
    });
    if (ops.empty())
      return false;
    FailureOr<RangeMap> ranges = measureRanges(samples);
    if (failed(ranges))
      return failure();

    Narrowing narrowing(program, *ranges);
    llvm::MapVector<StringRef, std::vector<Operation *>> obstacles;
    llvm::erase_if(ops, [&](Operation *op) {
      StringRef obstacle = narrowing.findObstacle(op);
      if (!obstacle.empty())
        obstacles[obstacle].push_back(op);
      return !obstacle.empty();
    });
    for (const auto &[obstacle, left] : obstacles)
      emitRemark(sourceLoc(left[0]->getLoc()),
                 fmt::format("{} stays in fp32: {}{}",
                             describeWithWeight(left[0]), obstacle,
                             left.size() == 1
                                 ? ""
                                 : fmt::format(" (and {} more like it)",
                                               left.size() - 1)));

    Narrower narrower(&getContext());
    for (OpOperand *mask : narrowing.masksToRaise()) {
      if (failed(raiseMask(*mask)))
        return failure();
    }
    for (Operation *op : ops)
      if (failed(narrower.narrow(op)))
        return failure();
    removeDeadOps(program);
    return !ops.empty();
  }

  LogicalResult run(SelfCheck &check) {
    FailureOr<bool> moved = narrow(check.samples());
    // Even as a step it repairs at once, while constants can still be restored.
    bool isRight =
        succeeded(moved) && (outer ? !*moved || succeeded(check.repair())
                                   : succeeded(check.finish()));
    getOperation().walk(
        [](ConstOp op) { op->removeAttr(reference::unroundedAttrName); });
    return success(isRight);
  }

  LogicalResult run() {
    if (outer)
      return run(*outer);
    auto check =
        SelfCheck::start(getArgument(), getOperation(), *inputs, tolerance);
    return failed(check) ? failure() : run(**check);
  }

  void runOnOperation() override {
    if (failed(run()))
      signalPassFailure();
  }

  SelfCheck *outer = nullptr;
};
} // namespace

std::unique_ptr<Pass> createCastFp16Step(SelfCheck &check,
                                         ArrayRef<std::string> keep) {
  auto pass = std::make_unique<CastFp16Pass>(
      CastFp16PassOptions{.keep = llvm::to_vector(keep)});
  pass->outer = &check;
  return pass;
}

} // namespace mil
