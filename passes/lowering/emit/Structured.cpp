//===- Structured.cpp - Checks, element-wise ops and reductions -----------===//

#include "dialect/Names.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "passes/lowering/emit/Emitter.h"

#include <cmath>

using namespace mlir;

namespace mil::lowering {

void Emitter::fail(const std::string &message) {
  if (!std::exchange(failed, true))
    emitOpError(source, message);
}

void Emitter::check(Scalar condition, const std::string &message) {
  if (condition.known())
    return fail(message);
  cf::AssertOp::create(*this, condition.getValue(),
                       fmt::format("{}: {}", describe(source), message));
}

void Emitter::requireAll(const Array &x, function_ref<Scalar(Scalar)> predicate,
                         StringRef message) {
  Scalar holds = true;
  for (Scalar element : x.elements)
    holds = holds & predicate(element);
  if (x.elements.empty())
    holds = load(reduce(Combiner::All, {}, getI1Type(), {{x, loops(x.rank())}},
                        [&](ArrayRef<Scalar> in) { return predicate(in[0]); }),
                 {});
  require(holds, "{}", message);
}

Scalar Emitter::agree(Scalar lhs, Scalar rhs, StringRef what) {
  if (lhs.known() && rhs.known())
    require(lhs == rhs, "{} are {} and {}; expected them to be equal", what,
            *lhs.known(), *rhs.known());
  else if (rhs.known() || lhs.known())
    require(lhs == rhs, "{} differ; expected both to be {}", what,
            lhs.known().value_or(rhs.known().value_or(0)));
  else
    require(lhs == rhs, "{} differ; expected them to be equal", what);
  return rhs.known() ? rhs : lhs;
}

Scalars Emitter::checkShape(Scalars shape) {
  // Far beyond any memory, and small enough that sizes in bytes cannot wrap.
  constexpr int64_t maxElements = int64_t(1) << 48;
  Scalar room = maxElements;
  bool mayOverflow =
      llvm::count_if(shape, [](Scalar extent) { return !extent.is(1); }) > 1;
  for (Scalar &extent : shape) {
    require(extent >= 0, "the shape has a negative extent");
    extent = extent.known() ? max(extent, 0) : extent.assumeNonNegative();
    if (mayOverflow)
      room = room / max(extent, 1);
  }
  require(room > 0, "the shape has too many elements for any --max-allocation");
  return shape;
}

Array Emitter::fill(ArrayRef<Scalar> shape, Type type, Scalar value) {
  Array result = empty(shape, type);
  result.value = linalg::FillOp::create(
                     *this, narrow(value, type, roundResults), result.value)
                     .getResult(0);
  result.rounded = !value.getValue();
  return result;
}

Subscripts Emitter::loops(int64_t count, int64_t first) {
  Subscripts subscripts;
  for (int64_t position : llvm::seq(count))
    subscripts.push_back(loop(first + position));
  return subscripts;
}

Scalar Emitter::index(int64_t position) {
  return wrap(linalg::IndexOp::create(*this, position)).assumeNonNegative();
}

Scalars Emitter::indices(int64_t count) {
  Scalars position;
  for (int64_t axis : llvm::seq(count))
    position.push_back(index(axis));
  return position;
}

/// The one value of a constant's elements, which a body holds as a scalar.
static std::optional<Scalar> splatOf(const Array &x) {
  auto constant = x.value.getDefiningOp<arith::ConstantOp>();
  auto splat =
      constant ? dyn_cast<SplatElementsAttr>(constant.getValue()) : nullptr;
  if (!splat)
    return std::nullopt;
  if (isa<FloatType>(x.type))
    return splat.getSplatValue<APFloat>().convertToDouble();
  APInt bits = splat.getSplatValue<APInt>();
  return x.type.isUnsignedInteger() ? Scalar(bits.getZExtValue())
                                    : Scalar(bits.getSExtValue());
}

static bool isEmpty(const Array &x) {
  return llvm::any_of(x.shape, [](Scalar extent) { return extent.is(0); });
}

Array Emitter::generic(const Array &init, ArrayRef<Access> inputs,
                       function_ref<Value(ArrayRef<Scalar>, Value)> body) {
  if (isEmpty(init) || llvm::any_of(inputs, [](const Access &input) {
        return isEmpty(input.array);
      }))
    return init;

  auto loopCount = static_cast<unsigned>(init.rank());
  for (const Access &input : inputs)
    for (AffineExpr subscript : input.subscripts)
      if (auto position = dyn_cast<AffineDimExpr>(subscript))
        loopCount = std::max(loopCount, position.getPosition() + 1);
  SmallVector<utils::IteratorType> iterators(init.rank(),
                                             utils::IteratorType::parallel);
  iterators.resize(loopCount, utils::IteratorType::reduction);

  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
  SmallVector<std::optional<Scalar>, 4> splats;
  for (const Access &input : inputs) {
    // A reduction needs its inputs for the extents of its loops.
    splats.push_back(loopCount == init.rank() ? splatOf(input.array)
                                              : std::nullopt);
    if (splats.back())
      continue;
    operands.push_back(input.array.value);
    maps.push_back(AffineMap::get(loopCount, 0, input.subscripts, context));
  }
  maps.push_back(AffineMap::get(loopCount, 0, loops(init.rank()), context));

  auto op = linalg::GenericOp::create(*this, init.value.getType(), operands,
                                      init.value, maps, iterators);
  InsertionGuard guard(*this);
  Block *block = createBlock(&op.getRegion());
  Scalars elements;
  for (auto [input, splat] : llvm::zip(inputs, splats)) {
    Type type = input.array.type;
    elements.push_back(
        splat ? convert(*splat, computeType(type))
              : widen(block->addArgument(storageType(type), getLoc()), type));
  }
  Value current = block->addArgument(storageType(init.type), getLoc());
  linalg::YieldOp::create(*this, body(elements, current));
  return {op.getResult(0), init.type, init.shape};
}

Array Emitter::generate(ArrayRef<Scalar> shape, Type type,
                        ArrayRef<Access> inputs, Body body) {
  return generic(empty(shape, type), inputs, [&](ArrayRef<Scalar> in, Value) {
    return narrow(body(in), type, roundResults);
  });
}

Scalars Emitter::broadcastShapes(ArrayRef<Scalar> lhs, ArrayRef<Scalar> rhs) {
  if (lhs.size() < rhs.size())
    std::swap(lhs, rhs);
  Scalars shape(lhs);
  for (auto [extent, other] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(rhs))) {
    if (other.is(1) || other.is(extent))
      continue;
    if (extent.is(1) || (other.known() && !extent.known()))
      extent = other;
    else if (!extent.known())
      extent = select(extent == 1, other, extent).assumeNonNegative();
  }
  return shape;
}

