//===- Elementwise.cpp - Unary, binary, activation and quantization ops ---===//

#include "dialect/Constants.h"
#include "passes/lowering/ops/Families.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace mil::lowering {

Array alongAxis(Lowerer &b, const Array &vector, const Array &x, int64_t axis) {
  if (vector.size().is(1))
    return b.reshape(vector, {});
  Scalars shape(x.rank() - axis, 1);
  shape.front() =
      b.agree(vector.size(), x.shape[axis],
              "the length of a parameter and the extent of its axis");
  return b.reshape(vector, shape);
}

Array perChannel(Lowerer &b, Value vector, const Array &x) {
  if (!vector)
    return {};
  Array parameter = b.in(vector);
  b.agree(parameter.size(), x.shape[1],
          "the length of a parameter and the channels");
  return alongAxis(b, parameter, x, 1);
}

Scalar divide(Scalar x, Scalar y) {
  if (x.isFloat())
    return x / y;
  // The smallest integer traps when it is divided by -1, as any does by 0.
  Scalar traps = (y == 0) | (y == -1);
  return select(traps, x * y, x / select(traps, 1, y));
}

/// Whether a truncated quotient, with this remainder, lies above the true one.
static Scalar roundedUp(Scalar remainder, Scalar y) {
  return (remainder != 0) & ((remainder < 0) ^ (y < 0));
}

static Scalar truncatedRemainder(Scalar x, Scalar y) {
  return x % (x.isFloat() ? y : select((y == 0) | (y == -1), 1, y));
}

static Scalar floorDivide(Scalar x, Scalar y) {
  if (x.isFloat())
    return floor(x / y);
  Scalar quotient = divide(x, y);
  return select(roundedUp(truncatedRemainder(x, y), y), quotient - 1, quotient);
}

static Scalar powerBySquaring(Scalar x, int64_t exponent) {
  if (exponent <= 1)
    return exponent ? x : 1;
  Scalar half = powerBySquaring(x * x, exponent / 2);
  return exponent % 2 ? half * x : half;
}

static Scalar integerPower(Scalar x, Scalar y) {
  Scalar result = 1, square = x;
  for (int bit = 0; bit < 31; ++bit) {
    result = select((y & (1 << bit)) != 0, result * square, result);
    square = square * square;
  }
  return select((y < 0) & (abs(x) != 1), 0, result);
}

static Scalar power(Scalar x, Scalar y, std::optional<double> exponent) {
  // Each product adds half an ulp, so only a few may stand for a power.
  constexpr double maxProducts = 8;
  if (exponent && *exponent == std::trunc(*exponent) &&
      std::abs(*exponent) <= maxProducts) {
    auto count = static_cast<int64_t>(*exponent);
    if (count >= 0 || x.isFloat())
      return powerBySquaring(count < 0 ? 1 / x : x, std::abs(count));
  }
  if (!x.isFloat())
    return integerPower(x, y);
  if (!exponent || std::abs(*exponent) != 0.5)
    return pow(x, y);
  // Unlike a root, a power ignores the signs of -inf and -0.
  x = select(x == -HUGE_VAL, HUGE_VAL, x + 0.0);
  return *exponent > 0 ? sqrt(x) : rsqrt(x);
}

static Array lowerPow(Lowerer &b, PowOp op) {
  Array x = b.in(op.getX()), y = b.in(op.getY());
  // The host's products are of sizes, and saturate where a power must wrap.
  if (!llvm::all_of(join({x.elements, y.elements}),
                    [](Scalar element) { return element.known(); }))
    x.elements.clear();
  return b.map(resultTypeOf(op), {x, y}, [&](ArrayRef<Scalar> in) {
    return power(in[0], in[1], matchSplat(op.getY()));
  });
}

static Scalar softplus(Scalar x) { return max(x, 0) + log1p(exp(-abs(x))); }

static Scalar gelu(GeluOp op, Scalar x) {
  using namespace std::numbers;
  StringRef mode = *op.getModeValue();
  if (mode == "SIGMOID_APPROXIMATION")
    return x * sigmoid(1.702 * x);
  if (mode == "TANH_APPROXIMATION")
    return 0.5 * x *
           (1 + tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x)));
  return 0.5 * x * (1 + erf(x * (sqrt2 / 2)));
}

