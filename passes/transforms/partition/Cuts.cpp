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
#include "dialect/Types.h"
#include "mlir/IR/Iterators.h"
#include "passes/analysis/Weights.h"
#include "passes/transforms/partition/Subgraph.h"

#include <cmath>
#include <numeric>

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
  /// For each place between ops, the bytes that are computed before it and used
  /// after it. Inputs go straight to the part that needs them.
  std::vector<double> crossing;
};

double crossingBytes(Value value) {
  // Flexible extents are usually sequences.
  constexpr double unknownExtent = 256;
  double bytes = bitWidth(*toDType(value.getType())) / 8.0;
  for (int64_t extent : shapeOf(value))
    bytes *= ShapedType::isDynamic(extent) ? unknownExtent
                                           : static_cast<double>(extent);
  return bytes;
}

/// What constant parameters are computed from, as a transposed palette is. As
/// an input of a later part it would be no constant.
DenseSet<Value> findConstantSources(ArrayRef<Operation *> ops) {
  DenseSet<Value> sources;
  for (Operation *outer : llvm::reverse(ops))
    outer->walk<WalkOrder::PostOrder, ReverseIterator>([&](MILOp op) {
      bool isSource = llvm::any_of(op->getResults(), [&](Value result) {
        return sources.contains(result);
      });
      for (OpOperand &operand : op->getOpOperands())
        if (isSource || getParam(operand).constant)
          sources.insert(operand.get());
    });
  return sources;
}

std::vector<double> measureCrossings(ArrayRef<Operation *> ops) {
  DenseSet<Value> constantSources = findConstantSources(ops);
  DenseMap<Value, size_t> lastUse;
  for (auto [index, op] : llvm::enumerate(ops))
    for (Value value : valuesUsedBy(op))
      lastUse[value] = index;
  std::vector<double> crossing(ops.size() + 1);
  std::vector<int> barred(ops.size() + 1);
  for (auto [index, op] : llvm::enumerate(ops)) {
    for (Value result : op->getResults()) {
      size_t end = lastUse.lookup_or(result, index) + 1;
      if (canCrossModels(result) && !constantSources.contains(result)) {
        crossing[index + 1] += crossingBytes(result);
        crossing[end] -= crossingBytes(result);
      } else {
        ++barred[index + 1];
        --barred[end];
      }
    }
  }
  std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
  std::partial_sum(barred.begin(), barred.end(), barred.begin());
  for (auto [bytes, count] : llvm::zip(crossing, barred))
    if (count)
      bytes = INFINITY;
  return crossing;
}

/// The reads whose uses all come before the state's next write. Repeating one
/// in a later part costs nothing, whereas passing on a whole cache does.
DenseSet<Operation *> findRepeatableReads(func::FuncOp function) {
  DenseSet<Operation *> reads;
  DenseMap<Value, unsigned> writeCounts;
  DenseMap<Operation *, unsigned> writesBefore;
  for (Operation &op : function.getOps()) {
    for (Value value : valuesUsedBy(&op))
      if (auto read = value.getDefiningOp<ReadStateOp>())
        if (isa<func::ReturnOp>(op) ||
            writeCounts[read.getInput()] != writesBefore[read])
          reads.erase(read);
    if (auto read = dyn_cast<ReadStateOp>(op); read && !read->use_empty()) {
      reads.insert(read);
      writesBefore[read] = writeCounts[read.getInput()];
    }
    for (Value state : statesWrittenBy(&op))
      ++writeCounts[state];
  }
  return reads;
}

class Planner {
public:
  explicit Planner(ModuleOp program) {
    for (auto function : program.getOps<func::FuncOp>())
      if (!function.isExternal())
        lines.push_back(scan(function));
    placeReads();
    for (const Line &line : lines)
      llvm::append_range(reads, line.reads);
    llvm::sort(reads, [](const Read &left, const Read &right) {
      return left.place < right.place;
    });
    findGaps();
  }

  int64_t totalBytes() const { return llvm::sum_of(weightBytes, int64_t{0}); }
  size_t maxParts() const { return gaps.size() - 1; }

  /// The gaps that bound the cheapest `parts` parts with weights from `low` to
  /// `high` bytes; empty if there are none.
  std::vector<size_t> search(size_t parts, double low, double high) const {
    struct Choice {
      double cost = INFINITY;
      size_t previous = 0;
    };
    std::vector best(gaps.size(), std::vector<Choice>(parts + 1));
    best[0][0].cost = 0;
    for (size_t from : llvm::seq(gaps.size())) {
      if (llvm::all_of(best[from],
                       [](Choice choice) { return std::isinf(choice.cost); }))
        continue;
      forEachPart(from, high, [&](size_t to, double bytes) {
        // Less than a byte, so that balance only breaks ties.
        double cost =
            gaps[to].cost +
            std::pow(bytes / static_cast<double>(totalBytes() + 1), 2);
        for (size_t count = 1; bytes >= low && count <= parts; ++count)
          if (double total = best[from][count - 1].cost + cost;
              total < best[to][count].cost)
            best[to][count] = {total, from};
      });
    }
    if (std::isinf(best.back().back().cost))
      return {};
    std::vector<size_t> bounds(parts + 1, gaps.size() - 1);
    for (size_t count = parts; count > 0; --count)
      bounds[count - 1] = best[bounds[count]][count].previous;
    return bounds;
  }

