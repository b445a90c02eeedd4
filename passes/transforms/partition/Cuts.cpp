//===- Cuts.cpp - Where to split a model ----------------------------------===//
//
// Functions have different ops, but read their shared weights in the same
// order. So the reads of all functions are merged into one line, a cut is a
// place on that line, and each function then takes its cheapest place between
// the reads on either side.
//
//===----------------------------------------------------------------------===//

#include "passes/transforms/partition/Cuts.h"

#include "dialect/Names.h"
#include "lib/support/Sum.h"
#include "passes/analysis/Weights.h"
#include "passes/transforms/partition/Crossings.h"

#include <cmath>
#include <deque>

using namespace mlir;

namespace mil {
namespace {

/// Outweighs any crossing: the price of a cut that a function cannot make
/// between the same weights as the others.
constexpr double mismatchCost = 1e18;
/// At most what a record's header and alignment add in the weight file.
constexpr int64_t recordOverhead = 192;

/// An op's use of a weight.
struct Read {
  /// An index into the program's weights.
  unsigned weight;
  size_t op;
  /// From 0 to 1, along the line that all functions share.
  double place = NAN;
};

struct Line {
  FunctionCuts cuts;
  std::vector<Read> reads;
  /// The cost of each place between ops as a cut.
  std::vector<double> crossing;
};

/// Finds a function's cuts for places that only ever rise.
class CutFinder {
public:
  explicit CutFinder(const Line &line)
      : line(line), reads(line.reads),
        firstOpFrom(reads.size() + 1, line.cuts.ops.size()) {
    std::ranges::sort(reads, {}, &Read::place);
    for (size_t index : llvm::reverse(llvm::seq(reads.size())))
      firstOpFrom[index] = std::min(firstOpFrom[index + 1], reads[index].op);
  }

  /// The cheapest cut that has the function's reads up to `place` before it and
  /// the others after it, with the cost. Where there is none, the first cut
  /// after the former.
  std::pair<size_t, double> near(double place) {
    size_t before = next;
    for (; next < reads.size() && reads[next].place <= place; ++next)
      first = std::max(first, reads[next].op + 1);
    if (!found || next != before)
      found = between(first, firstOpFrom[next]);
    return *found;
  }

private:
  std::pair<size_t, double> between(size_t from, size_t last) const {
    if (from > last)
      return {from,
              from == last + 1 ? INFINITY : line.crossing[from] + mismatchCost};
    // Of equal cuts the last, which keeps a product with the ops that finish
    // it.
    size_t best = from;
    for (size_t cut = from; cut <= last; ++cut)
      if (line.crossing[cut] <= line.crossing[best])
        best = cut;
    return {best, line.crossing[best]};
  }

  const Line &line;
  /// By place.
  std::vector<Read> reads;
  /// The first op with one of the reads from each on.
  std::vector<size_t> firstOpFrom;
  size_t next = 0, first = 0;
  std::optional<std::pair<size_t, double>> found;
};

class Planner {
public:
  /// A `choosy` one makes no unwanted cut.
  Planner(ModuleOp program, const Caches &caches, bool choosy) {
    for (auto function : program.getOps<func::FuncOp>())
      if (!function.isExternal())
        lines.push_back(scan(function, Crossings(function, caches), choosy));
    placeReads();
    for (const Line &line : lines)
      llvm::append_range(reads, line.reads);
    llvm::sort(reads, [](const Read &left, const Read &right) {
      return left.place < right.place;
    });
    findGaps();
  }

  int64_t totalBytes() const { return sumOf(weightBytes, int64_t{0}); }
  size_t maxParts() const { return gaps.size() - 1; }

  /// The gaps that bound the cheapest `parts` parts with weights from `low` to
  /// `high` bytes; empty if there are none.
  std::vector<size_t> search(size_t parts, double low, double high) const {
    std::vector<size_t> tooLight =
        reach([&](double bytes) { return bytes < low; });
    std::vector<size_t> farthest =
        reach([&](double bytes) { return bytes <= high; });
    // For each number of parts, the gaps at which the last of them can end.
    std::vector<std::vector<Choice>> ends = {{Choice{}}};
    for (size_t count = 1; count <= parts; ++count) {
      double ideal = static_cast<double>(count) / static_cast<double>(parts);
      ends.push_back(addPart(ends.back(), tooLight, farthest, ideal));
      if (ends.back().empty())
        return {};
    }
    if (ends.back().back().gap != gaps.size() - 1)
      return {};
    std::vector<size_t> bounds(parts + 1);
    size_t chosen = ends.back().size() - 1;
    for (size_t count = parts; count > 0; --count) {
      bounds[count] = ends[count][chosen].gap;
      chosen = ends[count][chosen].previous;
    }
    return bounds;
  }