template <typename Op>
static Scalar addEpsilon(Op op, Scalar x) {
  double epsilon = *op.getEpsilonValue();
  if (!op.getEpsilon())
    epsilon = roundTo(*toDType(op.getX().getType()), epsilon);
  return epsilon == 0 ? x : x + epsilon;
}

/// For ops whose first `count` operands broadcast, and whose others are
/// parameters.
static Rules::Rule
mapOperands(unsigned count,
            std::function<Scalar(Operation *, ArrayRef<Scalar>)> body) {
  return [count, body = std::move(body)](Lowerer &b, Operation *op) {
    return Arrays{b.map(resultTypeOf(op),
                        b.in(op->getOperands().take_front(count)),
                        [&](ArrayRef<Scalar> in) { return body(op, in); })};
  };
}

static Rules::Rule unary(Scalar (*function)(Scalar)) {
  return mapOperands(
      1, [=](Operation *, ArrayRef<Scalar> in) { return function(in[0]); });
}

static Rules::Rule binary(Scalar (*function)(Scalar, Scalar)) {
  return mapOperands(2, [=](Operation *, ArrayRef<Scalar> in) {
    return function(in[0], in[1]);
  });
}

/// `function` takes the op, for its parameters, and an element.
template <typename Function>
static void addUnary(Rules &rules, Function function) {
  using Op = llvm::function_traits<Function>::template arg_t<0>;
  rules.add<Op>(mapOperands(1, [=](Operation *op, ArrayRef<Scalar> in) {
    return function(cast<Op>(op), in[0]);
  }));
}

static void addUnaryRules(Rules &rules) {
  rules.add<AbsOp>(unary(abs));
  rules.add<AcosOp>(unary(acos));
  rules.add<AsinOp>(unary(asin));
  rules.add<AtanOp>(unary(atan));
  rules.add<AtanhOp>(unary(atanh));
  rules.add<CeilOp>(unary(ceil));
  rules.add<CosOp>(unary(cos));
  rules.add<CoshOp>(unary(cosh));
  rules.add<ErfOp>(unary(erf));
  rules.add<ExpOp>(unary(exp));
  rules.add<Exp2Op>(unary([](Scalar x) {
    return x.isFloat() ? exp2(x)
                       : select(x > 30, INT32_MAX, integerPower(2, x));
  }));
  rules.add<FloorOp>(unary(floor));
  rules.add<LogicalNotOp>(unary([](Scalar x) { return !x; }));
  rules.add<RoundOp>(unary(roundEven));
  rules.add<SignOp>(
      unary([](Scalar x) { return select(x > 0, 1, select(x < 0, -1, x)); }));
  rules.add<SinOp>(unary(sin));
  rules.add<SinhOp>(unary(sinh));
  rules.add<SqrtOp>(unary(sqrt));
  rules.add<SquareOp>(unary([](Scalar x) { return x * x; }));
  rules.add<TanOp>(unary(tan));
  rules.add<TanhOp>(unary(tanh));
  addUnary(rules, [](ClipOp op, Scalar x) {
    return clamp(x, *op.getAlphaValue(), *op.getBetaValue());
  });
  addUnary(rules, [](InverseOp op, Scalar x) { return 1 / addEpsilon(op, x); });
  addUnary(rules, [](LogOp op, Scalar x) { return log(addEpsilon(op, x)); });
  addUnary(rules,
           [](RsqrtOp op, Scalar x) { return rsqrt(addEpsilon(op, x)); });
  addUnary(rules, [](ThresholdOp op, Scalar x) {
    double alpha = *op.getAlphaValue();
    return max(x, x.isFloat() ? Scalar(alpha)
                              : Scalar(static_cast<int64_t>(
                                    roundTo(DType::Int32, alpha))));
  });
  rules.add([](Lowerer &b, CastOp op) {
    Array x = b.in(op.getX());
    Type type = resultTypeOf(op);
    return type.isF16() ? b.round(x, type) : b.convert(x, type);
  });
}

