//===- Elementwise.cpp - Unary and binary ops, cast and select ------------===//

#include "lib/reference/Arithmetic.h"
#include "lib/reference/View.h"

namespace mil::reference {

template <float (*Function)(float)>
static Results unary(const Call &call) {
  return mapFloats(call, Function);
}

/// For functions of both floats and integers.
template <typename Function>
static Results unaryNumber(const Call &call, Function function) {
  Tensor x = call.numbers("x");
  return withNumberType(x, [&]<typename T>(T) { return map<T>(x, function); });
}

/// The default takes the type of `x`, so in fp16 it may be zero.
static float epsilonOf(const Call &call) {
  float epsilon = call.number("epsilon");
  if (call.has("epsilon"))
    return epsilon;
  return static_cast<float>(roundTo(call.resultType(), epsilon));
}

template <typename Function>
static Results withEpsilon(const Call &call, Function function) {
  float epsilon = epsilonOf(call);
  return mapFloats(call, [&](float x) { return function(x + epsilon); });
}

/// Operands of type `T`. A function that gives `bool` makes a tensor of bools.
template <typename T, typename Function>
static Tensor zipElements(const Call &call, const Tensor &x, const Tensor &y,
                          Function function) {
  constexpr bool compares = std::is_same_v<decltype(function(T(), T())), bool>;
  using Result = std::conditional_t<compares, uint8_t, T>;
  std::optional<Shape> shape = call.broadcast({x.shape(), y.shape()});
  if (!shape || !call.mayAllocate(x.dtype(), *shape))
    return {};
  Tensor result(compares ? DType::Bool : x.dtype(), *shape);
  Result *out = result.as<Result>().data();
  Tensor left = View(x).broadcast(*shape).dense();
  absl::Span<T> lefts = left.as<T>();
  if (y.size() == 1) {
    std::transform(
        lefts.begin(), lefts.end(), out,
        [&, right = y.as<T>()[0]](T x) { return function(x, right); });
  } else {
    Tensor right = View(y).broadcast(*shape).dense();
    std::transform(lefts.begin(), lefts.end(), right.as<T>().begin(), out,
                   function);
  }
  return result;
}

template <auto Function>
static Results binary(const Call &call) {
  Tensor x = call.numbers("x");
  return withNumberType(x, [&]<typename T>(T) {
    return zipElements<T>(call, x, call.tensor("y").cast(x.dtype()), Function);
  });
}

template <typename Function>
static Results logical(const Call &call) {
  return zipElements<uint8_t>(
      call, call.tensor("x"), call.tensor("y"),
      [](uint8_t x, uint8_t y) { return Function()(x != 0, y != 0); });
}

/// Has the dividend's sign, as on a device.
static float modulo(float x, float y) { return std::fmod(x, y); }
static int32_t modulo(int32_t x, int32_t y) {
  return y == 0 ? 0 : wrap(int64_t{x} % y);
}

static float floorDivide(float x, float y) { return std::floor(x / y); }
static int32_t floorDivide(int32_t x, int32_t y) {
  return y == 0 ? 0 : wrap(llvm::divideFloorSigned(int64_t{x}, int64_t{y}));
}

static float power(float x, float y) { return std::pow(x, y); }
static int32_t power(int32_t x, int32_t y) {
  // Only the reciprocals of 1 and -1 survive truncation.
  if (y < 0)
    return x == 1 || x == -1 ? (y % 2 ? x : 1) : 0;
  int32_t result = 1;
  for (; y > 0; y /= 2, x = multiply(x, x))
    if (y % 2)
      result = multiply(result, x);
  return result;
}

static Results select(const Call &call) {
  Tensor cond = call.tensor("cond"), a = call.tensor("a"), b = call.tensor("b");
  DType type = commonType({a, b});
  std::optional<Shape> shape =
      call.broadcast({cond.shape(), a.shape(), b.shape()});
  Tensor y = shape ? call.allocate(type, *shape) : Tensor();
  if (!y)
    return {};
  View(y).assign(View(b).broadcast(*shape));
  cond = View(cond).broadcast(*shape).dense();
  a = View(a.cast(type)).broadcast(*shape).dense();
  for (int64_t i = 0; i < y.size(); ++i)
    if (cond.as<uint8_t>()[i])
      copyElements(y, i, a, i, 1);
  return y;
}

static void addUnary(DefinitionTable &table) {
  table["acos"] = unary<acosf>;
  table["asin"] = unary<asinf>;
  table["atan"] = unary<atanf>;
  table["atanh"] = unary<atanhf>;
  table["ceil"] = unary<ceilf>;
  table["cos"] = unary<cosf>;
  table["cosh"] = unary<coshf>;
  table["erf"] = unary<erff>;
  table["exp"] = unary<expf>;
  table["exp2"] = unary<exp2f>;
  table["floor"] = unary<floorf>;
  table["round"] = unary<nearbyintf>;
  table["sin"] = unary<sinf>;
  table["sinh"] = unary<sinhf>;
  table["sqrt"] = unary<sqrtf>;
  table["tan"] = unary<tanf>;
  table["tanh"] = unary<tanhf>;

  table["abs"] = [](const Call &call) {
    return unaryNumber(
        call, []<typename T>(T x) { return x <= 0 ? subtract(T(), x) : x; });
  };
  table["sign"] = [](const Call &call) {
    return unaryNumber(call, []<typename T>(T x) {
      return x > 0 ? T(1) : x < 0 ? T(-1) : x;
    });
  };
  table["square"] = [](const Call &call) {
    return unaryNumber(call, [](auto x) { return multiply(x, x); });
  };
  table["threshold"] = [](const Call &call) {
    Tensor alpha = call.tensor("alpha").cast(
        isFloat(call.resultType()) ? DType::Fp32 : DType::Int32);
    return unaryNumber(
        call, [&]<typename T>(T x) { return maximum(x, alpha.as<T>()[0]); });
  };
  table["inverse"] = [](const Call &call) {
    return withEpsilon(call, [](float x) { return 1 / x; });
  };
  table["log"] = [](const Call &call) { return withEpsilon(call, logf); };
  table["rsqrt"] = [](const Call &call) {
    return withEpsilon(call, [](float x) { return 1 / std::sqrt(x); });
  };
  table["clip"] = [](const Call &call) -> Results {
    float low = call.number("alpha"), high = call.number("beta");
    return mapFloats(call, [=](float x) { return clamp(x, low, high); });
  };
  table["logical_not"] = [](const Call &call) -> Results {
    return map<uint8_t>(call.tensor("x"), std::logical_not<>());
  };
  table["cast"] = [](const Call &call) -> Results {
    return call.tensor("x").cast(call.resultType());
  };
}

void addElementwise(DefinitionTable &table) {
  addUnary(table);
  table["add"] = binary<[](auto x, auto y) { return add(x, y); }>;
  table["sub"] = binary<[](auto x, auto y) { return subtract(x, y); }>;
  table["mul"] = binary<[](auto x, auto y) { return multiply(x, y); }>;
  table["real_div"] = binary<[](auto x, auto y) { return divide(x, y); }>;
  table["floor_div"] = binary<[](auto x, auto y) { return floorDivide(x, y); }>;
  table["mod"] = binary<[](auto x, auto y) { return modulo(x, y); }>;
  table["pow"] = binary<[](auto x, auto y) { return power(x, y); }>;
  table["maximum"] = binary<[](auto x, auto y) { return maximum(x, y); }>;
  table["minimum"] = binary<[](auto x, auto y) { return minimum(x, y); }>;
  table["equal"] = binary<std::equal_to<>{}>;
  table["not_equal"] = binary<std::not_equal_to<>{}>;
  table["greater"] = binary<std::greater<>{}>;
  table["greater_equal"] = binary<std::greater_equal<>{}>;
  table["less"] = binary<std::less<>{}>;
  table["less_equal"] = binary<std::less_equal<>{}>;
  table["logical_and"] = logical<std::logical_and<>>;
  table["logical_or"] = logical<std::logical_or<>>;
  table["logical_xor"] = logical<std::not_equal_to<>>;
  table["select"] = select;
}

} // namespace mil::reference
