//===- Sites.h - Where weights meet data ----------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_SITES_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_SITES_H

#include "dialect/ops/Geometry.h"
#include "lib/compression/Objective.h"
#include "passes/transforms/compression/ChosenWeights.h"

namespace mil {

/// A product or an embedding lookup that reads a weight, perhaps through casts
/// and transposes.
struct Site {
  mlir::Operation *op = nullptr;
  /// The other operand, or the indices.
  mlir::Value data;
  /// The axes of the stored weight.
  int64_t outputAxis = 0;
  int64_t inputAxis = 0;

  // The rest is for products.

  std::vector<Submatrix> parts;
  /// Of `data`, and of the result.
  int64_t summedAxis = 0;
  int64_t channelAxis = 0;
  /// The leading extents of a batch of matrices.
  Shape batch;
  /// What is added to the result, apart from constants; or null.
  mlir::Value residual;

  bool isLookup() const { return parts.empty(); }
  /// Whether both multiply just the same vectors.
  bool sharesVectorsWith(const Site &other) const;
};

struct WeightSites {
  std::vector<Site> sites;
  bool hasOtherReaders = false;
};

/// Those that take the weight's axes as its first product does.
WeightSites findSites(const ChosenWeight &weight);

/// The vectors that a product multiplies by its weight: the rows of its other
/// operand, or a convolution's patches.
class VectorReader {
public:
  VectorReader(const Site &site, const Shape &data);

  int64_t count() const { return vectors; }
  bool feeds(int64_t vector, size_t part) const;
  void read(const Tensor &data, int64_t vector, size_t part, float *to);

  /// Whether a residual has a vector for each of these.
  bool matches(const Tensor &residual) const;
  void readResidual(const Tensor &residual, int64_t vector, size_t part,
                    float *to) const;

private:
  void readPatch(const Tensor &data, int64_t vector, size_t group, float *to);

  const Site &site;
  Shape shape;
  llvm::SmallVector<WindowAxis, 3> window;
  int64_t vectors = 0;
  std::vector<float> channels;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_SITES_H
