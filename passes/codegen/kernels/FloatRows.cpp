//===- FloatRows.cpp - A few rows in fp32 ---------------------------------===//

#include "passes/codegen/kernels/RowKernel.h"

#include <numeric>

using namespace mlir;

namespace mil::codegen {

namespace {

class FloatRows final : public RowKernel {
public:
  FloatRows(Unit &unit, const Product &product)
      : RowKernel(unit, product, "rows") {}

private:
  void bindLeft() override {
    const Expr &operand = *product.nest.left;
    left = call.access(operand.getView(), product.resultLoops());
    depthStride = call.stride(operand.layout.stride(product.depth[0].dim));
    wholeChunks = call.stride(depth / format.chunkDepth());
    call.describe(depth % format.chunkDepth());
  }

  Vals multiply(Emitter &e, const Item &item,
                const StripDecoder &strip) const override {
    // With few rows, several sums for each hide the latency of the additions.
    const int64_t rows = groups.rows,
                  ways = std::clamp<int64_t>(8 / rows, 1, 4);
    const int chunkDepth = format.chunkDepth();
    auto addChunk = [&](Val chunk, int count, Vals sums) {
      Pointer start = e[left.address] + chunk * chunkDepth * e[depthStride];
      strip.decode(chunk, count, [&](int k, Val weights) {
        for (int64_t row = 0; row < rows; ++row) {
          Val offset = e.dot(indicesOf(e, item, e.integer(row)), left.strides);
          Val &sum = sums[row * ways + k % ways];
          sum = multiplyAdd((start + (offset + e[depthStride] * k)).load(),
                            weights, sum);
        }
      });
      return sums;
    };
    Vals sums = e.loop(e.integer(0), e[wholeChunks], 1,
                       Vals(rows * ways, e.zeros(target.lanes)),
                       [&](Val chunk, const Vals &sums) {
                         return addChunk(chunk, chunkDepth, sums);
                       });
    if (depth % chunkDepth != 0)
      sums =
          addChunk(e[wholeChunks], static_cast<int>(depth % chunkDepth), sums);
    Vals totals;
    for (const Val *first = sums.begin(); first != sums.end(); first += ways)
      totals.push_back(std::accumulate(first + 1, first + ways, *first));
    return totals;
  }

  Access left;
  Param depthStride, wholeChunks;
};

} // namespace

void launchFloatRows(Unit &unit, const Product &product) {
  FloatRows(unit, product).launch();
}

} // namespace mil::codegen