  /// The fewest parts of at most `high` bytes, or 0 if one cannot be that
  /// small.
  size_t fewestParts(double high) const {
    std::vector<size_t> farthest =
        reach([&](double bytes) { return bytes <= high; });
    size_t parts = 0;
    for (size_t from = 0; from + 1 < gaps.size();
         from = farthest[from], ++parts)
      if (farthest[from] == from)
        return 0;
    return parts;
  }

  /// The weights of the largest stretch that no cut divides.
  double largestUndividedBytes() const {
    Tally tally(*this);
    double largest = 0;
    for (size_t gap : llvm::seq(gaps.size() - 1)) {
      largest = std::max(largest, tally.add(gap));
      tally.remove(gap);
    }
    return largest;
  }

  std::vector<FunctionCuts> cutAt(ArrayRef<size_t> bounds) const {
    std::vector<FunctionCuts> all;
    for (auto [index, line] : llvm::enumerate(lines)) {
      FunctionCuts &cuts = all.emplace_back(line.cuts);
      for (size_t gap : bounds)
        cuts.bounds.push_back(
            std::max(gaps[gap].ops[index],
                     cuts.bounds.empty() ? 0 : cuts.bounds.back()));
    }
    return all;
  }

private:
  /// A place on the line where all functions can be cut.
  struct Gap {
    /// The number of reads before it.
    size_t read;
    /// For each function, the number of ops before it.
    SmallVector<size_t> ops;
    double cost = 0;
    /// The share of all weights that is first read before it.
    double share = 0;
  };

  /// The cheapest way for some number of parts to end at a gap.
  struct Choice {
    size_t gap = 0;
    double cost = 0;
    /// An index into the choices for one part less.
    size_t previous = 0;
  };

  /// The bytes of the weights that are read in some stretches, each counted
  /// once. A stretch leads from a gap to the next.
  class Tally {
  public:
    explicit Tally(const Planner &planner)
        : planner(planner), counts(planner.weightBytes.size()) {}

    double add(size_t gap) {
      for (const Read &read : planner.readsAfter(gap))
        if (counts[read.weight]++ == 0)
          bytes += planner.weightBytes[read.weight];
      return total();
    }
    void remove(size_t gap) {
      for (const Read &read : planner.readsAfter(gap))
        if (--counts[read.weight] == 0)
          bytes -= planner.weightBytes[read.weight];
    }
    double total() const { return static_cast<double>(bytes); }

  private:
    const Planner &planner;
    std::vector<unsigned> counts;
    int64_t bytes = 0;
  };

  ArrayRef<Read> readsAfter(size_t gap) const {
    return ArrayRef(reads).slice(gaps[gap].read,
                                 gaps[gap + 1].read - gaps[gap].read);
  }

  Line scan(func::FuncOp function, Crossings crossings, bool choosy) {
    Line line{
        {function, std::move(crossings.ops)}, {}, std::move(crossings.bytes)};
    for (size_t place : llvm::seq(line.crossing.size()))
      if (choosy && crossings.isUnwanted[place])
        line.crossing[place] = INFINITY;
    for (auto [index, op] : llvm::enumerate(line.cuts.ops)) {
      op->walk([&](Operation *user) {
        for (Value operand : user->getOperands()) {
          for (ConstOp part : storageOf(operand)) {
            auto [entry, isNew] =
                weightIndices.try_emplace(storageKey(part), weightBytes.size());
            if (isNew)
              weightBytes.push_back(byteSizeOf(part) + recordOverhead);
            line.reads.push_back({entry->second, index});
          }
        }
      });
    }
    return line;
  }

  /// A read takes the place that an earlier function gave it, if both read that
  /// weight equally often. The others are spread between those, by their bytes.
  void placeReads() {
    DenseMap<std::tuple<unsigned, unsigned, unsigned>, double> known;
    for (Line &line : lines) {
      DenseMap<unsigned, unsigned> counts, seen;
      for (const Read &read : line.reads)
        ++counts[read.weight];
      SmallVector<std::tuple<unsigned, unsigned, unsigned>> keys;
      for (Read &read : line.reads) {
        keys.emplace_back(read.weight, counts[read.weight],
                          seen[read.weight]++);
        read.place = known.lookup_or(keys.back(), NAN);
      }
      spread(line.reads);
      for (auto [key, read] : llvm::zip(keys, line.reads))
        known.try_emplace(key, read.place);
    }
  }

  void spread(MutableArrayRef<Read> rest) const {
    auto isUnplaced = [](const Read &read) { return std::isnan(read.place); };
    for (double start = 0; !rest.empty();) {
      MutableArrayRef<Read> run = rest.take_while(isUnplaced);
      double end = run.size() < rest.size() ? rest[run.size()].place : 1;
      double total = 0, before = 0;
      for (const Read &read : run)
        total += static_cast<double>(weightBytes[read.weight]);
      for (Read &read : run) {
        auto bytes = static_cast<double>(weightBytes[read.weight]);
        read.place = start + (end - start) * (before + bytes / 2) / total;
        before += bytes;
      }
      rest = rest.drop_front(std::min(run.size() + 1, rest.size()));
      start = end;
    }
  }

