//===- Scalar.cpp - Scalar arithmetic, written as C++ expressions ---------===//

#include "passes/lowering/emit/Scalar.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace mil::lowering {

enum class BinaryKind : uint8_t {
  Add,
  Sub,
  Mul,
  Div,
  Rem,
  Min,
  Max,
  And,
  Or,
  Xor,
  Shift,
  Equal,
  Unequal,
  Less,
  AtMost
};

bool Scalar::isFloat() const {
  return value ? isa<FloatType>(value.getType()) : kind == Kind::Float;
}

bool Scalar::is(const Scalar &other) const {
  if (value || other.value)
    return value == other.value;
  return known() && other.known() ? integer == other.integer
                                  : asDouble() == other.asDouble();
}

//===----------------------------------------------------------------------===//
// Types and conversions
//===----------------------------------------------------------------------===//

/// The type's place in the order of widening.
static unsigned widthRank(Type type) {
  if (type.isIndex())
    return 48;
  return type.getIntOrFloatBitWidth() + (isa<FloatType>(type) ? 64 : 0);
}

static Type commonType(ScalarBuilder &builder, Scalar lhs, Scalar rhs) {
  Type left = builder.typeOf(lhs), right = builder.typeOf(rhs);
  auto holds = [](Type type, Scalar literal) {
    return literal.known() && !type.isInteger(1) &&
           (!type.isInteger(32) || llvm::isInt<32>(*literal.known()));
  };
  if (rhs.getValue() && holds(right, lhs))
    return right;
  if (lhs.getValue() && holds(left, rhs))
    return left;
  return widthRank(left) < widthRank(right) ? right : left;
}

Type ScalarBuilder::typeOf(Scalar scalar) {
  switch (scalar.getKind()) {
  case Scalar::Kind::Bool:
    return getI1Type();
  case Scalar::Kind::Int:
    return getIndexType();
  case Scalar::Kind::Float:
    return getF32Type();
  case Scalar::Kind::Value:
    break;
  }
  return scalar.getValue().getType();
}

static Value constantOf(ScalarBuilder &builder, Scalar literal, Type type) {
  if (isa<FloatType>(type))
    return arith::ConstantOp::create(
        builder, builder.getFloatAttr(type, literal.asDouble()));
  int64_t number = literal.known() ? *literal.known()
                                   : static_cast<int64_t>(literal.asDouble());
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  APInt bits = width == 1 ? APInt(1, literal.asDouble() != 0)
                          : APInt(64, number, true).trunc(width);
  return arith::ConstantOp::create(builder, builder.getIntegerAttr(type, bits));
}

/// `fptosi` is poison out of range, so those cases are selected away.
static Scalar saturate(ScalarBuilder &builder, Scalar x, Type type, int64_t low,
                       int64_t high) {
  Scalar inside =
      builder.wrap(arith::FPToSIOp::create(builder, type, x.getValue()));
  return select(
      x >= static_cast<double>(high), high,
      select(x <= static_cast<double>(low), low, select(isNan(x), 0, inside)));
}

Value ScalarBuilder::materialize(Scalar scalar, Type type) {
  Value value = scalar.getValue();
  if (!value)
    return constantOf(*this, scalar, type);
  Type from = value.getType();
  if (from == type)
    return value;
  if (type.isInteger(1))
    return materialize(scalar != 0, type);
  if (from.isInteger(1))
    return select(scalar, convert(1, type), convert(0, type)).getValue();
  if (from.isIndex() || type.isIndex()) {
    if (isa<FloatType>(from) || isa<FloatType>(type))
      return materialize(convert(scalar, getI64Type()), type);
    return arith::IndexCastOp::create(*this, type, value);
  }
  bool widens = widthRank(from) < widthRank(type);
  if (isa<FloatType>(type)) {
    if (!isa<FloatType>(from))
      return arith::SIToFPOp::create(*this, type, value);
    if (widens)
      return arith::ExtFOp::create(*this, type, value);
    return arith::TruncFOp::create(*this, type, value);
  }
  if (isa<FloatType>(from)) {
    unsigned width = type.getIntOrFloatBitWidth();
    return saturate(*this, scalar, type, llvm::minIntN(width),
                    llvm::maxIntN(width))
        .getValue();
  }
  if (widens)
    return arith::ExtSIOp::create(*this, type, value);
  return arith::TruncIOp::create(*this, type, value);
}

Scalar ScalarBuilder::toIndex(Scalar scalar) {
  if (!scalar.getValue())
    return scalar.known() ? *scalar.known()
                          : static_cast<int64_t>(scalar.asDouble());
  return scalar.getValue().getType().isIndex()
             ? scalar
             : convert(scalar, getIndexType());
}

