//===- Scalar.h - Scalar arithmetic, written as C++ expressions -----------===//
//
//
// A scalar is a literal or an SSA value. Arithmetic on literals folds, so one
// formula serves static and dynamic extents, and emits nothing for the former.
// Mixed operands widen along i1, i32, index, i64, f32, f64, and a literal takes
// the type of the value that it meets, if it fits. Integers are signed.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_LOWERING_EMIT_SCALAR_H
#define MIL_PASSES_LOWERING_EMIT_SCALAR_H

#include "mlir/IR/Builders.h"

#include <concepts>
#include <optional>

namespace mil::lowering {

class ScalarBuilder;

class Scalar {
public:
  enum class Kind : uint8_t { Bool, Int, Float, Value };

  Scalar() = default;
  Scalar(bool literal) : kind(Kind::Bool), integer(literal) {}
  template <std::integral T>
  Scalar(T literal) : integer(static_cast<int64_t>(literal)) {}
  Scalar(double literal) : kind(Kind::Float), real(literal) {}
  Scalar(ScalarBuilder &builder, mlir::Value value)
      : kind(Kind::Value), builder(&builder), value(value) {}

  Kind getKind() const { return kind; }
  /// Null for a literal, as is the builder.
  mlir::Value getValue() const { return value; }
  ScalarBuilder *getBuilder() const { return value ? builder : nullptr; }
  bool isFloat() const;

  /// The value of an integer or bool literal.
  std::optional<int64_t> known() const {
    return kind <= Kind::Int ? std::optional(integer) : std::nullopt;
  }
  /// The value of any literal.
  double asDouble() const {
    return kind == Kind::Float ? real : static_cast<double>(integer);
  }
  /// Whether the two are certain to be equal.
  bool is(const Scalar &other) const;

  bool isNonNegative() const { return value ? nonNegative : asDouble() >= 0; }
  /// The same scalar, with the promise that lets clamps against 0 fold.
  Scalar assumeNonNegative() const {
    Scalar result = *this;
    result.nonNegative = true;
    return result;
  }

private:
  Kind kind = Kind::Int;
  bool nonNegative = false;
  union {
    int64_t integer = 0;
    double real;
    ScalarBuilder *builder;
  };
  mlir::Value value;
};

using Scalars = llvm::SmallVector<Scalar, 5>;

enum class BinaryKind : uint8_t;

/// Only ever appends to blocks, so all that it made in the current block and
/// in those around it may be used again.
class ScalarBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Scalar wrap(mlir::Value value) { return {*this, value}; }
  /// The type of a value, or for a literal i1, index or f32.
  mlir::Type typeOf(Scalar scalar);
  /// The scalar as a value of `type`, which is one of the types above. Floats
  /// truncate and saturate to integers, with NaN as 0.
  mlir::Value materialize(Scalar scalar, mlir::Type type);
  Scalar convert(Scalar scalar, mlir::Type type) {
    return wrap(materialize(scalar, type));
  }
  /// These two leave a literal a literal.
  Scalar toIndex(Scalar scalar);
  Scalar toFloat(Scalar scalar);

  /// The type in which elements of a MIL type are computed.
  mlir::Type computeType(mlir::Type elementType);
  /// The signless type in which they are stored.
  mlir::Type storageType(mlir::Type elementType);
  /// From the storage type to the compute type.
  Scalar widen(mlir::Value element, mlir::Type elementType);
  /// To the storage type; nothing at all for an element that was only widened.
  /// Unless `mustRound`, later steps may skip the rounding of a float.
  mlir::Value narrow(Scalar scalar, mlir::Type elementType, bool mustRound);
  /// Rounds a float even if it was widened from `elementType`, since it may be
  /// held with more precision than its type says.
  Scalar roundTo(Scalar scalar, mlir::Type elementType);

  Scalar binary(BinaryKind kind, Scalar lhs, Scalar rhs);

private:
  bool isVisible(mlir::Value value);

  /// Equal sizes become one value, which makes their equality known.
  using Key = std::tuple<unsigned, mlir::Value, int64_t, mlir::Value, int64_t>;
  llvm::DenseMap<Key, Scalar> sizes;
};

Scalar operator+(Scalar lhs, Scalar rhs);
Scalar operator-(Scalar lhs, Scalar rhs);
Scalar operator*(Scalar lhs, Scalar rhs);
/// As in C, these two truncate, and an integer divisor must not be 0.
Scalar operator/(Scalar lhs, Scalar rhs);
Scalar operator%(Scalar lhs, Scalar rhs);
Scalar operator-(Scalar operand);
Scalar operator&(Scalar lhs, Scalar rhs);
Scalar operator|(Scalar lhs, Scalar rhs);
Scalar operator^(Scalar lhs, Scalar rhs);
/// Shifts zeros in.
Scalar operator>>(Scalar lhs, Scalar rhs);
Scalar operator==(Scalar lhs, Scalar rhs);
Scalar operator!=(Scalar lhs, Scalar rhs);
Scalar operator<(Scalar lhs, Scalar rhs);
Scalar operator<=(Scalar lhs, Scalar rhs);
inline Scalar operator>(Scalar lhs, Scalar rhs) { return rhs < lhs; }
inline Scalar operator>=(Scalar lhs, Scalar rhs) { return rhs <= lhs; }
inline Scalar operator!(Scalar operand) { return operand ^ true; }

/// These propagate NaN.
Scalar min(Scalar lhs, Scalar rhs);
Scalar max(Scalar lhs, Scalar rhs);
inline Scalar clamp(Scalar x, Scalar low, Scalar high) {
  return min(max(x, low), high);
}
Scalar select(Scalar condition, Scalar ifTrue, Scalar ifFalse);
Scalar isNan(Scalar x);
Scalar abs(Scalar x);
/// For a dividend that is not negative and a positive divisor.
inline Scalar ceilDiv(Scalar lhs, Scalar rhs) {
  return (lhs + (rhs - 1)) / rhs;
}
/// Whether `0 <= index < extent`.
inline Scalar inRange(Scalar index, Scalar extent) {
  return (index >= 0) & (index < extent);
}
/// Counts a negative index from the end.
inline Scalar wrapIndex(Scalar index, Scalar extent) {
  return index.isNonNegative() ? index
                               : select(index < 0, index + extent, index);
}
Scalar product(llvm::ArrayRef<Scalar> factors);

/// The functions of the math dialect. The base of `pow` must not be a literal.
Scalar acos(Scalar x);
Scalar asin(Scalar x);
Scalar atan(Scalar x);
Scalar atanh(Scalar x);
Scalar ceil(Scalar x);
Scalar cos(Scalar x);
Scalar cosh(Scalar x);
Scalar erf(Scalar x);
Scalar exp(Scalar x);
Scalar exp2(Scalar x);
Scalar expm1(Scalar x);
Scalar floor(Scalar x);
Scalar log(Scalar x);
Scalar log1p(Scalar x);
Scalar pow(Scalar x, Scalar exponent);
Scalar roundEven(Scalar x);
Scalar rsqrt(Scalar x);
Scalar sin(Scalar x);
Scalar sinh(Scalar x);
Scalar sqrt(Scalar x);
Scalar tan(Scalar x);
Scalar tanh(Scalar x);
inline Scalar sigmoid(Scalar x) { return 1 / (1 + exp(-x)); }

} // namespace mil::lowering

#endif // MIL_PASSES_LOWERING_EMIT_SCALAR_H
