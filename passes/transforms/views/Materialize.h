//===- Materialize.h - Writing views as ops -------------------------------===//
//
//
// Each function gives null where MIL's limits on rank and on extents, or
// dynamic extents, leave no way to write the result. It may have built some ops
// by then.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_VIEWS_MATERIALIZE_H
#define MIL_PASSES_TRANSFORMS_VIEWS_MATERIALIZE_H

#include "dialect/Builder.h"
#include "passes/transforms/views/View.h"

namespace mil {

constexpr int64_t largestRank = 5;

/// Whether one slice of the source, perhaps reshaped, holds just the elements
/// of the view.
bool isBox(const View &view);

/// How many transposes and tiles lie between the view and its origin once it
/// is written.
int64_t countCopies(const View &view);

/// The view as a value, made from the step of its trace that copies least.
mlir::Value materialize(Builder &builder, const View &view);

/// Whether the type holds `factor` with no more than fp16's rounding error.
bool holdsFactor(mlir::Type elementType, double factor);
/// `x * factor`. Null if `x` is, or if its type does not hold the factor.
mlir::Value scaleBy(Builder &builder, mlir::Value x, double factor);

/// Changes the layout of `x` with at most one transpose. `from` and `to` group
/// the same indices, whose extents are `sizes`, into the axes of `x` and of the
/// result. Indices of extent 1 can be left out.
mlir::Value rearrange(Builder &builder, mlir::Value x,
                      llvm::ArrayRef<int64_t> sizes, Groups from, Groups to);

/// The permutation of `groups` that puts their indices in the order of
/// `target`, with axes of extent 1 where `target` has them if it can.
std::optional<Extents> orderLike(const Groups &groups, const Groups &target);

/// The arguments of the `rearrange` that makes a view from its source.
struct Rearrangement {
  Extents sizes;
  Groups from, to;
};
/// Nothing unless the view holds each element of its source once.
std::optional<Rearrangement> asRearrangement(const View &view);

/// Each of `rank` indices as an axis of its own.
Groups separateAxes(size_t rank);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_VIEWS_MATERIALIZE_H
