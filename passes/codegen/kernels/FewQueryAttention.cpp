//===- FewQueryAttention.cpp - Attention for one token --------------------===//
//
// Bound by reading the keys and values. There are too few queries to fill a
// vector, so vectors run along the depth, and each row is read once, in place,
// for all the heads that share it.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/kernels/AttentionKernel.h"
#include "passes/codegen/kernels/Product.h"

using namespace mlir;

namespace mil::codegen {
namespace {

constexpr int64_t blockKeys = 64;
/// The most queries in an item.
constexpr int maxWidth = 8;
/// The most queries of one head for which this kernel is the faster.
constexpr int64_t mostQueries = 4;

/// Lane `i` of the result is the sum of the lanes of `vectors[i]`.
Val sumEach(Vals vectors) {
  const int lanes = vectors.front().lanes();
  for (int distance = 1; distance < lanes; distance *= 2) {
    SmallVector<int64_t> own, across;
    for (int lane = 0; lane < lanes; ++lane) {
      own.push_back(lane & distance ? lanes + lane : lane);
      across.push_back(own.back() ^ distance);
    }
    Vals sums;
    for (size_t i = 0; i < vectors.size(); i += 2)
      sums.push_back(pickLanes(vectors[i], vectors[i + 1], own) +
                     pickLanes(vectors[i], vectors[i + 1], across));
    vectors = sums;
  }
  return vectors.front();
}

class FewQueryAttention : AttentionKernel {
public:
  FewQueryAttention(Unit &unit, const Attention &attention)
      : AttentionKernel(unit, attention, "attention_rows",
                        attention.queries.getFactor()),
        lineBytes(unit.options.target.caches.lineBytes),
        registers(unit.options.target.registers) {
    launch([&](Emitter &e) { emit(e); });
  }

private:
  using Step =
      function_ref<Vals(Val column, const Lanes &, const Vals &carried)>;

  static Vals alongDepth(Emitter &e, Param extent, int count,
                         const Vals &initial, Step step) {
    return e.vectorLoop(e.integer(0), e[extent], count,
                        extent.argument < 0 && extent.value % count == 0,
                        initial, step);
  }

  /// The elements of the keys that one line of the cache holds.
  int64_t lineElements() const {
    return lineBytes / storageBytes(key.address.storage);
  }

  /// The products of `count` keys from `first` with each query, not yet summed
  /// across the lanes. Past the last key, it repeats.
  Vals multiplyKeys(Emitter &e, const Vals &batch, Val first,
                    int64_t count) const {
    Matrix k = matrixOf(e, key, batch), v = matrixOf(e, value, batch);
    auto step = [&](Val column, const Lanes &active, Vals sums) {
      for (int64_t index = 0; index < count; ++index) {
        Val row = min(first + index, e[keys] - 1);
        // The values are next, so they are fetched beside the keys.
        if (column.known().value_or(0) % lineElements() == 0)
          v.at(row, column).prefetch();
        Val keyPart = k.at(row, column).load(active);
        for (int64_t q = 0; q < width; ++q) {
          Val &sum = sums[q * count + index];
          sum = multiplyAdd(
              (scaledQueries + (e[depth] * q + column)).load(active), keyPart,
              sum);
        }
      }
      return sums;
    };
    Vals sums(width * count, e.zeros(lanes));
    constexpr int64_t mostUnrolled = 16;
    if (longest(depth) % lanes != 0 || longest(depth) > mostUnrolled * lanes)
      return alongDepth(e, depth, lanes, sums, step);
    for (int64_t column = 0; column < depth.value; column += lanes)
      sums = step(e.integer(column), {lanes}, sums);
    return sums;
  }

