//===- RowKernel.cpp - Products of a few rows by a weight -----------------===//
//
// Bound by memory and by decoding. An item is one strip, read once from front
// to back while every row's sums stay in registers.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/kernels/Product.h"
#include "passes/codegen/kernels/StripDecoder.h"

using namespace mlir;

namespace mil::codegen {

void launchRowKernel(Unit &unit, const Product &product) {
  const Target &target = unit.options.target;
  const Nest &nest = product.nest;
  const StripFormat &format = product.weight->format;
  const int lanes = target.lanes;
  const int64_t rows = tripCount(product.rows).getFactor(),
                depth = product.depth[0].extent.getFactor();
  const int64_t columns = product.column.extent.getFactor();
  const int64_t stripCount = llvm::divideCeilSigned(columns, lanes);

  Call call(unit, "rows", /*fixesStrides=*/true);
  Loops loops = product.resultLoops();
  bool isRagged = columns % lanes != 0;
  describeFormat(call, format);
  call.describe(depth, isRagged);
  call.credit(nest.combiner);
  SmallVector<Param> batchExtents = call.extents(product.batch),
                     rowExtents = call.extents(product.rows);
  Param columnCount = call.pass(columns), strips = call.pass(stripCount);
  Address weights =
      call.address(product.weight->slot, IntegerType::get(unit.context, 8));
  Access left = call.access(nest.left->getView(), loops);
  Param depthStride =
      call.stride(nest.left->layout.stride(product.depth[0].dim));
  Access destination = call.output(nest.destination, loops);
  Formula formula = call.formula(nest.result, loops);

  call.launch(
      product.work(unit, tripCount(product.batch) * stripCount),
      [&](Emitter &e) {
        // With few rows, several sums for each hide the latency of the
        // additions.
        const int64_t ways = std::clamp<int64_t>(8 / rows, 1, 4);
        const int chunkDepth = format.chunkDepth();
        Pointer results = e.scratch(e.getF32Type(), rows * lanes);
        e.forEachItem([&](Val item) {
          Vals batch = e.unflatten(item / e[strips], batchExtents);
          Val column = (batch.empty() ? item : item % e[strips]) * lanes;
          auto indicesOf = [&](Val row) {
            Vals indices = batch;
            llvm::append_range(indices, e.unflatten(row, rowExtents));
            return indices;
          };
          StripDecoder decoder(e, target, format,
                               e[weights] + item * format.stripBytes(depth));
          auto addChunk = [&](Val chunk, int count, Vals sums) {
            Pointer start =
                e[left.address] + chunk * chunkDepth * e[depthStride];
            decoder.decode(chunk, count, [&](int k, Val vector) {
              for (int64_t row = 0; row < rows; ++row) {
                Val &sum = sums[row * ways + k % ways];
                sum = multiplyAdd(
                    (start + (e.dot(indicesOf(e.integer(row)), left.strides) +
                              e[depthStride] * k))
                        .load(),
                    vector, sum);
              }
            });
            return sums;
          };
          Val wholeChunks = e.integer(depth / chunkDepth);
          Vals sums = e.loop(e.integer(0), wholeChunks, 1,
                             Vals(rows * ways, e.zeros(lanes)),
                             [&](Val chunk, const Vals &sums) {
                               return addChunk(chunk, chunkDepth, sums);
                             });
          if (depth % chunkDepth != 0)
            sums = addChunk(wholeChunks, static_cast<int>(depth % chunkDepth),
                            sums);
          for (int64_t row = 0; row < rows; ++row)
            (results + row * lanes)
                .store(std::accumulate(&sums[row * ways] + 1,
                                       &sums[row * ways] + ways,
                                       sums[row * ways]));

          e.loop(e.integer(rows), [&](Val row) {
            Position position{indicesOf(row), loops.size() - 1,
                              isRagged
                                  ? e.firstLanes(lanes, e[columnCount] - column)
                                  : Lanes{lanes}};
            position.indices.push_back(column);
            store(e, destination, position,
                  formula.evaluate(e, nest.result, position,
                                   (results + row * lanes).load({lanes})));
          });
        });
      });
}

} // namespace mil::codegen
