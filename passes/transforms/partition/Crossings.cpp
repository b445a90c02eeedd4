//===- Crossings.cpp - What each place in a function costs as a cut -------===//

#include "passes/transforms/partition/Crossings.h"

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "mlir/IR/Iterators.h"
#include "passes/analysis/Flops.h"
#include "passes/transforms/partition/InputShapes.h"

#include <cmath>
#include <numeric>

using namespace mlir;

namespace mil {
namespace {

double crossingBytes(Value value) {
  // Flexible extents are usually sequences.
  constexpr double unknownExtent = 256;
  return bitWidth(*toDType(value.getType())) / 8.0 *
         elementCountOf(value, unknownExtent);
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

/// For each place, the sum of the amounts of the spans that cover it.
template <typename Amount>
class Spans {
public:
  explicit Spans(size_t ops) : changes(ops + 1) {}

  /// Covers the places between two ops.
  void add(size_t first, size_t last, Amount amount = 1) {
    changes[first + 1] += amount;
    changes[last + 1] -= amount;
  }
  std::vector<Amount> sums() const {
    std::vector<Amount> sums(changes.size());
    std::partial_sum(changes.begin(), changes.end(), sums.begin());
    return sums;
  }

private:
  std::vector<Amount> changes;
};

/// Covers the ops of each layer: those whose rows of the cache overlap.
void addLayers(const Cache &cache, ArrayRef<Operation *> ops,
               Spans<int> &spans) {
  std::vector<std::pair<Rows, size_t>> accesses;
  for (auto [index, op] : llvm::enumerate(ops))
    if (cache.accesses.contains(op))
      accesses.emplace_back(cache.accesses.lookup(op), index);
  std::ranges::sort(accesses, {},
                    [](const auto &access) { return access.first.begin; });
  int64_t end = 0;
  size_t previous = 0;
  for (auto [rows, index] : accesses) {
    if (rows.begin < end)
      spans.add(std::min(previous, index), std::max(previous, index));
    end = std::max(end, rows.end);
    previous = index;
  }
}

/// A write of a constant reads a weight, so it could be all of a part, which
/// would then have no output. Covers it together with an op that has a result.
void addConstantWrites(ArrayRef<Operation *> ops, Spans<int> &spans) {
  auto hasResult = [](Operation *op) {
    return op->getNumResults() != 0 && !isa<ReadStateOp>(op);
  };
  size_t anchor = llvm::find_if(ops, hasResult) - ops.begin();
  if (anchor == ops.size())
    return;
  for (auto [index, op] : llvm::enumerate(ops)) {
    if (hasResult(op))
      anchor = index;
    else if (auto write = dyn_cast<WriteStateOp>(op);
             write && isConstant(write.getData()))
      spans.add(std::min(anchor, index), std::max(anchor, index));
  }
}

} // namespace

Crossings::Crossings(func::FuncOp function, const Caches &caches) {
  SmallVector<const Cache *> own;
  DenseSet<Value> versions;
  for (const auto &[name, uses] : caches) {
    for (const Cache &cache : uses) {
      if (cache.function() != function)
        continue;
      own.push_back(&cache);
      versions.insert_range(cache.versions);
    }
  }
  DenseSet<Operation *> repeatable = findRepeatableReads(function);
  for (Operation &op : function.front().without_terminator())
    if (!isa<ConstOp>(op) && !op.hasTrait<Constexpr>() &&
        (!repeatable.contains(&op) || versions.contains(op.getResult(0))))
      ops.push_back(&op);

  DenseMap<Value, size_t> lastUse;
  for (auto [index, op] : llvm::enumerate(ops))
    for (Value value : valuesUsedBy(op))
      lastUse[value] = index;
  DenseSet<Value> constantSources = findConstantSources(ops);
  ExtentAnalysis extents(function);
  bool needsBounds = llvm::all_of(function.getArguments(), [&](Value input) {
    return isBounded(extents, input);
  });
  Spans<double> crossing(ops.size());
  Spans<int> barred(ops.size()), unwanted(ops.size());
  for (auto [index, op] : llvm::enumerate(ops)) {
    for (Value result : op->getResults()) {
      size_t last = lastUse.lookup_or(result, index);
      if (versions.contains(result))
        continue;
      if (canCrossModels(result) && !constantSources.contains(result))
        crossing.add(index, last, crossingBytes(result));
      else
        barred.add(index, last);
      if (needsBounds && !isBounded(extents, result))
        unwanted.add(index, last);
    }
  }
  for (const Cache *cache : own)
    addLayers(*cache, ops, unwanted);
  addConstantWrites(ops, barred);

  bytes = crossing.sums();
  for (auto [place, count] : llvm::enumerate(barred.sums()))
    if (count)
      bytes[place] = INFINITY;
  for (int count : unwanted.sums())
    isUnwanted.push_back(count != 0);
}

} // namespace mil