Scalar ScalarBuilder::toFloat(Scalar scalar) {
  if (!scalar.getValue())
    return scalar.asDouble();
  return scalar.isFloat() ? scalar : convert(scalar, getF32Type());
}

Type ScalarBuilder::computeType(Type elementType) {
  if (isa<FloatType>(elementType))
    return elementType.isF64() ? elementType : getF32Type();
  if (elementType.isSignlessInteger(1))
    return elementType;
  bool wide = elementType.isInteger(64) || elementType.isUnsignedInteger(32);
  return getIntegerType(wide ? 64 : 32);
}

Type ScalarBuilder::storageType(Type elementType) {
  if (!elementType.isUnsignedInteger())
    return elementType;
  return getIntegerType(elementType.getIntOrFloatBitWidth());
}

Scalar ScalarBuilder::widen(Value element, Type elementType) {
  Type type = computeType(elementType);
  if (elementType.isUnsignedInteger() && element.getType() != type)
    return wrap(arith::ExtUIOp::create(*this, type, element));
  return convert(wrap(element), type);
}

/// The op that widened `scalar` from its storage type, if there is one.
static Operation *extensionOf(Scalar scalar) {
  Operation *op =
      scalar.getValue() ? scalar.getValue().getDefiningOp() : nullptr;
  return isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op)
             ? op
             : nullptr;
}

Value ScalarBuilder::narrow(Scalar scalar, Type elementType, bool mustRound) {
  Type type = storageType(elementType);
  if (!scalar.getValue())
    return constantOf(*this, scalar, type);
  if (Operation *extension = extensionOf(scalar))
    if (extension->getOperand(0).getType() == type)
      return extension->getOperand(0);

  Type wide = computeType(elementType);
  if (wide == type)
    return materialize(scalar, type);
  if (isa<FloatType>(type)) {
    auto rounding =
        arith::TruncFOp::create(*this, type, materialize(scalar, wide));
    if (!mustRound)
      rounding.setFastmath(arith::FastMathFlags::contract);
    return rounding;
  }
  if (scalar.isFloat()) {
    unsigned width = elementType.getIntOrFloatBitWidth();
    scalar = elementType.isUnsignedInteger()
                 ? saturate(*this, scalar, wide, 0,
                            static_cast<int64_t>(llvm::maxUIntN(width)))
                 : saturate(*this, scalar, wide, llvm::minIntN(width),
                            llvm::maxIntN(width));
  }
  return arith::TruncIOp::create(*this, type, materialize(scalar, wide));
}

