//===- Forms.cpp - The IR that the planner understands --------------------===//

#include "passes/codegen/planner/Forms.h"

#include "dialect/Names.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil::codegen {

bool isLinear(AffineMap map) {
  auto isTerm = [](AffineExpr part) {
    if (part.getKind() == AffineExprKind::Mul)
      return isa<AffineConstantExpr>(cast<AffineBinaryOpExpr>(part).getRHS());
    return part.getKind() == AffineExprKind::Add ||
           isa<AffineDimExpr, AffineConstantExpr>(part);
  };
  bool holds = true;
  for (AffineExpr subscript : map.getResults())
    subscript.walk([&](AffineExpr part) { holds &= isTerm(part); });
  return holds;
}

/// An `arith` or `math` op on scalars, or a read of an element or an extent.
static bool isScalarOp(Operation *op) {
  if (isa<tensor::DimOp, tensor::ExtractOp>(op))
    return true;
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op->getDialect()) &&
         op->getNumResults() == 1 &&
         op->getResult(0).getType().isIntOrIndexOrFloat();
}

bool isScalarLoop(scf::ForOp loop) {
  WalkResult result = loop->walk([](Operation *op) {
    bool belongs =
        isScalarOp(op) || isa<tensor::InsertOp, scf::ForOp, scf::IfOp,
                              scf::WhileOp, scf::ConditionOp, scf::YieldOp>(op);
    return belongs ? WalkResult::advance() : WalkResult::interrupt();
  });
  return !result.wasInterrupted();
}

static LogicalResult refuse(Operation *op, StringRef expected) {
  return emitError(sourceLoc(op->getLoc()),
                   fmt::format("the planner cannot take this {}; expected {}",
                               op->getName().getStringRef(), expected));
}

static LogicalResult verifyBody(Block &body) {
  for (Operation &op : body.without_terminator())
    if (!isScalarOp(&op) && !isa<linalg::IndexOp>(op))
      return refuse(&op, "a body of scalar ops, with no regions");
  return success();
}

static LogicalResult verifyStructured(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics())
    return refuse(op, "tensors");
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (!llvm::all_of(maps, isLinear))
    return refuse(op, "indexing maps that are linear in the loops");
  for (AffineMap map : ArrayRef(maps).drop_front(op.getNumDpsInputs()))
    if (!map.isProjectedPermutation())
      return refuse(op, "a projected permutation for each result");
  return verifyBody(*op.getBlock());
}

/// The kernel inserts in place, so the tensor before must never be read again.
static LogicalResult verifyInsert(tensor::InsertOp insert) {
  Value replaced = insert.getDest();
  for (Operation *holder = insert;; holder = holder->getParentOp()) {
    Block *block = holder->getBlock();
    for (Operation *user : replaced.getUsers())
      if (Operation *reader = block->findAncestorOpInBlock(*user);
          reader && holder->isBeforeInBlock(reader) &&
          !isa<tensor::DimOp>(user))
        return refuse(insert, "no later use of the tensor that it replaces");
    if (block == replaced.getParentBlock())
      return success();
    if (!isa<scf::IfOp>(block->getParentOp()))
      return refuse(insert, "a tensor that its loop carries");
  }
}

static LogicalResult verifyHostOps(Operation *holder);

static LogicalResult verifyHostOp(Operation *op) {
  if (isScalarOp(op) || op->hasTrait<Constexpr>())
    return success();
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<ConstOp, FusedAttentionOp, UnrealizedConversionCastOp,
            arith::ConstantOp, cf::AssertOp, tensor::CastOp,
            tensor::CollapseShapeOp, tensor::ConcatOp, tensor::EmptyOp,
            tensor::ExpandShapeOp, tensor::ExtractSliceOp,
            tensor::FromElementsOp, tensor::InsertSliceOp>(
          [](Operation *) { return success(); })
      .Case([](linalg::LinalgOp structured) {
        return verifyStructured(structured);
      })
      .Case([](tensor::PadOp pad) {
        return pad.getConstantPaddingValue()
                   ? success()
                   : refuse(pad, "one value for all of the padding");
      })
      .Case<scf::IfOp, scf::WhileOp>(verifyHostOps)
      .Case([](scf::ForOp loop) {
        if (!isScalarLoop(loop))
          return verifyHostOps(loop);
        return failure(loop->walk([](tensor::InsertOp insert) {
                             return WalkResult(verifyInsert(insert));
                           })
                           .wasInterrupted());
      })
      .Case([](tensor::InsertOp insert) {
        return refuse(insert, "it in a loop that holds only scalar ops");
      })
      .Default([](Operation *other) {
        return refuse(
            other,
            "a structured op, a view, an update, a scalar op or control flow");
      });
}

static LogicalResult verifyHostOps(Operation *holder) {
  for (Region &region : holder->getRegions())
    for (Block &block : region)
      for (Operation &op : block.without_terminator())
        if (failed(verifyHostOp(&op)))
          return failure();
  return success();
}

LogicalResult verifyForms(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return refuse(function, "a body of one block");
  WalkResult extents = function.walk([](tensor::DimOp dim) {
    std::optional<int64_t> axis = dim.getConstantIndex();
    auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
    bool isKnown = type && axis && *axis >= 0 && *axis < type.getRank();
    return WalkResult(isKnown ? success()
                              : refuse(dim, "a constant axis of its tensor"));
  });
  return extents.wasInterrupted() ? failure() : verifyHostOps(function);
}

} // namespace mil::codegen
