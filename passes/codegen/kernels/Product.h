//===- Product.h - What the kernels for products share --------------------===//

#ifndef MIL_PASSES_CODEGEN_KERNELS_PRODUCT_H
#define MIL_PASSES_CODEGEN_KERNELS_PRODUCT_H

#include "passes/codegen/kernels/Kernels.h"
#include "passes/codegen/plan/Weights.h"

namespace mil::codegen {

/// A product's loops by role. Vectors run along the column; the left operand is
/// read one scalar at a time, so it may have any strides, and a convolution is
/// a product with several loops of rows and of depth.
struct Product {
  const Nest &nest;
  /// Only the left operand follows `rows`, and both or only the right `batch`.
  Loops batch, rows, depth;
  Loop column;
  /// Set if the right operand is a constant.
  std::optional<PackedWeight> weight;

  /// The loops of the result: batch, rows, column.
  Loops resultLoops() const;
  Work work(Unit &unit, const Size &items) const;
};

/// Few rows: each weight is decoded in a register and used at once.
void launchFloatRows(Unit &unit, const Product &product);
/// Whether the weight is integers, in blocks that `launchInt16Rows` can take.
bool suitsInt16Rows(const Product &product);
void launchInt16Rows(Unit &unit, const Product &product);
/// Many rows: a panel of weights is decoded once, and tiles of rows sweep it.
void launchFloatTiles(Unit &unit, const Product &product);

/// Quantizing either operand pays only if this many of the other's values meet
/// it.
constexpr int64_t leastInt16Reuse = 32;
/// The product with the loops that `launchInt16Tiles` needs, if it can have
/// them.
std::optional<Product> matchInt16Product(const Target &target,
                                         const Product &product);
void launchInt16Tiles(Unit &unit, const Product &product);

/// The tile of sums that fills the target's registers.
struct RegisterTile {
  int rows, strips;
  /// Takes fewer strips where that pads `columns` less.
  static RegisterTile choose(const Target &target, const Size &columns);
};

/// Covers `count` rows with tiles of `rows`, then with smaller ones.
void forEachTile(Emitter &e, Val count, int rows,
                 llvm::function_ref<void(Val first, int rows)> body);

/// For `depth` steps, adds `left(row, k)` times each strip of `panel[k]` to
/// `sums`, which is a row-major tile. Returns the new sums.
Vals multiplyTile(
    Emitter &e, const Vals &sums, int strips, Val depth, Pointer panel,
    llvm::function_ref<Val(int row, Val k)> left,
    llvm::function_ref<Val(Val, Val, Val)> multiplyAdd = codegen::multiplyAdd);

/// A tile of `rows` by `strips` vectors, which lie one after another.
Vals loadTile(Pointer start, int rows, int strips, int lanes);
void storeTile(Pointer start, const Vals &tile);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_KERNELS_PRODUCT_H
