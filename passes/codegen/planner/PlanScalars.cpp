//===- PlanScalars.cpp - Scalar ops, on the host and in bodies ------------===//
//
// Integer arithmetic on values that the plan knows becomes its steps, and index
// arithmetic that is linear becomes a layout. The rest is left to kernels.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "passes/codegen/planner/Planner.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil::codegen {

// The plan holds an integer sign-extended, but `i1` as 0 or 1.

Size Planner::hostValue(const Expr *scalar) {
  if (scalar->isHostInteger())
    return scalar->layout.offset;
  Lazy value{.expr = scalar};
  View view = force(value);
  int bytes = storageBytes(view.buffer->storage);
  return builder.load(unit.slotOf(*view.buffer), view.layout.offset * bytes,
                      bytes);
}

Size Planner::sizeOf(OpFoldResult size) {
  if (auto value = dyn_cast<Value>(size))
    return hostValue(at(value).expr);
  return *getConstantIntValue(size);
}

Sizes Planner::sizesOf(ArrayRef<OpFoldResult> sizes) {
  return llvm::map_to_vector<5>(
      sizes, [&](OpFoldResult size) { return sizeOf(size); });
}

const Expr *Planner::constantScalar(TypedAttr value) {
  if (auto number = dyn_cast<FloatAttr>(value))
    return pool.make(Expr{.kind = Expr::Constant,
                          .type = registerType(value.getType()),
                          .constant = number});
  APInt bits = cast<IntegerAttr>(value).getValue();
  return pool.integer(
      value.getType(),
      {bits.getBitWidth() == 1 ? bits.getBoolValue() : bits.getSExtValue()});
}

static std::optional<Opcode> opcodeOf(Operation *op) {
  using Result = std::optional<Opcode>;
  return llvm::TypeSwitch<Operation *, Result>(op)
      .Case([](arith::AddIOp) { return Opcode::Add; })
      .Case([](arith::SubIOp) { return Opcode::Sub; })
      .Case([](arith::MulIOp) { return Opcode::Mul; })
      .Case([](arith::DivSIOp) { return Opcode::Div; })
      .Case([](arith::RemSIOp) { return Opcode::Rem; })
      .Case([](arith::FloorDivSIOp) { return Opcode::FloorDiv; })
      .Case([](arith::CeilDivSIOp) { return Opcode::CeilDiv; })
      .Case([](arith::MinSIOp) { return Opcode::Min; })
      .Case([](arith::MaxSIOp) { return Opcode::Max; })
      .Case([](arith::AndIOp) { return Opcode::And; })
      .Case([](arith::OrIOp) { return Opcode::Or; })
      .Case([](arith::XOrIOp) { return Opcode::Xor; })
      .Case([](arith::SelectOp) { return Opcode::Select; })
      .Default([](Operation *) { return Result(); });
}

static Size compare(PlanBuilder &builder, arith::CmpIPredicate predicate,
                    const Size &left, const Size &right) {
  using Predicate = arith::CmpIPredicate;
  switch (predicate) {
  case Predicate::eq:
    return builder.compute(Opcode::Equal, left, right);
  case Predicate::slt:
    return builder.compute(Opcode::Less, left, right);
  case Predicate::sgt:
    return builder.compute(Opcode::Less, right, left);
  // Sign extension keeps the unsigned order.
  case Predicate::ult:
    return builder.compute(Opcode::LessUnsigned, left, right);
  case Predicate::ugt:
    return builder.compute(Opcode::LessUnsigned, right, left);
  default:
    return builder.compute(
        Opcode::Xor,
        compare(builder, arith::invertPredicate(predicate), left, right), 1);
  }
}

std::optional<Size> Planner::applyOnHost(Operation *op,
                                         ArrayRef<const Expr *> operands) {
  Type type = op->getResult(0).getType();
  if (!type.isIntOrIndex() || !llvm::all_of(operands, [](const Expr *operand) {
        return operand->isHostInteger();
      }))
    return std::nullopt;
  Sizes in = llvm::map_to_vector<5>(
      operands, [](const Expr *operand) { return operand->layout.offset; });
  in.resize(3);
  int64_t width = registerType(type).getIntOrFloatBitWidth(),
          inputWidth = operands[0]->type.getIntOrFloatBitWidth();
  auto wrap = [&](const Size &value) {
    return width == 64  ? value
           : width == 1 ? builder.compute(Opcode::And, value, 1)
                        : builder.compute(Opcode::Wrap, value, width);
  };
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return compare(builder, comparison.getPredicate(), in[0], in[1]);
  if (isa<arith::ExtUIOp>(op))
    return inputWidth == 1 ? in[0]
                           : builder.compute(Opcode::And, in[0],
                                             static_cast<int64_t>(
                                                 llvm::maxUIntN(inputWidth)));
  if (isa<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(op))
    return inputWidth == 1      ? builder.compute(Opcode::Sub, 0, in[0])
           : width < inputWidth ? wrap(in[0])
                                : in[0];
  std::optional<Opcode> opcode = opcodeOf(op);
  if (!opcode)
    return std::nullopt;
  if (*opcode == Opcode::Mul && type.isIndex())
    return builder.shorten(in[0] * in[1]);
  Size result = builder.compute(*opcode, in[0], in[1], in[2]);
  return isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SelectOp>(op)
             ? result
             : wrap(result);
}

