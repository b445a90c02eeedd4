//===- Families.h - The op families, and the steps that they share --------===//

#ifndef MIL_PASSES_LOWERING_OPS_FAMILIES_H
#define MIL_PASSES_LOWERING_OPS_FAMILIES_H

#include "passes/lowering/Lowerer.h"

namespace mil::lowering {

void addBlockRules(Rules &rules);
void addControlFlowRules(Rules &rules);
void addConvolutionRules(Rules &rules);
void addElementwiseRules(Rules &rules);
void addImageRules(Rules &rules);
void addIndexingRules(Rules &rules);
void addLayoutRules(Rules &rules);
void addLinearRules(Rules &rules);
void addListRules(Rules &rules);
void addNormalizationRules(Rules &rules);
void addRandomRules(Rules &rules);
void addRankingRules(Rules &rules);
void addRecurrentRules(Rules &rules);
void addReductionRules(Rules &rules);
void addSamplingRules(Rules &rules);
void addSlicingRules(Rules &rules);
void addTensorRules(Rules &rules);

/// `vector`, or a scalar, shaped to broadcast along one axis of `x`.
Array alongAxis(Lowerer &b, const Array &vector, const Array &x, int64_t axis);

/// The same for an optional operand that has an element for each channel.
Array perChannel(Lowerer &b, mlir::Value vector, const Array &x);

/// Truncates, gives 0 for an integer divisor of 0, and never traps.
Scalar divide(Scalar x, Scalar y);

/// The unrounded product of batches of matrices, or of vectors.
Array matmul(Lowerer &b, const Array &x, const Array &y, bool transposeX,
             bool transposeY);

/// The sum of a product, plus a bias that broadcasts to it, as `type`.
Array addBias(Lowerer &b, const Array &sum, const Array &bias, mlir::Type type);

Array softmax(Lowerer &b, const Array &x, int64_t axis, mlir::Type type);

/// Requires that int32 can hold each position among `count` elements.
inline void requireInt32Positions(Lowerer &b, Scalar count) {
  b.require(count <= INT32_MAX, "there are more positions than int32 can hold");
}

/// The first position of the largest or smallest element along an axis, as
/// int32 and with that axis kept.
Array findExtreme(Lowerer &b, const Array &x, int64_t axis, Combiner extreme);

/// Replaces `axis` by the windows along it and the elements of each.
Array slidingWindows(Lowerer &b, const Array &x, int64_t axis, int64_t size,
                     int64_t stride);

/// Removes (before, after) pairs of `borders` from the last two axes.
Array cropImage(Lowerer &b, const Array &x, llvm::ArrayRef<int64_t> borders);

/// The running sums along an axis, in the compute type.
Array runningSums(Lowerer &b, const Array &x, int64_t axis, bool exclusive,
                  bool reverse);

/// Slices along `axis` at `indices`, which wrap once and are then clamped.
Array gather(Lowerer &b, const Array &x, const Array &indices, int64_t axis,
             int64_t batchDims = 0);
/// `data` with those slices replaced, leaving out the ones out of range.
Array scatter(Lowerer &b, const Array &data, const Array &indices,
              const Array &updates, int64_t axis);

/// Where output `index` of `count` reads, for one of MIL's sampling modes, in a
/// range of pixels from 0 to `last`.
Scalar samplePosition(Lowerer &b, llvm::StringRef mode, Scalar index,
                      Scalar count, Scalar last);

/// A position on a pixel reads that pixel alone, even beside an infinite one.
Scalar blend(Scalar low, Scalar high, Scalar fraction);

} // namespace mil::lowering

#endif // MIL_PASSES_LOWERING_OPS_FAMILIES_H
