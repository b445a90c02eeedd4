//===- Reductions.cpp - Reductions and running sums -----------------------===//
//
// Floats are summed in fp64, so that the result does not depend on the length
// of a row.
//
//===----------------------------------------------------------------------===//

#include "lib/reference/Arithmetic.h"
#include "lib/reference/View.h"

#include <limits>

namespace mil::reference {

/// What elements of type `T` are summed in.
template <typename T>
using Wide = std::conditional_t<std::is_same_v<T, float>, double, int64_t>;

template <typename T, typename Term>
static Wide<T> sumOf(absl::Span<T> row, Term term) {
  Wide<T> sum = 0;
  for (T x : row)
    sum += term(x);
  return std::is_same_v<T, float> ? sum : wrap(static_cast<int64_t>(sum));
}

template <typename T>
static Wide<T> sum(absl::Span<T> row) {
  return sumOf(row, std::identity());
}

template <typename T>
static Wide<T> sumOfSquares(absl::Span<T> row) {
  return sumOf(row, [](T x) { return multiply(x, x); });
}

/// For reductions that go on in floats, and so must not wrap on the way.
template <typename T>
static double exactSum(absl::Span<T> row, int power = 1) {
  double sum = 0;
  for (double x : row)
    sum += power == 1 ? x : x * x;
  return sum;
}

template <typename T>
static T largest(absl::Span<T> row) {
  using Limits = std::numeric_limits<T>;
  T result = Limits::has_infinity ? -Limits::infinity() : Limits::min();
  for (T x : row)
    result = maximum(result, x);
  return result;
}

template <typename T>
static T smallest(absl::Span<T> row) {
  using Limits = std::numeric_limits<T>;
  T result = Limits::has_infinity ? Limits::infinity() : Limits::max();
  for (T x : row)
    result = minimum(result, x);
  return result;
}

template <typename T>
static T product(absl::Span<T> row) {
  T result = 1;
  for (T x : row)
    result = multiply(result, x);
  return result;
}

template <typename T>
static double logSumExp(absl::Span<T> row) {
  double shift = largest(row);
  if (std::isinf(shift))
    return shift;
  double sum = 0;
  for (T x : row)
    sum += std::exp(x - shift);
  return shift + std::log(sum);
}

/// `Function` gives the result for one row. Integer results are truncated.
template <auto Function>
static Results reduce(const Call &call) {
  Tensor x = call.numbers("x");
  Rows rows(x.shape(), call.axes("axes", x.rank()));
  x = rows.matrix(x);
  Tensor y =
      call.allocate(x.dtype(), rows.reducedShape(call.flag("keep_dims")));
  withNumberType(x, [&]<typename T>(T) {
    for (int64_t row = 0; row < y.size(); ++row)
      y.setFloat(row, static_cast<double>(Function(rowOf<T>(x, row))));
  });
  return y;
}

template <typename Before>
static Results reduceToIndex(const Call &call) {
  Tensor x = call.numbers("x");
  Rows rows(x.shape(), {call.axis("axis", x.rank())});
  if (rows.length() == 0)
    return call.error(
        "x has shape {}; expected at least one element along the axis",
        spellShape(x.shape()));
  x = rows.matrix(x);
  Tensor y(DType::Int32, rows.reducedShape(call.flag("keep_dims")));
  withNumberType(x, [&]<typename T>(T) {
    for (int64_t row = 0; row < y.size(); ++row) {
      y.as<int32_t>()[row] = wrap(indexOfBest<Before>(rowOf<T>(x, row)));
    }
  });
  return y;
}

static Results cumsum(const Call &call) {
  Tensor x = call.numbers("x");
  Rows rows(x.shape(), {call.axis("axis", x.rank())});
  bool exclusive = call.flag("exclusive"), reverse = call.flag("reverse");
  Tensor y = rows.matrix(x).clone();
  withNumberType(y, [&]<typename T>(T) {
    for (int64_t row = 0; row < rows.count(); ++row) {
      absl::Span<T> values = rowOf<T>(y, row);
      Wide<T> sum = 0;
      for (size_t i = 0; i < values.size(); ++i) {
        T &value = values[reverse ? values.size() - 1 - i : i];
        Wide<T> before = std::exchange(sum, sum + value);
        value = static_cast<T>(exclusive ? before : sum);
      }
    }
  });
  return rows.restore(y);
}

void addReductions(DefinitionTable &table) {
  table["cumsum"] = cumsum;
  table["reduce_argmax"] = reduceToIndex<std::greater<>>;
  table["reduce_argmin"] = reduceToIndex<std::less<>>;
  table["reduce_l1_norm"] = reduce<[](auto row) {
    return sumOf(row, []<typename T>(T x) { return std::abs(Wide<T>{x}); });
  }>;
  table["reduce_l2_norm"] =
      reduce<[](auto row) { return std::sqrt(exactSum(row, 2)); }>;
  table["reduce_log_sum"] =
      reduce<[](auto row) { return std::log(exactSum(row)); }>;
  table["reduce_log_sum_exp"] = reduce<[](auto row) { return logSumExp(row); }>;
  table["reduce_max"] = reduce<[](auto row) { return largest(row); }>;
  table["reduce_mean"] = reduce<[](auto row) {
    return exactSum(row) / static_cast<double>(row.size());
  }>;
  table["reduce_min"] = reduce<[](auto row) { return smallest(row); }>;
  table["reduce_prod"] = reduce<[](auto row) { return product(row); }>;
  table["reduce_sum"] = reduce<[](auto row) { return sum(row); }>;
  table["reduce_sum_square"] =
      reduce<[](auto row) { return sumOfSquares(row); }>;
}

} // namespace mil::reference
