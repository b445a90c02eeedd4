//===- GatherScatter.cpp - Gathers and scatters ---------------------------===//
//
// A gather and its scatter address the same elements. With `validate_indices`
// an index outside [0, extent) is an error. Without, a negative one counts from
// the end; if it is still outside, a gather clamps it and a scatter skips it.
//
//===----------------------------------------------------------------------===//

#include "lib/reference/Arithmetic.h"
#include "lib/reference/View.h"
#include "llvm/ADT/StringSwitch.h"

namespace mil::reference {
namespace {

/// The elements of a tensor that the indices of one op address.
class Addresses {
public:
  enum class Outside : uint8_t { Clamp, Skip };

  Addresses(const Call &call, const Shape &source, Outside outside)
      : call(call), source(source), indices(call.tensor("indices")),
        outside(outside), validates(call.flag("validate_indices")) {}

  /// One for each kind of op. They report why they give false.
  bool ofSlices();
  bool ofElements();
  bool ofCoordinates();

  /// The shape of the addressed elements, which come in runs of one length.
  Shape shape;
  int64_t runLength = 1;
  /// Where each run starts, or -1 if it is skipped.
  Shape starts;

private:
  /// Element `position` of the indices as an index along `axis`, or -1.
  int64_t resolve(int64_t position, int64_t axis);
  bool checkBatch(int64_t batchRank) const;
  /// Fills `starts` with `startOf(run)`.
  bool locate(llvm::function_ref<int64_t(int64_t)> startOf);

  const Call &call;
  Shape source;
  Tensor indices;
  Outside outside;
  bool validates;
  bool failed = false;
};

} // namespace

int64_t Addresses::resolve(int64_t position, int64_t axis) {
  int64_t index = indices.getInt(position), extent = source[axis];
  if (index >= 0 && index < extent)
    return index;
  if (validates || (extent == 0 && outside == Outside::Clamp)) {
    if (!std::exchange(failed, true))
      call.error("index {} is out of range for axis {}, of extent {}", index,
                 axis, extent);
    return -1;
  }
  index += index < 0 ? extent : 0;
  if (outside == Outside::Clamp)
    return std::clamp<int64_t>(index, 0, extent - 1);
  return index >= 0 && index < extent ? index : -1;
}

bool Addresses::checkBatch(int64_t batchRank) const {
  return call.expectShape("indices",
                          joinShapes({subShape(source, 0, batchRank),
                                      subShape(indices.shape(), batchRank)}));
}

bool Addresses::locate(llvm::function_ref<int64_t(int64_t)> startOf) {
  if (!call.mayAllocate(DType::Fp32, shape))
    return false;
  int64_t runs = runLength == 0 ? 0 : elementCount(shape) / runLength;
  if (!call.mayAllocate(DType::Int64, {runs}))
    return false;
  starts.reserve(runs);
  for (int64_t run = 0; run < runs && !failed; ++run)
    starts.push_back(startOf(run));
  return !failed;
}

bool Addresses::ofSlices() {
  int64_t axis = call.axis("axis", std::ssize(source));
  int64_t batchRank = call.axis("batch_dims", indices.rank());
  if (!checkBatch(batchRank))
    return false;
  shape = joinShapes({subShape(source, 0, axis),
                      subShape(indices.shape(), batchRank),
                      subShape(source, axis + 1)});
  runLength = volume(source, axis + 1);
  int64_t count = volume(indices.shape(), batchRank);
  int64_t perBatch = volume(source, batchRank, axis);
  return locate([&](int64_t run) {
    int64_t outer = run / count;
    int64_t index = resolve(outer / perBatch * count + run % count, axis);
    return index < 0 ? -1 : (outer * source[axis] + index) * runLength;
  });
}

bool Addresses::ofElements() {
  int64_t axis = call.axis("axis", std::ssize(source));
  shape = withExtent(source, axis, indices.shape()[axis]);
  if (!call.expectShape("indices", shape))
    return false;
  int64_t inner = volume(source, axis + 1);
  return locate([&](int64_t run) {
    int64_t index = resolve(run, axis), outer = run / inner / shape[axis];
    return index < 0 ? -1
                     : (outer * source[axis] + index) * inner + run % inner;
  });
}

bool Addresses::ofCoordinates() {
  int64_t batchRank = call.integer("batch_dims");
  int64_t last = indices.rank() - 1, depth = indices.shape().back();
  if (batchRank + depth > std::ssize(source)) {
    call.error("indices address {} axes; expected at most {}", depth,
               std::ssize(source) - batchRank);
    return false;
  }
  if (!checkBatch(batchRank))
    return false;
  shape = joinShapes({subShape(indices.shape(), 0, last),
                      subShape(source, batchRank + depth)});
  runLength = volume(source, batchRank + depth);
  int64_t perBatch = volume(indices.shape(), batchRank, last);
  return locate([&](int64_t run) -> int64_t {
    int64_t start = run / perBatch;
    for (int64_t i = 0; i < depth; ++i) {
      int64_t index = resolve(run * depth + i, batchRank + i);
      if (index < 0)
        return -1;
      start = start * source[batchRank + i] + index;
    }
    return start * runLength;
  });
}

template <bool (Addresses::*Find)()>
static Results gather(const Call &call) {
  Tensor x = call.tensor("x");
  Addresses addresses(call, x.shape(), Addresses::Outside::Clamp);
  if (!(addresses.*Find)())
    return {};
  Tensor y(x.dtype(), addresses.shape);
  int64_t length = addresses.runLength;
  for (auto [run, start] : llvm::enumerate(addresses.starts))
    copyElements(y, static_cast<int64_t>(run) * length, x, start, length);
  return y;
}

template <typename T>
static auto combinerOf(llvm::StringRef mode) {
  using Combiner = T (*)(T, T);
  return llvm::StringSwitch<Combiner>(mode)
      .Case("add", add)
      .Case("sub", subtract)
      .Case("mul", multiply)
      .Case("div", divide)
      .Case("max", maximum<T>)
      .Case("min", minimum<T>)
      .Default([](T, T update) { return update; });
}

/// Updates apply in row-major order, so the last of several wins.
template <bool (Addresses::*Find)()>
static Results scatter(const Call &call) {
  Tensor y = call.numbers("data").clone(), updates = call.numbers("updates");
  Addresses addresses(call, y.shape(), Addresses::Outside::Skip);
  if (!(addresses.*Find)() || !call.expectShape("updates", addresses.shape))
    return {};
  withNumberType(y, [&]<typename T>(T) {
    auto combine = combinerOf<T>(call.text("mode"));
    const T *update = updates.as<T>().data();
    for (int64_t start : addresses.starts) {
      for (int64_t i = 0; start >= 0 && i < addresses.runLength; ++i)
        y.as<T>()[start + i] = combine(y.as<T>()[start + i], update[i]);
      update += addresses.runLength;
    }
  });
  return y;
}

void addGatherScatter(DefinitionTable &table) {
  table["gather"] = gather<&Addresses::ofSlices>;
  table["gather_along_axis"] = gather<&Addresses::ofElements>;
  table["gather_nd"] = gather<&Addresses::ofCoordinates>;
  table["scatter"] = scatter<&Addresses::ofSlices>;
  table["scatter_along_axis"] = scatter<&Addresses::ofElements>;
  table["scatter_nd"] = scatter<&Addresses::ofCoordinates>;
}

} // namespace mil::reference
