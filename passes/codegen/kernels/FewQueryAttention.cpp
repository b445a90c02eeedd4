//===- FewQueryAttention.cpp - Attention for one token --------------------===//
//
// Bound by reading the keys and values. There are too few queries to fill a
// vector, so vectors run along the depth, and each row is read once, in place.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/kernels/AttentionKernel.h"

using namespace mlir;

namespace mil::codegen {
namespace {

constexpr int64_t blockKeys = 64;
/// Rows are far enough apart that the hardware may not see their order.
constexpr int64_t keysAhead = 16;

class FewQueryAttention : AttentionKernel {
public:
  FewQueryAttention(Unit &unit, const Attention &attention)
      : AttentionKernel(unit, attention, "attention_rows",
                        attention.queries.getFactor()),
        lineBytes(unit.options.target.caches.lineBytes) {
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

  void emitScores(Emitter &e, const Vals &batch, Val firstKey,
                  Val count) const {
    Matrix k = matrixOf(e, key, batch), v = matrixOf(e, value, batch);
    e.loop(count, [&](Val index) {
      Val row = firstKey + index;
      Vals sums = alongDepth(
          e, depth, 2 * lanes, Vals(width, e.zeros(2 * lanes)),
          [&](Val column, const Lanes &active, Vals sums) {
            // The values are next, so they are fetched beside the keys.
            for (int64_t line = 0; line < int64_t{2} * lanes;
                 line += lineBytes / storageBytes(key.address.storage)) {
              k.at(row + keysAhead, column + line).prefetch();
              v.at(row, column + line).prefetch(/*level=*/2);
            }
            Val keyPart = k.at(row, column).load(active);
            for (auto [q, sum] : llvm::enumerate(sums))
              sum = multiplyAdd((scaledQueries +
                                 (e[depth] * static_cast<int64_t>(q) + column))
                                    .load(active),
                                keyPart, sum);
            return sums;
          });
      for (int64_t q = 0; q < width; ++q) {
        Val score = foldLanes(sums[q], std::plus<>());
        if (hasMask)
          score = score + matrixOf(e, mask, batch).at(e.integer(q), row).load();
        (scores + (index + q * blockKeys)).store(score);
      }
    });
  }

  /// Turns one query's scores into weights.
  void emitSoftmax(Emitter &e, Val q, Val count) const {
    Pointer place = scores + q * blockKeys;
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
    Matrix v = matrixOf(e, value, batch);
    int span = lanes * (width > 2 && lanes < 16 ? 2 : 4);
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
    maxima.store(lowestScore(e), {lanes});
    totals.store(e.zeros(lanes));

    e.loop(e.integer(0), e[keys], blockKeys, [&](Val firstKey) {
      Val count = min(e.integer(blockKeys), e[keys] - firstKey);
      emitScores(e, batch, firstKey, count);
      e.loop(e.integer(width), [&](Val q) { emitSoftmax(e, q, count); });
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
    maxima = e.scratch(single, lanes);
    totals = e.scratch(single, lanes);
    corrections = e.scratch(single, lanes);
    scores = e.scratch(single, width * blockKeys);
    scaledQueries = e.scratch(single, width * longest(depth));
    results = e.scratch(single, width * longest(valueDepth));
    forEachPanel(e, [&](const Vals &batch, Val) { emitHead(e, batch); });
  }

  int64_t lineBytes;
  /// Scratch memory, with a row for each query.
  Pointer maxima, totals, corrections, scores, scaledQueries, results;
};

} // namespace

void launchFewQueryAttention(Unit &unit, const Attention &attention) {
  [[maybe_unused]] FewQueryAttention kernel(unit, attention);
}

} // namespace mil::codegen
