//===- LoadWeights.cpp - Packs a function's weights -----------------------===//

#include "lib/jit/LoadWeights.h"

#include "dialect/Constants.h"
#include "lib/runtime/Pages.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "lib/weights/WeightStore.h"
#include "passes/codegen/Weights.h"

using namespace mlir;

namespace mil {

static int64_t stripCount(const codegen::WeightToPack &weight) {
  return static_cast<int64_t>(weight.source.columnOffsets.size()) /
         weight.format.lanes;
}

static int64_t stripBytes(const codegen::WeightToPack &weight) {
  return weight.format.stripBytes(
      static_cast<int64_t>(weight.source.depthOffsets.size()));
}

LogicalResult loadWeights(codegen::CompiledFunction &compiled, ThreadPool &pool,
                          Location loc) {
  // One block in the order of use, so that prefetches run on into the next
  // weight.
  int64_t total = 0;
  for (const codegen::WeightToPack &weight : compiled.weights) {
    total += stripCount(weight) * stripBytes(weight);
    if (absl::Status limit = checkAllocation("packing the weights", total);
        !limit.ok())
      return emitError(loc, messageOf(limit));
  }
  std::shared_ptr<std::byte> memory = allocatePages(total);
  if (!memory)
    return emitError(
        loc, fmt::format("there is no memory for {} bytes of weights", total));

  std::byte *next = memory.get();
  for (codegen::WeightToPack &weight : compiled.weights) {
    if (weight.dense) {
      FailureOr<Tensor> elements = codegen::denseValueOf(weight.dense);
      if (failed(elements))
        return failure();
      weight.source.elements = *elements;
    }
    int64_t strips = stripCount(weight), bytes = stripBytes(weight);
    pool.run(strips, /*grain=*/4, [&](int64_t begin, int64_t end, unsigned) {
      for (int64_t strip = begin; strip < end; ++strip)
        packStrip(weight.source, weight.format, strip, next + strip * bytes);
    });
    compiled.plan.constants.push_back(
        {weight.slot,
         Tensor::view(DType::UInt8, {strips * bytes}, next, memory)});
    next += strips * bytes;
    weightsOf(loc.getContext()).release(weight.source.elements);
    weight.source = {};
  }
  pool.rest();
  return success();
}

} // namespace mil
