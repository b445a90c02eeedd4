//===- PlanLookup.cpp - Reads from compressed embeddings ------------------===//
//
// An embedding table is often a model's largest weight, and a call reads a few
// of its rows. So the table stays compressed, and the gather decodes.
//
//===----------------------------------------------------------------------===//

#include "dialect/Types.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "passes/codegen/plan/Weights.h"
#include "passes/codegen/planner/Planner.h"

using namespace mlir;

namespace mil::codegen {

Value Planner::decodeLookup(tensor::ExtractOp op) {
  if (!op.getTensor().getDefiningOp() ||
      !op.getTensor().getDefiningOp()->hasTrait<Constexpr>() ||
      !isa<FloatType>(op.getType()))
    return {};
  std::optional<Compressed> weight = readCompressed(unit, op.getTensor());
  if (!weight || bitWidth(weight->codes.dtype()) > 8)
    return {};

  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto number = [&](int64_t value) -> Value {
    return arith::ConstantOp::create(b, b.getIndexAttr(value));
  };
  auto times = [&](Value x, int64_t factor) -> Value {
    return arith::MulIOp::create(b, x, number(factor));
  };
  auto read = [&](const Tensor &table, StringRef part, Value index) -> Value {
    Buffer *buffer = unit.addTable(table, op.getTensor(), part);
    Value tensor =
        tensor::EmptyOp::create(b, ArrayRef(table.size()), buffer->storage);
    define(tensor, {{table.size()}, pool.load({buffer, {0, {1}}})});
    return tensor::ExtractOp::create(b, tensor, index);
  };
  const Shape &shape = weight->codes.shape();
  auto groupOf = [&](const Shape &groups) {
    Value flat = number(0);
    for (auto [index, extent, count] :
         llvm::zip(op.getIndices(), shape, groups))
      if (count > 1)
        flat = arith::AddIOp::create(
            b, times(flat, count),
            count == extent
                ? index
                : arith::DivUIOp::create(b, index, number(extent / count)));
    return flat;
  };

  int64_t bits = bitWidth(weight->codes.dtype()),
          size = weight->codes.byteSize();
  Tensor bytes = Tensor::view(DType::UInt8, {size}, weight->codes.bytes(),
                              std::make_shared<Tensor>(weight->codes));
  auto byteAt = [&](Value index) -> Value {
    return arith::ExtUIOp::create(b, b.getI32Type(),
                                  read(bytes, "codes", index));
  };
  auto word = [&](int64_t value) -> Value {
    return arith::ConstantOp::create(b, b.getI32IntegerAttr(value));
  };
  Value code;
  if (bits == 8) {
    code = byteAt(groupOf(shape));
  } else {
    Value bit = times(groupOf(shape), bits),
          byte = arith::ShRUIOp::create(b, bit, number(3));
    code = byteAt(byte);
    if (8 % bits != 0) {
      Value next = arith::MinSIOp::create(
          b, arith::AddIOp::create(b, byte, number(1)), number(size - 1));
      code = arith::OrIOp::create(
          b, code, arith::ShLIOp::create(b, byteAt(next), word(8)));
    }
    code = arith::ShRUIOp::create(
        b, code,
        arith::IndexCastOp::create(b, b.getI32Type(),
                                   arith::AndIOp::create(b, bit, number(7))));
  }
  code = arith::ShLIOp::create(b, code, word(32 - bits));
  code = isSignedInteger(weight->codes.dtype())
             ? Value(arith::ShRSIOp::create(b, code, word(32 - bits)))
             : arith::ShRUIOp::create(b, code, word(32 - bits));

  Value value;
  if (weight->palette)
    value = read(weight->palette, "palette",
                 arith::AddIOp::create(
                     b, times(groupOf(weight->tableGroups), weight->entries),
                     arith::IndexCastOp::create(b, b.getIndexType(), code)));
  else
    value = arith::SIToFPOp::create(b, b.getF32Type(), code);
  if (weight->zeros)
    value = arith::SubFOp::create(
        b, value, read(weight->zeros, "zeros", groupOf(weight->scaleGroups)));
  if (weight->scales)
    value = arith::MulFOp::create(
        b, value, read(weight->scales, "scales", groupOf(weight->scaleGroups)));
  return op.getType().isF16() ? arith::TruncFOp::create(b, op.getType(), value)
                              : value;
}

} // namespace mil::codegen
