//===- Dice.h - Choices that follow from a seed ---------------------------===//

#ifndef MIL_TEST_RANDOM_DICE_H
#define MIL_TEST_RANDOM_DICE_H

#include "lib/tensor/Tensor.h"

#include <algorithm>
#include <initializer_list>
#include <numeric>
#include <random>

namespace mil::random {

/// Avoids the standard distributions, whose results differ between libraries.
class Dice {
public:
  explicit Dice(uint64_t seed) : engine(seed) {}

  /// Both ends are included.
  int64_t between(int64_t low, int64_t high) {
    return high <= low
               ? low
               : low + static_cast<int64_t>(engine() % (high - low + 1));
  }
  int64_t below(size_t count) {
    return between(0, static_cast<int64_t>(count) - 1);
  }
  double real(double low, double high) {
    return low + (high - low) * static_cast<double>(engine() >> 11) * 0x1p-53;
  }
  bool percent(int chance) { return below(100) < chance; }
  bool flip() { return percent(50); }

  template <typename T>
  T oneOf(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  template <typename Range>
  void shuffle(Range &range) {
    for (size_t count = range.size(); count > 1; --count)
      std::swap(range[count - 1], range[below(count)]);
  }
  Shape permutation(size_t size) {
    Shape order(size);
    std::iota(order.begin(), order.end(), 0);
    shuffle(order);
    return order;
  }
  Shape several(size_t count, int64_t low, int64_t high) {
    Shape values(count);
    std::ranges::generate(values, [&] { return between(low, high); });
    return values;
  }
  int64_t divisorOf(int64_t number) {
    int64_t divisor = between(1, number);
    while (number % divisor != 0)
      ++divisor;
    return divisor;
  }

private:
  std::mt19937_64 engine;
};

} // namespace mil::random

#endif // MIL_TEST_RANDOM_DICE_H
