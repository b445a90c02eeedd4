//===- Moments.cpp - What a product's inputs are like ---------------------===//

#include "lib/compression/Moments.h"

#include <algorithm>
#include <cmath>

namespace mil {

/// Not a power of two, whose rows would compete for the same cache sets.
constexpr int64_t batchVectors = 1040;

static void accumulate(Matrix &sum, const Matrix &term) {
  if (sum)
    addScaled(sum[0], term[0], 1, term.size());
  else
    sum = term.clone();
}

static void subtract(const float *a, const float *b, int64_t count, float *to) {
  for (int64_t i = 0; i < count; ++i)
    to[i] = a[i] - b[i];
}

MomentGatherer::MomentGatherer(Algebra &algebra, int64_t inputs,
                               Matrix soleWeight)
    : algebra(algebra), soleWeight(std::move(soleWeight)),
      batch(batchVectors, inputs), batchTransposed(inputs, batchVectors),
      sums{.gram = Matrix(inputs, inputs)} {}

bool MomentGatherer::add(const Vector &vector) {
  int64_t row = std::ssize(norms), inputs = batch.columns();
  std::copy_n(vector.input, inputs, batch[row]);
  float check = norms.emplace_back(dot(batch[row], batch[row], inputs));
  residualNorms.push_back(0);
  if (vector.denseInput) {
    if (!drift)
      drift = Matrix(batchVectors, inputs);
    subtract(vector.denseInput, vector.input, inputs, drift[row]);
    check += dot(drift[row], drift[row], inputs);
  }
  if (int64_t outputs = soleWeight.columns(); vector.residual) {
    if (!residualDrift)
      residualDrift = Matrix(batchVectors, outputs);
    subtract(vector.denseResidual, vector.residual, outputs,
             residualDrift[row]);
    // A residual may be a mask, whose infinities say nothing.
    if (std::isfinite(dot(residualDrift[row], residualDrift[row], outputs)))
      residualNorms.back() = dot(vector.residual, vector.residual, outputs);
    else
      std::fill_n(residualDrift[row], outputs, 0);
  } else if (residualDrift) {
    std::fill_n(residualDrift[row], outputs, 0);
  }
  if (row + 1 == batchVectors)
    flush();
  return std::isfinite(check);
}

/// A language model's first token can be thousands of times larger than the
/// rest, until a norm divides by its size. It would drown them all, so no
/// vector counts for more than several of the usual large ones.
void MomentGatherer::tameOutliers() {
  auto limitOf = [](std::vector<float> squares) {
    constexpr float mostTimesLarger = 8;
    auto large = squares.begin() + std::ssize(squares) * 9 / 10;
    std::ranges::nth_element(squares, large);
    return *large > 0 ? *large * mostTimesLarger * mostTimesLarger : INFINITY;
  };
  float limit = limitOf(norms), residualLimit = limitOf(residualNorms);
  for (int64_t row = 0; row < std::ssize(norms); ++row) {
    float excess =
        std::max(norms[row] / limit, residualNorms[row] / residualLimit);
    if (!(excess > 1))
      continue;
    for (const Matrix *matrix : {&batch, &drift, &residualDrift})
      for (int64_t i = 0; i < matrix->columns(); ++i)
        (*matrix)[row][i] /= std::sqrt(excess);
  }
}

void MomentGatherer::flush() {
  int64_t count = std::ssize(norms), inputs = batch.columns();
  if (count == 0)
    return;
  tameOutliers();
  transpose(batch[0], inputs, count, inputs, batchTransposed[0], batchVectors);
  // Bands of rows skip most of the lower triangle.
  constexpr int64_t band = 192;
  for (int64_t begin = 0; begin < inputs; begin += band) {
    int64_t rows = std::min(band, inputs - begin), width = inputs - begin;
    Matrix part = algebra.multiply(batchTransposed.block(begin, rows, 0, count),
                                   batch.block(0, count, begin, width));
    for (int64_t row = 0; row < rows; ++row)
      addScaled(sums.gram[begin + row] + begin, part[row], 1, width);
  }
  if (drift) {
    Matrix lack =
        soleWeight ? algebra.multiply(drift.top(count), soleWeight) : drift;
    if (residualDrift)
      addScaled(lack[0], residualDrift[0], 1, count * lack.columns());
    accumulate(sums.pulls[half],
               algebra.multiply(batchTransposed.block(0, inputs, 0, count),
                                lack.top(count)));
  }
  sums.vectors += count;
  norms.clear();
  residualNorms.clear();
}

void MomentGatherer::startSecondHalf() {
  flush();
  half = 1;
}

void MomentGatherer::addTo(Moments &moments, const Matrix &weight) {
  flush();
  accumulate(moments.gram, sums.gram);
  moments.vectors += sums.vectors;
  for (size_t i = 0; i < sums.pulls.size(); ++i)
    if (const Matrix &pull = sums.pulls[i])
      accumulate(moments.pulls[i],
                 soleWeight ? pull : algebra.multiply(pull, weight));
}

} // namespace mil
