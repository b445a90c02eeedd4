//===- Caches.cpp - States that hold a row for each layer -----------------===//

#include "passes/transforms/partition/Caches.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "dialect/ops/Checks.h"
#include "passes/transforms/partition/Subgraph.h"

#include <set>

using namespace mlir;

namespace mil {

/// What a list with an entry for each axis says of the first, if that is
/// constant. The other entries need not be.
static std::optional<int64_t> firstEntry(Operation *op, StringRef name,
                                         int64_t ifAbsent = 0) {
  Value list = argumentOf(op, name);
  if (!list)
    return ifAbsent;
  std::optional<Extents> entries = matchInts(list);
  if (!entries)
    entries = matchPartialInts(list);
  if (!entries || entries->empty() || !isKnown(entries->front()))
    return std::nullopt;
  return entries->front();
}

static std::optional<Rows> rowsOfSlice(Operation *op, int64_t count) {
  auto isSet = [&](StringRef mask) { return firstEntry(op, mask) != 0; };
  auto bound = [&](StringRef name) -> std::optional<int64_t> {
    std::optional<int64_t> index = firstEntry(op, name);
    if (index)
      index = std::clamp<int64_t>(positiveAxis(*index, count), 0, count);
    return index;
  };
  std::optional<int64_t> begin = isSet("begin_mask") ? 0 : bound("begin");
  std::optional<int64_t> end = isSet("end_mask") ? count : bound("end");
  if (!begin || firstEntry(op, "stride", 1) != 1)
    return std::nullopt;
  if (isSet("squeeze_mask"))
    end = *begin + 1;
  if (isa<SliceBySizeOp>(op)) {
    end = firstEntry(op, "size");
    if (end)
      end = *end < 0 ? count : *begin + *end;
  }
  return end ? std::optional(Rows{*begin, *end}) : std::nullopt;
}

static std::optional<Rows> rowsOfGather(GatherOp op) {
  std::optional<Extents> indices = matchInts(op.getIndices());
  std::optional<int64_t> axis = op.getAxisValue();
  if (!indices || indices->empty() || !axis ||
      positiveAxis(*axis, rankOf(op.getX())) != 0)
    return std::nullopt;
  return Rows{*llvm::min_element(*indices), *llvm::max_element(*indices) + 1};
}

/// The rows of its first operand that `op` reads or changes.
static std::optional<Rows> rowsOf(Operation *op, int64_t count) {
  std::optional<Rows> rows;
  if (isa<SliceByIndexOp, SliceBySizeOp, SliceUpdateOp>(op))
    rows = rowsOfSlice(op, count);
  else if (auto gather = dyn_cast<GatherOp>(op))
    rows = rowsOfGather(gather);
  if (rows &&
      (rows->begin < 0 || rows->begin >= rows->end || rows->end > count))
    return std::nullopt;
  return rows;
}

/// Adds an op that takes the state or a version. Returns whether it keeps to
/// rows.
static bool addUser(Cache &cache, Operation *op) {
  cache.ops.push_back(op);
  auto isVersion = [&](Value value) { return cache.versions.contains(value); };
  if (auto write = dyn_cast<WriteStateOp>(op))
    return write.getInput() == cache.state && isVersion(write.getData());
  if (op->getNumResults() != 1 ||
      llvm::any_of(op->getOperands().drop_front(), isVersion))
    return false;
  Value result = op->getResult(0);
  // A wider float holds the rows of other layers unchanged.
  bool isCopy =
      isa<IdentityOp, CastOp>(op) && isVersion(op->getOperand(0)) &&
      (elementTypeOf(result) == elementTypeOf(cache.state) ||
       (elementTypeOf(cache.state).isF16() && elementTypeOf(result).isF32()));
  if (isa<ReadStateOp, SliceUpdateOp>(op) || isCopy)
    cache.versions.insert(result);
  if (isa<ReadStateOp, ShapeOp>(op) || isCopy)
    return true;
  std::optional<Rows> rows = rowsOf(op, shapeOf(cache.state).front());
  if (rows)
    cache.accesses[op] = *rows;
  return rows.has_value();
}

Caches findCaches(ModuleOp program, Obstacles &obstacles) {
  Caches caches;
  for (auto function : program.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    // For a state and each of its versions.
    DenseMap<Value, std::string> nameOfState;
    for (BlockArgument input : function.getArguments()) {
      if (!isa<StateType>(input.getType()))
        continue;
      std::string name = inputName(function, input.getArgNumber());
      std::vector<Cache> &uses = caches[name];
      uses.push_back({input});
      nameOfState[input] = name;
      if (!tensorTypeOf(input).hasStaticShape() || rankOf(input) == 0 ||
          uses.front().state.getType() != input.getType())
        obstacles[name] = "it has no first axis of one fixed extent";
    }
    for (Operation &op : function.front()) {
      std::set<std::string> names;
      for (Value value : valuesUsedBy(&op))
        if (auto found = nameOfState.find(value);
            found != nameOfState.end() && !obstacles.contains(found->second))
          names.insert(found->second);
      for (const std::string &name : names) {
        Cache &cache = caches[name].back();
        if (op.getNumRegions() != 0 || !addUser(cache, &op)) {
          obstacles[name] = fmt::format(
              "{} does not use it by constant rows of its first axis",
              describe(&op));
        } else if (op.getNumResults() &&
                   cache.versions.contains(op.getResult(0))) {
          nameOfState[op.getResult(0)] = name;
        }
      }
    }
  }
  for (const auto &[name, obstacle] : obstacles)
    caches.erase(name);
  return caches;
}

/// `list`, with `entry` as its first.
static Value withFirstEntry(Builder &build, Value list, int64_t entry) {
  // A `concat` may join scalars.
  if (rankOf(list) == 0)
    return build.cast(build.integer(entry), elementTypeOf(list));
  if (std::optional<Extents> entries = matchInts(list)) {
    entries->front() = entry;
    return build.cast(build.integers(*entries), elementTypeOf(list));
  }
  // Converters join the layer's number to the position, in just this way.
  if (auto concat = list.getDefiningOp<ConcatOp>();
      concat && concat.getInterleaveValue() == false &&
      productOf(shapeOf(concat.getValues().front())) > 0) {
    SmallVector<Value> pieces = concat.getValues();
    pieces.front() = withFirstEntry(build, pieces.front(), entry);
    return build.concat(pieces, 0);
  }
  Value first = build.cast(build.integers(entry), elementTypeOf(list));
  int64_t length = shapeOf(list).front();
  return length == 1
             ? first
             : build.concat({first, build.slice(list, 0, 1, length)}, 0);
}

Value accessShare(OpBuilder &builder, Operation *access, Rows rows, Value share,
                  int64_t first) {
  Builder build(builder, access->getLoc());
  SmallVector<Argument> changes = {{"x", share}};
  for (auto [name, row] : {std::pair("begin", rows.begin), {"end", rows.end}})
    // An entry that is not constant is one that a mask overrides.
    if (Value list = argumentOf(access, name);
        list && firstEntry(access, name).value_or(row - first) != row - first)
      changes.emplace_back(name, withFirstEntry(build, list, row - first));
  if (auto gather = dyn_cast<GatherOp>(access)) {
    Extents indices = *matchInts(gather.getIndices());
    for (int64_t &index : indices)
      index -= first;
    changes.emplace_back(
        "indices",
        build.constant(toDenseAttr(
            builder.getContext(),
            Tensor::fromInts(DType::Int32, shapeOf(gather.getIndices()),
                             indices))));
  }
  Type type = isa<SliceUpdateOp>(access) ? share.getType()
                                         : access->getResultTypes()[0];
  Operation *op = build.recreate(access, changes, type);
  op->setLoc(access->getLoc());
  return op->getResult(0);
}

} // namespace mil
