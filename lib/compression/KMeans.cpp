//===- KMeans.cpp - Optimal clustering of numbers on a line ---------------===//
//
// On a line, clusters are runs of the sorted numbers, and the cost of a run
// satisfies the quadrangle inequality. The usual dynamic program then takes a
// sweep for each cluster. Charging a price for each run instead leaves a single
// sweep, and a few tries find the price at which the best partition has the
// wanted number of runs.
//
//===----------------------------------------------------------------------===//

#include "lib/compression/KMeans.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mil {
namespace {

struct Partition {
  /// Run `i` is the bins from `bounds[i]` up to `bounds[i + 1]`.
  std::vector<int> bounds;
  double cost = 0;

  int runs() const { return static_cast<int>(bounds.size()) - 1; }
};

class Clustering {
public:
  explicit Clustering(absl::Span<const HistogramBin> bins)
      : size(static_cast<int>(bins.size())),
        origin(bins[bins.size() / 2].value) {
    prefixes.push_back({});
    for (const HistogramBin &bin : bins)
      prefixes.push_back(
          {prefixes.back().sum + (bin.value - origin) * bin.count,
           prefixes.back().count + bin.count});
  }

  double mean(int begin, int end) const {
    return origin + (prefixes[end].sum - prefixes[begin].sum) /
                        (prefixes[end].count - prefixes[begin].count);
  }

  std::vector<int> partition(int runs) {
    std::vector<int> everyBin(size + 1);
    std::iota(everyBin.begin(), everyBin.end(), 0);
    Partition few = costed({0, size}), many = costed(everyBin);
    // For a smooth density the error falls as 1 / runs^2, so the price of a run
    // as 1 / runs^3. Such guesses get near; slopes between the two sides
    // finish.
    double guess = 4 * (few.cost - many.cost) / std::pow(runs, 3);
    for (int guessesLeft = 4; few.runs() != runs; --guessesLeft) {
      double price = guessesLeft > 0
                         ? guess
                         : (few.cost - many.cost) / (many.runs() - few.runs());
      Partition best = cheapest(price);
      guess = price * std::pow(static_cast<double>(best.runs()) / runs, 3);
      if (best.runs() > few.runs() && best.runs() < many.runs())
        (best.runs() <= runs ? few : many) = std::move(best);
      else if (guessesLeft <= 0)
        return splice(few.bounds, many.bounds, runs);
    }
    return few.bounds;
  }

private:
  /// The squared error of a run, less the squares that all partitions share.
  double cost(int begin, int end) const {
    double sum = prefixes[end].sum - prefixes[begin].sum;
    return -sum * sum / (prefixes[end].count - prefixes[begin].count);
  }

  Partition costed(std::vector<int> bounds) const {
    double total = 0;
    for (size_t i = 1; i < bounds.size(); ++i)
      total += cost(bounds[i - 1], bounds[i]);
    return {std::move(bounds), total};
  }

  Partition cheapest(double price) {
    runPrice = price;
    totals.assign(size + 1, INFINITY);
    starts.assign(size + 1, 0);
    totals[0] = 0;
    tryStarts(size, 0, 0);
    solve(0, size);
    std::vector<int> bounds = {size};
    while (bounds.back() > 0)
      bounds.push_back(starts[bounds.back()]);
    std::reverse(bounds.begin(), bounds.end());
    return costed(std::move(bounds));
  }

  void tryStarts(int end, int first, int last) {
    double best = totals[end];
    int bestStart = starts[end];
    for (int start = first; start <= last; ++start) {
      double total = totals[start] + cost(start, end) + runPrice;
      bestStart = total < best ? start : bestStart;
      best = std::min(best, total);
    }
    totals[end] = best;
    starts[end] = bestStart;
  }

  /// Settles the ends above `low` up to `high`, given that those up to `low`
  /// are settled and that `high` has tried them as starts. The best start never
  /// moves back as the end moves on, which bounds the search in the middle.
  void solve(int low, int high) {
    if (high - low < 2)
      return;
    int middle = (low + high) / 2;
    tryStarts(middle, std::min(starts[low], starts[high]),
              std::max(starts[low], starts[high]));
    solve(low, middle);
    tryStarts(high, low + 1, middle);
    solve(middle, high);
  }

  /// Two partitions are best at one price. Crossing from one to the other,
  /// where a run of `many` lies inside one of `few`, gives another with `runs`
  /// runs.
  static std::vector<int> splice(const std::vector<int> &few,
                                 const std::vector<int> &many, int runs) {
    int extra = runs - (static_cast<int>(few.size()) - 1);
    int i = 0;
    while (many[i + extra + 1] > few[i + 1])
      ++i;
    std::vector<int> bounds(many.begin(), many.begin() + i + extra + 1);
    bounds.insert(bounds.end(), few.begin() + i + 1, few.end());
    return bounds;
  }

  struct Prefix {
    double sum = 0;
    double count = 0;
  };

  int size;
  /// Sums are taken from here, so that an offset costs them no precision.
  double origin;
  std::vector<Prefix> prefixes;
  double runPrice = 0;
  /// For each end: the least cost of the bins before it, and its last run.
  std::vector<double> totals;
  std::vector<int> starts;
};

} // namespace

std::vector<double> clusterMeans(absl::Span<const HistogramBin> bins,
                                 int clusters) {
  std::vector<double> means;
  if (std::ssize(bins) <= clusters) {
    for (const HistogramBin &bin : bins)
      means.push_back(bin.value);
    return means;
  }
  Clustering clustering(bins);
  std::vector<int> bounds = clustering.partition(clusters);
  for (size_t i = 1; i < bounds.size(); ++i)
    means.push_back(clustering.mean(bounds[i - 1], bounds[i]));
  return means;
}

} // namespace mil
