//===- Unit.cpp - What the kernels of one function share ------------------===//

#include "passes/codegen/plan/Unit.h"

#include "passes/codegen/plan/Weights.h"

using namespace mlir;

namespace mil::codegen {

bool verifiesStages() { return std::getenv("MIL_VERIFY_JIT") != nullptr; }

Buffer *Unit::allocate(Type storage, const Size &count) {
  int32_t slot = builder.allocate(count * storageBytes(storage));
  result.slots[slot] = {.storage = storage};
  return pool.make(Buffer{storage, count, slot});
}

int32_t Unit::slotOf(Buffer &buffer) {
  if (buffer.slot >= 0)
    return buffer.slot;
  buffer.slot = builder.newConstantSlot();
  result.slots[buffer.slot] = {buffer.constant, buffer.storage};
  if (hasFailed || options.isDryRun)
    return buffer.slot;
  FailureOr<Tensor> value = denseValueOf(buffer.constant);
  if (succeeded(value))
    result.plan.constants.push_back({buffer.slot, *value});
  hasFailed = failed(value);
  return buffer.slot;
}

Buffer *Unit::addTable(const Tensor &table, Value constant, StringRef part) {
  Type storage = table.dtype() == DType::Fp32 ? Type(Float32Type::get(context))
                                              : IntegerType::get(context, 8);
  int32_t slot = builder.newConstantSlot();
  result.slots[slot] = {constant, storage, part, table.byteSize()};
  result.plan.constants.push_back({slot, table});
  return pool.make(Buffer{storage, table.size(), slot});
}

} // namespace mil::codegen
