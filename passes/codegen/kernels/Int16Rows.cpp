//===- Int16Rows.cpp - A few rows by a weight that is integers ------------===//
//
// The weight's integers are used as they are, and its scale is applied once to
// a block's sum. Each block of the rows is written as a sum of terms: 16-bit
// integers times a scale. Most need one term. Where a huge channel takes the
// bits of the others, a second and a third hold what rounding has left.
//
// With a dot product of bytes, each integer is two signed digits in base 256,
// which meet the weight's codes in half the instructions.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/kernels/Quantize.h"
#include "passes/codegen/kernels/RowKernel.h"

using namespace mlir;

namespace mil::codegen {
namespace {

/// A block gets one more term for each of these powers of 2 by which its
/// largest value passes the geometric mean of those that are not 0.
constexpr std::array outlierExponents = {6, 21};

/// The depth of a block, which has one scale in the weight; 0 if none fits.
int blockDepthOf(const Product &product) {
  const StripFormat &format = product.weight->format;
  for (int depth : {32, 16})
    if (depth % format.chunkDepth() == 0 && format.blockDepth % depth == 0 &&
        product.depth[0].extent.getFactor() % depth == 0)
      return depth;
  return 0;
}

/// The terms of each group of rows, in 32-bit words: their number, then for
/// each the index of its block and a part for each row.
struct Terms {
  /// A row's part of a term.
  struct Part {
    Pointer scale, sum, integers;
  };

  int64_t partWords() const { return 2 + blockDepth / 2; }
  int64_t termWords() const { return 1 + rows * partWords(); }
  int64_t groupWords() const {
    return 1 + blocks * (1 + std::ssize(outlierExponents)) * termWords();
  }
  Pointer termAt(Pointer group, Val index) const {
    return group + 1 + index * termWords();
  }
  Part partOf(Pointer term, Val row) const {
    Pointer start = term + 1 + row * partWords();
    return {start.as(row.getEmitter().getF32Type()), start + 1, start + 2};
  }

