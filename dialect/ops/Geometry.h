//===- Geometry.h - Shapes, windows and slices ----------------------------===//
//
// The index arithmetic that type inference, the evaluator, the lowering and the
// passes must agree on. Shapes may be declared ones or those of a run. Any
// extent or position may be `dynamicExtent`, and so is what depends on it.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_OPS_GEOMETRY_H
#define MIL_DIALECT_OPS_GEOMETRY_H

#include "absl/status/statusor.h"
#include "dialect/Ops.h"

namespace mil {

using Extents = llvm::SmallVector<int64_t>;
constexpr int64_t dynamicExtent = mlir::ShapedType::kDynamic;

inline bool isKnown(int64_t extent) { return extent != dynamicExtent; }
/// Whether the two can turn out equal.
inline bool mayEqual(int64_t a, int64_t b) {
  return a == b || !isKnown(a) || !isKnown(b);
}

/// These are dynamic if an operand is, or if the result overflows.
int64_t addExtents(int64_t a, int64_t b);
int64_t multiplyExtents(int64_t a, int64_t b);
int64_t productOf(llvm::ArrayRef<int64_t> extents);

/// NumPy's broadcast.
absl::StatusOr<Extents> broadcastShapes(llvm::ArrayRef<int64_t> a,
                                        llvm::ArrayRef<int64_t> b);

/// The result of `reshape`, with 0 and -1 in `requested` worked out.
absl::StatusOr<Extents> resolveReshape(llvm::ArrayRef<int64_t> input,
                                       llvm::ArrayRef<int64_t> requested,
                                       Opset opset);

/// The `axes` of a valid reduction, `layer_norm` or `reverse`, counted from the
/// front and sorted. All axes if there are none to give.
Extents sortedAxes(const std::optional<Extents> &axes, int64_t rank);
/// `shape` after a reduction along such axes.
Extents reducedShape(llvm::ArrayRef<int64_t> shape,
                     llvm::ArrayRef<int64_t> axes, bool keepDims);

/// The rank of the operands, if `equation` is `nchw,nwhu->nchu` or
/// `chw,whr->chr` under any letters. MIL has no other.
std::optional<int64_t> einsumRank(llvm::StringRef equation);

/// `floor(extent * factor)` as the `upsample_*` ops compute it.
int64_t scaleExtent(int64_t extent, double factor);

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

enum class PadType : uint8_t { Valid, Custom, Same, SameLower };

/// One spatial axis of a convolution or a pool. Tap `k` of output `o` reads
/// input `o * stride + k * dilation - padBefore`. In `conv_transpose`, tap `k`
/// of input `i` adds to output `i * stride + k * dilation - padBefore`.
struct WindowAxis {
  int64_t input;
  int64_t output;
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t padBefore;
  /// Leaves out the overhang of `ceil_mode`. Negative where `conv_transpose`
  /// has outputs that no tap reaches.
  int64_t padAfter;

  /// The distance that the dilated kernel covers.
  int64_t span() const {
    return addExtents(multiplyExtents(addExtents(kernel, -1), dilation), 1);
  }
};

struct Window {
  PadType padType;
  bool ceilMode;
  llvm::SmallVector<WindowAxis, 3> axes;
};

/// The window of a convolution or a pool whose `x` has the shape `input`.
/// `weight` is needed only where the declared shape of that operand is dynamic.
absl::StatusOr<Window> resolveWindow(mlir::Operation *op,
                                     llvm::ArrayRef<int64_t> input,
                                     llvm::ArrayRef<int64_t> weight = {});

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

/// The positions `begin + i * stride`, for `i` below `size`.
struct SliceAxis {
  int64_t begin;
  int64_t size;
  int64_t stride = 1;
  /// Whether the result lacks this axis, whose size is then 1.
  bool squeezed = false;
};
using Slice = llvm::SmallVector<SliceAxis, 5>;

/// Python's `begin:end:stride`, where a bound may be omitted.
SliceAxis resolvePythonSlice(int64_t extent, std::optional<int64_t> begin,
                             std::optional<int64_t> end, int64_t stride);

/// The part of a tensor of shape `input` that a `slice_by_index`,
/// `slice_update` or `slice_by_size` names, given the values of its `begin`,
/// and of its `end` or `size`.
absl::StatusOr<Slice> resolveSlice(mlir::Operation *op,
                                   llvm::ArrayRef<int64_t> input,
                                   llvm::ArrayRef<int64_t> begin,
                                   llvm::ArrayRef<int64_t> endOrSize);
/// The same, from what the program tells without being run.
absl::StatusOr<Slice> resolveSlice(mlir::Operation *op);

/// The sizes of the axes that are not squeezed.
Extents slicedShape(const Slice &slice);

//===----------------------------------------------------------------------===//
// Shape arithmetic
//===----------------------------------------------------------------------===//

/// The elements of a short integer vector or scalar, with `dynamicExtent` for
/// those that only a run can tell. Sees through the `shape`, `gather`, `concat`
/// and arithmetic that programs compute shapes with. Gives nothing if even the
/// length is unknown.
std::optional<Extents> matchPartialInts(mlir::Value value);

} // namespace mil

#endif // MIL_DIALECT_OPS_GEOMETRY_H