Access Emitter::broadcast(const Array &x, ArrayRef<Scalar> shape,
                          int64_t keep) {
  int64_t rank = x.rank() - keep;
  int64_t first = static_cast<int64_t>(shape.size()) - rank;
  Access access{x, loops(rank, first)};
  Spans spans;
  for (int64_t axis : llvm::seq(rank)) {
    Scalar extent = x.shape[axis], target = shape[first + axis];
    if (extent.is(target))
      continue;
    if (extent.is(1)) {
      access.subscripts[axis] = getAffineConstantExpr(0);
      continue;
    }
    Scalar repeats = extent == 1;
    require(repeats | (extent == target),
            "axis {} of an operand of shape {} does not broadcast; expected 1 "
            "or the extent of the other operands",
            axis, spellShape(staticShape(x.shape)));
    // A stride of 0 repeats an extent that turns out to be 1.
    if (spans.empty())
      spans = whole(x);
    spans[axis] = {0, target, select(repeats, 0, 1)};
  }
  if (!spans.empty())
    access.array = extractSlice(x, spans);
  return access;
}

bool Emitter::fitsHost(Type type) {
  return isa<IntegerType>(type) && !computeType(type).isInteger(64);
}

/// Wraps an integer that was computed as an index into the range of `type`.
static Scalar wrapInto(Emitter &emitter, Type type, Scalar x,
                       ArrayRef<Scalar> operands) {
  unsigned width = type.getIntOrFloatBitWidth();
  if (std::optional<int64_t> literal = x.known())
    return type.isUnsignedInteger()
               ? Scalar(*literal & llvm::maxUIntN(width))
               : Scalar(llvm::SignExtend64(*literal, width));
  if (width == 32 &&
      llvm::any_of(operands, [&](Scalar operand) { return operand.is(x); }))
    return emitter.toIndex(x);
  return emitter.toIndex(emitter.widen(emitter.narrow(x, type, true), type));
}

