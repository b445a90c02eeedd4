//===- Stakes.cpp - How much a finding about speed matters ----------------===//

#include "passes/lint/Stakes.h"

#include "passes/analysis/Flops.h"

using namespace mlir;

namespace mil::lint {

constexpr double nominalExtent = 64;

double nominalBytes(Value value) {
  return isa<RankedTensorType>(value.getType())
             ? 2 * elementCountOf(value, nominalExtent)
             : 0;
}

/// A call reads the weights, and writes each result.
static Stake totalOf(func::FuncOp function) {
  Stake total;
  function.walk([&](Operation *op) {
    total.flops += productFlops(op, nominalExtent);
    // These only name a state's memory.
    if (isa<ReadStateOp>(op) ||
        (isa<SliceUpdateOp>(op) &&
         op->getOperand(0).getDefiningOp<ReadStateOp>()))
      return;
    for (Value result : op->getResults())
      if (!llvm::all_of(result.getUsers(), [](Operation *user) {
            return user->hasTrait<Constexpr>();
          }))
        total.bytes += nominalBytes(result);
  });
  return total;
}

Stake Stakes::of(const Hit &hit) {
  auto function = hit.op->getParentOfType<func::FuncOp>();
  if (!function)
    return {.share = 1};
  auto [entry, isNew] = totals.try_emplace(function);
  if (isNew)
    entry->second = totalOf(function);
  const Stake &total = entry->second;
  if (double flops = productFlops(hit.op, nominalExtent);
      flops > 0 && hit.bytes == 0)
    return {.flops = flops, .share = flops / total.flops};
  double bytes = hit.bytes;
  if (bytes == 0)
    for (Value result : hit.op->getResults())
      bytes += nominalBytes(result);
  return {.bytes = bytes, .share = bytes / std::max(total.bytes, 1.0)};
}

} // namespace mil::lint
