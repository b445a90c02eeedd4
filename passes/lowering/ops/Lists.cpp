//===- Lists.cpp - Lists, as tensors with a first axis that grows ---------===//

#include "passes/lowering/ops/Families.h"

using namespace mlir;

namespace mil::lowering {

/// The list that `list` is a later version of, if there is one.
static Value earlierList(Value list) {
  auto argument = dyn_cast<BlockArgument>(list);
  Operation *op =
      argument ? argument.getOwner()->getParentOp() : list.getDefiningOp();
  unsigned position = argument ? argument.getArgNumber()
                               : cast<OpResult>(list).getResultNumber();
  if (isa<CondOp>(op))
    return op->getRegion(0).front().getTerminator()->getOperand(position);
  return isa<ListWriteOp, ListScatterOp, IdentityOp, WhileLoopOp>(op)
             ? op->getOperand(position)
             : nullptr;
}

bool Lowerer::mayGrow(Value list) {
  Value origin = list;
  while (!growingLists.contains(origin) && earlierList(origin))
    origin = earlierList(origin);
  auto maker = origin.getDefiningOp<MakeListOp>();
  bool grows = maker ? *maker.getDynamicLengthValue()
                     : growingLists.lookup_or(origin, true);
  return growingLists[list] = grows;
}

static Scalar lengthOf(const Array &list) {
  return list.shape[0] - list.spareRows;
}

/// A list as long as `list`, whose elements are in `rows`.
static Array withRowsOf(const Array &list, Array rows) {
  rows.spareRows = list.spareRows;
  return rows;
}

/// The list with room for `length` elements of `elementShape`. An extent that
/// its type leaves open is 0 until the first write. The rows at least double
/// when they run out, so that appending takes linear time in all.
static Array reserve(Lowerer &b, Value operand, Scalar length,
                     ArrayRef<Scalar> elementShape) {
  Array list = b.in(operand);
  if (!b.mayGrow(operand))
    b.require(length <= lengthOf(list),
              "an index is beyond the end of a list whose length is fixed");
  length = max(length, lengthOf(list));
  Scalar lacking = length - list.shape[0];
  Scalars growth{select(lacking > 0, max(lacking, list.shape[0]), 0)};
  Scalar grows = growth[0] > 0;
  for (auto [extent, needed] :
       llvm::zip(list.extents().drop_front(), elementShape)) {
    b.require((extent == needed) | (extent.known() ? false : extent == 0),
              "the value's shape is not that of the list's elements");
    growth.push_back(extent.known() ? 0 : needed - extent);
    grows = grows | (growth.back() > 0);
  }
  Scalars shape = join({list.shape[0] + growth[0], elementShape});
  if (!grows.known()) {
    SmallVector<int64_t> loose = staticShape(list.shape);
    loose[0] = ShapedType::kDynamic;
    list = b.adopt(b.castTo(list, loose), list.type);
  }
  b.branch(
      grows, {&list},
      [&] { list = b.pad(list, Scalars(list.rank(), 0), growth, 0); }, nullptr,
      true);
  list = b.withShape(list, shape);
  list.spareRows = shape[0] - length;
  return list;
}

static Array lowerMakeList(Lowerer &b, MakeListOp op) {
  Scalars shape = b.placeholderShape(op.getResult());
  shape[0] = op.getInitLength() ? b.scalar(op.getInitLength())
                                : *op.getInitLengthValue();
  return b.fill(b.checkShape(shape),
                b.arrayTypeOf(op.getResult()).getElementType(), 0);
}

static Array lowerListRead(Lowerer &b, ListReadOp op) {
  Array list = b.in(op.getLs());
  Scalar index = b.scalar(op.getIndex());
  b.require(inRange(index, lengthOf(list)),
            "'index' is out of the list's range");
  return b.reshape(b.slice(list, 0, {index, 1}), list.extents().drop_front());
}

static Array lowerListWrite(Lowerer &b, ListWriteOp op) {
  Array value = b.in(op.getValue());
  Scalar index = b.scalar(op.getIndex());
  b.require(index >= 0, "'index' is negative");
  Array list = reserve(b, op.getLs(), index + 1, value.shape);
  Spans spans = Emitter::whole(list);
  spans[0] = {index, 1};
  Array row = b.reshape(value, join({Scalar(1), value.shape}));
  return withRowsOf(list, b.insert(row, list, spans));
}

static Array lowerListGather(Lowerer &b, ListGatherOp op) {
  Array list = b.in(op.getLs()), indices = b.in(op.getIndices());
  b.requireAll(
      indices, [&](Scalar index) { return inRange(index, lengthOf(list)); },
      "an index is out of the list's range");
  return gather(b, list, indices, 0);
}

static Array lowerListScatter(Lowerer &b, ListScatterOp op) {
  Array indices = b.in(op.getIndices()), values = b.in(op.getValue());
  b.requireAll(
      indices, [](Scalar index) { return index >= 0; }, "an index is negative");
  Scalar last = b.toIndex(
      b.load(b.reduceAxes(Combiner::Max, indices, int64_t(0), false), {}));
  Array list = reserve(b, op.getLs(), last + 1, values.extents().drop_front());
  return withRowsOf(list, scatter(b, list, indices, values, 0));
}

void addListRules(Rules &rules) {
  rules.add(lowerListGather);
  rules.add(lowerListRead);
  rules.add(lowerListScatter);
  rules.add(lowerListWrite);
  rules.add(lowerMakeList);
  rules.add([](Lowerer &b, ListLengthOp op) {
    return b.fromElements({}, b.getI32Type(), lengthOf(b.in(op.getLs())));
  });
}

} // namespace mil::lowering
