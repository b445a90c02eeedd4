//===- Formula.cpp - Expressions as vector code ---------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "passes/codegen/kernels/Call.h"
#include "passes/codegen/kernels/Functions.h"
#include "passes/codegen/kernels/Kernels.h"

using namespace mlir;

namespace mil::codegen {

bool mayDropRounding(Operation *op) {
  auto narrow = dyn_cast<arith::TruncFOp>(op);
  return narrow && narrow.getFastmath() &&
         bitEnumContainsAll(*narrow.getFastmath(),
                            arith::FastMathFlags::contract);
}

Val emitScalarOp(Emitter &e, Operation *op, ArrayRef<Val> operands) {
  Type declared = op->getResult(0).getType(), type = registerType(declared);
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (auto number = dyn_cast<FloatAttr>(constant.getValue()))
      return e.constant(type, number.getValueAsDouble());
    return e.integer(
        cast<IntegerAttr>(constant.getValue()).getValue().getSExtValue(), type);
  }
  if (isa<arith::ExtFOp, arith::IndexCastOp>(op) || mayDropRounding(op))
    return convert(operands[0], type);
  if (isa<arith::TruncFOp>(op))
    return convert(convert(operands[0], declared), type);
  if (Val result = emitFunction(op, operands))
    return result;

  int lanes = 0;
  for (Val operand : operands)
    lanes = std::max(lanes, operand.lanes());
  OperationState state(e.getLoc(), op->getName());
  for (Val operand : operands)
    state.addOperands(broadcast(operand, lanes).get());
  state.addTypes(lanes ? VectorType::get(lanes, type) : type);
  state.addAttributes(op->getAttrs());
  Val result(e, e.OpBuilder::create(state)->getResult(0));
  // The code of other fp16 ops runs in fp32, so it must round.
  return declared.isF16() && !isa<arith::SelectOp>(op)
             ? convert(convert(result, declared), type)
             : result;
}

static Val laneStride(Emitter &e, const Access &access,
                      const Position &position) {
  return position.lanes.count ? e[access.strides[position.vectorLoop]]
                              : e.integer(0);
}

static Val emitIndex(Emitter &e, const Expr &node, const Access &access,
                     const Position &position) {
  Val index = convert(
      e[access.offset] + e.dot(position.indices, access.strides), node.type);
  Val stride = laneStride(e, access, position);
  if (stride.known() == 0)
    return index;
  return index + e.laneIndices(position.lanes.count, node.type) *
                     convert(stride, node.type);
}

static Val emitLoad(Emitter &e, const Access &access, const Position &position,
                    ArrayRef<Val> gathered) {
  Val offset = e.dot(position.indices, access.strides) +
               e.dot(gathered, access.gatherStrides);
  Val stride = laneStride(e, access, position);
  if (!offset.lanes())
    return (e[access.address] + offset).load(position.lanes, stride);
  return e[access.address].gather(
      offset + e.laneIndices(offset.lanes(), e.getI64Type()) * stride,
      position.lanes.mask);
}

Val Formula::evaluate(Emitter &e, const Expr *root, const Position &position,
                      Val reduced) const {
  DenseMap<const Expr *, Val> values;
  for (const Expr *node : nodesOf(root)) {
    Vals operands =
        llvm::map_to_vector<8>(node->operands, [&](const Expr *operand) {
          return values.at(operand);
        });
    Val &value = values[node];
    switch (node->kind) {
    case Expr::Constant:
      value = leaves.contains(node)
                  ? convert(bitcast(e[leaves.at(node).offset], e.getF64Type()),
                            node->type)
                  : e.constant(node->type, node->constant.getValueAsDouble());
      break;
    case Expr::Index:
      value = emitIndex(e, *node, leaves.at(node), position);
      break;
    case Expr::Load:
      value = emitLoad(e, leaves.at(node), position, operands);
      break;
    case Expr::Reduced:
      value = reduced;
      break;
    case Expr::Apply:
      // A bound that is passed is neither NaN nor 0, so one comparison will do.
      if (isa<arith::MaximumFOp, arith::MinimumFOp>(node->op) &&
          node->operands[1]->kind == Expr::Constant &&
          leaves.contains(node->operands[1]))
        value = isa<arith::MaximumFOp>(node->op)
                    ? max(operands[1], operands[0])
                    : min(operands[1], operands[0]);
      else
        value = emitScalarOp(e, node->op, operands);
      break;
    }
  }
  return values.at(root);
}

void store(Emitter &e, const Access &destination, const Position &position,
           Val value) {
  (e[destination.address] + e.dot(position.indices, destination.strides))
      .store(value, position.lanes, laneStride(e, destination, position));
}

} // namespace mil::codegen