static void addBinaryRules(Rules &rules) {
  rules.add<AddOp>(binary(operator+));
  rules.add<EqualOp>(binary(operator==));
  rules.add<FloorDivOp>(binary(floorDivide));
  rules.add<GreaterOp>(binary(operator>));
  rules.add<GreaterEqualOp>(binary(operator>=));
  rules.add<LessOp>(binary(operator<));
  rules.add<LessEqualOp>(binary(operator<=));
  rules.add<LogicalAndOp>(binary(operator&));
  rules.add<LogicalOrOp>(binary(operator|));
  rules.add<LogicalXorOp>(binary(operator^));
  rules.add<MaximumOp>(binary(max));
  rules.add<MinimumOp>(binary(min));
  rules.add<ModOp>(binary(truncatedRemainder));
  rules.add<MulOp>(binary(operator*));
  rules.add<NotEqualOp>(binary(operator!=));
  rules.add<RealDivOp>(binary(divide));
  rules.add<SubOp>(binary(operator-));
  rules.add(lowerPow);
  rules.add<SelectOp>(mapOperands(3, [](Operation *, ArrayRef<Scalar> in) {
    return select(in[0], in[1], in[2]);
  }));
}

static Scalar leakyRelu(Scalar x, Scalar alpha) {
  return select(x >= 0, x, alpha * x);
}

static void addActivationRules(Rules &rules) {
  rules.add<ReluOp>(unary([](Scalar x) { return max(x, 0); }));
  rules.add<Relu6Op>(unary([](Scalar x) { return clamp(x, 0, 6); }));
  rules.add<SigmoidOp>(unary(sigmoid));
  rules.add<SiluOp>(unary([](Scalar x) { return x / (1 + exp(-x)); }));
  rules.add<SoftplusOp>(unary(softplus));
  rules.add<SoftsignOp>(unary([](Scalar x) { return x / (1 + abs(x)); }));
  addUnary(rules, gelu);
  addUnary(rules, [](ClampedReluOp op, Scalar x) {
    return min(leakyRelu(x, *op.getAlphaValue()), *op.getBetaValue());
  });
  addUnary(rules, [](EluOp op, Scalar x) {
    return select(x > 0, x, *op.getAlphaValue() * expm1(x));
  });
  addUnary(rules, [](LeakyReluOp op, Scalar x) {
    return leakyRelu(x, *op.getAlphaValue());
  });
  addUnary(rules, [](LinearActivationOp op, Scalar x) {
    return *op.getAlphaValue() * x + *op.getBetaValue();
  });
  addUnary(rules, [](ScaledTanhOp op, Scalar x) {
    return *op.getAlphaValue() * tanh(*op.getBetaValue() * x);
  });
  addUnary(rules, [](SigmoidHardOp op, Scalar x) {
    return clamp(*op.getAlphaValue() * x + *op.getBetaValue(), 0, 1);
  });
  addUnary(rules, [](ThresholdedReluOp op, Scalar x) {
    return select(x < *op.getAlphaValue(), 0, x);
  });
  rules.add([](Lowerer &b, PreluOp op) {
    Array x = b.in(op.getX());
    return b.map(x.type, {x, perChannel(b, op.getAlpha(), x)},
                 [](ArrayRef<Scalar> in) { return leakyRelu(in[0], in[1]); });
  });
  rules.add([](Lowerer &b, SoftplusParametricOp op) {
    Array x = b.in(op.getX());
    return b.map(
        x.type,
        {x, perChannel(b, op.getAlpha(), x), perChannel(b, op.getBeta(), x)},
        [](ArrayRef<Scalar> in) { return in[1] * softplus(in[2] * in[0]); });
  });
}

/// `body` takes an element, its scale and its zero point.
template <typename Op>
static Array mapQuantized(Lowerer &b, Op op,
                          Scalar (*body)(Scalar, Scalar, Scalar)) {
  Array x = b.in(op.getInput());
  int64_t axis = positiveAxis(op.getAxisValue().value_or(0), x.rank());
  Arrays inputs{x, alongAxis(b, b.in(op.getScale()), x, axis)};
  if (op.getZeroPoint())
    inputs.push_back(alongAxis(b, b.in(op.getZeroPoint()), x, axis));
  return b.map(resultTypeOf(op), inputs, [&](ArrayRef<Scalar> in) {
    return body(in[0], in[1], in.size() > 2 ? in[2] : 0);
  });
}

void addElementwiseRules(Rules &rules) {
  addUnaryRules(rules);
  addBinaryRules(rules);
  addActivationRules(rules);
  rules.add([](Lowerer &b, QuantizeOp op) {
    return mapQuantized(b, op, [](Scalar x, Scalar scale, Scalar zero) {
      return roundEven(x / scale) + zero;
    });
  });
  rules.add([](Lowerer &b, DequantizeOp op) {
    return mapQuantized(b, op, [](Scalar x, Scalar scale, Scalar zero) {
      return scale * (x - zero);
    });
  });
}

} // namespace mil::lowering
