//===- Expr.h - Elements that are not computed yet ------------------------===//
//
// An expression gives one element for each point of some index space. Its
// leaves are linear in the indices, so a transpose, slice, broadcast or window
// only changes their layouts, and an element-wise op only adds a node.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_CODEGEN_PLAN_EXPR_H
#define MIL_PASSES_CODEGEN_PLAN_EXPR_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"
#include "passes/codegen/plan/Size.h"

#include <deque>

namespace mil::codegen {

/// Memory, whose elements are never overwritten once they have been read.
struct Buffer {
  /// `f32` may hold `f16` values, and `i1` takes a byte.
  mlir::Type storage;
  Size count;
  /// Negative for a constant that no kernel has read in place yet.
  int32_t slot = -1;
  /// The `const`, `constexpr_*` or `arith.constant` result that it holds.
  mlir::Value constant;
  /// A state keeps its declared element type through updates.
  bool isState = false;
};

int storageBytes(mlir::Type storage);
/// What kernels compute `type` in: `f32` for `f16`, and `i64` for `index`.
mlir::Type registerType(mlir::Type type);

/// `offset + sum(strides[d] * index[d])`. Missing strides are 0.
struct Layout {
  Size offset;
  Sizes strides;

  Size stride(size_t dim) const {
    return dim < strides.size() ? strides[dim] : Size(0);
  }
  bool isUniform() const {
    return llvm::all_of(strides,
                        [](const Size &stride) { return stride == 0; });
  }
  bool operator==(const Layout &other) const = default;
};

/// Elements of a buffer.
struct View {
  Buffer *buffer = nullptr;
  Layout layout;
};

struct Expr {
  enum Kind : uint8_t {
    /// `constant`, a float.
    Constant,
    /// The integer `layout`. A uniform one is a scalar that the plan knows.
    Index,
    /// The element of `buffer` at `layout`, plus `operands` times
    /// `gatherStrides`.
    Load,
    /// The result of the reduction that this expression follows.
    Reduced,
    /// The scalar `op` applied to `operands`.
    Apply,
  };

  Kind kind;
  /// A register type.
  mlir::Type type;
  mlir::FloatAttr constant;
  Buffer *buffer = nullptr;
  Layout layout;
  Sizes gatherStrides;
  mlir::Operation *op = nullptr;
  llvm::SmallVector<const Expr *, 3> operands;

  bool isView() const { return kind == Load && operands.empty(); }
  bool isHostInteger() const { return kind == Index && layout.isUniform(); }
  View getView() const { return {buffer, layout}; }
};

/// Each node under `roots` once, with operands first. Null roots are skipped.
llvm::SmallVector<const Expr *, 16> nodesOf(llvm::ArrayRef<const Expr *> roots);

/// Owns expressions and buffers.
class ExprPool {
public:
  const Expr *make(Expr expr) { return &exprs.emplace_back(std::move(expr)); }
  Buffer *make(Buffer buffer) {
    return &buffers.emplace_back(std::move(buffer));
  }
  const Expr *load(const View &view);
  const Expr *integer(mlir::Type type, Layout layout);
  /// The same expression over another index space.
  const Expr *remap(const Expr *root,
                    llvm::function_ref<Layout(const Layout &)> change);

private:
  std::deque<Expr> exprs;
  std::deque<Buffer> buffers;
};

/// An axis of an input that is read at `output * stride + tap * dilation`.
struct WindowAxis {
  /// The two loops.
  unsigned output = 0, tap = 0;
  int64_t stride = 0, dilation = 0;
  /// That sum, less the padding before the axis.
  Layout position;
  Size extent;
};
constexpr size_t maxWindowAxes = 3;

/// Loops that compute `destination`.
struct Nest {
  Sizes extents;
  llvm::SmallVector<bool> isReduced;
  /// For a reduction: `combiner` folds `term` into `initial`.
  mlir::Operation *combiner = nullptr;
  const Expr *term = nullptr, *initial = nullptr;
  /// For a product: `term` is `left * right`, two views, and `columnLoop` is a
  /// loop that only `right` follows.
  const Expr *left = nullptr, *right = nullptr;
  int columnLoop = -1;
  /// Terms whose position is outside one of these axes of the first factor are
  /// left out, and must not be read. If this is no product, `term` is a view or
  /// a view times a weight, and `columnLoop` runs over their channels.
  llvm::SmallVector<WindowAxis, 0> windows;

  const Expr *result = nullptr;
  View destination;
};

/// One loop of a kernel. Its strides are those of `dim`, the innermost of the
/// nest's loops that it covers.
struct Loop {
  Size extent;
  unsigned dim;
};
using Loops = llvm::SmallVector<Loop, 4>;

/// Loops for `dims`, outermost first, less those of extent 1. Neighbours are
/// merged where each of `layouts` runs on from one into the other.
Loops mergeLoops(llvm::ArrayRef<Size> extents, llvm::ArrayRef<unsigned> dims,
                 llvm::ArrayRef<const Layout *> layouts);
Size tripCount(llvm::ArrayRef<Loop> loops);

/// The layouts of the leaves under `roots`.
llvm::SmallVector<const Layout *> layoutsOf(llvm::ArrayRef<const Expr *> roots);
/// Sorts `dims` by falling stride. Those of stride 0 keep their places.
void sortByStride(llvm::MutableArrayRef<unsigned> dims, const Layout &layout);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_PLAN_EXPR_H