  void findGaps() {
    std::vector<CutFinder> finders(lines.begin(), lines.end());
    gaps.push_back({0, SmallVector<size_t>(lines.size())});
    for (size_t next = 1; next < reads.size(); ++next) {
      if (reads[next - 1].place == reads[next].place)
        continue;
      Gap gap{next};
      for (CutFinder &finder : finders) {
        auto [cut, cost] = finder.near(reads[next - 1].place);
        gap.ops.push_back(cut);
        gap.cost += cost;
      }
      if (std::isfinite(gap.cost) && gap.ops != gaps.back().ops)
        gaps.push_back(std::move(gap));
    }
    gaps.push_back(
        {reads.size(), llvm::map_to_vector(lines, [](const Line &line) {
           return line.cuts.ops.size();
         })});
    Tally tally(*this);
    auto total = static_cast<double>(totalBytes() + 1);
    for (size_t gap : llvm::seq(gaps.size() - 1))
      gaps[gap + 1].share = tally.add(gap) / total;
  }

  /// For each gap, the last one up to which the weights stay `light`; itself if
  /// there is no other.
  std::vector<size_t> reach(function_ref<bool(double bytes)> light) const {
    std::vector<size_t> last;
    Tally tally(*this);
    // The tally has the stretches from `from` up to `to`.
    for (size_t from = 0, to = 0; from < gaps.size(); ++from) {
      while (to + 1 < gaps.size() && (to == from || light(tally.total())))
        tally.add(to++);
      last.push_back(to == from || light(tally.total()) ? to : to - 1);
      if (from < to)
        tally.remove(from);
    }
    return last;
  }

  /// The choices for one more part, which should end near the share `ideal`.
  /// Both bounds on a part's end rise with its start, so the cheapest start is
  /// the least of a sliding window.
  std::vector<Choice> addPart(ArrayRef<Choice> starts,
                              ArrayRef<size_t> tooLight,
                              ArrayRef<size_t> farthest, double ideal) const {
    std::vector<Choice> ends;
    std::deque<size_t> window;
    size_t next = 0;
    for (size_t to = tooLight[starts.front().gap] + 1;
         to <= farthest[starts.back().gap]; ++to) {
      for (; next < starts.size() && tooLight[starts[next].gap] < to; ++next) {
        while (!window.empty() &&
               starts[window.back()].cost > starts[next].cost)
          window.pop_back();
        window.push_back(next);
      }
      while (!window.empty() && farthest[starts[window.front()].gap] < to)
        window.pop_front();
      // Less than a byte, so that balance only breaks ties.
      double imbalance = std::pow(gaps[to].share - ideal, 2);
      if (!window.empty())
        ends.push_back({to,
                        starts[window.front()].cost + gaps[to].cost + imbalance,
                        window.front()});
    }
    return ends;
  }

  std::vector<Line> lines;
  DenseMap<Attribute, unsigned> weightIndices;
  std::vector<int64_t> weightBytes;
  /// Of all functions, by place.
  std::vector<Read> reads;
  /// With the start and the end of the line.
  std::vector<Gap> gaps;
};

/// Nothing if the weights cannot be divided so.
std::optional<std::vector<FunctionCuts>> plan(const Planner &planner,
                                              const SplitOptions &options) {
  double limit =
      options.maxBytes ? static_cast<double>(options.maxBytes) : INFINITY;
  size_t parts = options.maxBytes ? planner.fewestParts(limit) : options.parts;
  if (parts == 0 || parts > planner.maxParts())
    return std::nullopt;
  // The check above means that some slack admits a split.
  double even =
      static_cast<double>(planner.totalBytes()) / static_cast<double>(parts);
  for (double slack = 0.06;; slack *= 1.2) {
    std::vector<size_t> bounds = planner.search(
        parts, even * (1 - slack), std::min(limit, even * (1 + slack)));
    if (!bounds.empty())
      return planner.cutAt(bounds);
  }
}

} // namespace

FailureOr<std::vector<FunctionCuts>> chooseCuts(ModuleOp program,
                                                const SplitOptions &options,
                                                const Caches &caches) {
  if (auto cuts = plan(Planner(program, caches, /*choosy=*/true), options))
    return *std::move(cuts);
  // Later steps say what is wrong with such a cut.
  Planner planner(program, caches, /*choosy=*/false);
  if (auto cuts = plan(planner, options))
    return *std::move(cuts);
  return LogicalResult(emitError(
      sourceLoc(program.getLoc()),
      options.maxBytes
          ? fmt::format("cannot split into parts of at most {} bytes: "
                        "weights of {:.0f} bytes must stay together",
                        options.maxBytes, planner.largestUndividedBytes())
          : fmt::format("cannot split into {} parts with weights in each; "
                        "expected at most {}",
                        options.parts, planner.maxParts())));
}

} // namespace mil
