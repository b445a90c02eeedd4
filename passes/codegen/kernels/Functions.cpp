//===- Functions.cpp - Elementary functions as vector code ----------------===//
//
// Each is within a few units in the last place, for every argument. Most bring
// the argument near 0 and sum a Taylor series; rare arguments go to libm.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/kernels/Functions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace std::numbers;

namespace mil::codegen {
namespace {

/// The sum of `coefficient(k) * x^k` for `k` below `terms`.
Val series(Val x, int terms, function_ref<double(int)> coefficient) {
  return polynomial(
      x, llvm::map_to_vector(llvm::reverse(llvm::seq(terms)), coefficient));
}

double overFactorial(int n) { return 1 / std::tgamma(n + 1); }
double overOdd(int k) { return 1.0 / (2 * k + 1); }

Val toDouble(Val x) { return convert(x, x.getEmitter().getF64Type()); }
Val toSingle(Val x) { return convert(x, x.getEmitter().getF32Type()); }
Val negate(Val x) { return x.getEmitter().make<arith::NegFOp>(x.get()); }
Val root(Val x) { return x.getEmitter().make<math::SqrtOp>(x.get()); }

Val withSignOf(Val magnitude, Val x) {
  return x.getEmitter().make<math::CopySignOp>(magnitude.get(), x.get());
}

/// The whole number nearest to a double below 2^51.
struct Nearest {
  explicit Nearest(Val x) {
    Val shift = x.like(0x1.8p52), sum = x + shift;
    value = sum - shift;
    bits = bitcast(sum, x.getEmitter().getI64Type());
  }

