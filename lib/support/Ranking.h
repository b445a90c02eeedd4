//===- Ranking.h - Sorts from the largest down ----------------------------===//

#ifndef MIL_LIB_SUPPORT_RANKING_H
#define MIL_LIB_SUPPORT_RANKING_H

#include <functional>
#include <map>

namespace mil {

/// Elements with equal keys keep their order. libstdc++ 12's `stable_sort`
/// would draw a warning from Clang.
template <typename Container, typename Key>
void rankBy(Container &elements, Key key) {
  std::multimap<double, typename Container::value_type, std::greater<>> ranked;
  for (auto &element : elements) {
    double rank = std::invoke(key, element);
    ranked.emplace(rank, std::move(element));
  }
  elements.clear();
  for (auto &entry : ranked)
    elements.push_back(std::move(entry.second));
}

} // namespace mil

#endif // MIL_LIB_SUPPORT_RANKING_H
