//===- Operands.cpp - Picks and makes operands for recipes ----------------===//

#include "test/random/Graph.h"

#include <cmath>

using namespace mlir;

namespace mil::random {

Value Graph::unary(StringRef kind, Value x) { return op(kind, {{"x", x}}); }

Value Graph::binary(StringRef kind, Value x, Value y) {
  return op(kind, {{"x", x}, {"y", y}});
}

Value Graph::binary(StringRef kind, Value x, double y) {
  return binary(kind, x, scalar(y, dtype(x)));
}

Value Graph::commuted(StringRef kind, Value x, Value y) {
  return flip() ? binary(kind, x, y) : op(kind, {{"y", x}, {"x", y}});
}

Value Graph::reshape(Value x, Shape target) {
  if (!target.empty() && percent(30))
    target[below(target.size())] = -1;
  return op("reshape", {{"x", x}, {"shape", target}});
}

Value Graph::transpose(Value x, Shape order) {
  if (percent(20))
    for (int64_t &axis : order)
      axis = spelled(axis, std::ssize(order));
  return op("transpose", {{"x", x}, {"perm", order}});
}

Value Graph::slice(Value x, int64_t axis, int64_t begin, int64_t end) {
  if (axis >= rankOf(x))
    return x;
  Shape begins(rankOf(x), 0), ends = shape(x), sizes(rankOf(x), -1);
  Flags whole(rankOf(x), true);
  begins[axis] = begin;
  ends[axis] = end;
  sizes[axis] = end - begin;
  whole[axis] = false;
  if (percent(30))
    return op("slice_by_size", {{"x", x}, {"begin", begins}, {"size", sizes}});
  return op(
      "slice_by_index",
      {{"x", x}, {"begin", begins}, {"end", ends}, maybe({"end_mask", whole})});
}

int64_t Graph::extent() {
  if (percent(88))
    return oneOf({1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8});
  return oneOf({9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 70, 97, 128});
}

Shape Graph::extents(int64_t rank) {
  Shape shape(rank);
  // Equal extents let a mix-up of axes through the verifier.
  if (percent(12))
    return Shape(rank, between(2, 3));
  do
    std::ranges::generate(shape, [&] { return extent(); });
  while (elementCount(shape) > 1200);
  return shape;
}

Shape Graph::axesOf(int64_t rank) {
  Shape axes = permutation(rank);
  axes.resize(flip() ? 1 : between(1, rank));
  if (percent(70))
    llvm::sort(axes);
  for (int64_t &axis : axes)
    axis = spelled(axis, rank);
  return axes;
}

Tensor Graph::tensor(const Shape &shape, DType type, double low, double high) {
  Tensor result(type, shape);
  // Eighths give ties, zeros and exact arithmetic.
  bool isCoarse = high - low >= 1 && percent(35);
  for (int64_t i : llvm::seq(result.size())) {
    if (type == DType::Bool)
      result.setInt(i, flip());
    else if (!isFloat(type))
      result.setInt(i, between(std::lround(low), std::lround(high)));
    else
      result.setFloat(i, isCoarse ? std::ceil(real(low, high) * 8) / 8 + 0.0
                                  : real(low, high));
  }
  return result;
}

Value Graph::constant(const Shape &shape, DType type, double low, double high) {
  return constant(tensor(shape, type, low, high));
}

Value Graph::scalar(double number, DType type) {
  return constant(Tensor::fromFloats(type, {}, {number}));
}

Value Graph::indices(const Shape &shape, int64_t count) {
  auto last = static_cast<double>(count - 1);
  return flip() ? constant(shape, DType::Int32, 0, last)
                : input(shape, DType::Int32, 0, last);
}

Value Graph::find(function_ref<bool(Value)> test) {
  Value found;
  for (Value value : llvm::reverse(pool)) {
    if (!test(value))
      continue;
    found = value;
    if (percent(75))
      break;
  }
  return found;
}

Value Graph::floats(int64_t leastRank, int64_t mostRank) {
  Value found = find([&](Value x) {
    return dtype(x) == floatType && rankOf(x) >= leastRank &&
           rankOf(x) <= mostRank && elementCount(shape(x)) <= 5000;
  });
  if (found)
    return found;
  Shape fresh = extents(between(leastRank, mostRank));
  return percent(8) ? constant(fresh, -2, 2) : input(fresh, floatType);
}

Value Graph::exactFloats() {
  Value found = find([&](Value x) {
    return dtype(x) == floatType && rankOf(x) > 0 && samples.isExact(x);
  });
  return found ? found : input(extents(between(1, 4)), floatType);
}

Value Graph::anything(int64_t leastRank) {
  if (percent(4))
    return input(extents(between(leastRank, 4)), DType::Int32, -9, 9);
  Value found = find([&](Value x) {
    return rankOf(x) >= leastRank && elementCount(shape(x)) <= 5000;
  });
  return found ? found : floats(leastRank);
}

Value Graph::shaped(const Shape &wanted, DType type) {
  if (flip())
    if (Value found = find(
            [&](Value x) { return dtype(x) == type && shape(x) == wanted; }))
      return found;
  if (wanted.empty() || percent(25))
    return constant(wanted, type, -2, 2);
  if (type == DType::Bool)
    return binary("greater", input(wanted, floatType), -0.5);
  if (wanted.size() < 2 || percent(70) || elementCount(wanted) > 5000)
    return input(wanted, type);
  Shape order = permutation(wanted.size()), source(wanted.size());
  for (auto [axis, extent] : llvm::zip(order, wanted))
    source[axis] = extent;
  return transpose(input(source, type), order);
}

Value Graph::partner(Value x) {
  Shape other = shape(x);
  if (flip())
    return shaped(other, dtype(x));
  for (int64_t &size : other)
    size = size == 1 && percent(20) ? between(2, 3) : flip() ? 1 : size;
  if (flip())
    other.erase(other.begin(), other.begin() + below(other.size() + 1));
  else if (other.size() < 5 && percent(20))
    other.insert(other.begin(), between(1, 2));
  return shaped(other, dtype(x));
}

} // namespace mil::random
