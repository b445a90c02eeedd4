//===- LoadWeights.cpp - Packs a function's weights -----------------------===//

#include "passes/codegen/plan/LoadWeights.h"

#include "dialect/Constants.h"
#include "lib/runtime/Pages.h"
#include "lib/support/Interrupt.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "lib/weights/WeightStore.h"
#include "passes/codegen/plan/Weights.h"

#include <cstring>

using namespace mlir;

namespace mil::codegen {

static FailureOr<std::shared_ptr<std::byte>>
allocate(std::string_view purpose, int64_t bytes, Location loc) {
  if (absl::Status limit = checkAllocation(purpose, bytes); !limit.ok())
    return LogicalResult(emitError(loc, messageOf(limit)));
  if (std::shared_ptr<std::byte> memory = runtime::allocatePages(bytes))
    return memory;
  return LogicalResult(emitError(
      loc, fmt::format("there is no memory for {} bytes of weights", bytes)));
}

/// Copies the constants that kernels would read straight from a weight file,
/// whose owner may overwrite it or cut it short.
static LogicalResult detachFromFiles(runtime::Plan &plan, Location loc) {
  WeightStore &store = weightsOf(loc.getContext());
  DenseMap<std::pair<const void *, int64_t>, std::shared_ptr<std::byte>> copies;
  for (runtime::Plan::Constant &constant : plan.constants) {
    Tensor &value = constant.value;
    if (!store.isInFile(value))
      continue;
    constexpr int64_t piece = 4 << 20;
    if (value.byteSize() < piece) {
      store.release(std::exchange(value, value.clone()));
      continue;
    }
    std::shared_ptr<std::byte> &copy =
        copies[{value.bytes(), value.byteSize()}];
    if (!copy) {
      auto memory = allocate("a weight", value.byteSize(), loc);
      if (failed(memory))
        return failure();
      copy = *memory;
      // In pieces, so that the weight is never resident twice.
      for (int64_t done = 0; done < value.byteSize(); done += piece) {
        int64_t bytes = std::min(piece, value.byteSize() - done);
        std::memcpy(copy.get() + done, value.bytes() + done, bytes);
        store.release(
            Tensor::view(DType::UInt8, {bytes}, value.bytes() + done, nullptr));
        if (isInterrupted())
          return emitError(loc, interruptedMessage);
      }
    }
    value = Tensor::view(value.dtype(), value.shape(), copy.get(), copy);
  }
  return success();
}

static LogicalResult packWeights(CompiledFunction &compiled,
                                 runtime::ThreadPool &pool, Location loc) {
  // One block in the order of use, so that prefetches run on into the next
  // weight.
  int64_t total = 0;
  // Adding on past the limit might overflow.
  for (const WeightToPack &weight : compiled.weights)
    if (fitsInMemory(total))
      total += weight.stripCount() * weight.stripBytes();
  FailureOr<std::shared_ptr<std::byte>> memory =
      allocate("packing the weights", total, loc);
  if (failed(memory))
    return failure();

  std::byte *next = memory->get();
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
    if (isInterrupted())
      return emitError(loc, interruptedMessage);
    compiled.plan.constants.push_back(
        {weight.slot,
         Tensor::view(DType::UInt8, {strips * bytes}, next, *memory)});
    next += strips * bytes;
    weightsOf(loc.getContext()).release(weight.source.elements);
    weight.source = {};
  }
  return success();
}

LogicalResult loadWeights(CompiledFunction &compiled, runtime::ThreadPool &pool,
                          Location loc) {
  LogicalResult packed = packWeights(compiled, pool, loc);
  pool.rest();
  return succeeded(packed) ? detachFromFiles(compiled.plan, loc) : failure();
}

} // namespace mil::codegen
