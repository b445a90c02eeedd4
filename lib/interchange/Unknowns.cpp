//===- Unknowns.cpp - Known ops, used in ways that we do not know ---------===//

#include "lib/interchange/Unknowns.h"

#include "dialect/Names.h"
#include "dialect/Program.h"

using namespace mlir;

namespace mil {

/// An unknown op may stand for a weight, but not for what we have to read.
static bool takesUnknownParameter(Operation *op) {
  return llvm::any_of(op->getOpOperands(), [&](OpOperand &operand) {
    if (!operand.get().getDefiningOp<OpaqueOp>())
      return false;
    const ParamSchema &param = getParam(operand);
    return param.constant &&
           (param.kind != ParamKind::Tensor || op->hasTrait<Constexpr>());
  });
}

static bool breaksKnownConstraints(Operation *op) {
  std::string fault;
  {
    ScopedDiagnosticHandler handler(
        op->getContext(), [&](Diagnostic &error) { fault = error.str(); });
    if (succeeded(verifyAgainstSchema(op)))
      return false;
  }
  emitWarning(sourceLoc(op->getLoc()),
              fault + "; its opset may allow that, so it is kept but cannot "
                      "be rewritten or run");
  return true;
}

static void makeOpaque(Operation *op) {
  SmallVector<StringRef> parameters;
  for (OpOperand &operand : op->getOpOperands())
    parameters.push_back(getParam(operand).name);
  OpBuilder builder(op);
  auto opaque =
      OpaqueOp::create(builder, op->getLoc(), op->getResultTypes(), kindOf(op),
                       builder.getStrArrayAttr(parameters), op->getOperands(),
                       /*blocksCount=*/0);
  opaque->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  op->replaceAllUsesWith(opaque);
  op->erase();
}

void hideUnknownUses(func::FuncOp function) {
  Opset opset = opsetOf(function);
  function.walk([&](MILOp op) {
    // An opaque op would be written with arguments in place of these.
    bool hasAttributes =
        op->hasTrait<Constexpr>() &&
        std::min(opset, op.getSchema().opsets.back()) < Opset::ios18;
    if (op->getNumRegions() == 0 && !hasAttributes &&
        (takesUnknownParameter(op) ||
         (opset == Opset::Future && breaksKnownConstraints(op))))
      makeOpaque(op);
  });
}

} // namespace mil
