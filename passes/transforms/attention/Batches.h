//===- Batches.h - Flexible batch extents that may differ -----------------===//
//
// `matmul` broadcasts a batch extent that turns out to be 1, as when one
// encoder result serves every beam of a decoder. No rewritten attention does.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_ATTENTION_BATCHES_H
#define MIL_PASSES_TRANSFORMS_ATTENTION_BATCHES_H

#include "dialect/Builder.h"
#include "dialect/extents/ExtentAnalysis.h"
#include "passes/transforms/attention/Description.h"

namespace mil {

/// Broadcasts the queries, keys and values against each other along the
/// flexible axes whose extents are not certain to be equal.
mlir::LogicalResult equalizeBatches(Builder &builder, ExtentAnalysis &extents,
                                    Attention &attention);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ATTENTION_BATCHES_H
