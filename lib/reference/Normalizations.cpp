//===- Normalizations.cpp - The norms -------------------------------------===//

#include "lib/reference/Arithmetic.h"
#include "lib/reference/View.h"

namespace mil::reference {

static Shape axesFrom(int64_t first, int64_t rank) {
  auto axes = llvm::seq(first, rank);
  return {axes.begin(), axes.end()};
}

/// Gives each row a mean of 0 and a biased variance of 1, in a new matrix.
static Tensor standardize(const Tensor &x, const Rows &rows, float epsilon) {
  Tensor y = rows.matrix(x).clone();
  auto length = static_cast<double>(rows.length());
  for (int64_t row = 0; row < rows.count(); ++row) {
    absl::Span<float> values = rowOf<float>(y, row);
    double mean = 0, variance = 0;
    for (float value : values)
      mean += value;
    mean /= length;
    for (float value : values)
      variance += (value - mean) * (value - mean);
    double scale = 1 / std::sqrt(variance / length + epsilon);
    for (float &value : values)
      value = static_cast<float>((value - mean) * scale);
  }
  return y;
}

/// Applies a `gamma` and a `beta` for each channel.
static Tensor scaleChannels(const Call &call, const Tensor &x) {
  if (!call.expectSize("gamma", x.shape()[1]) ||
      !call.expectSize("beta", x.shape()[1]))
    return {};
  Tensor gamma = call.floats("gamma"), beta = call.floats("beta");
  return mapChannels(x, [&](float value, int64_t channel) {
    return value * elementOr(gamma, channel, 1) + elementOr(beta, channel, 0);
  });
}

static Results batchNorm(const Call &call) {
  Tensor x = call.floats("x");
  if (!call.expectSize("mean", x.shape()[1]) ||
      !call.expectSize("variance", x.shape()[1]))
    return {};
  Tensor mean = call.floats("mean"), variance = call.floats("variance");
  float epsilon = call.number("epsilon");
  return scaleChannels(call, mapChannels(x, [&](float value, int64_t channel) {
                         return (value - mean.as<float>()[channel]) /
                                std::sqrt(variance.as<float>()[channel] +
                                          epsilon);
                       }));
}

static Results instanceNorm(const Call &call) {
  Tensor x = call.floats("x");
  Rows rows(x.shape(), axesFrom(2, x.rank()));
  return scaleChannels(
      call, rows.restore(standardize(x, rows, call.number("epsilon"))));
}

static Results layerNorm(const Call &call) {
  Tensor x = call.floats("x");
  Rows rows(x.shape(), call.axes("axes", x.rank()));
  if (!call.expectSize("gamma", rows.length()) ||
      !call.expectSize("beta", rows.length()))
    return {};
  Tensor gamma = call.floats("gamma"), beta = call.floats("beta");
  Tensor y = standardize(x, rows, call.number("epsilon"));
  for (int64_t row = 0; row < rows.count(); ++row) {
    absl::Span<float> values = rowOf<float>(y, row);
    for (int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = values[i] * elementOr(gamma, i, 1) + elementOr(beta, i, 0);
  }
  return rows.restore(y);
}

static Results l2Norm(const Call &call) {
  Tensor x = call.floats("x");
  Rows rows(x.shape(), axesFrom(x.rank() - 3, x.rank()));
  Tensor y = rows.matrix(x).clone();
  float epsilon = call.number("epsilon");
  for (int64_t row = 0; row < rows.count(); ++row) {
    double sum = epsilon;
    for (double value : rowOf<float>(y, row))
      sum += value * value;
    for (float &value : rowOf<float>(y, row))
      value = static_cast<float>(value / std::sqrt(sum));
  }
  return rows.restore(y);
}

static Results localResponseNorm(const Call &call) {
  Tensor x = call.floats("x");
  Rows rows(x.shape(), {1});
  x = rows.matrix(x);
  Tensor y(DType::Fp32, x.shape());
  int64_t size = call.integer("size"), channels = rows.length();
  double alpha = call.number("alpha"), beta = call.number("beta");
  double k = call.number("k");
  for (int64_t row = 0; row < rows.count(); ++row) {
    absl::Span<float> values = rowOf<float>(x, row);
    for (int64_t channel = 0; channel < channels; ++channel) {
      // A window of even size has its extra channel before the centre.
      int64_t first = channel - size / 2;
      double sum = 0;
      for (int64_t i = std::max<int64_t>(first, 0);
           i < std::min(first + size, channels); ++i)
        sum += double{values[i]} * values[i];
      rowOf<float>(y, row)[channel] = static_cast<float>(
          values[channel] /
          std::pow(k + alpha / static_cast<double>(size) * sum, beta));
    }
  }
  return rows.restore(y);
}

void addNormalizations(DefinitionTable &table) {
  table["batch_norm"] = batchNorm;
  table["instance_norm"] = instanceNorm;
  table["l2_norm"] = l2Norm;
  table["layer_norm"] = layerNorm;
  table["local_response_norm"] = localResponseNorm;
}

} // namespace mil::reference
