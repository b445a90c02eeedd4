//===- Cost.h - What ops cost, and whether a rewrite pays -----------------===//
//
// A rewrite that puts one op in the place of several always pays. Every other
// step of --mil-optimize is priced here, and made only if the price falls.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COST_H
#define MIL_PASSES_TRANSFORMS_COST_H

#include "dialect/Builder.h"

#include <array>

namespace mil {

/// How a rewrite is charged. A rewrite sees one layer, but what it builds from
/// a mask, a table or extents is built once for all, after duplicates merge.
enum class Accounting : uint8_t {
  /// Such shared ops are free, and one kind of op may be traded for another.
  /// Only the whole function can tell whether that came out right.
  Amortized,
  /// Every op is charged, and no count may rise.
  Strict,
};

/// The cost of some ops, or a change in it. Constants cost nothing.
struct Cost {
  enum Count : uint8_t { Ops, Fp32Ops, Transposes, Tiles, Casts, Shapes, End };

  static Cost of(mlir::Operation *op);
  /// Of all the ops inside a function or a program.
  static Cost within(mlir::Operation *root);
  /// Of an op that gives a value as large as `value`.
  static Cost ofReshape(mlir::Value value);
  static Cost ofElementwise(mlir::Value value);
  static Cost ofTranspose(mlir::Value value);

  Cost &operator+=(const Cost &other);
  Cost &operator-=(const Cost &other);

  /// The bytes, with each op's dispatch counted as so many more.
  double total() const;
  /// For a change: whether any count rises.
  bool raisesACount() const;
  /// For a change: whether to make it.
  bool pays(Accounting accounting) const;

  std::array<int64_t, End> counts{};
  /// Read and written, with a guess for each flexible extent.
  double bytes = 0;
};

/// Prices ops that are built just before `op` to replace its one result.
class Trial {
public:
  /// What follows from `shared` alone is taken to serve other layers too.
  Trial(mlir::Operation *op, Accounting accounting,
        llvm::ArrayRef<mlir::Value> shared = {});

  /// Whether `replacement`, which may be null, costs less than `op` and the ops
  /// that serve only `op`, of which none is in fp32 on purpose. If not, erases
  /// what was built since the trial began.
  bool pays(mlir::Value replacement);

private:
  Cost priceOf(mlir::Value replacement) const;
  void eraseUnused(mlir::Value kept);

  mlir::Operation *op;
  mlir::Operation *before;
  Accounting accounting;
  llvm::SmallVector<mlir::Value> shared;
};

/// Replaces `op` with what `build` gives if that pays, and erases the ops that
/// served only `op`. Those all precede it, so a forward walk may call this.
bool replaceIfCheaper(mlir::Operation *op,
                      llvm::function_ref<mlir::Value(Builder &)> build,
                      Accounting accounting = Accounting::Strict,
                      llvm::ArrayRef<mlir::Value> shared = {});

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COST_H
