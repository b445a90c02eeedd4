//===- Indexing.cpp - Gathers and scatters --------------------------------===//
//
//
// Each scatter writes the places that its gather reads, so the two share one
// description of those places.
//
//===----------------------------------------------------------------------===//

#include "passes/lowering/ops/Families.h"

using namespace mlir;

namespace mil::lowering {
namespace {

/// For each position in `shape`, a position in a tensor.
struct Selection {
  Scalars shape;
  /// The indices along the tensor's axes from `axis` on, one for each.
  SmallVector<Access, 2> indices;
  /// Earlier axes take the first positions of `shape`, and later ones the last.
  int64_t axis;

  Scalars place(const Array &x, ArrayRef<Scalar> position,
                ArrayRef<Scalar> picked) const {
    return join({position.take_front(axis), picked,
                 position.take_back(x.rank() - axis - picked.size())});
  }
};

} // namespace

static void agreeOnBatch(Lowerer &b, const Array &x, const Array &indices,
                         int64_t batchDims) {
  for (int64_t axis : llvm::seq(batchDims))
    b.agree(x.shape[axis], indices.shape[axis],
            "the batch extents of the tensor and of 'indices'");
}

static Selection selectSlices(Lowerer &b, const Array &x, const Array &indices,
                              int64_t axis, int64_t batchDims) {
  agreeOnBatch(b, x, indices, batchDims);
  Subscripts subscripts = b.loops(batchDims);
  subscripts.append(b.loops(indices.rank() - batchDims, axis));
  return {join({x.extents().take_front(axis),
                indices.extents().drop_front(batchDims),
                x.extents().drop_front(axis + 1)}),
          {{indices, subscripts}},
          axis};
}

static Selection selectElements(Lowerer &b, const Array &x,
                                const Array &indices, int64_t axis) {
  for (int64_t other : llvm::seq(x.rank()))
    if (other != axis)
      b.agree(x.shape[other], indices.shape[other],
              "the extents of the tensor and of 'indices' on another axis");
  return {indices.shape, {{indices, b.loops(x.rank())}}, axis};
}

/// `rank` is that of the selection, which tells the length of the tuples.
static Selection selectByTuples(Lowerer &b, const Array &x,
                                const Array &indices, int64_t batchDims,
                                int64_t rank) {
  agreeOnBatch(b, x, indices, batchDims);
  int64_t outer = indices.rank() - 1;
  int64_t length = std::clamp<int64_t>(x.rank() - batchDims - (rank - outer), 0,
                                       x.rank() - batchDims);
  b.agree(
      indices.extent(-1), length,
      "the length of the index tuples and the number of axes that they pick");
  Selection selection{join({indices.extents().drop_back(),
                            x.extents().drop_front(batchDims + length)}),
                      {},
                      batchDims};
  for (int64_t component : llvm::seq(length)) {
    Array column = b.reshape(b.slice(indices, outer, {component, 1}),
                             indices.extents().drop_back());
    selection.indices.push_back({column, b.loops(outer)});
  }
  return selection;
}

template <typename Op>
static Selection validated(Lowerer &b, Op op, const Array &x,
                           Selection selection) {
  if (*op.getValidateIndicesValue())
    for (auto [access, extent] :
         llvm::zip(selection.indices, x.extents().drop_front(selection.axis)))
      b.requireAll(
          access.array, [&](Scalar index) { return inRange(index, extent); },
          extent.known()
              ? fmt::format("an index is out of range; expected 0 to {}",
                            *extent.known() - 1)
              : "an index is out of range; expected 0 to the last position of "
                "its axis");
  return selection;
}

static Scalar clampIndex(Scalar index, Scalar extent) {
  return clamp(wrapIndex(index, extent), 0, extent - 1);
}

static Array gatherSelection(Lowerer &b, const Array &x,
                             const Selection &selection) {
  b.require((x.size() > 0) | (product(selection.shape) == 0),
            "cannot pick elements from an empty tensor");
  // One slice, whose place the host knows, is a view.
  if (selection.indices.size() == 1 &&
      selection.indices[0].array.elements.size() == 1 &&
      x.shape[selection.axis].known().value_or(0) > 0) {
    Scalar index = clampIndex(selection.indices[0].array.elements[0],
                              x.shape[selection.axis]);
    return b.reshape(b.slice(x, selection.axis, {index, 1}), selection.shape);
  }
  Array result = b.generate(
      selection.shape, x.type, selection.indices, [&](ArrayRef<Scalar> in) {
        Scalars picked;
        for (auto [index, extent] :
             llvm::zip(in, x.extents().drop_front(selection.axis)))
          picked.push_back(clampIndex(index, extent));
        return b.load(
            x,
            selection.place(x, b.indices(std::ssize(selection.shape)), picked));
      });
  result.rounded = x.rounded;
  return result;
}

static Scalar combineUpdate(StringRef mode, Scalar old, Scalar update) {
  if (mode == "add")
    return old + update;
  if (mode == "sub")
    return old - update;
  if (mode == "mul")
    return old * update;
  if (mode == "div")
    return divide(old, update);
  return mode == "max" ? max(old, update) : min(old, update);
}

static Array scatterSelection(Lowerer &b, const Array &data,
                              const Selection &selection, const Array &updates,
                              StringRef mode) {
  b.agree(updates.rank(), selection.shape.size(),
          "the ranks of the updates and of the places that they go to");
  for (auto [found, expected] : llvm::zip(updates.shape, selection.shape))
    b.agree(found, expected,
            "the extents of the updates and of the places that they go to");
  if (b.hasFailed())
    return data;

  bool replaces = mode == "update";
  Array result = replaces ? data : b.convert(data, b.computeType(data.type));
  b.forEachIndex(selection.shape, {&result}, [&](ArrayRef<Scalar> position) {
    Scalars picked;
    Scalar inside = true;
    for (auto [access, extent] : llvm::zip(
             selection.indices, data.extents().drop_front(selection.axis))) {
      auto where = llvm::map_to_vector(access.subscripts, [&](AffineExpr loop) {
        return position[cast<AffineDimExpr>(loop).getPosition()];
      });
      picked.push_back(wrapIndex(b.load(access.array, where), extent));
      inside = inside & inRange(picked.back(), extent);
    }
    b.branch(inside, {&result}, [&] {
      Scalars place = selection.place(data, position, picked);
      Scalar update = b.load(updates, position);
      b.store(result, place,
              replaces ? update
                       : combineUpdate(mode, b.load(result, place), update));
    });
  });
  return b.convert(result, data.type);
}

Array gather(Lowerer &b, const Array &x, const Array &indices, int64_t axis,
             int64_t batchDims) {
  return gatherSelection(b, x, selectSlices(b, x, indices, axis, batchDims));
}

Array scatter(Lowerer &b, const Array &data, const Array &indices,
              const Array &updates, int64_t axis) {
  return scatterSelection(b, data, selectSlices(b, data, indices, axis, 0),
                          updates, "update");
}

template <typename Op>
static Selection selectionOf(Lowerer &b, Op op, const Array &x, int64_t rank) {
  Array indices = b.in(op.getIndices());
  int64_t batchDims = 0;
  if constexpr (llvm::is_one_of<Op, GatherOp, GatherNdOp>::value)
    batchDims = *op.getBatchDimsValue();
  if constexpr (llvm::is_one_of<Op, GatherNdOp, ScatterNdOp>::value)
    return selectByTuples(b, x, indices, batchDims, rank);
  else if constexpr (llvm::is_one_of<Op, GatherOp, ScatterOp>::value)
    return selectSlices(b, x, indices,
                        positiveAxis(*op.getAxisValue(), x.rank()), batchDims);
  else
    return selectElements(b, x, indices,
                          positiveAxis(*op.getAxisValue(), x.rank()));
}

template <typename Op>
static Array lowerGather(Lowerer &b, Op op) {
  Array x = b.in(op.getX());
  return gatherSelection(
      b, x, validated(b, op, x, selectionOf(b, op, x, rankOf(op.getResult()))));
}

template <typename Op>
static Array lowerScatter(Lowerer &b, Op op) {
  Array data = b.in(op.getData()), updates = b.in(op.getUpdates());
  return scatterSelection(
      b, data, validated(b, op, data, selectionOf(b, op, data, updates.rank())),
      updates, *op.getModeValue());
}

void addIndexingRules(Rules &rules) {
  rules.add(lowerGather<GatherOp>);
  rules.add(lowerGather<GatherAlongAxisOp>);
  rules.add(lowerGather<GatherNdOp>);
  rules.add(lowerScatter<ScatterOp>);
  rules.add(lowerScatter<ScatterAlongAxisOp>);
  rules.add(lowerScatter<ScatterNdOp>);
}

} // namespace mil::lowering
