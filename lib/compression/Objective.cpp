//===- Objective.cpp - Rounds a weight for its outputs' sake --------------===//

#include "lib/compression/Objective.h"

#include "lib/compression/Grid.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

namespace mil {

Matrix Submatrix::of(const Matrix &weight) const {
  if (inputs == weight.rows() && outputs == weight.columns())
    return weight;
  Matrix part(inputs, outputs);
  for (int64_t row = 0; row < inputs; ++row)
    std::copy_n(weight[firstInput + row * inputStep] + firstOutput, outputs,
                part[row]);
  return part;
}

Matrix byInputs(const Tensor &rows) {
  return transposed(Matrix(rows.cast(DType::Fp32)));
}

/// Half goes by the counts, and half to all alike: samples miss most words.
static std::vector<float> costsOfOutputs(const std::vector<double> &lookups,
                                         int64_t outputs) {
  std::vector<float> costs(outputs, 1);
  double total = std::accumulate(lookups.begin(), lookups.end(), 0.0);
  for (int64_t i = 0; total > 0 && i < outputs; ++i)
    costs[i] = static_cast<float>(
        0.5 + 0.5 * lookups[i] * static_cast<double>(outputs) / total);
  return costs;
}

Objective::Objective(Algebra &algebra, const Matrix &weight, DType type,
                     int64_t taps, Usage usage)
    : algebra(algebra), type(type), taps(taps), weight(weight),
      target(weight.clone()), costs(weight.rows(), weight.columns()),
      outputCosts(costsOfOutputs(usage.lookups, weight.columns())) {
  for (size_t i = 0; i < usage.parts.size(); ++i)
    addPart(usage.parts[i], std::move(usage.moments[i]), usage.hasOtherReaders);
  for (int64_t row = 0; parts.empty() && row < weight.rows(); ++row)
    for (int64_t i = 0; i < weight.columns(); ++i) {
      costs[row][i] = outputCosts[i];
      energy += double{outputCosts[i]} * weight[row][i] * weight[row][i];
    }
}

/// What is added to the diagonal. It stands for the inputs that the samples did
/// not show, so the fewer they are, the more there is. Unlike the mean, the
/// median is not swayed by a few huge channels.
static float dampingOf(const std::vector<float> &ascending, int64_t vectors,
                       bool hasOtherReaders) {
  auto used = std::ranges::upper_bound(ascending, 0.0F);
  if (used == ascending.end())
    return 1;
  float scarcity = static_cast<float>(ascending.size()) /
                   static_cast<float>(std::max<int64_t>(vectors, 1));
  return std::max(used[(ascending.end() - used) / 2], FLT_MIN / FLT_EPSILON) *
         std::clamp(scarcity / 2, hasOtherReaders ? 0.25F : 0.05F, 1.0F);
}

void Objective::addPart(const Submatrix &place, Moments moments,
                        bool hasOtherReaders) {
  int64_t size = place.inputs;
  Matrix gram = moments.gram ? std::move(moments.gram) : Matrix(size, size);
  Matrix lower = transposed(gram);
  for (int64_t row = 0; row < size; ++row)
    std::copy_n(lower[row], row, gram[row]);

  Matrix own = place.of(weight), pushed = algebra.multiply(gram, own);
  const float *outputCost = outputCosts.data() + place.firstOutput;
  for (int64_t row = 0; row < size; ++row) {
    float *push = pushed[row];
    for (int64_t i = 0; i < place.outputs; ++i)
      push[i] *= outputCost[i];
    energy += dot(push, own[row], place.outputs);
  }

  Part part{place, std::vector<int64_t>(size), std::move(lower)};
  std::vector<float> diagonal(size);
  for (int64_t row = 0; row < size; ++row)
    diagonal[row] = gram[row][row];
  std::iota(part.order.begin(), part.order.end(), 0);
  std::ranges::sort(part.order, {},
                    [&](int64_t row) { return std::pair(diagonal[row], row); });
  std::ranges::sort(diagonal);
  float damping = dampingOf(diagonal, moments.vectors, hasOtherReaders);

  // Each element also grows by a share of itself, which outweighs the rounding
  // errors in its sum. The last resort leaves each input to itself.
  for (float share : {1e-4F, 1e-3F, 1e-2F, 1e-1F, 0.0F}) {
    for (int64_t row = 0; row < size; ++row) {
      float *to = part.factor[row];
      const float *from = gram[part.order[row]];
      std::fill_n(to, size, 0);
      for (int64_t column = row + 1; share > 0 && column < size; ++column)
        to[column] = from[part.order[column]];
      to[row] = diagonal[row] * (1 + share) + damping;
    }
    if (factorize(algebra, part.factor))
      break;
  }
  gram = {};

  if (moments.pulls[0] && moments.pulls[1])
    makeUpForDrift(part, moments);
  for (int64_t row = 0; row < size; ++row) {
    part.order[row] = place.firstInput + part.order[row] * place.inputStep;
    float pivot = part.factor[row][row];
    addScaled(costs[part.order[row]] + place.firstOutput, outputCost,
              pivot * pivot, place.outputs);
  }
  parts.push_back(std::move(part));
}

/// A least-squares fit would also learn the samples' noise, and do harm on
/// others. So each direction is followed only as far as the two halves of the
/// samples agree on it.
void Objective::makeUpForDrift(const Part &part, const Moments &moments) {
  const Submatrix &place = part.place;
  int64_t size = place.inputs, outputs = place.outputs;
  Matrix sum(size, outputs), difference(size, outputs);
  for (int64_t row = 0; row < size; ++row) {
    const float *first = moments.pulls[0][part.order[row]];
    const float *second = moments.pulls[1][part.order[row]];
    float *both = sum[row], *apart = difference[row];
    for (int64_t i = 0; i < outputs; ++i) {
      both[i] = first[i] + second[i];
      apart[i] = first[i] - second[i];
    }
  }
  Matrix lower = transposed(part.factor);
  solve(algebra, lower, Triangle::Lower, sum);
  solve(algebra, lower, Triangle::Lower, difference);

  constexpr int64_t pooledRows = 16;
  for (int64_t begin = 0; begin < size; begin += pooledRows) {
    int64_t count = std::min(pooledRows, size - begin) * outputs;
    float *rows = sum[begin];
    float all = dot(rows, rows, count);
    float noise = dot(difference[begin], difference[begin], count);
    float trust = all > noise && std::isfinite(all) ? 1 - noise / all : 0;
    for (int64_t i = 0; i < count; ++i)
      rows[i] = trust > 0 ? rows[i] * trust : 0;
  }
  solve(algebra, part.factor, Triangle::Upper, sum);
  for (int64_t row = 0; row < size; ++row)
    addScaled(target[place.firstInput + part.order[row] * place.inputStep] +
                  place.firstOutput,
              sum[row], 1, outputs);
}

/// The sum of `costs * (a - b)^2`, for up to `substitutionWidth` numbers.
static double costOf(const float *a, const float *b, const float *costs,
                     int64_t count) {
  float misses[substitutionWidth], weighted[substitutionWidth];
  for (int64_t i = 0; i < count; ++i) {
    misses[i] = a[i] - b[i];
    weighted[i] = costs ? costs[i] * misses[i] : misses[i];
  }
  return dot(misses, weighted, count);
}

static int64_t stripsOf(int64_t columns) {
  return (columns + substitutionWidth - 1) / substitutionWidth;
}

Objective::Result Objective::roundOnce(const Setting &setting,
                                       const Matrix &fitted,
                                       const Matrix &wanted) const {
  int64_t rows = weight.rows(), columns = weight.columns();
  Grid grid(algebra, setting, type, taps, fitted, costs);
  std::vector<uint8_t> codes(rows * columns);
  // Each strip has sums of its own, so that no result depends on the threads.
  struct alignas(64) Sums {
    double cost = 0, error = 0, norm = 0;
  };
  std::vector<Sums> strips(stripsOf(columns));
  float largest = type == DType::Fp16 ? 65504 : FLT_MAX;
  auto roundStrip = [&](Sums &sums, int64_t row, int64_t first, int64_t count,
                        float *stored) {
    const float *numbers = wanted[row] + first, *dense = weight[row] + first;
    grid.round(row, first, count, numbers, stored,
               codes.data() + row * columns + first);
    sums.cost += costOf(stored, numbers, costs[row] + first, count);
    sums.error += costOf(stored, dense, nullptr, count);
    sums.norm += dot(dense, dense, count);
    int overflows = 0;
    for (int64_t i = 0; i < count; ++i)
      overflows += !(std::abs(stored[i]) <= largest);
    if (overflows)
      sums.error = INFINITY;
  };

  if (parts.empty())
    algebra.forEach(std::ssize(strips), [&](int64_t strip) {
      int64_t first = strip * substitutionWidth;
      int64_t count = std::min(substitutionWidth, columns - first);
      float stored[substitutionWidth];
      for (int64_t row = 0; row < rows; ++row) {
        std::copy_n(target[row] + first, count, wanted[row] + first);
        roundStrip(strips[strip], row, first, count, stored);
      }
    });
  for (const Part &part : parts)
    substitute(algebra, part.factor, Triangle::Upper,
               Matrix(part.place.inputs, part.place.outputs),
               [&](int64_t step, int64_t offset, int64_t count,
                   const float *known, float *errors) {
                 int64_t row = part.order[step];
                 int64_t first = part.place.firstOutput + offset;
                 const float *ideal = target[row] + first;
                 std::copy_n(ideal, count, wanted[row] + first);
                 addScaled(wanted[row] + first, known,
                           -1 / part.factor[step][step], count);
                 roundStrip(strips[offset / substitutionWidth], row, first,
                            count, errors);
                 addScaled(errors, ideal, -1, count);
               });

  Sums total;
  for (const Sums &sums : strips)
    total = {total.cost + sums.cost, total.error + sums.error,
             total.norm + sums.norm};
  Result result{grid.tables(), energy > 0 ? std::sqrt(total.cost / energy) : 0};
  result.rounded.error =
      total.error == 0 ? 0 : std::sqrt(total.error / total.norm);
  result.rounded.codes =
      Tensor(setting.isPalette() ? DType::UInt8 : DType::Int8, {columns, rows});
  transpose(codes.data(), columns, rows, columns,
            result.rounded.codes.as<uint8_t>().data(), rows);
  return result;
}

Objective::Result Objective::round(const Setting &setting, bool refit) const {
  Matrix wanted(weight.rows(), weight.columns());
  Result first = roundOnce(setting, target, wanted);
  // A short block would be fitted to errors that do not come again.
  constexpr int64_t longBlock = 256;
  if (!refit || parts.empty() || !std::isfinite(first.rounded.error) ||
      (setting.blockSize && setting.blockSize * taps < longBlock))
    return first;
  Result second = roundOnce(setting, wanted, wanted);
  return second.outputError < first.outputError &&
                 std::isfinite(second.rounded.error)
             ? second
             : first;
}

double Objective::estimate(const Setting &setting) const {
  // Of a large weight, evenly spaced runs of outputs stand for all.
  constexpr int64_t mostElements = 1 << 21;
  int64_t rows = weight.rows(), columns = weight.columns();
  int64_t run = std::lcm<int64_t>(64, std::max<int64_t>(setting.groupSize, 1));
  int64_t runs = std::max<int64_t>(mostElements / rows / run, 4);
  Matrix values = target, prices = costs;
  if (2 * runs * run <= columns) {
    values = Matrix(rows, runs * run);
    prices = values.clone();
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t i = 0; i < runs; ++i) {
        int64_t first = columns / run * i / runs * run;
        std::copy_n(target[row] + first, run, values[row] + i * run);
        std::copy_n(costs[row] + first, run, prices[row] + i * run);
      }
  }

  Grid grid(algebra, setting, type, taps, values, prices);
  std::vector<double> sums(rows);
  algebra.forEach(rows, [&](int64_t row) {
    float stored[substitutionWidth];
    uint8_t codes[substitutionWidth];
    double sum = 0;
    for (int64_t first = 0; first < values.columns();
         first += substitutionWidth) {
      int64_t count = std::min(substitutionWidth, values.columns() - first);
      grid.round(row, first, count, values[row] + first, stored, codes);
      sum += costOf(stored, values[row] + first, prices[row] + first, count);
    }
    sums[row] = sum;
  });
  double cost = std::accumulate(sums.begin(), sums.end(), 0.0) *
                static_cast<double>(columns) /
                static_cast<double>(values.columns());
  return energy > 0 ? cost / energy : 0;
}

} // namespace mil
