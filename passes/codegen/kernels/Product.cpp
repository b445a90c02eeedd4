//===- Product.cpp - What the kernels for products share ------------------===//

#include "passes/codegen/kernels/Product.h"

#include "passes/codegen/kernels/Balance.h"

using namespace mlir;

namespace mil::codegen {

Loops Product::resultLoops() const {
  Loops loops = batch;
  llvm::append_range(loops, rows);
  loops.push_back(column);
  return loops;
}

Work Product::work(Unit &unit, const Size &items) const {
  PlanBuilder &builder = unit.builder;
  Size rowCount = tripCount(batch) * tripCount(rows),
       weights = tripCount(batch) * tripCount(depth) * column.extent;
  Size weightBytes = builder.ceilDiv(
      weights * (weight ? weight->format.bits
                        : 8 * storageBytes(nest.right->buffer->storage)),
      8);
  Size multiplies = weights * tripCount(rows);
  return {.items = items,
          .cycles = builder.ceilDiv(builder.add(multiplies, weights * 4),
                                    int64_t{2} * unit.options.target.lanes),
          .flops = multiplies * 2,
          .bytes = builder.add(
              weightBytes,
              rowCount * builder.add(tripCount(depth), column.extent) * 4)};
}

RegisterTile RegisterTile::choose(const Target &target, const Size &columns) {
  // Three quarters of the registers hold sums; the rest hold one step's
  // operands.
  int strips = target.registers / 8;
  if (columns.isStatic()) {
    int64_t needed = std::max<int64_t>(
        llvm::divideCeilSigned(columns.getFactor(), target.lanes), 1);
    auto padded = [&](int strips) {
      return static_cast<double>(llvm::alignTo(needed, strips));
    };
    if (needed < strips)
      strips = static_cast<int>(needed);
    else if (strips > 3 && padded(strips - 1) < 0.98 * padded(strips))
      --strips;
  }
  constexpr int addressRegisters = 8;
  return {std::min(target.registers * 3 / 4 / strips, addressRegisters),
          strips};
}

void forEachTile(Emitter &e, Val count, int rows,
                 function_ref<void(Val, int)> body) {
  for (Val first = e.integer(0); rows > 0;
       rows = static_cast<int>(llvm::bit_floor(rows - 1U))) {
    Val end = count - (count - first) % rows;
    e.loop(first, end, rows, [&](Val row) { body(row, rows); });
    first = end;
  }
}

Vals multiplyTile(Emitter &e, const Vals &sums, int strips, Val depth,
                  Pointer panel, function_ref<Val(int, Val)> left,
                  function_ref<Val(Val, Val, Val)> multiplyAdd) {
  int lanes = sums.front().lanes();
  return e.loop(e.integer(0), depth, 1, sums, [&](Val k, Vals tile) {
    Vals right =
        loadTile(panel + k * (int64_t{strips} * lanes), 1, strips, lanes);
    Val *sum = tile.begin();
    for (int row = 0; sum != tile.end(); ++row) {
      Val factor = broadcast(left(row, k), lanes);
      for (Val strip : right) {
        *sum = multiplyAdd(factor, strip, *sum);
        ++sum;
      }
    }
    return tile;
  });
}

Vals loadTile(Pointer start, int rows, int strips, int lanes) {
  Vals tile;
  for (int64_t index = 0; index < int64_t{rows} * strips; ++index)
    tile.push_back((start + index * lanes).load({lanes}));
  return tile;
}

void storeTile(Pointer start, const Vals &tile) {
  for (auto [index, vector] : llvm::enumerate(tile))
    (start + static_cast<int64_t>(index) * vector.lanes()).store(vector);
}

int64_t maxRowsInRegisters(const Target &target) {
  return target.registers / 2;
}

/// Chooses the arithmetic; the plan does, if the number of rows is flexible.
static void launchTiles(Unit &unit, const Product &product) {
  std::optional<Product> inIntegers =
      unit.options.fast && product.nest.windows.empty()
          ? matchInt16Product(unit.options.target, product)
          : std::nullopt;
  if (!inIntegers)
    return launchFloatTiles(unit, product);
  PlanBuilder &builder = unit.builder;
  Size takesFloats = builder.compute(
      Opcode::Or,
      builder.compute(Opcode::Less, tripCount(product.rows), leastInt16Reuse),
      builder.compute(Opcode::Xor, canBalance(builder, *inIntegers), 1));
  if (takesFloats == 1)
    return launchFloatTiles(unit, product);
  if (takesFloats == 0)
    return launchInt16Tiles(unit, *inIntegers);
  builder.when(takesFloats, [&] { launchFloatTiles(unit, product); });
  builder.when(builder.compute(Opcode::Xor, takesFloats, 1),
               [&] { launchInt16Tiles(unit, *inIntegers); });
}

/// 1 if there are few enough rows for the row kernels; else 0.
static Size areFewRows(Unit &unit, const Size &rows) {
  // Flexible rows each decode the weight again.
  constexpr int64_t mostFlexibleRows = 3;
  int64_t most = rows.isStatic() ? maxRowsInRegisters(unit.options.target)
                                 : mostFlexibleRows;
  return rows.getFactor() > most
             ? 0
             : unit.builder.compute(Opcode::Less, rows, most + 1);
}

static void launchRows(Unit &unit, const Product &product) {
  if (unit.options.fast && suitsInt16Rows(product))
    launchInt16Rows(unit, product);
  else
    launchFloatRows(unit, product);
}

void launchProduct(Unit &unit, const Nest &nest) {
  const Layout &left = nest.left->layout, &right = nest.right->layout;
  auto column = static_cast<unsigned>(nest.columnLoop);
  SmallVector<unsigned> batch, rows, depth;
  for (unsigned dim = 0; dim < nest.extents.size(); ++dim)
    if (dim != column && nest.extents[dim] != 1)
      (nest.isReduced[dim]      ? depth
       : right.stride(dim) == 0 ? rows
                                : batch)
          .push_back(dim);
  sortByStride(rows, left);
  sortByStride(depth, left);

  Product product{.nest = nest, .column = {nest.extents[column], column}};
  SmallVector<const Layout *> layouts = layoutsOf({nest.left, nest.result});
  layouts.push_back(&nest.destination.layout);
  Size rowCount = 1;
  for (unsigned dim : rows)
    rowCount = rowCount * nest.extents[dim];
  Size hasFewRows = areFewRows(unit, rowCount);
  for (const WindowAxis &window : nest.windows)
    layouts.push_back(&window.position);
  SmallVector<unsigned> packed = {column};
  packed.append(batch);
  packed.append(depth);
  if (isPackable(nest.right->getView(), nest.extents, packed))
    product.weight = packWeight(
        unit, nest.right->getView(), nest.extents, batch, column, depth,
        /*mayRoundPalette=*/unit.options.fast && hasFewRows != 0);
  else
    layouts.push_back(&right);
  product.batch = mergeLoops(nest.extents, batch, layouts);
  product.rows = mergeLoops(nest.extents, rows, layouts);
  product.depth = mergeLoops(nest.extents, depth, layouts);

  if (rowCount == 0)
    return;
  if (!product.weight || product.depth.size() != 1 || hasFewRows == 0)
    return launchTiles(unit, product);
  if (hasFewRows == 1)
    return launchRows(unit, product);
  unit.builder.when(
      hasFewRows, [&] { launchRows(unit, product); },
      [&] { launchTiles(unit, product); });
}

} // namespace mil::codegen