Scalar ScalarBuilder::roundTo(Scalar scalar, Type elementType) {
  Type wide = computeType(elementType);
  if (wide == elementType)
    return convert(scalar, wide);
  return widen(
      arith::TruncFOp::create(*this, elementType, materialize(scalar, wide)),
      elementType);
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

template <typename T>
static std::optional<Scalar> foldOrdering(BinaryKind kind, T lhs, T rhs) {
  using enum BinaryKind;
  switch (kind) {
  case Min:
    return std::min(lhs, rhs);
  case Max:
    return std::max(lhs, rhs);
  case Equal:
    return lhs == rhs;
  case Unequal:
    return lhs != rhs;
  case Less:
    return lhs < rhs;
  case AtMost:
    return lhs <= rhs;
  default:
    return std::nullopt;
  }
}

static Scalar foldFloats(BinaryKind kind, double lhs, double rhs) {
  using enum BinaryKind;
  switch (kind) {
  case Add:
    return lhs + rhs;
  case Sub:
    return lhs - rhs;
  case Mul:
    return lhs * rhs;
  case Div:
    return lhs / rhs;
  case Rem:
    return std::fmod(lhs, rhs);
  default:
    return *foldOrdering(kind, lhs, rhs);
  }
}

static Scalar foldIntegers(BinaryKind kind, int64_t lhs, int64_t rhs,
                           bool areBools) {
  using enum BinaryKind;
  auto left = static_cast<uint64_t>(lhs), right = static_cast<uint64_t>(rhs);
  auto bits = [&](uint64_t result) {
    return areBools ? Scalar(result != 0) : Scalar(result);
  };
  switch (kind) {
  case Add:
    return left + right;
  case Sub:
    return left - right;
  case Mul:
    return left * right;
  // A divisor of 0 comes only after a check has failed.
  case Div:
    return rhs ? lhs / rhs : 0;
  case Rem:
    return rhs ? lhs % rhs : 0;
  case And:
    return bits(left & right);
  case Or:
    return bits(left | right);
  case Xor:
    return bits(left ^ right);
  case Shift:
    return left >> right;
  default:
    return *foldOrdering(kind, lhs, rhs);
  }
}

/// Identities of integers, for operands that are not both literals.
static std::optional<Scalar> simplify(BinaryKind kind, Scalar lhs, Scalar rhs) {
  using enum BinaryKind;
  if (lhs.is(rhs) && kind >= Min && kind != Xor && kind != Shift)
    return kind < Equal ? lhs : Scalar(kind == Equal || kind == AtMost);
  if (lhs.is(rhs) && kind == Sub)
    return 0;
  if (kind == AtMost && lhs.is(0) && rhs.isNonNegative())
    return true;
  if (!rhs.known())
    return std::nullopt;
  int64_t literal = *rhs.known();
  if (rhs.getKind() == Scalar::Kind::Bool && (kind == And || kind == Or))
    return (literal != 0) == (kind == And) ? lhs : rhs;
  if (((kind == Add || kind == Sub) && literal == 0) ||
      ((kind == Mul || kind == Div) && literal == 1))
    return lhs;
  if ((kind == Mul && literal == 0) || (kind == Rem && literal == 1))
    return 0;
  if (lhs.isNonNegative() && literal <= 0) {
    if (kind == Min || kind == Max)
      return kind == Max ? lhs : rhs;
    if (kind == Less || (kind == Equal && literal < 0))
      return false;
  }
  return std::nullopt;
}

/// Folds into a size `n + c` or `n * c`, so that padding and then trimming a
/// dynamic extent, or merging and then splitting it, gives that extent again.
static std::optional<Scalar> reassociate(ScalarBuilder &builder,
                                         BinaryKind kind, Scalar lhs,
                                         int64_t literal) {
  using enum BinaryKind;
  Operation *inner = lhs.getValue().getDefiningOp();
  if (!isa_and_nonnull<arith::AddIOp, arith::MulIOp>(inner))
    return std::nullopt;
  auto constant = inner->getOperand(1).getDefiningOp<arith::ConstantIndexOp>();
  if (!constant)
    return std::nullopt;
  Scalar base = builder.wrap(inner->getOperand(0));
  int64_t number = constant.value();
  if (isa<arith::AddIOp>(inner))
    return kind == Add ? std::optional(base + (number + literal))
                       : std::nullopt;
  if (kind == Mul)
    return base * (number * literal);
  if ((kind == Div || kind == Rem) && literal > 0 && number % literal == 0)
    return kind == Div ? base * (number / literal) : Scalar(0);
  return std::nullopt;
}

static Value createBinary(ScalarBuilder &builder, BinaryKind kind, Value lhs,
                          Value rhs) {
  using enum BinaryKind;
  using namespace arith;
  bool floats = isa<FloatType>(lhs.getType());
  auto create = [&]<typename IntOp, typename FloatOp = IntOp>() -> Value {
    if (floats)
      return FloatOp::create(builder, lhs.getType(), lhs, rhs);
    return IntOp::create(builder, lhs.getType(), lhs, rhs);
  };
  auto compare = [&](CmpIPredicate ofInts, CmpFPredicate ofFloats) -> Value {
    if (floats)
      return CmpFOp::create(builder, ofFloats, lhs, rhs);
    return CmpIOp::create(builder, ofInts, lhs, rhs);
  };
  switch (kind) {
  case Add:
    return create.operator()<AddIOp, AddFOp>();
  case Sub:
    return create.operator()<SubIOp, SubFOp>();
  case Mul:
    return create.operator()<MulIOp, MulFOp>();
  case Div:
    return create.operator()<DivSIOp, DivFOp>();
  case Rem:
    return create.operator()<RemSIOp, RemFOp>();
  case Min:
    return create.operator()<MinSIOp, MinimumFOp>();
  case Max:
    return create.operator()<MaxSIOp, MaximumFOp>();
  case And:
    return create.operator()<AndIOp>();
  case Or:
    return create.operator()<OrIOp>();
  case Xor:
    return create.operator()<XOrIOp>();
  case Shift:
    return create.operator()<ShRUIOp>();
  case Equal:
    return compare(CmpIPredicate::eq, CmpFPredicate::OEQ);
  case Unequal:
    return compare(CmpIPredicate::ne, CmpFPredicate::UNE);
  case Less:
    return compare(CmpIPredicate::slt, CmpFPredicate::OLT);
  case AtMost:
    return compare(CmpIPredicate::sle, CmpFPredicate::OLE);
  }
  llvm_unreachable("every kind is handled");
}

static bool givesNonNegative(BinaryKind kind, Scalar lhs, Scalar rhs) {
  using enum BinaryKind;
  if (kind == Max)
    return lhs.isNonNegative() || rhs.isNonNegative();
  return kind <= Min && kind != Sub && lhs.isNonNegative() &&
         rhs.isNonNegative();
}

bool ScalarBuilder::isVisible(Value value) {
  for (Block *block = getInsertionBlock(); block;) {
    if (block == value.getParentBlock())
      return true;
    Operation *parent = block->getParentOp();
    block = parent ? parent->getBlock() : nullptr;
  }
  return false;
}

Scalar ScalarBuilder::binary(BinaryKind kind, Scalar lhs, Scalar rhs) {
  using enum BinaryKind;
  Type type = commonType(*this, lhs, rhs);
  auto create = [&] {
    Value left = materialize(lhs, type);
    return wrap(createBinary(*this, kind, left, materialize(rhs, type)));
  };
  if (isa<FloatType>(type))
    return create();

  if (lhs.known() &&
      llvm::is_contained({Add, Mul, Min, Max, And, Or, Equal}, kind))
    std::swap(lhs, rhs);
  if (std::optional<Scalar> simple = simplify(kind, lhs, rhs))
    return *simple;
  if (!type.isIndex())
    return create();

  if (kind == Sub && rhs.known())
    return lhs + -*rhs.known();
  std::optional<Scalar> result;
  if (rhs.known())
    result = reassociate(*this, kind, lhs, *rhs.known());
  if (!result) {
    Key key(static_cast<unsigned>(kind), lhs.getValue(),
            lhs.known().value_or(0), rhs.getValue(), rhs.known().value_or(0));
    auto found = sizes.find(key);
    if (found != sizes.end() && isVisible(found->second.getValue()))
      result = found->second;
    else
      result = sizes.insert_or_assign(key, create()).first->second;
  }
  return givesNonNegative(kind, lhs, rhs) ? result->assumeNonNegative()
                                          : *result;
}

static Scalar apply(BinaryKind kind, Scalar lhs, Scalar rhs) {
  if (ScalarBuilder *builder =
          lhs.getValue() ? lhs.getBuilder() : rhs.getBuilder())
    return builder->binary(kind, lhs, rhs);
  if (lhs.isFloat() || rhs.isFloat())
    return foldFloats(kind, lhs.asDouble(), rhs.asDouble());
  return foldIntegers(kind, *lhs.known(), *rhs.known(),
                      lhs.getKind() == Scalar::Kind::Bool);
}

Scalar operator+(Scalar lhs, Scalar rhs) {
  return apply(BinaryKind::Add, lhs, rhs);
}
Scalar operator-(Scalar lhs, Scalar rhs) {
  return apply(BinaryKind::Sub, lhs, rhs);
}
Scalar operator*(Scalar lhs, Scalar rhs) {
  return apply(BinaryKind::Mul, lhs, rhs);
}
Scalar operator/(Scalar lhs, Scalar rhs) {
  return apply(BinaryKind::Div, lhs, rhs);
}
Scalar operator%(Scalar lhs, Scalar rhs) {
  return apply(BinaryKind::Rem, lhs, rhs);
}
Scalar operator&(Scalar lhs, Scalar rhs) {
  return apply(BinaryKind::And, lhs, rhs);
}
Scalar operator|(Scalar lhs, Scalar rhs) {
  return apply(BinaryKind::Or, lhs, rhs);
}
Scalar operator^(Scalar lhs, Scalar rhs) {
  return apply(BinaryKind::Xor, lhs, rhs);
}
Scalar operator>>(Scalar lhs, Scalar rhs) {
  return apply(BinaryKind::Shift, lhs, rhs);
}
Scalar operator==(Scalar lhs, Scalar rhs) {
  return apply(BinaryKind::Equal, lhs, rhs);
}
Scalar operator!=(Scalar lhs, Scalar rhs) {
  return apply(BinaryKind::Unequal, lhs, rhs);
}
Scalar operator<(Scalar lhs, Scalar rhs) {
  return apply(BinaryKind::Less, lhs, rhs);
}
Scalar operator<=(Scalar lhs, Scalar rhs) {
  return apply(BinaryKind::AtMost, lhs, rhs);
}
Scalar min(Scalar lhs, Scalar rhs) { return apply(BinaryKind::Min, lhs, rhs); }
Scalar max(Scalar lhs, Scalar rhs) { return apply(BinaryKind::Max, lhs, rhs); }

template <typename Op>
static Scalar unary(Scalar x) {
  ScalarBuilder &builder = *x.getBuilder();
  return builder.wrap(Op::create(builder, builder.toFloat(x).getValue()));
}

Scalar operator-(Scalar operand) {
  if (operand.getValue() && operand.isFloat())
    return unary<arith::NegFOp>(operand);
  return 0 - operand;
}

Scalar select(Scalar condition, Scalar ifTrue, Scalar ifFalse) {
  if (condition.known())
    return *condition.known() ? ifTrue : ifFalse;
  if (!ifTrue.isFloat() && ifTrue.is(ifFalse))
    return ifTrue;
  ScalarBuilder &builder = *condition.getBuilder();
  Type type = commonType(builder, ifTrue, ifFalse);
  // Choosing between two elements only moves data, so it needs no widening.
  Operation *left = extensionOf(ifTrue), *right = extensionOf(ifFalse);
  if (left && right && left->getName() == right->getName() &&
      left->getOperand(0).getType() == right->getOperand(0).getType()) {
    Value choice =
        arith::SelectOp::create(builder, condition.getValue(),
                                left->getOperand(0), right->getOperand(0));
    OperationState state(builder.getLoc(), left->getName());
    state.addOperands(choice);
    state.addTypes(type);
    return builder.wrap(builder.OpBuilder::create(state)->getResult(0));
  }
  Value first = builder.materialize(ifTrue, type);
  Value second = builder.materialize(ifFalse, type);
  return builder.wrap(
      arith::SelectOp::create(builder, condition.getValue(), first, second));
}

Scalar isNan(Scalar x) { return x != x; } // NOLINT(misc-redundant-expression)

Scalar abs(Scalar x) {
  return x.getValue() && x.isFloat() ? unary<math::AbsFOp>(x) : max(x, -x);
}

Scalar product(ArrayRef<Scalar> factors) {
  // The literal comes last, where `reassociate` finds it.
  Scalar literal = 1, dynamic = 1;
  for (Scalar factor : factors) {
    Scalar &part = factor.known() ? literal : dynamic;
    part = part * factor;
  }
  return dynamic * literal;
}

template <typename Op>
static Scalar callMath(Scalar x, double (*fold)(double)) {
  return x.getValue() ? unary<Op>(x) : fold(x.asDouble());
}

Scalar pow(Scalar x, Scalar exponent) {
  ScalarBuilder &builder = *x.getBuilder();
  return builder.wrap(math::PowFOp::create(
      builder, x.getValue(), builder.materialize(exponent, builder.typeOf(x))));
}

Scalar acos(Scalar x) { return callMath<math::AcosOp>(x, std::acos); }
Scalar asin(Scalar x) { return callMath<math::AsinOp>(x, std::asin); }
Scalar atan(Scalar x) { return callMath<math::AtanOp>(x, std::atan); }
Scalar atanh(Scalar x) { return callMath<math::AtanhOp>(x, std::atanh); }
Scalar ceil(Scalar x) { return callMath<math::CeilOp>(x, std::ceil); }
Scalar cos(Scalar x) { return callMath<math::CosOp>(x, std::cos); }
Scalar cosh(Scalar x) { return callMath<math::CoshOp>(x, std::cosh); }
Scalar erf(Scalar x) { return callMath<math::ErfOp>(x, std::erf); }
Scalar exp(Scalar x) { return callMath<math::ExpOp>(x, std::exp); }
Scalar exp2(Scalar x) { return callMath<math::Exp2Op>(x, std::exp2); }
Scalar expm1(Scalar x) { return callMath<math::ExpM1Op>(x, std::expm1); }
Scalar floor(Scalar x) { return callMath<math::FloorOp>(x, std::floor); }
Scalar log(Scalar x) { return callMath<math::LogOp>(x, std::log); }
Scalar log1p(Scalar x) { return callMath<math::Log1pOp>(x, std::log1p); }
Scalar roundEven(Scalar x) {
  return callMath<math::RoundEvenOp>(x, std::nearbyint);
}
Scalar rsqrt(Scalar x) {
  return callMath<math::RsqrtOp>(x, [](double y) { return 1 / std::sqrt(y); });
}
Scalar sin(Scalar x) { return callMath<math::SinOp>(x, std::sin); }
Scalar sinh(Scalar x) { return callMath<math::SinhOp>(x, std::sinh); }
Scalar sqrt(Scalar x) { return callMath<math::SqrtOp>(x, std::sqrt); }
Scalar tan(Scalar x) { return callMath<math::TanOp>(x, std::tan); }
Scalar tanh(Scalar x) { return callMath<math::TanhOp>(x, std::tanh); }

} // namespace mil::lowering
