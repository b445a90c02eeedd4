//===- Batches.h - Flexible batch extents that may differ -----------------===//
//
// `matmul` broadcasts a batch extent that turns out to be 1, as when one
// encoder result serves every beam of a decoder. No rewritten attention does.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_ATTENTION_BATCHES_H
#define MIL_PASSES_TRANSFORMS_ATTENTION_BATCHES_H

#include "dialect/Builder.h"
#include "passes/transforms/attention/Description.h"

namespace mil {

class Batches {
public:
  explicit Batches(mlir::func::FuncOp function);

  /// Broadcasts the queries, keys and values against each other along flexible
  /// axes. Extents that follow from the same inputs are taken to be equal.
  mlir::LogicalResult equalize(Builder &builder, Attention &attention) const;

private:
  bool followsFrom(const View &view, uint64_t expected) const;
  bool mayDiffer(llvm::ArrayRef<View *> views) const;

  /// A bit for each flexible input that a value follows from.
  llvm::DenseMap<mlir::Value, uint64_t> inputs;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ATTENTION_BATCHES_H