  Val value;
  /// The low ones are those of the number.
  Val bits;
};

/// `quick` in the lanes where `applies`. `slow` runs only if there are others.
Val orElse(Val applies, Val quick, function_ref<Val()> slow) {
  Emitter &e = quick.getEmitter();
  Val always = applies.lanes() ? e.make<vector::ReductionOp>(
                                     vector::CombiningKind::AND, applies.get())
                               : applies;
  auto branch = scf::IfOp::create(e, quick.get().getType(), always.get(),
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(e, quick.get());
  e.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(e, select(applies, quick, slow()).get());
  return {e, branch.getResult(0)};
}

/// An angle as quarter turns and a rest of at most half of one.
class Angle {
public:
  explicit Angle(Val x) : x(x) {
    // 33 bits, so that its product with the turns is exact.
    constexpr double quarter = 0x1.921fb544p0,
                     remainder = 0x1.0b4611a626331p-34;
    Val wide = toDouble(x);
    Nearest count(wide * wide.like(2 * inv_pi));
    Val rest = multiplyAdd(count.value, wide.like(-quarter), wide);
    rest = toSingle(multiplyAdd(count.value, wide.like(-remainder), rest));
    turns = convert(count.bits, x.getEmitter().getI32Type());
    Val step = negate(rest * rest);
    sine =
        rest * series(step, 5, [](int k) { return overFactorial(2 * k + 1); });
    cosine = series(step, 6, [](int k) { return overFactorial(2 * k); });
  }

  /// The sine of the angle and `more` quarter turns.
  Val sineAfter(int64_t more) const {
    Val total = turns + more, value = select((total & 1) > 0, cosine, sine);
    return select((total & 2) > 0, negate(value), value);
  }

  /// `quick`, unless the angle is too large to have been reduced.
  template <typename Op>
  Val orLibm(Val quick) const {
    return orElse(abs(x) < x.like(0x1p20), quick,
                  [&] { return x.getEmitter().make<Op>(x.get()); });
  }

private:
  Val x, turns, sine, cosine;
};

Val emitAtan(Val x) {
  // Takes off a quarter or an eighth of a turn, which leaves a sixteenth.
  Val a = abs(x), one = a.like(1);
  Val isSteep = a > a.like(sqrt2 + 1), isMiddle = a > a.like(sqrt2 - 1);
  auto pick = [&](Val steep, Val middle, Val flat) {
    return select(isSteep, steep, select(isMiddle, middle, flat));
  };
  Val rest = pick(a.like(-1), a - one, a) / pick(a, a + one, one);
  return withSignOf(
      multiplyAdd(rest, series(negate(rest * rest), 9, overOdd),
                  pick(a.like(pi / 2), a.like(pi / 4), a.like(0))),
      x);
}

/// `(e^|x| + sign * e^-|x|) / 2`, which stays finite a little past `e^|x|`.
Val emitHyperbolic(Val x, double sign) {
  Val half = x.like(0.5),
      part = x.getEmitter().make<math::ExpOp>((abs(x) * half).get());
  return multiplyAdd(part * half, part, x.like(sign / 2) / (part * part));
}

Val emitSinh(Val x) {
  Val small =
      x * series(x * x, 6, [](int k) { return overFactorial(2 * k + 1); });
  return select(abs(x) < 1, small, withSignOf(emitHyperbolic(x, -1), x));
}

/// Takes a double, and rounds once, so that a power which fp32 holds is exact.
Val twoToThe(Val exponent) {
  exponent = min(exponent.like(200), max(exponent.like(-200), exponent));
  Nearest whole(exponent);
  Val scale = bitcast((whole.bits + 1023) << 52, exponent.elementType());
  return toSingle(scale * series(exponent - whole.value, 10, [](int k) {
                    return std::pow(ln2, k) * overFactorial(k);
                  }));
}

Val emitPow(Val x, Val y) {
  Emitter &e = x.getEmitter();
  int lanes = std::max(x.lanes(), y.lanes());
  x = broadcast(x, lanes);
  y = broadcast(y, lanes);
  // x is 2^octave times a number between the roots of 1/2 and of 2.
  constexpr int64_t bitsOfLowest = 0x3f3504f3, fractionMask = 0x7fffff;
  Val bits = bitcast(x, e.getI32Type()) - bitsOfLowest;
  Val octave = ((bits + (int64_t{1} << 30)) >> 23) - 128;
  Val rest =
      toDouble(bitcast((bits & fractionMask) + bitsOfLowest, e.getF32Type()));
  Val ratio = (rest - 1) / (rest + 1);
  Val logarithm = multiplyAdd(
      ratio,
      series(ratio * ratio, 7, [](int k) { return 2 * log2e * overOdd(k); }),
      toDouble(octave));
  Val applies = (x > x.like(0x1p-126)) & (x < x.like(HUGE_VAL)) &
                (abs(y) < y.like(HUGE_VAL));
  return orElse(applies, twoToThe(logarithm * toDouble(y)),
                [&] { return e.make<math::PowFOp>(x.get(), y.get()); });
}

/// Upstream's polynomial takes every subnormal for the least normal number, and
/// MIL's default epsilon for `log` is subnormal.
Val emitLog(Val x) {
  Val isTiny = x < x.like(0x1p-100);
  Val log = x.getEmitter().make<math::LogOp>(
      select(isTiny, x * x.like(0x1p64), x).get());
  return select(isTiny, log - x.like(64 * ln2), log);
}

/// A rational fit within 4e-7 of the value, in a third of the instructions of
/// upstream's piecewise one. The tails are exact, or gelu would grow their
/// error.
Val emitErf(Val x) {
  Val numerator =
      polynomial(x * x, {1.98683096e-6, 2.84561494e-4, 3.88311481e-3,
                         5.31010272e-2, 1.93539607e-1, 1.12837914});
  Val denominator =
      polynomial(x * x, {3.74204557e-5, 1.1855173e-3, 1.52067865e-2,
                         1.15347748e-1, 5.04852567e-1, 1});
  Val inside = select(abs(x) > x.like(3.9), x, x * numerator / denominator);
  return min(x.like(1), max(x.like(-1), inside));
}

} // namespace

Val emitFunction(Operation *op, ArrayRef<Val> operands) {
  if (!isa<math::MathDialect>(op->getDialect()) ||
      !operands[0].elementType().isF32())
    return {};
  Val x = operands[0], one = x.like(1);
  return llvm::TypeSwitch<Operation *, Val>(op)
      .Case([&](math::AcosOp) {
        return emitAtan(root((one - x) / (one + x))) * 2;
      })
      .Case([&](math::AsinOp) {
        return emitAtan(x / root((one - x) * (one + x)));
      })
      .Case([&](math::AtanOp) { return emitAtan(x); })
      .Case([&](math::CosOp) {
        Angle angle(x);
        return angle.orLibm<math::CosOp>(angle.sineAfter(1));
      })
      .Case([&](math::CoshOp) { return emitHyperbolic(x, 1); })
      .Case([&](math::ErfOp) { return emitErf(x); })
      .Case([&](math::Exp2Op) { return twoToThe(toDouble(x)); })
      .Case([&](math::LogOp) { return emitLog(x); })
      .Case([&](math::PowFOp) { return emitPow(x, operands[1]); })
      .Case([&](math::SinOp) {
        Angle angle(x);
        return angle.orLibm<math::SinOp>(angle.sineAfter(0));
      })
      .Case([&](math::SinhOp) { return emitSinh(x); })
      .Case([&](math::TanOp) {
        Angle angle(x);
        return angle.orLibm<math::TanOp>(angle.sineAfter(0) /
                                         angle.sineAfter(1));
      })
      .Default([](Operation *) { return Val(); });
}

} // namespace mil::codegen
