//===- Shares.cpp - Gives each part of a split its share of a cache -------===//
//
// Only one part touches a given row. So whatever reaches a part from an earlier
// one still holds the part's rows as the call found them, and whatever a later
// part writes back holds them as this one left them.
//
//===----------------------------------------------------------------------===//

#include "passes/transforms/partition/Shares.h"

#include "dialect/Builder.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/tensor/StateShare.h"

#include <set>

using namespace mlir;

namespace mil {
namespace {

using PartOfOp = DenseMap<Operation *, size_t>;
/// The rows of each part that has any.
using Shares = std::map<size_t, Rows>;

PartOfOp partsOf(ArrayRef<FunctionCuts> all) {
  PartOfOp parts;
  for (const FunctionCuts &cuts : all)
    for (size_t part : llvm::seq(cuts.bounds.size() - 1))
      for (Operation *op : cuts.opsOf(part))
        parts[op] = part;
  return parts;
}

/// Shares that together cover the state, or nothing if two parts meet in a row.
std::optional<Shares> findShares(ArrayRef<Cache> uses, const PartOfOp &parts) {
  Shares shares;
  for (const Cache &cache : uses) {
    for (auto [op, rows] : cache.accesses) {
      Rows &share = shares.try_emplace(parts.at(op), rows).first->second;
      share = {std::min(share.begin, rows.begin),
               std::max(share.end, rows.end)};
    }
  }
  SmallVector<Rows *> ordered;
  for (auto &[part, rows] : shares)
    ordered.push_back(&rows);
  llvm::sort(ordered, [](Rows *a, Rows *b) { return a->begin < b->begin; });
  int64_t next = 0;
  for (Rows *rows : ordered) {
    if (rows->begin < next)
      return std::nullopt;
    rows->begin = std::exchange(next, rows->end);
  }
  if (!ordered.empty())
    ordered.back()->end = shapeOf(uses.front().state).front();
  return shares;
}

/// Rewrites what one part of one function does to a cache, beside the old ops.
class ShareBuilder : OpBuilder::Listener {
public:
  ShareBuilder(const Cache &cache, const FunctionCuts &cuts, size_t part,
               PartOfOp &parts)
      : cache(cache), cuts(cuts), part(part), parts(parts),
        builder(cache.state.getContext(), this) {}

  void run(StringRef name, Rows rows) {
    declare(name, rows);
    for (Operation *op : cache.ops)
      if (parts.at(op) == part && !isa<ShapeOp>(op))
        rewrite(op, rows.begin);
    if (Value left = versionWrittenLater()) {
      Value data = shareOf(left);
      builder.setInsertionPoint(cuts.ops[cuts.bounds[part + 1]]);
      write(data);
    }
  }

private:
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    if (!isa<ConstOp>(op))
      parts[op] = part;
  }

  Builder build() { return {builder, cache.state.getLoc()}; }

  void declare(StringRef name, Rows rows) {
    func::FuncOp function = cache.function();
    SmallVector<int64_t> shape(shapeOf(cache.state));
    shape.front() = rows.end - rows.begin;
    unsigned index = function.getNumArguments();
    (void)function.insertArgument(
        index,
        builder.getType<StateType>(tensorTypeOf(cache.state).clone(shape)), {},
        sourceLoc(cache.state.getLoc()));
    function.setArgAttr(
        index, nameAttrName,
        builder.getStringAttr(
            StateShare{name.str(), rows.begin, rows.end}.name()));
    state = function.getArgument(index);
  }

  Value read() { return build().create<ReadStateOp>({{"input", state}}); }

  void write(Value data) {
    build().create<WriteStateOp>(
        {{"input", state}, {"data", build().cast(data, elementTypeOf(state))}});
  }

  /// This part's rows of a version that it or an earlier part gives.
  Value shareOf(Value version) {
    Value &share = shares[version];
    if (!share) {
      OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPoint(cuts.opsOf(part).front());
      share = build().cast(read(), elementTypeOf(version));
    }
    return share;
  }

  void rewrite(Operation *op, int64_t firstRow) {
    builder.setInsertionPoint(op);
    if (auto old = dyn_cast<WriteStateOp>(op)) {
      write(shareOf(old.getData()));
      return;
    }
    Value result = op->getResult(0), made;
    if (isa<ReadStateOp>(op))
      made = read();
    else if (!cache.accesses.contains(op))
      made = build().cast(shareOf(op->getOperand(0)), elementTypeOf(result));
    else
      made = accessShare(builder, op, cache.accesses.lookup(op),
                         shareOf(op->getOperand(0)), firstRow);
    if (cache.versions.contains(result))
      shares[result] = made;
    else
      result.replaceAllUsesWith(made);
  }

