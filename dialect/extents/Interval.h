//===- Interval.h - The values that an integer may take -------------------===//

#ifndef MIL_DIALECT_EXTENTS_INTERVAL_H
#define MIL_DIALECT_EXTENTS_INTERVAL_H

#include "llvm/Support/CheckedArithmetic.h"

#include <algorithm>
#include <cstdint>

namespace mil {

/// Both bounds are inclusive. Unlike upstream's integer ranges, which wrap, an
/// interval may lack a bound at one end and keep the other.
struct Interval {
  static constexpr int64_t infinity = INT64_MAX;

  int64_t lower = -infinity;
  int64_t upper = infinity;

  bool operator==(const Interval &) const = default;
  bool isEmpty() const { return lower > upper; }
  bool contains(int64_t value) const {
    return lower <= value && value <= upper;
  }
  bool contains(Interval other) const {
    return lower <= other.lower && other.upper <= upper;
  }
  Interval intersect(Interval other) const {
    return {std::max(lower, other.lower), std::min(upper, other.upper)};
  }
  Interval hull(Interval other) const {
    return {std::min(lower, other.lower), std::max(upper, other.upper)};
  }

  Interval operator+(Interval other) const {
    return {add(lower, other.lower, -infinity),
            add(upper, other.upper, infinity)};
  }
  Interval operator*(Interval other) const {
    auto [least, most] = std::minmax(
        {multiply(lower, other.lower), multiply(lower, other.upper),
         multiply(upper, other.lower), multiply(upper, other.upper)});
    return {least, most};
  }

private:
  static int64_t add(int64_t a, int64_t b, int64_t unbounded) {
    if (a == unbounded || b == unbounded)
      return unbounded;
    return std::max(llvm::checkedAdd(a, b).value_or(unbounded), -infinity);
  }
  static int64_t multiply(int64_t a, int64_t b) {
    int64_t saturated = (a < 0) == (b < 0) ? infinity : -infinity;
    return std::max(llvm::checkedMul(a, b).value_or(saturated), -infinity);
  }
};

} // namespace mil

#endif // MIL_DIALECT_EXTENTS_INTERVAL_H
