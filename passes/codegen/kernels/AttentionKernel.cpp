//===- AttentionKernel.cpp - Attention, a running softmax -----------------===//

#include "passes/codegen/kernels/AttentionKernel.h"

#include <numbers>

using namespace mlir;

namespace mil::codegen {

AttentionKernel::AttentionKernel(Unit &unit, const Attention &attention,
                                 StringRef kind, int64_t width)
    : lanes(unit.options.target.lanes), width(width), scale(attention.scale),
      hasMask(attention.mask.buffer != nullptr),
      call(unit, kind, /*fixesStrides=*/false),
      skipsHiddenKeys(hasMask && unit.options.fast) {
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
  call.describe(width, hasMask, skipsHiddenKeys,
                llvm::bit_cast<uint64_t>(scale));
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

Val AttentionKernel::countVisible(Emitter &e, const Vals &batch, Val firstQuery,
                                  Val firstKey, Val count) const {
  Matrix bias = matrixOf(e, mask, batch);
  Val height = bias.rowStride.known() == 0
                   ? e.integer(1)
                   : min(e.integer(width), e[queries] - firstQuery);
  // Vectors run along whichever of the mask's axes lies together.
  bool alongQueries = bias.rowStride.known() == 1;
  Type type = e.getI32Type();
  Val zero = e.integer(0);
  auto scan = [&](Val outer, const Vals &initial) {
    return e.vectorLoop(
        zero, alongQueries ? height : count, lanes, /*isWhole=*/false, initial,
        [&](Val inner, const Lanes &active, const Vals &ends) {
          Val row = alongQueries ? inner : outer,
              column = alongQueries ? outer : inner;
          Val terms = bias.at(firstQuery + row, firstKey + column)
                          .load(active, alongQueries ? bias.rowStride
                                                     : bias.columnStride);
          Val end = convert(column + 1, type);
          if (!alongQueries)
            end = end + e.laneIndices(lanes, type);
          end = select(terms < lowestScore(e), ends[0], max(end, ends[0]));
          return Vals{active.mask ? select(active.mask, end, ends[0]) : end};
        });
  };
  Val ends = e.loop(zero, alongQueries ? count : height, 1,
                    {broadcast(e.integer(0, type), lanes)}, scan)[0];
  return convert(foldLanes(ends, max), e.getI64Type());
}

void AttentionKernel::forEachBlock(Emitter &e, const Vals &batch,
                                   Val firstQuery, int64_t most,
                                   function_ref<void(Val, Val)> body) const {
  e.loop(e.integer(0), e[keys], most, [&](Val firstKey) {
    Val count = min(e.integer(most), e[keys] - firstKey);
    if (!skipsHiddenKeys)
      return body(firstKey, count);
    count = countVisible(e, batch, firstQuery, firstKey, count);
    e.loop(min(count, e.integer(1)), [&](Val) { body(firstKey, count); });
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
