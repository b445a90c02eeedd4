//===- Reshapes.cpp - Ops that change only the shape ----------------------===//

#include "dialect/ops/Geometry.h"
#include "lib/reference/Call.h"
#include "lib/reference/View.h"
#include "lib/support/Limits.h"

namespace mil::reference {

static Tensor reshapeTo(const Call &call, const Tensor &x, const Shape &shape) {
  if (checkedElementCount(shape) != x.size())
    return call.error("cannot give the {} elements of shape {} the shape [{}]",
                      x.size(), spellShape(x.shape()), fmt::join(shape, ", "));
  return x.reshaped(shape);
}

static Results reshape(const Call &call) {
  Tensor x = call.tensor("x");
  std::optional<Extents> shape = call.check(
      resolveReshape(x.shape(), call.integers("shape"), call.opset()));
  return shape ? reshapeTo(call, x, {shape->begin(), shape->end()}) : Tensor();
}

static Results reshapeLike(const Call &call) {
  Shape shape;
  for (auto [reference, begin, end, toEnd] :
       llvm::zip(call.tensors("ref_tensors"), call.tensors("begins"),
                 call.tensors("ends"), call.tensors("end_masks"))) {
    int64_t rank = reference.rank();
    auto bound = [&](const Tensor &axis) {
      return std::clamp<int64_t>(positiveAxis(axis.getInt(0), rank), 0, rank);
    };
    for (int64_t axis = bound(begin);
         axis < (toEnd.getInt(0) ? rank : bound(end)); ++axis)
      shape.push_back(reference.shape()[axis]);
  }
  return reshapeTo(call, call.tensor("x"), shape);
}

static Results expandDims(const Call &call) {
  Tensor x = call.tensor("x");
  Shape shape = x.shape();
  for (int64_t axis : call.axes("axes", x.rank() + call.tensor("axes").size()))
    shape.insert(shape.begin() + axis, 1);
  return x.reshaped(shape);
}

static Results squeeze(const Call &call) {
  Tensor x = call.tensor("x");
  Shape axes = call.axes("axes", x.rank()), shape;
  // Ranks are fixed before the run, so an axis of flexible extent goes only if
  // the result's type needs it to.
  llvm::ArrayRef<int64_t> declared = shapeOf(call.value("x"));
  int64_t flexible =
      x.rank() - rankOf(call.getOp()->getResult(0)) -
      llvm::count_if(axes, [&](int64_t axis) { return declared[axis] == 1; });
  for (auto [axis, extent] : llvm::enumerate(x.shape())) {
    bool goes = extent == 1 &&
                llvm::is_contained(axes, static_cast<int64_t>(axis)) &&
                (declared[axis] == 1 || flexible-- > 0);
    if (!goes)
      shape.push_back(extent);
  }
  return x.reshaped(shape);
}

static Results flatten2d(const Call &call) {
  Tensor x = call.tensor("x");
  int64_t axis = std::clamp<int64_t>(call.axis("axis", x.rank()), 0, x.rank());
  return x.reshaped({volume(x.shape(), 0, axis), volume(x.shape(), axis)});
}

void addReshapes(DefinitionTable &table) {
  table["expand_dims"] = expandDims;
  table["flatten2d"] = flatten2d;
  table["identity"] = [](const Call &call) -> Results {
    return call.tensor("x");
  };
  table["reshape"] = reshape;
  table["reshape_like"] = reshapeLike;
  table["squeeze"] = squeeze;
}

} // namespace mil::reference
