//===- Emitter.cpp - Terse construction of a kernel's IR ------------------===//

#include "passes/codegen/kernels/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/codegen/plan/Expr.h"

using namespace mlir;

namespace mil::codegen {

static Type withLanes(Type element, int lanes) {
  return lanes ? VectorType::get(lanes, element) : element;
}

static SmallVector<Value> valuesOf(ArrayRef<Val> vals) {
  return llvm::map_to_vector(vals, [](Val val) { return val.get(); });
}

static Vals valsOf(Emitter &e, ValueRange values) {
  return llvm::map_to_vector<8>(values,
                                [&](Value value) { return Val(e, value); });
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

Type Val::elementType() const { return getElementTypeOrSelf(value); }

int Val::lanes() const {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? static_cast<int>(vector.getNumElements()) : 0;
}

Val Val::like(double number) const {
  return emitter->constant(elementType(), number);
}

std::optional<int64_t> Val::known() const {
  // A vector of equal numbers must not pass for one of them.
  return lanes() ? std::nullopt : getConstantIntValue(value);
}

Val broadcast(Val x, int lanes) {
  if (x.lanes() || !lanes)
    return x;
  return x.getEmitter().make<vector::BroadcastOp>(
      withLanes(x.elementType(), lanes), x.get());
}

template <typename Op, typename... Leading>
static Val binary(Val left, Val right, Leading... leading) {
  int lanes = std::max(left.lanes(), right.lanes());
  return left.getEmitter().make<Op>(leading..., broadcast(left, lanes).get(),
                                    broadcast(right, lanes).get());
}

static bool isFloat(Val x) { return isa<FloatType>(x.elementType()); }

template <typename FloatOp, typename IntegerOp>
static Val arithmetic(Val left, Val right) {
  return isFloat(left) ? binary<FloatOp>(left, right)
                       : binary<IntegerOp>(left, right);
}

Val operator+(Val left, Val right) {
  return arithmetic<arith::AddFOp, arith::AddIOp>(left, right);
}
Val operator-(Val left, Val right) {
  return arithmetic<arith::SubFOp, arith::SubIOp>(left, right);
}
Val operator*(Val left, Val right) {
  return arithmetic<arith::MulFOp, arith::MulIOp>(left, right);
}
Val operator/(Val left, Val right) {
  return arithmetic<arith::DivFOp, arith::DivUIOp>(left, right);
}
Val operator%(Val left, Val right) {
  return binary<arith::RemUIOp>(left, right);
}
Val operator&(Val left, Val right) {
  return binary<arith::AndIOp>(left, right);
}
Val operator|(Val left, Val right) { return binary<arith::OrIOp>(left, right); }
Val operator<<(Val left, Val right) {
  return binary<arith::ShLIOp>(left, right);
}
Val operator>>(Val left, Val right) {
  return binary<arith::ShRUIOp>(left, right);
}
Val operator>(Val left, Val right) { return right < left; }

Val operator<(Val left, Val right) {
  return isFloat(left)
             ? binary<arith::CmpFOp>(left, right, arith::CmpFPredicate::OLT)
             : binary<arith::CmpIOp>(left, right, arith::CmpIPredicate::slt);
}

Val select(Val condition, Val whenTrue, Val whenFalse) {
  return binary<arith::SelectOp>(broadcast(whenTrue, condition.lanes()),
                                 whenFalse, condition.get());
}

Val abs(Val x) { return x.getEmitter().make<math::AbsFOp>(x.get()); }

Val multiplyAdd(Val a, Val b, Val c) {
  int lanes = std::max({a.lanes(), b.lanes(), c.lanes()});
  return a.getEmitter().make<LLVM::FMulAddOp>(broadcast(a, lanes).get(),
                                              broadcast(b, lanes).get(),
                                              broadcast(c, lanes).get());
}

Val polynomial(Val x, ArrayRef<double> coefficients) {
  Val sum = x.like(coefficients.front());
  for (double coefficient : coefficients.drop_front())
    sum = multiplyAdd(sum, x, x.like(coefficient));
  return sum;
}

Val convert(Val x, Type elementType) {
  if (x.elementType() == elementType)
    return x;
  Emitter &e = x.getEmitter();
  Type type = withLanes(elementType, x.lanes());
  bool widens = elementType.getIntOrFloatBitWidth() >
                x.elementType().getIntOrFloatBitWidth();
  if (isFloat(x) != isa<FloatType>(elementType))
    return isFloat(x) ? e.make<arith::FPToSIOp>(type, x.get())
                      : e.make<arith::SIToFPOp>(type, x.get());
  if (isFloat(x))
    return widens ? e.make<arith::ExtFOp>(type, x.get())
                  : e.make<arith::TruncFOp>(type, x.get());
  if (!widens)
    return e.make<arith::TruncIOp>(type, x.get());
  return x.elementType().isInteger(1) ? e.make<arith::ExtUIOp>(type, x.get())
                                      : e.make<arith::ExtSIOp>(type, x.get());
}

Val bitcast(Val x, Type elementType) {
  if (x.elementType() == elementType)
    return x;
  unsigned lanes = x.lanes() * x.elementType().getIntOrFloatBitWidth() /
                   elementType.getIntOrFloatBitWidth();
  Emitter &e = x.getEmitter();
  return {e, LLVM::BitcastOp::create(
                 e, withLanes(elementType, static_cast<int>(lanes)), x.get())};
}

Val pickLanes(Val first, Val second, ArrayRef<int64_t> picks) {
  Emitter &e = first.getEmitter();
  return {e, LLVM::ShuffleVectorOp::create(e, first.get(), second.get(),
                                           llvm::to_vector_of<int32_t>(picks))};
}

Val withLane(Val x, int lane, Val scalar) {
  return x.getEmitter().make<vector::InsertOp>(scalar.get(), x.get(), lane);
}

Val slice(Val x, int first, int count) {
  return pickLanes(x, x,
                   llvm::to_vector(llvm::seq<int64_t>(first, first + count)));
}

Val foldLanes(Val x, function_ref<Val(Val, Val)> combine) {
  for (int half = x.lanes() / 2; half > 0; half /= 2)
    x = combine(slice(x, 0, half), slice(x, half, half));
  return x.lanes() ? x.getEmitter().make<vector::ExtractOp>(x.get(), 0) : x;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// fp16 moves as integers, for which every CPU has masked forms.
static Type memoryType(Type storage) {
  if (storage.isF16() || storage.isInteger(1))
    return IntegerType::get(storage.getContext(), 8 * storageBytes(storage));
  return storage;
}

static Val fromMemory(Val raw, Type storage) {
  return convert(storage.isF16() ? bitcast(raw, storage) : raw,
                 registerType(storage));
}

static Val toMemory(Val value, Type storage) {
  if (storage.isF16())
    return bitcast(convert(value, storage), memoryType(storage));
  return convert(value, memoryType(storage));
}

static Val allLanes(Emitter &e, Val mask, int lanes) {
  return mask ? mask : broadcast(e.integer(1, e.getI1Type()), lanes);
}

static Val laneOffsets(Val stride, int lanes) {
  Emitter &e = stride.getEmitter();
  // 32-bit offsets halve the number of gather instructions.
  bool isSmall =
      stride.known() && std::abs(*stride.known()) < INT32_MAX / lanes;
  Type type = e.getIntegerType(isSmall ? 32 : 64);
  return e.laneIndices(lanes, type) * convert(stride, type);
}

Pointer Pointer::operator+(Val offset) const {
  if (offset.known() == 0)
    return *this;
  Emitter &e = address.getEmitter();
  Type type = withLanes(address.elementType(), offset.lanes());
  return {{e, LLVM::GEPOp::create(e, type, memoryType(storage), address.get(),
                                  ValueRange(offset.get()))},
          storage};
}

Pointer Pointer::operator+(int64_t offset) const {
  return *this + address.getEmitter().integer(offset);
}

Val Pointer::load(const Lanes &lanes) const {
  Emitter &e = address.getEmitter();
  Type type = withLanes(memoryType(storage), lanes.count);
  if (!lanes.mask)
    return fromMemory(
        {e, LLVM::LoadOp::create(e, type, address.get(), /*alignment=*/1)},
        storage);
  Value zero = broadcast(e.constant(memoryType(storage), 0), lanes.count).get();
  return fromMemory(
      {e, LLVM::MaskedLoadOp::create(e, type, address.get(), lanes.mask.get(),
                                     zero, /*alignment=*/1)},
      storage);
}

Val Pointer::gather(Val offsets, Val mask) const {
  Emitter &e = address.getEmitter();
  Val zero = broadcast(e.constant(memoryType(storage), 0), offsets.lanes());
  Value raw = LLVM::masked_gather::create(
      e, zero.get().getType(), (*this + offsets).address.get(),
      allLanes(e, mask, offsets.lanes()).get(), ValueRange(zero.get()),
      e.getI32IntegerAttr(storageBytes(storage)));
  return fromMemory({e, raw}, storage);
}

Val Pointer::load(const Lanes &lanes, Val stride) const {
  int64_t step = stride.known().value_or(INT64_MAX);
  if (!lanes.count || step == 0)
    return load();
  if (step == 1)
    return load(lanes);
  constexpr int64_t largestShuffled = 4;
  if (lanes.mask || step < 0 || step > largestShuffled)
    return gather(laneOffsets(stride, lanes.count), lanes.mask);

  // Two overlapping loads cover the span exactly, and a shuffle is cheaper than
  // a gather.
  int64_t span = (lanes.count - 1) * step + 1;
  auto half = static_cast<int>(llvm::PowerOf2Ceil(span) / 2);
  SmallVector<int64_t> picks;
  for (int64_t place = 0; place < span; place += step)
    picks.push_back(place < half ? place : place + 2 * half - span);
  Pointer raw = as(memoryType(storage));
  return fromMemory(
      pickLanes(raw.load({half}), (raw + (span - half)).load({half}), picks),
      storage);
}

void Pointer::store(Val value, const Lanes &lanes) const {
  Emitter &e = address.getEmitter();
  Value raw = toMemory(broadcast(value, lanes.count), storage).get();
  if (lanes.mask)
    LLVM::MaskedStoreOp::create(e, raw, address.get(), lanes.mask.get(),
                                /*alignment=*/1);
  else
    LLVM::StoreOp::create(e, raw, address.get(), /*alignment=*/1);
}

void Pointer::store(Val value, const Lanes &lanes, Val stride) const {
  if (!lanes.count || stride.known() == 1)
    return store(value, lanes);
  Emitter &e = address.getEmitter();
  LLVM::masked_scatter::create(
      e, toMemory(broadcast(value, lanes.count), storage).get(),
      (*this + laneOffsets(stride, lanes.count)).address.get(),
      allLanes(e, lanes.mask, lanes.count).get(),
      e.getI32IntegerAttr(storageBytes(storage)));
}

void Pointer::prefetch(int level) const {
  LLVM::Prefetch::create(address.getEmitter(), address.get(), /*rw=*/0,
                         /*hint=*/4 - level, /*cache=*/1);
}

//===----------------------------------------------------------------------===//
// Functions and loops
//===----------------------------------------------------------------------===//

Emitter::Emitter(ModuleOp module, StringRef name)
    : ImplicitLocOpBuilder(module.getLoc(), module.getContext()) {
  setInsertionPointToEnd(module.getBody());
  Type pointer = getType<LLVM::LLVMPointerType>();
  auto type = LLVM::LLVMFunctionType::get(
      getType<LLVM::LLVMVoidType>(),
      {pointer, getI64Type(), getI64Type(), pointer});
  entry = LLVM::LLVMFuncOp::create(*this, name, type).addEntryBlock(*this);
  setInsertionPointToEnd(entry);
  setInsertionPoint(LLVM::ReturnOp::create(*this, ValueRange()));
}

Val Emitter::constant(Type type, double number) {
  if (isa<FloatType>(type))
    return {*this,
            arith::ConstantOp::create(*this, getFloatAttr(type, number))};
  return integer(static_cast<int64_t>(number), type);
}

Val Emitter::integer(int64_t number, Type type) {
  type = type ? type : getI64Type();
  APInt bits =
      APInt(64, number, /*isSigned=*/true).trunc(type.getIntOrFloatBitWidth());
  return {*this, arith::ConstantOp::create(*this, getIntegerAttr(type, bits))};
}

Val Emitter::laneIndices(int lanes, Type type) {
  auto indices = llvm::map_to_vector(llvm::seq(lanes), [&](int lane) {
    return APInt(type.getIntOrFloatBitWidth(), lane);
  });
  return {*this, arith::ConstantOp::create(
                     *this, DenseElementsAttr::get(VectorType::get(lanes, type),
                                                   indices))};
}

Lanes Emitter::firstLanes(int lanes, Val count) {
  return {lanes, laneIndices(lanes, getI32Type()) <
                     convert(min(count, integer(lanes)), getI32Type())};
}

Val Emitter::intrinsic(StringRef name, Type result, ArrayRef<Val> operands) {
  return {*this, LLVM::CallIntrinsicOp::create(
                     *this, result, getStringAttr(name), valuesOf(operands))
                     .getResult(0)};
}

Value Emitter::argument(int index, Type type) {
  Value &value = arguments[index];
  if (!value) {
    // Loaded once, since LLVM cannot know that stores leave the arguments
    // alone.
    InsertionGuard guard(*this);
    setInsertionPointToStart(entry);
    Pointer place =
        Pointer{{*this, entry->getArgument(0)}, getI64Type()} + index;
    value = LLVM::LoadOp::create(*this, type, place.address.get());
  }
  return value;
}

Val Emitter::operator[](Param param) {
  return param.argument < 0
             ? integer(param.value)
             : Val(*this, argument(param.argument, getI64Type()));
}

Pointer Emitter::operator[](Address address) {
  return {{*this, argument(address.argument, getType<LLVM::LLVMPointerType>())},
          address.storage};
}

Pointer Emitter::scratch(Type storage, int64_t count) {
  Pointer start =
      Pointer{{*this, entry->getArgument(3)}, getI8Type()} + scratchBytes;
  scratchBytes +=
      static_cast<int64_t>(llvm::alignTo(count * storageBytes(storage), 64));
  return start.as(storage);
}

Vals Emitter::loop(Val begin, Val end, int64_t step, const Vals &initial,
                   Body body) {
  if (begin.known() && end.known() && *end.known() - *begin.known() <= step)
    return *end.known() > *begin.known() ? body(begin, initial) : initial;
  auto op = scf::ForOp::create(*this, begin.get(), end.get(),
                               integer(step).get(), valuesOf(initial),
                               [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToEnd(op.getBody());
  scf::YieldOp::create(*this,
                       valuesOf(body({*this, op.getInductionVar()},
                                     valsOf(*this, op.getRegionIterArgs()))));
  return valsOf(*this, op.getResults());
}

void Emitter::loop(Val begin, Val end, int64_t step,
                   function_ref<void(Val)> body) {
  loop(begin, end, step, {}, [&](Val index, const Vals &) {
    body(index);
    return Vals();
  });
}

void Emitter::forEachItem(function_ref<void(Val)> body) {
  loop({*this, entry->getArgument(1)}, {*this, entry->getArgument(2)}, 1, body);
}

Vals Emitter::vectorLoop(
    Val begin, Val end, int lanes, bool isWhole, const Vals &initial,
    function_ref<Vals(Val, const Lanes &, const Vals &)> body) {
  Val rest = isWhole ? integer(0) : (end - begin) % lanes;
  Vals carried = loop(begin, end - rest, lanes, initial,
                      [&](Val index, const Vals &carried) {
                        return body(index, {lanes}, carried);
                      });
  if (isWhole)
    return carried;
  return loop(end - rest, end, lanes, carried,
              [&](Val index, const Vals &carried) {
                return body(index, firstLanes(lanes, rest), carried);
              });
}

Vals Emitter::unflatten(Val flat, ArrayRef<Param> extents) {
  Vals indices(extents.size());
  for (size_t axis = extents.size(); axis-- > 1;) {
    indices[axis] = flat % (*this)[extents[axis]];
    flat = flat / (*this)[extents[axis]];
  }
  if (!extents.empty())
    indices[0] = flat;
  return indices;
}

Val Emitter::dot(ArrayRef<Val> indices, ArrayRef<Param> strides) {
  Val sum = integer(0);
  for (auto [index, stride] : llvm::zip(indices, strides))
    if (stride.argument >= 0 || stride.value != 0)
      sum = sum + index * (*this)[stride];
  return sum;
}

} // namespace mil::codegen
