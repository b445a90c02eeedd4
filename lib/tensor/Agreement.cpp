//===- Agreement.cpp - How well results match over many samples -----------===//

#include "lib/tensor/Agreement.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace mil {

void readFloats(const Tensor &tensor, int64_t first, int64_t step,
                int64_t count, float *to) {
  if (tensor.dtype() == DType::Fp16) {
    static const std::vector<float> halves = [] {
      std::vector<float> table(1 << 16);
      for (size_t code = 0; code < table.size(); ++code)
        table[code] = halfToFloat(code);
      return table;
    }();
    const float *table = halves.data();
    const uint16_t *codes = tensor.as<const uint16_t>().data() + first;
    for (int64_t i = 0; i < count; ++i)
      to[i] = table[codes[i * step]];
  } else if (tensor.dtype() == DType::Fp32) {
    const float *floats = tensor.as<const float>().data() + first;
    for (int64_t i = 0; i < count; ++i)
      to[i] = floats[i * step];
  } else {
    for (int64_t i = 0; i < count; ++i)
      to[i] = static_cast<float>(tensor.getFloat(first + i * step));
  }
}

namespace {

/// Separate sums and maxima let loops vectorise without reordering any of them.
constexpr int64_t lanes = 8;

template <typename Term>
double sumOf(int64_t count, Term term) {
  double sums[lanes] = {};
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes)
    for (int64_t lane = 0; lane < lanes; ++lane)
      sums[lane] += term(i + lane);
  for (; i < count; ++i)
    sums[0] += term(i);
  return std::accumulate(sums, sums + lanes, 0.0);
}

template <typename Term>
float largestOf(int64_t count, Term term) {
  float tops[lanes];
  std::ranges::fill(tops, -INFINITY);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes)
    for (int64_t lane = 0; lane < lanes; ++lane)
      tops[lane] = std::max(tops[lane], term(i + lane));
  for (; i < count; ++i)
    tops[0] = std::max(tops[0], term(i));
  return std::ranges::max(tops);
}

void include(Distance &all, const Distance &part) {
  all = {all.squaredError + part.squaredError,
         std::max(all.maxError, part.maxError),
         all.squaredNorm + part.squaredNorm,
         std::max(all.magnitude, part.magnitude),
         std::max(all.baselineMagnitude, part.baselineMagnitude)};
}

Tensor sliceOf(const Tensor &tensor, int64_t first, int64_t count) {
  return Tensor::view(tensor.dtype(), {count},
                      tensor.bytes() + byteSize(tensor.dtype(), first),
                      nullptr);
}

/// The vectors along one axis of a tensor.
struct Classes {
  Classes(const Shape &shape, int64_t axis)
      : count(shape[axis]),
        step(elementCount(absl::MakeSpan(shape).subspan(axis + 1))),
        vectors(elementCount(shape) / count) {}

  void read(const Tensor &tensor, int64_t vector,
            std::vector<float> &to) const {
    to.resize(count);
    readFloats(tensor, vector / step * step * count + vector % step, step,
               count, to.data());
  }

  int64_t count, step, vectors;
};

/// Whether each vector holds probabilities, or their logarithms.
bool sumsToOne(const Tensor &tensor, const Classes &classes, bool inLogs) {
  std::vector<float> numbers;
  for (int64_t vector = 0; vector < classes.vectors; ++vector) {
    classes.read(tensor, vector, numbers);
    double sum = 0;
    for (float number : numbers) {
      if (!(inLogs ? number <= 1e-2F : number >= 0))
        return false;
      sum += inLogs ? std::exp(number) : number;
    }
    if (!(std::abs(sum - 1) < 1e-2))
      return false;
  }
  return true;
}

/// Takes the largest from all, and gives its index and the sum of the `powers`.
std::pair<int64_t, double> exponentiate(std::vector<float> &logits,
                                        std::vector<float> &powers) {
  int64_t count = std::ssize(logits);
  float top = largestOf(count, [&](int64_t i) { return logits[i]; });
  int64_t index = std::ranges::find(logits, top) - logits.begin();
  powers.resize(count);
  for (int64_t i = 0; i < count; ++i)
    powers[i] = std::exp(logits[i] -= top);
  return {index, sumOf(count, [&](int64_t i) { return powers[i]; })};
}

} // namespace