  int blockDepth;
  int64_t rows, blocks;
  /// Whether a part has its integers' low digits and then their high ones, in
  /// place of the pairs that `decodePairs` has.
  bool hasDigits;
  Buffer *buffer = nullptr;
};

Val countTerms(Val block) {
  Emitter &e = block.getEmitter();
  // The bits of a float are nearly its logarithm.
  Val sizes = abs(block), bits = bitcast(sizes, e.getI32Type()),
      gaps = convert(foldLanes(bits, max) - bits, e.getF32Type());
  Val count = e.integer(1);
  for (int64_t exponent : outlierExponents) {
    Val excess = select(bits > 0, gaps - (exponent << 23), gaps.like(0));
    count =
        count + convert(foldLanes(excess, std::plus<>()) > 0, e.getI64Type());
  }
  return count;
}

void storeDigits(Pointer destination, Val integers) {
  Pointer bytes = destination.as(integers.getEmitter().getI8Type());
  bytes.store(integers);
  (bytes + integers.lanes()).store((integers + 128) >> 8);
}

void storePairs(Pointer destination, Val integers) {
  SmallVector<int64_t> order;
  for (int64_t first = 0; first < integers.lanes(); first += 4)
    llvm::append_values(order, first, first + 2, first + 1, first + 3);
  destination.as(integers.getEmitter().getI16Type())
      .store(pickLanes(integers, integers, order));
}

/// Writes the next term of a block, and returns what it leaves. The integers'
/// L1 norm is at most `largestNorm`.
Val writePart(const Terms::Part &part, Val block, int64_t largestNorm,
              bool hasDigits) {
  Emitter &e = block.getEmitter();
  Val unit = normalizer(foldLanes(abs(block), max));
  // NaN or infinity in the block makes the norm NaN, and so the product.
  Val norm = foldLanes(abs(block) * unit, std::plus<>());
  const double largest = hasDigits ? 127 * 256 + 126 : 32766;
  Val factor = unit * min(norm.like(largest),
                          norm.like(static_cast<double>(largestNorm)) / norm);
  Val scale = factor.like(1) / factor, magic = factor.like(0x1.8p23),
      shifted = block * factor + magic;
  Val integers =
      bitcast(shifted, e.getI32Type()) - bitcast(magic, e.getI32Type());
  (hasDigits ? storeDigits : storePairs)(part.integers, integers);
  part.scale.store(scale);
  part.sum.store(foldLanes(integers, std::plus<>()));
  return multiplyAdd(magic - shifted, scale, block);
}

Terms splitIntoTerms(Unit &unit, const Product &product) {
  RowGroups groups(product);
  const int64_t depth = product.depth[0].extent.getFactor();
  const int blockDepth = blockDepthOf(product);
  Terms terms{blockDepth, groups.rows, depth / blockDepth,
              !unit.options.target.byteDot.empty() &&
                  !product.weight->format.hasIntegerPalette};
  Size items = tripCount(product.batch) * groups.count;
  terms.buffer = unit.allocate(IntegerType::get(unit.context, 32),
                               items * terms.groupWords());
  // No sum may overflow, though each value may round upwards.
  const int64_t largestNorm =
      INT32_MAX / product.weight->format.largestInteger() - blockDepth;

  Call call(unit, "quantize_rows", /*fixesStrides=*/false);
  call.describe(blockDepth, groups.rows, largestNorm, terms.hasDigits);
  Loops loops = product.resultLoops();
  loops.pop_back();
  SmallVector<Param> extents = call.extents(loops);
  Access left = call.access(product.nest.left->getView(), loops);
  Param stride =
            call.stride(product.nest.left->layout.stride(product.depth[0].dim)),
        blocks = call.pass(terms.blocks),
        groupWords = call.pass(terms.groupWords());
  Address destination = call.output({terms.buffer});

  auto addBlock = [&](Emitter &e, Val item, Pointer group, Val block,
                      Val first) {
    auto load = [&](Val row) {
      Val start =
          e.dot(e.unflatten(item * groups.rows + row, extents), left.strides);
      return broadcast(
          (e[left.address] + (start + block * blockDepth * e[stride]))
              .load({blockDepth}, e[stride]),
          blockDepth);
    };
    Val rows = e.integer(groups.rows);
    Val end = first + e.loop(e.integer(0), rows, 1, {e.integer(1)},
                             [&](Val row, const Vals &most) {
                               return Vals{max(countTerms(load(row)), most[0])};
                             })[0];
    e.loop(rows, [&](Val row) {
      e.loop(first, end, 1, {load(row)}, [&](Val index, const Vals &rest) {
        Pointer term = terms.termAt(group, index);
        term.store(block);
        return Vals{writePart(terms.partOf(term, row), rest[0], largestNorm,
                              terms.hasDigits)};
      });
    });
    return end;
  };
  Size values = items * groups.rows * depth;
  call.launch({items, values, values * 12, values * 6}, [&](Emitter &e) {
    e.forEachItem([&](Val item) {
      Pointer group = e[destination] + item * e[groupWords];
      group.store(e.loop(e.integer(0), e[blocks], 1, {e.integer(0)},
                         [&](Val block, const Vals &count) {
                           return Vals{
                               addBlock(e, item, group, block, count[0])};
                         })[0]);
    });
  });
  return terms;
}

class Int16Rows final : public RowKernel {
public:
  Int16Rows(Unit &unit, const Product &product, const Terms &terms)
      : RowKernel(unit, product, "rows_int16"), terms(terms) {}

private:
  void bindLeft() override {
    call.describe(terms.blockDepth);
    left = call.address({terms.buffer});
    groupWords = call.pass(terms.groupWords());
  }

