//===- Allocation.cpp - Shares bytes among weights ------------------------===//

#include "lib/compression/Allocation.h"

#include <algorithm>
#include <queue>
#include <tuple>

namespace mil {

Allocation allocate(absl::Span<const std::vector<Offer>> weights,
                    Offer enough) {
  Allocation result;
  std::vector<size_t> &choices = result.choices;
  for (const std::vector<Offer> &offers : weights)
    choices.push_back(std::ranges::min_element(offers, {},
                                               [](const Offer &offer) {
                                                 return std::pair(offer.bytes,
                                                                  offer.cost);
                                               }) -
                      offers.begin());
  // Summed afresh, since the first costs dwarf the last.
  auto total = [&] {
    Offer sum;
    for (size_t i = 0; i < weights.size(); ++i)
      sum = {sum.bytes + weights[i][choices[i]].bytes,
             sum.cost + weights[i][choices[i]].cost};
    return sum;
  };
  Offer now = result.steps.emplace_back(total());

  // The saving for each byte, the weight and its offer.
  std::priority_queue<std::tuple<double, size_t, size_t>> bargains;
  auto fits = [&](size_t weight, size_t offer) {
    return weights[weight][offer].bytes -
               weights[weight][choices[weight]].bytes <=
           enough.bytes - now.bytes;
  };
  auto findBargain = [&](size_t weight) {
    const std::vector<Offer> &offers = weights[weight];
    const Offer &held = offers[choices[weight]];
    std::tuple<double, size_t, size_t> best;
    for (size_t i = 0; i < offers.size(); ++i)
      if (offers[i].bytes > held.bytes && fits(weight, i))
        best = std::max(best,
                        {(held.cost - offers[i].cost) /
                             static_cast<double>(offers[i].bytes - held.bytes),
                         weight, i});
    if (std::get<double>(best) > 0)
      bargains.push(best);
  };
  for (size_t weight = 0; weight < weights.size(); ++weight)
    findBargain(weight);
  while (!bargains.empty() && now.cost > enough.cost) {
    auto [saving, weight, offer] = bargains.top();
    bargains.pop();
    if (fits(weight, offer)) {
      choices[weight] = offer;
      now = result.steps.emplace_back(total());
    }
    findBargain(weight);
  }
  return result;
}

} // namespace mil
