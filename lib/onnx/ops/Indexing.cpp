//===- Indexing.cpp - Gathers and scatters --------------------------------===//
//
// In ONNX too a negative index counts from the end, but one that is then out of
// range stops the run. So gathers clamp theirs, as the engines do.
//
//===----------------------------------------------------------------------===//

#include "lib/onnx/Translator.h"

using namespace mlir;

namespace mil::onnx {

/// The indices of a gather along `axis`.
static Wire indicesAlong(Site &s, int64_t axis) {
  Wire indices = s["indices"].to(DType::Int32);
  int64_t extent = s.shape("x")[axis];
  std::optional<Extents> known = matchInts(s.value("indices"));
  if (s.flag("validate_indices") ||
      (known && isKnown(extent) && llvm::all_of(*known, [&](int64_t index) {
         return -extent <= index && index < extent;
       })))
    return indices;
  Wire count = s.extent("x", axis).reshape({});
  return indices.apply(
      "Clip", {(0 - count).to(DType::Int32), (count - 1).to(DType::Int32)});
}

static Results gather(Site &s) {
  int64_t rank = s.rank("x"), axis = s.axis("axis", rank);
  int64_t batch = s.axis("batch_dims", s.rank("indices"));
  Wire x = s["x"], indices = indicesAlong(s, axis);
  // Picking columns spares a table its transpose.
  if (Wire source = s.graph.transposes.lookup(x.id);
      source && axis == 0 && batch == 0) {
    int64_t last = s.rank("indices");
    return source.gather(indices, 1).transpose(movingAxis(last + 1, 0, last));
  }
  if (batch == 0)
    return x.gather(indices, axis);
  // `GatherND` has batches, but indexes the axis that follows them.
  Wire picked = x.transpose(movingAxis(rank, axis, batch))
                    .apply("GatherND", indices.to(DType::Int64).unsqueeze(-1),
                           {{"batch_dims", batch}});
  Shape order;
  llvm::append_range(order, llvm::seq(rankOf(s.result())));
  auto between = order.begin() + s.rank("indices");
  std::rotate(order.begin() + batch, between, between + (axis - batch));
  return picked.transpose(order);
}

static Results gatherElements(Site &s) {
  int64_t axis = s.axis("axis", s.rank("x"));
  Wire x = s["x"];
  return x.apply("GatherElements", indicesAlong(s, axis), {{"axis", axis}});
}

static Results gatherTuples(Site &s) {
  int64_t batch = s.integer("batch_dims"), depth = s.shape("indices").back();
  Wire x = s["x"], indices = s["indices"].to(DType::Int64);
  if (isKnown(depth) && !s.flag("validate_indices")) {
    Wire extents = s.extents("x", batch, batch + depth);
    indices = maximum(indices, 0 - extents);
    indices = minimum(indices, extents - 1);
  }
  return x.apply("GatherND", indices, {{"batch_dims", batch}});
}

/// Applies `mode` with a `kind` of node, which takes `settings` besides.
static Wire combine(Site &s, StringRef kind, Wire data, Wire indices,
                    Wire updates, std::vector<Setting> settings = {}) {
  StringRef mode = s.text("mode");
  Wires operands = {data, updates};
  unify(operands);
  if (mode == "update")
    return operands[0].apply(kind, {indices, operands[1]}, settings);
  // Runtimes have no reductions in fp16.
  DType type = isFloat(data.type) ? DType::Fp32 : data.type;
  data = data.to(type);
  updates = updates.to(type);
  settings.emplace_back("reduction", mode == "sub"   ? "add"
                                     : mode == "div" ? "mul"
                                                     : mode);
  if (mode != "div")
    return data.apply(kind,
                      {indices, mode == "sub" ? updates.apply("Neg") : updates},
                      settings);
  Wire divisors = s.graph.scalar(1, type)
                      .apply("Expand", data.shape())
                      .apply(kind, {indices, updates}, settings);
  if (isFloat(type))
    return data / divisors;
  Wire isZero = equal(divisors, 0).to(type);
  Wire quotient = data / (divisors + isZero);
  return quotient * (1 - isZero);
}

/// `ScatterElements` takes its updates in order, as `ScatterND` need not.
static Results scatter(Site &s) {
  int64_t rank = s.rank("data"), axis = s.axis("axis", rank);
  Shape along(rank, 1);
  along[axis] = -1;
  Wire indices = s["indices"].reshape(along), updates = s["updates"];
  Wires extents;
  for (int64_t other : llvm::seq(rank))
    extents.push_back(s.extent("data", other));
  extents[axis] = s.graph.ints(1);
  for (int64_t other : llvm::seq(s.rank("indices")))
    extents[axis] = extents[axis] * s.extent("indices", other);
  Wire shape = s.graph.concat(extents);
  if (s.rank("indices") != 1)
    updates = updates.reshapeTo(shape);
  Wire data = s["data"];
  return combine(s, "ScatterElements", data, indices.apply("Expand", shape),
                 updates, {{"axis", axis}});
}

static Results scatterElements(Site &s) {
  return combine(s, "ScatterElements", s["data"], s["indices"], s["updates"],
                 {{"axis", s.axis("axis", s.rank("data"))}});
}

static Results scatterTuples(Site &s) {
  return combine(s, "ScatterND", s["data"], s["indices"].to(DType::Int64),
                 s["updates"]);
}

void addIndexing(Table &table) {
  table["gather"] = {gather};
  table["gather_along_axis"] = {gatherElements};
  table["gather_nd"] = {gatherTuples};
  table["scatter"] = {scatter};
  table["scatter_along_axis"] = {scatterElements};
  table["scatter_nd"] = {scatterTuples};
}

} // namespace mil::onnx
