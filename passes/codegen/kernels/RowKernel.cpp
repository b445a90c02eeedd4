//===- RowKernel.cpp - Products of a few rows by a weight -----------------===//

#include "passes/codegen/kernels/RowKernel.h"

using namespace mlir;

namespace mil::codegen {

RowGroups::RowGroups(const Product &product)
    : rows(1), count(tripCount(product.rows)) {
  if (count.isStatic())
    rows = std::exchange(count, 1).getFactor();
}

// Flexible rows compile this kernel in case it is needed, so one of them serves
// every size.
RowKernel::RowKernel(Unit &unit, const Product &product, StringRef kind)
    : unit(unit), target(unit.options.target), product(product),
      format(product.weight->format), groups(product),
      depth(product.depth[0].extent.getFactor()),
      call(unit, kind, /*fixesStrides=*/groups.count.isStatic()) {}

Vals RowKernel::indicesOf(Emitter &e, const Item &item, Val row) const {
  Vals indices = item.batch;
  llvm::append_range(indices, e.unflatten(item.firstRow + row, rowExtents));
  return indices;
}

void RowKernel::launch() {
  const Nest &nest = product.nest;
  const int lanes = target.lanes;
  const int64_t columns = product.column.extent.getFactor(),
                stripCount = llvm::divideCeilSigned(columns, lanes);
  Loops loops = product.resultLoops();
  bool isRagged = columns % lanes != 0;
  describeFormat(call, format);
  call.describe(groups.rows, isRagged);
  call.credit(nest.combiner);
  SmallVector<Param> batchExtents = call.extents(product.batch);
  rowExtents = call.extents(product.rows);
  Param columnCount = call.pass(columns), strips = call.pass(stripCount),
        stripBytes = call.stride(format.stripBytes(depth)),
        groupCount = call.fix(groups.count);
  Address weights =
      call.address(product.weight->slot, IntegerType::get(unit.context, 8));
  bindLeft();
  Access destination = call.output(nest.destination, loops);
  Formula formula = call.formula(nest.result, loops);

  auto emitItem = [&](Emitter &e, Val flat, Pointer results) {
    Val strip = flat / e[groupCount], group = flat % e[groupCount];
    Val batch = batchExtents.empty() ? e.integer(0) : strip / e[strips],
        column = (strip - batch * e[strips]) * lanes;
    Item item{e.unflatten(batch, batchExtents), group,
              batch * e[groupCount] + group};
    StripDecoder decoder(e, target, format, e[weights] + strip * e[stripBytes]);
    storeTile(results, multiply(e, item, decoder));
    e.loop(e.integer(groups.rows), [&](Val row) {
      Position position{indicesOf(e, item, row), loops.size() - 1,
                        isRagged ? e.firstLanes(lanes, e[columnCount] - column)
                                 : Lanes{lanes}};
      position.indices.push_back(column);
      store(e, destination, position,
            formula.evaluate(e, nest.result, position,
                             (results + row * lanes).load({lanes})));
    });
  };
  call.launch(
      product.work(unit, tripCount(product.batch) * stripCount * groups.count),
      [&](Emitter &e) {
        Pointer results = e.scratch(e.getF32Type(), groups.rows * lanes);
        e.forEachItem([&](Val flat) { emitItem(e, flat, results); });
      });
}

} // namespace mil::codegen