Array Emitter::map(Type type, ArrayRef<Array> inputs, Body body) {
  Scalars shape;
  bool onHost = fitsHost(type);
  for (const Array &input : inputs) {
    shape = broadcastShapes(shape, input.shape);
    onHost &= !input.elements.empty() && input.rank() <= 1;
  }
  SmallVector<Access, 3> accesses;
  for (const Array &input : inputs)
    accesses.push_back(broadcast(input, shape));
  if (!onHost || failed)
    return generate(shape, type, accesses, body);

  Scalars elements;
  for (int64_t position : llvm::seq(*product(shape).known())) {
    Scalars in;
    for (const Array &input : inputs)
      in.push_back(input.elements[position % input.elements.size()]);
    Scalar element = body(in);
    if (!type.isInteger(1))
      element = wrapInto(*this, type, element, in);
    else if (typeOf(element) != type)
      element = element != 0;
    elements.push_back(element);
  }
  return fromElements(shape, type, elements);
}

Array Emitter::convert(const Array &x, Type type) {
  if (x.type == type)
    return x;
  return map(type, x, [](ArrayRef<Scalar> in) { return in[0]; });
}

Array Emitter::round(const Array &x, Type type) {
  if (x.type == type &&
      (x.rounded || roundResults || computeType(type) == type))
    return x;
  Array result =
      map(type, x, [&](ArrayRef<Scalar> in) { return roundTo(in[0], type); });
  result.rounded = true;
  return result;
}

static Scalar identityOf(Combiner combiner, Type type) {
  if (combiner != Combiner::Min && combiner != Combiner::Max)
    return combiner == Combiner::Sum ? 0 : 1;
  bool isMin = combiner == Combiner::Min;
  if (isa<FloatType>(type))
    return isMin ? HUGE_VAL : -HUGE_VAL;
  unsigned width = type.getIntOrFloatBitWidth();
  return isMin ? llvm::maxIntN(width) : llvm::minIntN(width);
}

static Scalar combine(Combiner combiner, Scalar accumulator, Scalar term) {
  switch (combiner) {
  case Combiner::Sum:
    return accumulator + term;
  case Combiner::Product:
    return accumulator * term;
  case Combiner::Min:
    return min(accumulator, term);
  case Combiner::Max:
    return max(accumulator, term);
  case Combiner::All:
    return accumulator & term;
  }
  llvm_unreachable("every combiner is handled");
}

Array Emitter::reduce(Combiner combiner, ArrayRef<Scalar> shape, Type type,
                      ArrayRef<Access> inputs, Body term) {
  type = computeType(type);
  Array init = fill(shape, type, identityOf(combiner, type));
  return generic(init, inputs, [&](ArrayRef<Scalar> in, Value accumulator) {
    return combine(combiner, wrap(accumulator),
                   convert(term ? term(in) : in[0], type))
        .getValue();
  });
}

Array Emitter::reduceAxes(Combiner combiner, ArrayRef<Array> inputs,
                          ArrayRef<int64_t> axes, bool keepDims, Body term) {
  const Array &x = inputs.front();
  Scalars shape;
  Subscripts order(x.rank());
  for (int64_t axis : llvm::seq(x.rank())) {
    if (!llvm::is_contained(axes, axis)) {
      order[axis] = loop(static_cast<int64_t>(shape.size()));
      shape.push_back(x.shape[axis]);
    } else if (keepDims) {
      shape.push_back(1);
    }
  }
  auto next = static_cast<int64_t>(shape.size());
  for (AffineExpr &subscript : order)
    if (!subscript)
      subscript = loop(next++);

  SmallVector<Access, 2> accesses;
  for (const Array &input : inputs)
    accesses.push_back(broadcast(input, x.shape).reordered(order));
  return reduce(combiner, shape, x.type, accesses, term);
}

Array Emitter::contract(ArrayRef<Scalar> shape, const Access &lhs,
                        const Access &rhs) {
  Type type = isa<FloatType>(rhs.array.type) ? rhs.array.type : lhs.array.type;
  return reduce(Combiner::Sum, shape, type, {lhs, rhs},
                [](ArrayRef<Scalar> in) { return in[0] * in[1]; });
}

} // namespace mil::lowering