  void emitScores(Emitter &e, const Vals &batch, Val firstKey,
                  Val count) const {
    // Keys that are taken together share the loads of the queries.
    const int64_t together = width <= 4 ? 2 : 1;
    e.loop(e.integer(0), count, lanes, [&](Val first) {
      e.loop(e.integer(0), e.integer(lanes), together, [&](Val index) {
        Vals sums = multiplyKeys(e, batch, firstKey + first + index, together);
        for (int64_t i = 0; i < width * together; ++i)
          (products + (index + (i / together * lanes + i % together)) * lanes)
              .store(sums[i]);
      });
      e.loop(e.integer(width), [&](Val q) {
        (scores + (q * blockKeys + first))
            .store(sumEach(
                loadTile(products + q * lanes * lanes, 1, lanes, lanes)));
      });
    });
  }

  /// Turns one query's scores into weights.
  void emitSoftmax(Emitter &e, const Vals &batch, Val q, Val firstKey,
                   Val count) const {
    Pointer place = scores + q * blockKeys;
    if (hasMask) {
      Matrix bias = matrixOf(e, mask, batch);
      e.vectorLoop(e.integer(0), count, lanes, /*isWhole=*/false, {},
                   [&](Val index, const Lanes &active, const Vals &) {
                     (place + index)
                         .store((place + index).load({lanes}) +
                                bias.at(q, firstKey + index)
                                    .load(active, bias.columnStride));
                     return Vals();
                   });
    }
    Lanes active = e.firstLanes(blockKeys, count);
    Val block = select(active.mask, place.load({blockKeys}),
                       e.constant(e.getF32Type(), -HUGE_VAL));
    Val before = (maxima + q).load(), now = foldLanes(max(block, before), max),
        correction = expOfNegative(before - now);
    block = expOfNegative(block - now);
    place.store(block);
    (maxima + q).store(now);
    (corrections + q).store(correction);
    (totals + q)
        .store(multiplyAdd((totals + q).load(), correction,
                           foldLanes(block, std::plus<>())));
  }

  void emitValues(Emitter &e, const Vals &batch, Val firstKey,
                  Val count) const {
    Matrix k = matrixOf(e, key, batch), v = matrixOf(e, value, batch);
    // The sums take up to half of the registers.
    int span = lanes * static_cast<int>(llvm::bit_floor(
                           std::min<uint64_t>(registers / 2 / width, 4)));
    alongDepth(
        e, valueDepth, span, {},
        [&](Val column, const Lanes &active, const Vals &) {
          auto place = [&](int64_t q) {
            return results + (e[valueDepth] * q + column);
          };
          Vals sums;
          for (int64_t q = 0; q < width; ++q)
            sums.push_back(place(q).load(active) * (corrections + q).load());
          sums =
              e.loop(e.integer(0), count, 1, sums, [&](Val index, Vals sums) {
                // The next keys arrive while these values are in use.
                for (int64_t line = 0; line < span; line += lineElements())
                  k.at(firstKey + index + blockKeys, column + line).prefetch();
                Val row = v.at(firstKey + index, column).load(active);
                for (int64_t q = 0; q < width; ++q)
                  sums[q] = multiplyAdd(
                      (scores + (index + q * blockKeys)).load(), row, sums[q]);
                return sums;
              });
          for (int64_t q = 0; q < width; ++q)
            place(q).store(sums[q], active);
          return Vals();
        });
  }

  void emitHead(Emitter &e, const Vals &batch) const {
    Matrix in = matrixOf(e, query, batch),
           out = matrixOf(e, destination, batch);
    auto forEachPart =
        [&](Param extent,
            function_ref<void(Val q, Val column, const Lanes &)> body) {
          e.loop(e.integer(width), [&](Val q) {
            alongDepth(e, extent, lanes, {},
                       [&](Val column, const Lanes &active, const Vals &) {
                         body(q, column, active);
                         return Vals();
                       });
          });
        };
    forEachPart(depth, [&](Val q, Val column, const Lanes &active) {
      Val part = in.at(q, column).load(active, in.columnStride);
      (scaledQueries + (q * e[depth] + column))
          .store(part * part.like(scale), active);
    });
    forEachPart(valueDepth, [&](Val q, Val column, const Lanes &active) {
      (results + (q * e[valueDepth] + column)).store(e.zeros(lanes), active);
    });
    maxima.store(lowestScore(e), {maxWidth});
    totals.store(e.zeros(maxWidth));

    forEachBlock(
        e, batch, e.integer(0), blockKeys, [&](Val firstKey, Val count) {
          emitScores(e, batch, firstKey, count);
          e.loop(e.integer(width),
                 [&](Val q) { emitSoftmax(e, batch, q, firstKey, count); });
          emitValues(e, batch, firstKey, count);
        });
    forEachPart(valueDepth, [&](Val q, Val column, const Lanes &active) {
      out.at(q, column).store(
          (results + (q * e[valueDepth] + column)).load(active) /
              divisor(e, (totals + q).load()),
          active, out.columnStride);
    });
  }