  /// The fewest parts of at most `high` bytes, or 0 if one cannot be that
  /// small.
  size_t fewestParts(double high) const {
    size_t parts = 0;
    for (size_t from = 0, to = 0; from + 1 < gaps.size(); from = to, ++parts) {
      forEachPart(from, high, [&](size_t end, double) { to = end; });
      if (to == from)
        return 0;
    }
    return parts;
  }

  /// The weights of the largest stretch that no cut divides.
  double largestUndividedBytes() const {
    double largest = 0;
    for (size_t from = 0; from + 1 < gaps.size(); ++from)
      forEachPart(
          from, INFINITY,
          [&](size_t, double bytes) { largest = std::max(largest, bytes); },
          from + 1);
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
  };

  Line scan(func::FuncOp function) {
    Line line{{function}};
    DenseSet<Operation *> repeatable = findRepeatableReads(function);
    for (Operation &op : function.front().without_terminator())
      if (!isa<ConstOp>(op) && !op.hasTrait<Constexpr>() &&
          !repeatable.contains(&op))
        line.cuts.ops.push_back(&op);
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
    line.crossing = measureCrossings(line.cuts.ops);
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

  /// The function's cheapest cut that has its reads up to `place` before it and
  /// the others after it, with the cost. Where there is none, the first cut
  /// after the former.
  static std::pair<size_t, double> cutNear(const Line &line, double place) {
    size_t first = 0, last = line.cuts.ops.size();
    for (const Read &read : line.reads) {
      if (read.place <= place)
        first = std::max(first, read.op + 1);
      else
        last = std::min(last, read.op);
    }
    if (first > last)
      return {first, first == last + 1 ? INFINITY
                                       : line.crossing[first] + mismatchCost};
    // Of equal cuts the last, which keeps a product with the ops that finish
    // it.
    size_t best = first;
    for (size_t cut = first; cut <= last; ++cut)
      if (line.crossing[cut] <= line.crossing[best])
        best = cut;
    return {best, line.crossing[best]};
  }

  void findGaps() {
    gaps.push_back({0, SmallVector<size_t>(lines.size())});
    for (size_t next = 1; next < reads.size(); ++next) {
      if (reads[next - 1].place == reads[next].place)
        continue;
      Gap gap{next};
      for (const Line &line : lines) {
        auto [cut, cost] = cutNear(line, reads[next - 1].place);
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
  }

  /// Visits each gap after `from`, up to `limit`, with the bytes of the weights
  /// between the two, while those are at most `high`.
  void forEachPart(size_t from, double high,
                   function_ref<void(size_t, double)> visit,
                   size_t limit = SIZE_MAX) const {
    std::vector<bool> counted(weightBytes.size());
    double bytes = 0;
    for (size_t to = from + 1; to < gaps.size() && to <= limit; ++to) {
      for (size_t index : llvm::seq(gaps[to - 1].read, gaps[to].read)) {
        unsigned weight = reads[index].weight;
        bytes += counted[weight] ? 0 : static_cast<double>(weightBytes[weight]);
        counted[weight] = true;
      }
      if (bytes > high)
        return;
      visit(to, bytes);
    }
  }

  std::vector<Line> lines;
  DenseMap<Attribute, unsigned> weightIndices;
  std::vector<int64_t> weightBytes;
  /// Of all functions, by place.
  std::vector<Read> reads;
  /// With the start and the end of the line.
  std::vector<Gap> gaps;
};

} // namespace

FailureOr<std::vector<FunctionCuts>> chooseCuts(ModuleOp program,
                                                const SplitOptions &options) {
  Planner planner(program);
  auto fail = [&](const std::string &message) {
    return LogicalResult(emitError(sourceLoc(program.getLoc()), message));
  };
  double limit =
      options.maxBytes ? static_cast<double>(options.maxBytes) : INFINITY;
  size_t parts = options.maxBytes ? planner.fewestParts(limit) : options.parts;
  if (parts == 0)
    return fail(fmt::format("cannot split into parts of at most {} bytes: "
                            "weights of {:.0f} bytes must stay together",
                            options.maxBytes, planner.largestUndividedBytes()));
  if (parts > planner.maxParts())
    return fail(fmt::format(
        "cannot split into {} parts with weights in each; expected at most {}",
        parts, planner.maxParts()));

  // The checks above mean that some slack admits a split.
  double even =
      static_cast<double>(planner.totalBytes()) / static_cast<double>(parts);
  for (double slack = 0.06;; slack *= 1.2) {
    std::vector<size_t> bounds = planner.search(
        parts, even * (1 - slack), std::min(limit, even * (1 + slack)));
    if (!bounds.empty())
      return planner.cutAt(bounds);
  }
}

} // namespace mil
