//===- AttentionKernel.cpp - Attention, a running softmax -----------------===//

#include "passes/codegen/kernels/AttentionKernel.h"

#include <numbers>

using namespace mlir;

namespace mil::codegen {

AttentionKernel::AttentionKernel(Unit &unit, const Attention &attention,
                                 StringRef kind, int64_t width)
    : lanes(unit.options.target.lanes), width(width), scale(attention.scale),
      hasMask(attention.mask.buffer != nullptr),
      call(unit, kind, /*fixesStrides=*/false) {
  PlanBuilder &builder = unit.builder;
  Loops loops;
  for (auto [dim, extent] : llvm::enumerate(attention.batch))
    if (extent != 1)
      loops.push_back({extent, static_cast<unsigned>(dim)});
  Size panels = builder.ceilDiv(attention.queries, width);
  itemExtents = call.extents(loops);
  itemExtents.push_back(call.pass(panels));
  queries = call.pass(attention.queries);
  keys = call.pass(attention.keys);
  depth = call.fix(attention.depth);
  valueDepth = call.fix(attention.valueDepth);
  call.describe(width, hasMask, llvm::bit_cast<uint64_t>(scale));
  call.credit(attention.op);

  auto rank = static_cast<unsigned>(attention.batch.size());
  llvm::append_values(loops, Loop{0, rank}, Loop{0, rank + 1});
  query = call.access(attention.query, loops);
  key = call.access(attention.key, loops);
  value = call.access(attention.value, loops);
  destination = call.output(attention.destination, loops);
  if (hasMask)
    mask = call.access(attention.mask, loops);

  Size heads = product(attention.batch),
       depths = builder.add(attention.depth, attention.valueDepth);
  work = {.items = heads * panels,
          .cycles = builder.ceilDiv(
              heads * panels * attention.keys * depths * (width + 4), lanes),
          .flops = heads * attention.queries * attention.keys * depths * 2,
          .bytes =
              heads * depths *
              builder.add(attention.queries * 4,
                          attention.keys *
                              storageBytes(attention.key.buffer->storage))};
}

void AttentionKernel::forEachPanel(
    Emitter &e, function_ref<void(const Vals &, Val)> body) const {
  e.forEachItem([&](Val item) {
    Vals batch = e.unflatten(item, itemExtents);
    Val firstQuery = batch.pop_back_val() * width;
    body(batch, firstQuery);
  });
}

AttentionKernel::Matrix
AttentionKernel::matrixOf(Emitter &e, const Access &access, const Vals &batch) {
  return {e[access.address] + e.dot(batch, access.strides),
          e[access.strides.end()[-2]], e[access.strides.back()]};
}

Val AttentionKernel::lowestScore(Emitter &e) {
  return e.constant(e.getF32Type(), std::numeric_limits<float>::lowest());
}

Val AttentionKernel::expOfNegative(Val x) {
  Emitter &e = x.getEmitter();
  x = max(x.like(-127), x * x.like(std::numbers::log2e));
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  Val magic = x.like(0x1.8p23 + 127), shifted = x + magic,
      fraction = x - (shifted - magic);
  Val power = polynomial(fraction, {1.3264727e-3, 9.6715129e-3, 5.5507337e-2,
                                    2.4022242e-1, 6.9314698e-1, 1});
  return power *
         bitcast(bitcast(shifted, e.getI32Type()) << 23, e.getF32Type());
}

bool hasDenseRows(const View &view, size_t batchRank, const Size &depth) {
  return view.buffer->storage.isF32() &&
         view.layout.stride(batchRank) == depth &&
         view.layout.stride(batchRank + 1) == 1;
}

} // namespace mil::codegen
