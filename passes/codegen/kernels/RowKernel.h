//===- RowKernel.h - Products of a few rows by a weight -------------------===//
//
// Bound by memory and by decoding. An item is one strip, read once from front
// to back while every row's sums stay in registers. If the number of rows is
// flexible, each is an item of its own, which finds the strip in the cache.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_CODEGEN_KERNELS_ROWKERNEL_H
#define MIL_PASSES_CODEGEN_KERNELS_ROWKERNEL_H

#include "passes/codegen/kernels/Product.h"
#include "passes/codegen/kernels/StripDecoder.h"

namespace mil::codegen {

/// A product's rows as the items see them.
struct RowGroups {
  explicit RowGroups(const Product &product);

  /// The rows in a group, and the groups for each point of the batch.
  int64_t rows;
  Size count;
};

/// The items of a product. A subclass is its arithmetic.
class RowKernel {
public:
  virtual ~RowKernel() = default;

  /// Adds the call to the plan.
  void launch();

protected:
  RowKernel(Unit &unit, const Product &product, llvm::StringRef kind);

  struct Item {
    Vals batch;
    /// Its first row, and its group among those of the whole batch.
    Val firstRow, group;
  };

  virtual void bindLeft() = 0;
  /// The product of each of the item's rows by a strip.
  virtual Vals multiply(Emitter &e, const Item &item,
                        const StripDecoder &strip) const = 0;

  /// The indices along the batch and the rows.
  Vals indicesOf(Emitter &e, const Item &item, Val row) const;

  Unit &unit;
  const Target &target;
  const Product &product;
  const StripFormat &format;
  RowGroups groups;
  int64_t depth;
  Call call;

private:
  llvm::SmallVector<Param> rowExtents;
};

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_KERNELS_ROWKERNEL_H