  /// The version whose rows the last write stores, if that is in a later part
  /// and this one's state may not hold them yet.
  Value versionWrittenLater() const {
    Value version;
    for (Operation *op : llvm::reverse(cache.ops)) {
      if (parts.at(op) <= part)
        break;
      if (auto write = dyn_cast<WriteStateOp>(op); write && !version)
        version = write.getData();
      else if (version && version.getDefiningOp() == op)
        version = isa<ReadStateOp>(op) ? Value() : op->getOperand(0);
    }
    return version && !isStored(version) ? version : Value();
  }

  /// Whether the state holds `version` as this part ends.
  bool isStored(Value version) const {
    for (Operation *op : llvm::reverse(cache.ops)) {
      if (parts.at(op) > part)
        continue;
      if (auto write = dyn_cast<WriteStateOp>(op))
        return write.getData() == version;
      if (isa<ReadStateOp>(op) && op == version.getDefiningOp())
        return true;
    }
    return false;
  }

  const Cache &cache;
  const FunctionCuts &cuts;
  size_t part;
  PartOfOp &parts;
  OpBuilder builder;
  Value state;
  DenseMap<Value, Value> shares;
};

/// Lists the function's ops anew, less those that are now dead. What two parts
/// added at their cut lies there in any order.
void relist(FunctionCuts &cuts, const PartOfOp &parts) {
  std::vector<std::vector<Operation *>> byPart(cuts.bounds.size() - 1);
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(cuts.function.front()))) {
    if (!parts.contains(&op))
      continue;
    if (isOpTriviallyDead(&op))
      op.erase();
    else
      byPart[parts.at(&op)].push_back(&op);
  }
  cuts.ops.clear();
  for (auto [part, ops] : llvm::enumerate(byPart)) {
    llvm::append_range(cuts.ops, llvm::reverse(ops));
    cuts.bounds[part + 1] = cuts.ops.size();
  }
}

/// Erases the old state, with the ops that the shares' have replaced.
void eraseWhole(const Cache &cache, PartOfOp &parts) {
  for (Operation *op : llvm::reverse(cache.ops)) {
    if (isa<ShapeOp>(op)) {
      OpBuilder builder(op);
      op->getResult(0).replaceAllUsesWith(
          Builder(builder, op->getLoc()).integers(shapeOf(cache.state)));
    }
    parts.erase(op);
    op->erase();
  }
  (void)cache.function().eraseArgument(cache.state.getArgNumber());
}

void shareCaches(const Caches &caches,
                 const std::map<std::string, Shares> &shares,
                 MutableArrayRef<FunctionCuts> all, PartOfOp &parts) {
  for (const auto &[name, uses] : caches) {
    for (const Cache &cache : uses) {
      const FunctionCuts &cuts =
          *std::ranges::find(all, cache.function(), &FunctionCuts::function);
      std::set<size_t> users;
      for (auto [op, rows] : cache.accesses)
        users.insert(parts.at(op));
      for (size_t part : users)
        ShareBuilder(cache, cuts, part, parts)
            .run(name, shares.at(name).at(part));
    }
  }
  for (const auto &[name, uses] : caches)
    for (const Cache &cache : uses)
      eraseWhole(cache, parts);
  for (FunctionCuts &cuts : all)
    relist(cuts, parts);
}

} // namespace

FailureOr<std::vector<FunctionCuts>>
cutAndShareCaches(ModuleOp program, const SplitOptions &options,
                  Obstacles &obstacles) {
  Caches caches = findCaches(program, obstacles);
  while (true) {
    FailureOr<std::vector<FunctionCuts>> all =
        chooseCuts(program, options, caches);
    if (failed(all) || caches.empty())
      return all;
    PartOfOp parts = partsOf(*all);
    std::map<std::string, Shares> shares;
    for (const auto &[name, uses] : caches) {
      std::optional<Shares> found = findShares(uses, parts);
      if (found && found->size() > 1)
        shares[name] = *found;
      else
        obstacles[name] = "its rows do not fall to different parts";
    }
    if (shares.size() == caches.size()) {
      shareCaches(caches, shares, *all, parts);
      return all;
    }
    // A cache that stays whole makes other cuts the cheapest.
    std::erase_if(caches, [&](const Caches::value_type &cache) {
      return !shares.contains(cache.first);
    });
  }
}

} // namespace mil
