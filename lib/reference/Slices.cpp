//===- Slices.cpp - Cutting tensors apart and joining them ----------------===//

#include "dialect/ops/Geometry.h"
#include "lib/reference/Call.h"
#include "lib/reference/View.h"

#include <numeric>

namespace mil::reference {
namespace {

/// The part of a tensor that a slice op names.
struct Part {
  View view;
  /// The view's shape without the squeezed axes.
  Shape shape;
};

} // namespace

static std::optional<Part> findPart(const Call &call, const Tensor &x) {
  std::optional<Slice> slice = call.check(
      resolveSlice(call.getOp(), x.shape(), call.integers("begin"),
                   call.integers(call.has("size") ? "size" : "end")));
  if (!slice)
    return std::nullopt;
  Part part{x, {}};
  for (int64_t axis = 0; const SliceAxis &range : *slice) {
    part.view = part.view.slice(axis++, range.begin, range.size, range.stride);
    if (!range.squeezed)
      part.shape.push_back(range.size);
  }
  return part;
}

static Results slice(const Call &call) {
  std::optional<Part> part = findPart(call, call.tensor("x"));
  return part ? part->view.dense().reshaped(part->shape) : Tensor();
}

static Results sliceUpdate(const Call &call) {
  Tensor x = call.tensor("x"), update = call.tensor("update");
  DType type = commonType({x, update});
  Tensor y = x.dtype() == type ? x.clone() : x.cast(type);
  std::optional<Part> part = findPart(call, y);
  if (!part || !call.expectShape("update", part->shape))
    return {};
  part->view.assign(update.reshaped(part->view.shape));
  return y;
}

static Results crop(const Call &call) {
  View view = call.tensor("x");
  int64_t axis = std::ssize(view.shape) - 2;
  for (llvm::StringRef name : {"crop_height", "crop_width"}) {
    Shape cuts = call.integers(name);
    int64_t rest = view.shape[axis] - cuts[0] - cuts[1];
    if (rest < 0)
      return call.error("{} removes {} elements; expected at most {}", name,
                        cuts[0] + cuts[1], view.shape[axis]);
    view = view.slice(axis++, cuts[0], rest);
  }
  return view.dense();
}

static Results split(const Call &call) {
  Tensor x = call.tensor("x");
  int64_t axis = call.axis("axis", x.rank()), extent = x.shape()[axis];
  int64_t count = call.getOp()->getNumResults();
  Shape sizes = call.has("split_sizes") ? call.integers("split_sizes")
                                        : Shape(count, extent / count);
  if (std::reduce(sizes.begin(), sizes.end()) != extent ||
      std::ssize(sizes) != count || *llvm::min_element(sizes) < 0)
    return call.error(
        "parts of sizes [{}] do not make up axis {}, of extent {}",
        fmt::join(sizes, ", "), axis, extent);
  std::vector<Tensor> parts;
  for (int64_t begin = 0; int64_t size : sizes) {
    parts.push_back(View(x).slice(axis, begin, size).dense());
    begin += size;
  }
  return parts;
}

static Tensor join(const Call &call, llvm::ArrayRef<Tensor> parts, int64_t axis,
                   bool interleave) {
  const Shape &first = parts.front().shape();
  int64_t total = 0;
  for (const Tensor &part : parts) {
    Shape expected =
        interleave ? first : withExtent(first, axis, part.shape()[axis]);
    if (part.shape() != expected)
      return call.error("cannot join shapes {} and {} along axis {}",
                        spellShape(first), spellShape(part.shape()), axis);
    total += part.shape()[axis];
  }
  Tensor y = call.allocate(commonType(parts), withExtent(first, axis, total));
  if (!y)
    return y;
  for (int64_t begin = 0; const Tensor &part : parts) {
    int64_t extent = part.shape()[axis];
    View(y)
        .slice(axis, begin, extent, interleave ? std::ssize(parts) : 1)
        .assign(part);
    begin += interleave ? 1 : extent;
  }
  return y;
}

static Results stack(const Call &call) {
  std::vector<Tensor> parts = call.tensors("values");
  int64_t axis = call.axis("axis", parts.front().rank() + 1);
  for (Tensor &part : parts)
    part = part.reshaped(joinShapes(
        {subShape(part.shape(), 0, axis), {1}, subShape(part.shape(), axis)}));
  return join(call, parts, axis, false);
}

static Results concat(const Call &call) {
  llvm::ArrayRef<Tensor> parts = call.tensors("values");
  int64_t rank = parts.front().rank();
  if (rank > 0)
    return join(call, parts, call.axis("axis", rank), call.flag("interleave"));
  auto vectors = llvm::map_to_vector(
      parts, [](const Tensor &scalar) { return scalar.reshaped({1}); });
  return join(call, vectors, 0, false);
}

void addSlices(DefinitionTable &table) {
  table["concat"] = concat;
  table["crop"] = crop;
  table["slice_by_index"] = slice;
  table["slice_by_size"] = slice;
  table["slice_update"] = sliceUpdate;
  table["split"] = split;
  table["stack"] = stack;
}

} // namespace mil::reference
