//===- Moments.h - What a product's inputs are like -----------------------===//
//
// A weight is a matrix with a row for each input and a column for each output.
// `X` has a row for each vector that the weight multiplies, in the model whose
// earlier weights are already compressed.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_COMPRESSION_MOMENTS_H
#define MIL_LIB_COMPRESSION_MOMENTS_H

#include "lib/compression/Matrix.h"

#include <array>

namespace mil {

struct Moments {
  /// The upper triangle of `transpose(X) * X`.
  Matrix gram;
  /// `transpose(X)` times what the outputs lack of those of the dense model.
  /// There is one for each half of the samples, to tell signal from noise, or
  /// none if the models agree so far.
  std::array<Matrix, 2> pulls;
  int64_t vectors = 0;
};

/// Sums the moments of one input, in batches of a fixed size.
class MomentGatherer {
public:
  /// One vector of `X`, and what else is known of its place.
  struct Vector {
    const float *input;
    /// The same in the dense model, or null if that is no different.
    const float *denseInput;
    /// What is added to the product's outputs, in each model, or null.
    const float *residual;
    const float *denseResidual;
  };

  /// Several weights can share the sums. If there is only `soleWeight`, naming
  /// it allows residuals, and is quicker where it has few outputs.
  MomentGatherer(Algebra &algebra, int64_t inputs, Matrix soleWeight = {});

  /// Fails if a number is not finite.
  bool add(const Vector &vector);
  /// The vectors that follow are from the second half of the samples.
  void startSecondHalf();
  void addTo(Moments &moments, const Matrix &weight);

private:
  void flush();
  void tameOutliers();

  Algebra &algebra;
  Matrix soleWeight;
  Matrix batch, batchTransposed, drift, residualDrift;
  /// The squared norms of the batch's inputs and residuals.
  std::vector<float> norms, residualNorms;
  Moments sums;
  size_t half = 0;
};

} // namespace mil

#endif // MIL_LIB_COMPRESSION_MOMENTS_H