std::optional<Layout> Planner::applyLinear(Operation *op,
                                           ArrayRef<const Expr *> operands) {
  if (!op->getResult(0).getType().isIndex() ||
      !llvm::all_of(operands, [](const Expr *operand) {
        return operand->kind == Expr::Index;
      }))
    return std::nullopt;
  auto combine = [](const Layout &left, const Layout &right,
                    function_ref<Size(const Size &, const Size &)> both) {
    Layout result{both(left.offset, right.offset)};
    for (size_t dim = 0;
         dim < std::max(left.strides.size(), right.strides.size()); ++dim)
      result.strides.push_back(both(left.stride(dim), right.stride(dim)));
    return result;
  };
  if (isa<arith::AddIOp, arith::SubIOp>(op))
    return combine(operands[0]->layout, operands[1]->layout,
                   [&](const Size &a, const Size &b) {
                     return builder.compute(*opcodeOf(op), a, b);
                   });
  if (isa<arith::MulIOp>(op))
    for (int side : {0, 1})
      if (operands[side]->isHostInteger())
        return combine(operands[1 - side]->layout, {},
                       [&](const Size &a, const Size &) {
                         return a * operands[side]->layout.offset;
                       });
  return std::nullopt;
}

/// Whether every value of `expr` is one that fp16 holds.
static bool isHalf(const Expr &expr) {
  if (expr.kind == Expr::Apply)
    return isa<arith::TruncFOp>(expr.op) &&
           expr.op->getResult(0).getType().isF16();
  return expr.kind == Expr::Load && expr.buffer->storage.isF16();
}

const Expr *Planner::apply(Operation *op, ArrayRef<const Expr *> operands) {
  Type declared = op->getResult(0).getType(), type = registerType(declared);
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return constantScalar(constant.getValue());
  if (isa<arith::ExtFOp, arith::TruncFOp>(op) && operands[0]->type == type &&
      (!declared.isF16() || mayDropRounding(op) || isHalf(*operands[0])))
    return operands[0];
  if (std::optional<Size> result = applyOnHost(op, operands))
    return pool.integer(type, {*result});
  if (std::optional<Layout> result = applyLinear(op, operands))
    return pool.integer(type, *result);
  return pool.make(Expr{.kind = Expr::Apply,
                        .type = type,
                        .op = op,
                        .operands = SmallVector<const Expr *, 3>(operands)});
}

const Expr *Planner::extract(Value tensor, ArrayRef<const Expr *> indices) {
  Lazy &source = readable(tensor);
  if (source.expr->kind == Expr::Constant || source.expr->isHostInteger())
    return source.expr;
  View view = force(source);
  Expr load = *pool.load({view.buffer, {view.layout.offset}});
  for (auto [axis, index] : llvm::enumerate(indices)) {
    Size stride = view.layout.stride(axis);
    if (stride == 0)
      continue;
    if (index->kind != Expr::Index) {
      load.operands.push_back(index);
      load.gatherStrides.push_back(stride);
      continue;
    }
    Layout &layout = load.layout;
    layout.offset = builder.add(layout.offset, index->layout.offset * stride);
    layout.strides.resize(
        std::max(layout.strides.size(), index->layout.strides.size()));
    for (auto [sum, step] : llvm::zip(layout.strides, index->layout.strides))
      sum = builder.add(sum, step * stride);
  }
  return pool.make(std::move(load));
}

const Expr *Planner::translate(Value value, Block &body, Scalars &known) {
  if (const Expr *expr = known.lookup(value))
    return expr;
  if (value.getParentBlock() != &body)
    return at(value).expr;
  Operation *op = value.getDefiningOp();
  auto translateAll = [&](ValueRange range) {
    return llvm::map_to_vector(
        range, [&](Value operand) { return translate(operand, body, known); });
  };
  const Expr *result = nullptr;
  if (auto index = dyn_cast<linalg::IndexOp>(op)) {
    Layout layout{0, Sizes(index.getDim())};
    layout.strides.push_back(1);
    result = pool.integer(value.getType(), layout);
  } else if (auto read = dyn_cast<tensor::ExtractOp>(op)) {
    Value decoded = decodeLookup(read);
    result = decoded
                 ? translate(decoded, body, known)
                 : extract(read.getTensor(), translateAll(read.getIndices()));
  } else if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    result =
        pool.integer(value.getType(),
                     {at(dim.getSource()).extents[*dim.getConstantIndex()]});
  } else {
    result = apply(op, translateAll(op->getOperands()));
  }
  return known[value] = result;
}

void Planner::planScalar(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumRegions() ||
      !op->getResult(0).getType().isIntOrIndexOrFloat())
    return refuse(op, fmt::format("the code generator does not know {}",
                                  op->getName().getStringRef()));
  Scalars known;
  for (Value operand : op->getOperands())
    known[operand] = at(operand).expr;
  const Expr *result = translate(op->getResult(0), *op->getBlock(), known);
  // Integers decide shapes and branches, so the plan reads them at once.
  if (isa<IntegerType>(result->type))
    result = pool.integer(result->type, {hostValue(result)});
  define(op->getResult(0), {.expr = result});
}

void Planner::plan(tensor::FromElementsOp op) {
  Sizes extents(op.getType().getShape().begin(), op.getType().getShape().end());
  if (llvm::all_equal(op.getElements()) && !op.getElements().empty())
    return define(op, {extents, at(op.getElements().front()).expr});
  View view = allocate(registerType(op.getType().getElementType()), extents,
                       rowMajor(extents.size()));
  int bytes = storageBytes(view.buffer->storage);
  for (auto [index, element] : llvm::enumerate(op.getElements())) {
    auto offset = static_cast<int64_t>(index);
    if (Lazy &scalar = at(element); scalar.expr->isHostInteger())
      builder.store(view.buffer->slot, offset * bytes, bytes,
                    scalar.expr->layout.offset);
    else
      write(scalar, {view.buffer, {offset}});
  }
  define(op, {extents, pool.load(view)});
}

} // namespace mil::codegen
