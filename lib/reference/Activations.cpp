//===- Activations.cpp - Activation functions and softmax -----------------===//

#include "lib/reference/Arithmetic.h"
#include "lib/reference/View.h"

#include <numbers>

namespace mil::reference {

template <auto Function>
static Results plain(const Call &call) {
  return mapFloats(call, Function);
}

/// `Function(x, alpha, beta)`, with scalar parameters.
template <auto Function>
static Results parametric(const Call &call) {
  float alpha = call.number("alpha"), beta = call.number("beta");
  return mapFloats(call, [=](float x) { return Function(x, alpha, beta); });
}

/// `Function(x, alpha, beta)`, with parameters for each channel.
template <auto Function>
static Results perChannel(const Call &call) {
  Tensor x = call.floats("x");
  Tensor alpha = call.floats("alpha"), beta = call.floats("beta");
  if (!call.expectSize("alpha", x.shape()[1]) ||
      !call.expectSize("beta", x.shape()[1]))
    return {};
  return mapChannels(x, [&](float element, int64_t channel) {
    return Function(element, elementOr(alpha, channel, 0),
                    elementOr(beta, channel, 0));
  });
}

static float leakyRelu(float x, float alpha, float) {
  return x < 0 ? alpha * x : x;
}

static Results gelu(const Call &call) {
  llvm::StringRef mode = call.text("mode");
  if (mode == "SIGMOID_APPROXIMATION")
    return mapFloats(call, [](float x) { return x * sigmoid(1.702F * x); });
  if (mode == "TANH_APPROXIMATION") {
    // (1 + tanh(a)) / 2 is sigmoid(2a), which does not cancel for negative x.
    float scale = 2 * std::sqrt(2 / std::numbers::pi_v<float>);
    return mapFloats(call, [=](float x) {
      return x * sigmoid(scale * (x + 0.044715F * x * x * x));
    });
  }
  return mapFloats(call, [](float x) {
    return 0.5F * x * std::erfc(-x / std::numbers::sqrt2_v<float>);
  });
}

void softmaxRow(absl::Span<const float> row, absl::Span<float> result) {
  float largest = -INFINITY;
  for (float x : row)
    largest = std::max(largest, x);
  double sum = 0;
  for (size_t i = 0; i < row.size(); ++i) {
    result[i] = std::exp(row[i] - largest);
    sum += result[i];
  }
  for (float &y : result)
    y /= static_cast<float>(sum);
}

static Results softmax(const Call &call) {
  Tensor x = call.floats("x");
  Rows rows(x.shape(), {call.axis("axis", x.rank())});
  x = rows.matrix(x);
  Tensor y(DType::Fp32, x.shape());
  for (int64_t row = 0; row < rows.count(); ++row)
    softmaxRow(rowOf<float>(x, row), rowOf<float>(y, row));
  return rows.restore(y);
}

void addActivations(DefinitionTable &table) {
  table["gelu"] = gelu;
  table["softmax"] = softmax;

  table["relu"] = plain<[](float x) { return maximum(x, 0.0F); }>;
  table["relu6"] = plain<[](float x) { return clamp(x, 0, 6); }>;
  table["sigmoid"] = plain<sigmoid>;
  table["silu"] = plain<[](float x) { return x * sigmoid(x); }>;
  table["softplus"] = plain<softplus>;
  table["softsign"] = plain<[](float x) { return x / (1 + std::abs(x)); }>;

  table["clamped_relu"] = parametric<[](float x, float alpha, float beta) {
    return minimum(leakyRelu(x, alpha, 0), beta);
  }>;
  table["elu"] = parametric<[](float x, float alpha, float) {
    return x < 0 ? alpha * std::expm1(x) : x;
  }>;
  table["leaky_relu"] = parametric<leakyRelu>;
  table["linear_activation"] = parametric<[](float x, float alpha, float beta) {
    return alpha * x + beta;
  }>;
  table["scaled_tanh"] = parametric<[](float x, float alpha, float beta) {
    return alpha * std::tanh(beta * x);
  }>;
  table["sigmoid_hard"] = parametric<[](float x, float alpha, float beta) {
    return clamp(alpha * x + beta, 0, 1);
  }>;
  table["thresholded_relu"] =
      parametric<[](float x, float alpha, float) { return x < alpha ? 0 : x; }>;

  table["prelu"] = perChannel<leakyRelu>;
  table["softplus_parametric"] =
      perChannel<[](float x, float alpha, float beta) {
        return alpha * softplus(beta * x);
      }>;
}

} // namespace mil::reference