  /// Each row's integers times those of the weight.
  Vals multiplyPairs(Emitter &e, const StripDecoder &strip, Val first,
                     ArrayRef<Terms::Part> parts) const {
    // Without an instruction for pairs, their halves are added only at the end.
    const bool isApart = target.widensProducts;
    Type word = e.getI32Type();
    auto widen = [&](Val pairs) {
      return convert(bitcast(pairs, e.getI16Type()), word);
    };
    Vals sums(parts.size(),
              broadcast(e.integer(0, word), (isApart ? 2 : 1) * target.lanes));
    strip.decodePairs(first, terms.blockDepth, [&](int pair, Val weights) {
      for (auto [part, sum] : llvm::zip(parts, sums)) {
        Val own = broadcast((part.integers + pair).load(), target.lanes);
        sum = isApart ? sum + widen(own) * widen(weights)
                      : addPairProducts(target, own, weights, sum);
      }
    });
    if (isApart)
      for (Val &sum : sums)
        sum = everyOtherLane(sum, 0) + everyOtherLane(sum, 1);
    return sums;
  }

  /// The same, from digits.
  Vals multiplyDigits(Emitter &e, const StripDecoder &strip, Val first,
                      ArrayRef<Terms::Part> parts) const {
    // The instruction reads bytes as signed, so whole ones are moved down.
    const int64_t shift = format.bits == 8 ? 128 : 0;
    Vals lows(parts.size(),
              broadcast(e.integer(0, e.getI32Type()), target.lanes));
    Vals highs = lows;
    strip.decodeBytes(first, terms.blockDepth, [&](int quad, Val codes) {
      auto add = [&](Val &sum, Pointer digits) {
        Val own = broadcast((digits + quad).load(), target.lanes);
        sum = e.intrinsic(target.byteDot, sum.get().getType(),
                          {sum, codes + -shift, bitcast(own, e.getI8Type())});
      };
      for (auto [part, low, high] : llvm::zip(parts, lows, highs)) {
        add(low, part.integers);
        add(high, part.integers + terms.blockDepth / 4);
      }
    });
    Vals sums;
    for (auto [part, low, high] : llvm::zip(parts, lows, highs))
      sums.push_back(low + (high << 8) + part.sum.load() * shift);
    return sums;
  }

  Vals addTerm(Emitter &e, const StripDecoder &strip, Pointer term,
               Vals totals) const {
    Val first = convert(term.load(), e.getI64Type()) * terms.blockDepth;
    SmallVector<Terms::Part> parts;
    for (int64_t row = 0; row < groups.rows; ++row)
      parts.push_back(terms.partOf(term, e.integer(row)));
    Vals sums = terms.hasDigits ? multiplyDigits(e, strip, first, parts)
                                : multiplyPairs(e, strip, first, parts);
    auto [scale, zero] = strip.scalingAt(first);
    for (auto [part, integers, total] : llvm::zip(parts, sums, totals)) {
      if (!format.storesZero)
        integers = integers - part.sum.load() * format.fixedZero;
      Val sum = convert(integers, e.getF32Type());
      if (format.storesZero)
        sum = multiplyAdd(convert(part.sum.load() * -1, e.getF32Type()), zero,
                          sum);
      total = multiplyAdd(sum * scale, part.scale.load(), total);
    }
    return totals;
  }

  Vals multiply(Emitter &e, const Item &item,
                const StripDecoder &strip) const override {
    Pointer group = e[left] + item.group * e[groupWords];
    return e.loop(e.integer(0), convert(group.load(), e.getI64Type()), 1,
                  Vals(groups.rows, e.zeros(target.lanes)),
                  [&](Val index, const Vals &totals) {
                    return addTerm(e, strip, terms.termAt(group, index),
                                   totals);
                  });
  }

  const Terms &terms;
  Address left;
  Param groupWords;
};

} // namespace

bool suitsInt16Rows(const Product &product) {
  return product.weight->format.isIntegers() && blockDepthOf(product) != 0;
}

void launchInt16Rows(Unit &unit, const Product &product) {
  Terms terms = splitIntoTerms(unit, product);
  Int16Rows(unit, product, terms).launch();
}

} // namespace mil::codegen
