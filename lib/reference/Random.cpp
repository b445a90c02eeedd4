//===- Random.cpp - The random ops ----------------------------------------===//

#include "lib/reference/Random.h"

#include "lib/reference/Arithmetic.h"
#include "lib/reference/View.h"

#include <numbers>
#include <numeric>

namespace mil::reference {

/// `sample(key, i)` is element `i` of the result.
template <typename Sample>
static Tensor generate(const Call &call, const Shape &shape, Sample sample) {
  uint64_t key = randomKey(call.getOp(), call.integer("seed"));
  Tensor y = call.allocate(DType::Fp32, shape);
  for (int64_t i = 0; i < y.size(); ++i)
    y.as<float>()[i] = sample(key, i);
  return y;
}

static Results uniform(const Call &call) {
  float low = call.number("low"), high = call.number("high");
  return generate(call, call.integers("shape"), [=](uint64_t key, int64_t i) {
    return low + (high - low) * randomUnit(key, i);
  });
}

static Results bernoulli(const Call &call) {
  float probability = call.number("prob");
  return generate(call, call.integers("shape"), [=](uint64_t key, int64_t i) {
    return randomUnit(key, i) < probability ? 1.0F : 0.0F;
  });
}

static Results normal(const Call &call) {
  float mean = call.number("mean"), deviation = call.number("stddev");
  return generate(call, call.integers("shape"), [=](uint64_t key, int64_t i) {
    float radius = std::sqrt(-2 * std::log(1 - randomUnit(key, 2 * i)));
    float angle = 2 * std::numbers::pi_v<float> * randomUnit(key, 2 * i + 1);
    return mean + deviation * (radius * std::cos(angle));
  });
}

static Results categorical(const Call &call) {
  Tensor x = call.floats("x");
  int64_t last = x.rank() - 1, size = call.integer("size");
  if (x.shape()[last] == 0)
    return call.error("x has shape {}; expected at least one class",
                      spellShape(x.shape()));
  Rows rows(x.shape(), {last});
  Tensor sums = rows.matrix(x).clone();
  for (int64_t row = 0; row < rows.count(); ++row) {
    absl::Span<float> weights = rowOf<float>(sums, row);
    if (call.text("mode") == "logits") {
      float largest = *llvm::max_element(weights);
      for (float &weight : weights)
        weight = std::exp(weight - largest);
    }
    std::partial_sum(weights.begin(), weights.end(), weights.begin());
  }
  return generate(
      call, withExtent(x.shape(), last, size), [&](uint64_t key, int64_t i) {
        absl::Span<float> bounds = rowOf<float>(sums, i / size);
        float point = randomUnit(key, i) * bounds.back();
        return static_cast<float>(
            std::count_if(bounds.begin(), bounds.end() - 1,
                          [=](float bound) { return bound <= point; }));
      });
}

void addRandom(DefinitionTable &table) {
  table["random_bernoulli"] = bernoulli;
  table["random_categorical"] = categorical;
  table["random_normal"] = normal;
  table["random_uniform"] = uniform;
}

} // namespace mil::reference
