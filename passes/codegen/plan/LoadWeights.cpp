//===- LoadWeights.cpp - Packs a function's weights -----------------------===//

#include "passes/codegen/plan/LoadWeights.h"

#include "dialect/Constants.h"
#include "lib/runtime/Pages.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "lib/weights/WeightStore.h"
#include "passes/codegen/plan/Weights.h"

using namespace mlir;

namespace mil::codegen {

LogicalResult loadWeights(CompiledFunction &compiled, runtime::ThreadPool &pool,
                          Location loc) {
  // One block in the order of use, so that prefetches run on into the next
  // weight.
  int64_t total = 0;
  for (const WeightToPack &weight : compiled.weights) {
    total += weight.stripCount() * weight.stripBytes();
    if (absl::Status limit = checkAllocation("packing the weights", total);
        !limit.ok())
      return emitError(loc, messageOf(limit));
  }
  std::shared_ptr<std::byte> memory = runtime::allocatePages(total);
  if (!memory)
    return emitError(
        loc, fmt::format("there is no memory for {} bytes of weights", total));

  std::byte *next = memory.get();
  for (WeightToPack &weight : compiled.weights) {
    if (weight.dense) {
      FailureOr<Tensor> elements = denseValueOf(weight.dense);
      if (failed(elements))
        return failure();
      weight.source.elements = *elements;
    }
    int64_t strips = weight.stripCount(), bytes = weight.stripBytes();
    pool.run(strips, /*grain=*/4, [&](int64_t begin, int64_t end, unsigned) {
      for (int64_t strip = begin; strip < end; ++strip)
        runtime::packStrip(weight.source, weight.format, strip,
                           next + strip * bytes);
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

} // namespace mil::codegen