  void emit(Emitter &e) {
    Type single = e.getF32Type();
    maxima = e.scratch(single, maxWidth);
    totals = e.scratch(single, maxWidth);
    corrections = e.scratch(single, maxWidth);
    products = e.scratch(single, width * lanes * lanes);
    scores = e.scratch(single, width * blockKeys);
    scaledQueries = e.scratch(single, width * longest(depth));
    results = e.scratch(single, width * longest(valueDepth));
    forEachPanel(e, [&](const Vals &batch, Val) { emitHead(e, batch); });
  }

  int64_t lineBytes, registers;
  /// Scratch memory, with a row for each query.
  Pointer maxima, totals, corrections, products, scores, scaledQueries, results;
};

std::array<View *, 5> viewsOf(Attention &attention) {
  return {&attention.query, &attention.key, &attention.value, &attention.mask,
          &attention.destination};
}

/// Makes the queries the last axis of the batch, which leaves one for each.
void moveQueriesToBatch(Attention &attention) {
  size_t axis = attention.batch.size();
  for (View *view : viewsOf(attention)) {
    Sizes &strides = view->layout.strides;
    strides.resize(axis + 2);
    bool isPerQuery = view != &attention.key && view != &attention.value;
    strides.insert(strides.begin() + axis + isPerQuery, 0);
  }
  attention.batch.push_back(std::exchange(attention.queries, 1));
}

/// For one query: heads that share their keys and values become the queries.
void groupHeads(Attention &attention) {
  size_t rank = attention.batch.size();
  for (auto [axis, extent] : llvm::enumerate(attention.batch)) {
    if (!extent.isStatic() || extent == 1 ||
        attention.key.layout.stride(axis) != 0 ||
        attention.value.layout.stride(axis) != 0)
      continue;
    int64_t width = maxWidth;
    while (extent.getFactor() % width != 0)
      --width;
    for (View *view :
         {&attention.query, &attention.mask, &attention.destination}) {
      Sizes &strides = view->layout.strides;
      strides.resize(rank + 2);
      strides[rank] = std::exchange(strides[axis], strides[axis] * width);
    }
    extent = extent.getFactor() / width;
    attention.queries = width;
    return;
  }
}

} // namespace

Size hasFewQueries(Unit &unit, const Attention &attention) {
  size_t last = attention.batch.size() + 1;
  const Size &queries = attention.queries;
  // Without a cache, few queries would meet few keys, and there is no gain.
  if (queries == 0 || queries.getFactor() > mostQueries ||
      (!queries.isStatic() && queries == attention.keys) ||
      attention.key.layout.stride(last) != 1 ||
      attention.value.layout.stride(last) != 1)
    return 0;
  return unit.builder.compute(Opcode::Less, queries, mostQueries + 1);
}

void launchFewQueryAttention(Unit &unit, const Attention &attention) {
  Attention arranged = attention;
  if (!arranged.queries.isStatic())
    moveQueriesToBatch(arranged);
  if (arranged.queries == 1)
    groupHeads(arranged);
  [[maybe_unused]] FewQueryAttention kernel(unit, arranged);
}

} // namespace mil::codegen
