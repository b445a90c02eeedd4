//===- Quantize.cpp - Products in 16-bit integers -------------------------===//

#include "passes/codegen/kernels/Quantize.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "passes/codegen/kernels/StripDecoder.h"

using namespace mlir;

namespace mil::codegen {

Val normalizer(Val largest) {
  return largest.like(1) / max(largest, largest.like(0x1p-100));
}

/// What normalized values are multiplied by, given the sum of their squares.
/// NaN or infinity in the block makes it NaN, and so the product.
static Val gain(Val squares) {
  Val norm = squares.getEmitter().make<math::SqrtOp>(squares.get());
  return min(norm.like(32766), norm.like(46000) / norm);
}

static Val toInteger(Val x) {
  Emitter &e = x.getEmitter();
  // Adding 1.5 * 2^23 rounds to an integer, whose low 16 bits end the mantissa.
  return bitcast(x + x.like(0x1.8p23), e.getI32Type());
}

QuantizedRows quantizeRows(Unit &unit, Buffer &source, int64_t length,
                           int64_t blockLength, const Balance &balance) {
  const int lanes = unit.options.target.lanes;
  const int64_t blocks = llvm::divideCeilSigned(length, blockLength);
  const auto padded = static_cast<int64_t>(llvm::alignTo(length, lanes));
  Size rows = *source.count.divideExactly(length);
  QuantizedRows result{
      unit.allocate(IntegerType::get(unit.context, 16), rows * padded),
      unit.allocate(source.storage, rows * blocks), padded, blocks};

  Call call(unit, "quantize", /*fixesStrides=*/false);
  bool isWhole = length == padded;
  call.describe(isWhole);
  Address from = call.address({&source}), values = call.output({result.values}),
          scales = call.output({result.scales});
  Param rowLength = call.pass(length), paddedLength = call.pass(padded),
        step = call.pass(blockLength), blockCount = call.pass(blocks);
  Address factors = call.address(balance.factors);
  call.describe(balance.groups.size());
  auto groups =
      llvm::map_to_vector(balance.groups, [&](const ChannelGroup &group) {
        return std::array{call.pass(group.rowStride), call.pass(group.count),
                          call.pass(group.tableStride)};
      });
  call.launch(
      {rows, rows * (length / 4), rows * length * 6, rows * length * 6},
      [&](Emitter &e) {
        e.forEachItem([&](Val row) {
          Pointer input = e[from] + row * e[rowLength], ownFactors = e[factors];
          for (auto [rowStride, count, tableStride] : groups)
            ownFactors =
                ownFactors + row / e[rowStride] % e[count] * e[tableStride];
          auto balanced = [&](Val at, const Lanes &active) {
            return (input + at).load(active) * (ownFactors + at).load(active);
          };
          e.loop(e[blockCount], [&](Val block) {
            Val begin = block * e[step],
                end = min(begin + e[step], e[rowLength]);
            auto reduce = [&](function_ref<Val(Val, Val)> add,
                              function_ref<Val(Val, Val)> combine) {
              return foldLanes(
                  e.vectorLoop(
                      begin, end, lanes, isWhole, {e.zeros(lanes)},
                      [&](Val at, const Lanes &active, const Vals &sum) {
                        return Vals{add(balanced(at, active), sum[0])};
                      })[0],
                  combine);
            };
            Val unit = normalizer(reduce(
                [](Val x, Val largest) { return max(abs(x), largest); }, max));
            Val squares = reduce(
                [&](Val x, Val sum) {
                  return multiplyAdd(x * unit, x * unit, sum);
                },
                std::plus<>());
            Val factor = unit * gain(squares);
            (e[scales] + (row * e[blockCount] + block))
                .store(factor.like(1) / factor);
            e.vectorLoop(begin, end, lanes, isWhole, {},
                         [&](Val at, const Lanes &active, const Vals &) {
                           (e[values] + (row * e[paddedLength] + at))
                               .store(toInteger(balanced(at, active) * factor));
                           return Vals();
                         });
          });
        });
      });
  return result;
}

Val quantizeColumns(Emitter &e, Pointer source, Val count, int lanes,
                    Pointer pairs, int64_t pairStride) {
  (source + count * lanes).store(e.zeros(lanes));
  // Even and odd depths go side by side, which halves the chains of dependent
  // ops.
  Val pairCount = (count + 1) / 2;
  auto pairAt = [&](Val pair) {
    return (source + pair * (int64_t{2} * lanes)).load({2 * lanes});
  };
  auto reduce = [&](function_ref<Val(Val, Val)> add,
                    function_ref<Val(Val, Val)> combine) {
    Val both = e.loop(e.integer(0), pairCount, 1, {e.zeros(2 * lanes)},
                      [&](Val pair, const Vals &sum) {
                        return Vals{add(pairAt(pair), sum[0])};
                      })[0];
    return combine(slice(both, 0, lanes), slice(both, lanes, lanes));
  };
  Val unit = normalizer(
      reduce([](Val x, Val largest) { return max(abs(x), largest); }, max));
  Val units = pickLanes(
      unit, unit, llvm::to_vector(llvm::seq<int64_t>(int64_t{2} * lanes)));
  Val factor = unit * gain(reduce(
                          [&](Val x, Val sum) {
                            return multiplyAdd(x * units, x * units, sum);
                          },
                          std::plus<>()));
  e.loop(pairCount, [&](Val pair) {
    Val both = pairAt(pair);
    Val even = toInteger(slice(both, 0, lanes) * factor),
        odd = toInteger(slice(both, lanes, lanes) * factor);
    (pairs + pair * pairStride).store((even & 0xffff) | odd << 16);
  });
  return factor.like(1) / factor;
}

Val addPairProducts(const Target &target, Val left, Val right, Val sum) {
  Emitter &e = sum.getEmitter();
  Type type = sum.get().getType();
  left = bitcast(left, e.getI16Type());
  right = bitcast(right, e.getI16Type());
  const PairDot &dot = target.pairDot;
  if (dot.intrinsic.empty()) {
    // LLVM makes widening multiplies and a pairwise sum of this.
    Val products =
        convert(left, e.getI32Type()) * convert(right, e.getI32Type());
    return sum + (everyOtherLane(products, 0) + everyOtherLane(products, 1));
  }
  return dot.accumulates
             ? e.intrinsic(dot.intrinsic, type, {sum, left, right})
             : sum + e.intrinsic(dot.intrinsic, type, {left, right});
}

} // namespace mil::codegen
