//===- Objective.h - Rounds a weight for its outputs' sake ----------------===//
//
// The error of a product's outputs is a quadratic form in that of its weight.
// With the form's Cholesky factor, inputs are rounded one at a time, from the
// largest down, and each makes up for those before it (the method of GPTQ).
// Before that, the weight is moved to make up for earlier layers.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_COMPRESSION_OBJECTIVE_H
#define MIL_LIB_COMPRESSION_OBJECTIVE_H

#include "lib/compression/Moments.h"
#include "lib/compression/Setting.h"

namespace mil {

/// A matrix within a weight that has inputs of its own, as a group of a
/// convolution or one of a batch of matrices does.
struct Submatrix {
  int64_t firstInput = 0;
  int64_t inputStep = 1;
  int64_t inputs = 0;
  int64_t firstOutput = 0;
  int64_t outputs = 0;

  Matrix of(const Matrix &weight) const;
  bool operator==(const Submatrix &) const = default;
};

/// What samples have shown of a weight.
struct Usage {
  /// They cover the weight, unless no product was seen to read it.
  std::vector<Submatrix> parts;
  std::vector<Moments> moments;
  /// How often each output channel was looked up as an embedding, if any was.
  std::vector<double> lookups;
  /// Whether more than those products depend on the elements.
  bool hasOtherReaders = false;
};

/// A finite fp16 or fp32 matrix with a row for each output, as the transposed
/// floats that `Objective` and `MomentGatherer` take.
Matrix byInputs(const Tensor &rows);

class Objective {
public:
  /// `taps` neighbouring rows of `weight` make one input channel.
  Objective(Algebra &algebra, const Matrix &weight, DType type, int64_t taps,
            Usage usage);

  struct Result {
    Rounded rounded;
    /// The relative L2 error that rounding adds to the product's outputs.
    double outputError = 0;
  };

  /// With `refit`, the palettes or scales are fitted again to the numbers that
  /// were in fact rounded, and kept if they do better.
  Result round(const Setting &setting, bool refit = true) const;
  /// A quick estimate of the square of `outputError`.
  double estimate(const Setting &setting) const;

private:
  struct Part {
    Submatrix place;
    /// The weight's rows, from the smallest input up.
    std::vector<int64_t> order;
    /// Upper triangular, in that order.
    Matrix factor;
  };

  void addPart(const Submatrix &place, Moments moments, bool hasOtherReaders);
  void makeUpForDrift(const Part &part, const Moments &moments);
  /// Leaves in `wanted` what each element was before it was rounded.
  Result roundOnce(const Setting &setting, const Matrix &fitted,
                   const Matrix &wanted) const;

  Algebra &algebra;
  DType type;
  int64_t taps;
  Matrix weight;
  /// What would be stored if any number could be.
  Matrix target;
  /// What a squared error costs, once the later inputs have made up for it.
  Matrix costs;
  std::vector<float> outputCosts;
  std::vector<Part> parts;
  /// The outputs' squared norm, in the unit of the costs.
  double energy = 0;
};

} // namespace mil

#endif // MIL_LIB_COMPRESSION_OBJECTIVE_H
