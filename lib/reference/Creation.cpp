//===- Creation.cpp - Fills, ranges, masks and coordinates ----------------===//

#include "lib/reference/Arithmetic.h"
#include "lib/reference/View.h"

namespace mil::reference {

/// A tensor of the result's type, full of a scalar operand or else of zeros.
static Tensor filled(const Call &call, const Shape &shape,
                     llvm::StringRef name) {
  Tensor y = call.allocate(call.resultType(), shape);
  if (y && call.has(name))
    View(y).assign(View(call.tensor(name).reshaped({})).broadcast(shape));
  return y;
}

static Results range(const Call &call) {
  double start = call.tensor("start").getFloat(0);
  double end = call.tensor("end").getFloat(0);
  double step = call.tensor("step").getFloat(0);
  double count = std::ceil((end - start) / step);
  if (!std::isfinite(count))
    return call.error("steps of {} from {} never reach {}", step, start, end);
  Tensor y =
      call.allocate(isFloat(call.resultType()) ? DType::Fp32 : DType::Int32,
                    {static_cast<int64_t>(std::clamp(count, 0.0, 0x1p62))});
  for (int64_t i = 0; i < y.size(); ++i)
    y.setFloat(i, start + static_cast<double>(i) * step);
  return y;
}

/// An index outside the vector sets nothing.
static Results oneHot(const Call &call) {
  Tensor indices = call.tensor("indices");
  int64_t axis = call.axis("axis", indices.rank() + 1);
  int64_t size = call.integer("one_hot_vector_size");
  Tensor y = filled(call,
                    joinShapes({subShape(indices.shape(), 0, axis),
                                {size},
                                subShape(indices.shape(), axis)}),
                    "off_value");
  double on = call.has("on_value") ? call.tensor("on_value").getFloat(0) : 1;
  int64_t inner = volume(indices.shape(), axis);
  for (int64_t i = 0; y && i < indices.size(); ++i)
    if (int64_t index = indices.getInt(i); index >= 0 && index < size)
      y.setFloat((i / inner * size + index) * inner + i % inner, on);
  return y;
}

static Results bandPart(const Call &call) {
  Tensor x = call.tensor("x"), y(x.dtype(), x.shape());
  int64_t lower = call.integer("lower"), upper = call.integer("upper");
  int64_t rows = x.shape().end()[-2], columns = x.shape().back();
  for (int64_t i = 0; i < x.size(); ++i) {
    int64_t above = i % columns - i / columns % rows;
    if ((lower < 0 || -above <= lower) && (upper < 0 || above <= upper))
      copyElements(y, i, x, i, 1);
  }
  return y;
}

static Results nonZero(const Call &call) {
  Tensor x = call.tensor("x");
  Shape positions;
  for (int64_t i = 0; i < x.size(); ++i)
    if (x.getFloat(i) != 0)
      positions.push_back(i);
  Tensor y = call.allocate(DType::Int32, {std::ssize(positions), x.rank()});
  for (int64_t row = 0; y && row < std::ssize(positions); ++row) {
    for (int64_t axis = x.rank() - 1, rest = positions[row]; axis >= 0;
         --axis) {
      rowOf<int32_t>(y, row)[axis] = wrap(rest % x.shape()[axis]);
      rest /= x.shape()[axis];
    }
  }
  return y;
}

void addCreation(DefinitionTable &table) {
  table["band_part"] = bandPart;
  table["fill"] = [](const Call &call) -> Results {
    return filled(call, call.integers("shape"), "value");
  };
  table["fill_like"] = [](const Call &call) -> Results {
    return filled(call, call.tensor("ref_tensor").shape(), "value");
  };
  table["non_zero"] = nonZero;
  table["one_hot"] = oneHot;
  table["range_1d"] = range;
  table["shape"] = [](const Call &call) -> Results {
    Tensor x = call.tensor("x");
    return Tensor::fromInts(DType::Int32, {x.rank()}, x.shape());
  };
}

} // namespace mil::reference