void Agreement::addNumbers(const Tensor &value, const Tensor &baseline) {
  constexpr int64_t piece = 2048;
  auto fitsFloat = [](const Tensor &tensor) {
    return tensor.dtype() == DType::Fp16 || tensor.dtype() == DType::Fp32;
  };
  auto isZero = [](const Tensor &tensor) {
    static const std::byte zeros[piece * sizeof(double)] = {};
    return std::memcmp(tensor.bytes(), zeros, tensor.byteSize()) == 0;
  };
  for (int64_t first = 0; first < value.size(); first += piece) {
    int64_t size = std::min(piece, value.size() - first);
    Tensor some = sliceOf(value, first, size);
    Tensor base = sliceOf(baseline, first, size);
    // As most of a cache is.
    if (isZero(some) && isZero(base))
      continue;
    float got[piece], want[piece];
    readFloats(some, 0, 1, size, got);
    readFloats(base, 0, 1, size, want);
    Distance part{.squaredError = sumOf(size, [&](int64_t i) {
                    double error = double{got[i]} - want[i];
                    return error * error;
                  })};
    if (std::isfinite(part.squaredError) && fitsFloat(some) &&
        fitsFloat(base)) {
      part.maxError = largestOf(
          size, [&](int64_t i) { return std::abs(got[i] - want[i]); });
      part.squaredNorm =
          sumOf(size, [&](int64_t i) { return double{want[i]} * want[i]; });
      part.magnitude =
          largestOf(size, [&](int64_t i) { return std::abs(got[i]); });
      part.baselineMagnitude =
          largestOf(size, [&](int64_t i) { return std::abs(want[i]); });
    } else {
      part = measureDistance(some, base);
      for (int64_t i = 0; i < size; ++i)
        if (!std::isfinite(got[i]) || !std::isfinite(want[i]))
          got[i] = want[i] = 0;
    }
    include(sums, part);
    product += sumOf(size, [&](int64_t i) { return double{got[i]} * want[i]; });
    squaredValueNorm +=
        sumOf(size, [&](int64_t i) { return double{got[i]} * got[i]; });
  }
  count += value.size();
}

void Agreement::addDistributions(const Tensor &value, const Tensor &baseline,
                                 bool areLogits) {
  const Shape &shape = baseline.shape();
  int64_t last = baseline.rank() - 1;
  while (last >= 0 && shape[last] == 1)
    --last;
  if (last < 0 || !isFloat(baseline.dtype())) {
    hasOthers = true;
    return;
  }
  // Images, and sequences laid out for the Neural Engine, have channels first.
  Classes innermost(shape, last);
  Classes classes(shape, baseline.rank() == 4 && shape[1] > 1 ? 1 : last);
  bool areProbabilities = sumsToOne(baseline, innermost, /*inLogs=*/false);
  if (areProbabilities || (!areLogits && sumsToOne(baseline, innermost, true)))
    classes = innermost;
  else if (!(areProbabilities = sumsToOne(baseline, classes, false)) &&
           !areLogits && !sumsToOne(baseline, classes, true))
    hasOthers = true;
  if (hasOthers)
    return;

  // A probability that was rounded to zero may have been nearly this.
  float least = value.dtype() == DType::Fp16 ? 0x1p-25F : 0x1p-149F;
  std::vector<float> got, want, powers;
  for (int64_t vector = 0; vector < classes.vectors; ++vector) {
    classes.read(value, vector, got);
    classes.read(baseline, vector, want);
    for (int64_t i = 0; areProbabilities && i < classes.count; ++i) {
      got[i] = std::log(std::max(got[i], least));
      want[i] = std::log(std::max(want[i], least));
    }
    auto [gotTop, gotSum] = exponentiate(got, powers);
    auto [wantTop, wantSum] = exponentiate(want, powers);
    double gap = sumOf(classes.count, [&](int64_t i) {
      return powers[i] > 0 ? powers[i] * (want[i] - got[i]) : 0;
    });
    double divergence = gap / wantSum + std::log(gotSum / wantSum);
    // Two that are NaN agree.
    if (std::isnan(divergence))
      divergence = std::isnan(gotSum) && std::isnan(wantSum) ? 0 : INFINITY;
    divergences += std::max(divergence, 0.0);
    sameTops += gotTop == wantTop;
  }
  distributions += classes.vectors;
}

void Agreement::add(const Tensor &value, const Tensor &baseline,
                    bool areLogits) {
  if (baseline.size() == 0)
    return;
  addNumbers(value, baseline);
  addDistributions(value, baseline, areLogits);
}

void Agreement::merge(const Agreement &other) {
  include(sums, other.sums);
  count += other.count;
  product += other.product;
  squaredValueNorm += other.squaredValueNorm;
  distributions += other.distributions;
  sameTops += other.sameTops;
  divergences += other.divergences;
  hasOthers |= other.hasOthers;
}

double Agreement::relativeError() const {
  return mil::relativeError(sums.squaredError, sums.squaredNorm, count);
}

double Agreement::psnr() const {
  if (sums.squaredError == 0)
    return INFINITY;
  return 20 *
         std::log10(sums.baselineMagnitude /
                    std::sqrt(sums.squaredError / static_cast<double>(count)));
}

double Agreement::cosine() const {
  if (sums.squaredError == 0)
    return 1;
  double norms = std::sqrt(sums.squaredNorm) * std::sqrt(squaredValueNorm);
  return norms > 0 && std::isfinite(sums.squaredError)
             ? std::clamp(product / norms, -1.0, 1.0)
             : 0;
}

double Agreement::divergence() const {
  return divergences / static_cast<double>(distributions);
}

double Agreement::top1() const {
  return static_cast<double>(sameTops) / static_cast<double>(distributions);
}

} // namespace mil
