//===- Sum.h - The sum of a range -----------------------------------------===//

#ifndef MIL_LIB_SUPPORT_SUM_H
#define MIL_LIB_SUPPORT_SUM_H

#include <numeric>
#include <type_traits>
#include <utility>

namespace mil {

/// As `llvm::sum_of`, which LLVM 21 lacks. The sum has the type of `start`.
template <typename Range, typename T = std::remove_cvref_t<
                              decltype(*std::declval<Range &>().begin())>>
T sumOf(Range &&values, T start = T{0}) {
  return std::accumulate(values.begin(), values.end(), start);
}

} // namespace mil

#endif // MIL_LIB_SUPPORT_SUM_H
