//===- Arithmetic.h - Arithmetic on single elements -----------------------===//
//
// Floats are computed in fp32 and pass NaN on. Integers are computed in int32,
// wrap on overflow, and give 0 when divided by zero.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_REFERENCE_ARITHMETIC_H
#define MIL_LIB_REFERENCE_ARITHMETIC_H

#include "lib/reference/Call.h"

#include <cmath>

namespace mil::reference {

inline int32_t wrap(int64_t value) { return static_cast<int32_t>(value); }

inline float add(float x, float y) { return x + y; }
inline float subtract(float x, float y) { return x - y; }
inline float multiply(float x, float y) { return x * y; }
inline float divide(float x, float y) { return x / y; }
inline int32_t add(int32_t x, int32_t y) { return wrap(int64_t{x} + y); }
inline int32_t subtract(int32_t x, int32_t y) { return wrap(int64_t{x} - y); }
inline int32_t multiply(int32_t x, int32_t y) { return wrap(int64_t{x} * y); }
inline int32_t divide(int32_t x, int32_t y) {
  return y == 0 ? 0 : wrap(int64_t{x} / y);
}

template <typename T>
T maximum(T x, T y) {
  return x >= y || std::isnan(x) ? x : y;
}
template <typename T>
T minimum(T x, T y) {
  return x <= y || std::isnan(x) ? x : y;
}
inline float clamp(float x, float low, float high) {
  return minimum(maximum(x, low), high);
}

/// The first element that no other comes `Before`. NaN comes before all others.
template <typename Before = std::greater<>, typename T>
int64_t indexOfBest(absl::Span<T> values) {
  int64_t best = 0;
  for (int64_t i = 1; i < std::ssize(values) && !std::isnan(values[best]); ++i)
    if (std::isnan(values[i]) || Before()(values[i], values[best]))
      best = i;
  return best;
}

inline float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
inline float softplus(float x) {
  return maximum(x, 0.0F) + std::log1p(std::exp(-std::abs(x)));
}

/// `result` may be `row`. A row of nothing but -inf gives NaN.
void softmaxRow(absl::Span<const float> row, absl::Span<float> result);

/// Calls `visit` with a `float` or an `int32_t`, whichever `numbers` holds.
template <typename Visitor>
auto withNumberType(const Tensor &numbers, Visitor visit) {
  return numbers.dtype() == DType::Fp32 ? visit(float()) : visit(int32_t());
}

/// `function` of each element of `x`, whose elements are `T`.
template <typename T, typename Function>
Tensor map(const Tensor &x, Function function) {
  Tensor y(x.dtype(), x.shape());
  std::transform(x.as<T>().begin(), x.as<T>().end(), y.as<T>().begin(),
                 function);
  return y;
}

/// `function` of each element of the operand `x`, in fp32.
template <typename Function>
Tensor mapFloats(const Call &call, Function function) {
  return map<float>(call.floats("x"), function);
}

/// `function(element, channel)` of each element of an fp32 tensor whose axis 1
/// holds channels.
template <typename Function>
Tensor mapChannels(const Tensor &x, Function function) {
  Tensor y(DType::Fp32, x.shape());
  int64_t plane = elementCount(absl::MakeSpan(x.shape()).subspan(2));
  for (int64_t i = 0; i < x.size(); ++i)
    y.as<float>()[i] = function(x.as<float>()[i], i / plane % x.shape()[1]);
  return y;
}

/// An element of an optional fp32 operand.
inline float elementOr(const Tensor &floats, int64_t index, float fallback) {
  return floats ? floats.as<float>()[index] : fallback;
}

} // namespace mil::reference

#endif // MIL_LIB_REFERENCE_ARITHMETIC_H
