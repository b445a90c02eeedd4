//===- Linear.cpp - Matrix products and attention -------------------------===//

#include "lib/reference/Arithmetic.h"
#include "lib/reference/Product.h"
#include "lib/reference/View.h"

namespace mil::reference {

/// The matrix in the last two axes, at a row-major position in the others.
template <typename T>
static Matrix<T> matrixAt(const View &view, int64_t batch) {
  int64_t rows = std::ssize(view.shape) - 2, offset = view.offset;
  for (int64_t axis = rows - 1; axis >= 0; --axis) {
    offset += batch % view.shape[axis] * view.strides[axis];
    batch /= view.shape[axis];
  }
  return {view.tensor.as<T>().data() + offset, view.shape[rows],
          view.shape[rows + 1], view.strides[rows], view.strides[rows + 1]};
}

static View swapAxes(View view, int64_t first, int64_t second) {
  std::swap(view.shape.end()[first], view.shape.end()[second]);
  std::swap(view.strides.end()[first], view.strides.end()[second]);
  return view;
}

static Shape batchOf(const Shape &shape) {
  return subShape(shape, 0, std::ssize(shape) - 2);
}

/// The product of the last two axes, with the others broadcast.
static Tensor multiplyMatrices(const Call &call, View x, View y) {
  int64_t rows = x.shape.end()[-2], depth = x.shape.back();
  int64_t columns = y.shape.back();
  if (y.shape.end()[-2] != depth)
    return call.error("multiplies rows of {} elements by columns of {}; "
                      "expected equal lengths",
                      depth, y.shape.end()[-2]);
  std::optional<Shape> batch =
      call.broadcast({batchOf(x.shape), batchOf(y.shape)});
  if (!batch)
    return {};
  Tensor result =
      call.allocate(x.tensor.dtype(), joinShapes({*batch, {rows, columns}}));
  if (!result || result.size() == 0)
    return result;
  x = x.broadcast(joinShapes({*batch, {rows, depth}}));
  y = y.broadcast(joinShapes({*batch, {depth, columns}}));
  View out(result);
  withNumberType(result, [&]<typename T>(T) {
    for (int64_t i = 0, count = elementCount(*batch); i < count; ++i)
      addProduct(matrixAt<T>(out, i), matrixAt<T>(x, i), matrixAt<T>(y, i));
  });
  return result;
}

/// The type that a product of two operands is computed in.
static DType productType(const Tensor &x, const Tensor &y) {
  return isFloat(x.dtype()) || isFloat(y.dtype()) ? DType::Fp32 : DType::Int32;
}

static Results linear(const Call &call) {
  Tensor x = call.tensor("x"), weight = call.tensor("weight");
  int64_t last = x.rank() - 1, outputs = weight.shape()[0];
  if (!call.expectSize("bias", outputs))
    return {};
  DType type = productType(x, weight);
  Tensor y = multiplyMatrices(
      call,
      x.cast(type).reshaped({volume(x.shape(), 0, last), x.shape()[last]}),
      swapAxes(weight.cast(type), -1, -2));
  if (!y)
    return {};
  if (call.has("bias")) {
    Tensor bias = call.tensor("bias").cast(type);
    withNumberType(y, [&]<typename T>(T) {
      for (int64_t row = 0; row < y.shape()[0]; ++row)
        for (auto [value, term] : llvm::zip(rowOf<T>(y, row), bias.as<T>()))
          value = add(value, term);
    });
  }
  return y.reshaped(withExtent(x.shape(), last, outputs));
}

static Results matmul(const Call &call) {
  Tensor x = call.tensor("x"), y = call.tensor("y");
  DType type = productType(x, y);
  // A vector is a row on the left and a column on the right.
  View left = x.cast(type), right = y.cast(type);
  if (x.rank() == 1)
    left = left.tensor.reshaped({1, x.size()});
  else if (call.flag("transpose_x"))
    left = swapAxes(left, -1, -2);
  if (y.rank() == 1)
    right = right.tensor.reshaped({y.size(), 1});
  else if (call.flag("transpose_y"))
    right = swapAxes(right, -1, -2);

  Tensor result = multiplyMatrices(call, left, right);
  if (!result)
    return {};
  Shape shape = result.shape();
  if (x.rank() == 1)
    shape.erase(shape.end() - 2);
  if (y.rank() == 1)
    shape.pop_back();
  return result.reshaped(shape);
}

/// `nchw,nwhu->nchu`, with or without `n`: a product for each `n` and `h`.
static Results einsum(const Call &call) {
  llvm::ArrayRef<Tensor> values = call.tensors("values");
  DType type = productType(values[0], values[1]);
  Tensor y = multiplyMatrices(call, swapAxes(values[0].cast(type), -2, -3),
                              swapAxes(values[1].cast(type), -2, -3));
  return y ? swapAxes(y, -2, -3).dense() : y;
}

static Results attention(const Call &call) {
  Tensor query = call.floats("query"), key = call.floats("key");
  Tensor value = call.floats("value"), mask = call.tensor("attn_mask");
  Shape batch = batchOf(query.shape());
  int64_t queries = query.shape().end()[-2], depth = query.shape().back();
  int64_t keys = key.shape().end()[-2], width = value.shape().back();
  if (!call.expectShape("key", joinShapes({batch, {keys, depth}})) ||
      !call.expectShape("value", joinShapes({batch, {keys, width}})))
    return {};

  Shape all = joinShapes({batch, {queries, keys}});
  if (!mask) {
    mask = Tensor(DType::Fp32, {});
  } else if (mask.dtype() == DType::Bool) {
    mask = map<float>(mask.cast(DType::Fp32),
                      [](float attends) { return attends ? 0 : -INFINITY; });
  }
  std::optional<Shape> masked = call.broadcast({all, mask.shape()});
  if (!masked)
    return {};
  if (*masked != all)
    return call.error(
        "attn_mask has shape {}; expected one that broadcasts to {}",
        spellShape(mask.shape()), spellShape(all));
  View terms = View(mask.cast(DType::Fp32)).broadcast(all);

  Tensor y = call.allocate(DType::Fp32, joinShapes({batch, {queries, width}}));
  Tensor scores = y ? call.allocate(DType::Fp32, {queries, keys}) : y;
  if (!scores)
    return {};
  Matrix<float> weights = matrixAt<float>(scores, 0);
  float root = std::sqrt(static_cast<float>(depth));
  for (int64_t i = 0; y.size() > 0 && i < elementCount(batch); ++i) {
    llvm::fill(scores.as<float>(), 0);
    addProduct(weights, matrixAt<float>(query, i),
               matrixAt<float>(key, i).transposed());
    Matrix<float> term = matrixAt<float>(terms, i);
    for (int64_t row = 0; row < queries; ++row) {
      absl::Span<float> values = rowOf<float>(scores, row);
      for (int64_t column = 0; column < keys; ++column)
        values[column] = values[column] / root + term.at(row, column);
      softmaxRow(values, values);
    }
    addProduct(matrixAt<float>(y, i), weights, matrixAt<float>(value, i));
  }
  return y;
}

void addLinear(DefinitionTable &table) {
  table["einsum"] = einsum;
  table["linear"] = linear;
  table["matmul"] = matmul;
  table["scaled_dot_product_attention"] = attention;
}

} // namespace mil::reference
