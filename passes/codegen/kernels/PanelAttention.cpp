//===- PanelAttention.cpp - Attention for many queries --------------------===//
//
// An item is one panel of queries, which lie along the lanes. Both products are
// then the register tile of any other, with keys and values read as scalars,
// and the softmax needs no sums across lanes. Scores exist for one block of
// keys at a time.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/kernels/AttentionKernel.h"
#include "passes/codegen/kernels/Product.h"

using namespace mlir;

namespace mil::codegen {
namespace {

/// A block's keys and scores fit the first-level cache beside the queries.
constexpr int64_t blockKeys = 48;

class PanelAttention : AttentionKernel {
public:
  PanelAttention(Unit &unit, const Attention &attention, RegisterTile tile)
      : AttentionKernel(unit, attention, "attention",
                        int64_t{tile.strips} * unit.options.target.lanes),
        tile(tile),
        areKeysDense(hasDenseRows(attention.key, attention.batch.size(),
                                  attention.depth)),
        areValuesDense(hasDenseRows(attention.value, attention.batch.size(),
                                    attention.valueDepth)) {
    call.describe(areKeysDense, areValuesDense);
    launch([&](Emitter &e) { emit(e); });
  }

private:
  /// Gives `count` rows as dense fp32, and fetches those of the next block.
  /// Others are copied, since their strides may fill only a few of the cache's
  /// sets.
  Pointer denseRows(Emitter &e, const Matrix &from, bool isDense, Val first,
                    Val count, Val length) const {
    if (isDense)
      return from.at(first, e.integer(0));
    bool isWhole = length.known() && *length.known() % lanes == 0;
    e.loop(count, [&](Val row) {
      e.vectorLoop(
          e.integer(0), length, lanes, isWhole, {},
          [&](Val column, const Lanes &active, const Vals &) {
            from.at(first + row + blockKeys, column).prefetch(/*level=*/2);
            (rows + (row * length + column))
                .store(from.at(first + row, column)
                           .load(active, from.columnStride),
                       active);
            return Vals();
          });
    });
    return rows;
  }

  void emitScores(Emitter &e, Pointer block, Val count) const {
    forEachTile(e, count, tile.rows, [&](Val first, int height) {
      Pointer keyRows = block + first * e[depth];
      storeTile(
          scores + first * width,
          multiplyTile(e, Vals(int64_t{height} * tile.strips, e.zeros(lanes)),
                       tile.strips, e[depth], queryPanel, [&](int row, Val k) {
                         return (keyRows + k + e[depth] * row).load();
                       }));
    });
  }

  /// Turns the block's scores into weights, and returns what earlier sums must
  /// be scaled by.
  Vals emitSoftmax(Emitter &e, const Vals &batch, Val firstQuery, Val firstKey,
                   Val count) const {
    Vals oldMaxima = loadTile(maxima, 1, tile.strips, lanes);
    Vals newMaxima =
        e.loop(e.integer(0), count, 1, oldMaxima, [&](Val k, Vals largest) {
          Vals row = loadTile(scores + k * width, 1, tile.strips, lanes);
          for (int strip = 0; strip < tile.strips; ++strip) {
            if (hasMask) {
              Matrix bias = matrixOf(e, mask, batch);
              Val first = firstQuery + int64_t{strip} * lanes;
              row[strip] = row[strip] +
                           bias.at(first, firstKey + k)
                               .load(e.firstLanes(lanes, e[queries] - first),
                                     bias.rowStride);
            }
            largest[strip] = max(row[strip], largest[strip]);
          }
          if (hasMask)
            storeTile(scores + k * width, row);
          return largest;
        });
    storeTile(maxima, newMaxima);

    Vals corrections, totals = loadTile(sums, 1, tile.strips, lanes);
    for (auto [before, now, total] : llvm::zip(oldMaxima, newMaxima, totals)) {
      corrections.push_back(expOfNegative(before - now));
      total = total * corrections.back();
    }
    storeTile(sums,
              e.loop(e.integer(0), count, 1, totals, [&](Val k, Vals totals) {
                Vals row = loadTile(scores + k * width, 1, tile.strips, lanes);
                for (auto [score, largest, total] :
                     llvm::zip(row, newMaxima, totals)) {
                  score = expOfNegative(score - largest);
                  total = total + score;
                }
                storeTile(scores + k * width, row);
                return totals;
              }));
    return corrections;
  }

  void emitValues(Emitter &e, Pointer block, Val count) const {
    forEachTile(e, e[valueDepth], tile.rows, [&](Val first, int height) {
      Vals partial =
          loadTile(results + first * width, height, tile.strips, lanes);
      Vals factors = loadTile(corrections, 1, tile.strips, lanes);
      for (auto [index, sum] : llvm::enumerate(partial))
        sum = sum * factors[index % tile.strips];
      storeTile(
          results + first * width,
          multiplyTile(
              e, partial, tile.strips, count, scores, [&](int row, Val k) {
                return (block + first + k * e[valueDepth] + row).load();
              }));
    });
  }

  void emitItem(Emitter &e, const Vals &batch, Val firstQuery) const {
    Matrix q = matrixOf(e, query, batch), out = matrixOf(e, destination, batch);
    e.loop(e.integer(tile.strips), [&](Val strip) {
      Val first = firstQuery + strip * lanes;
      Lanes active = e.firstLanes(lanes, e[queries] - first);
      // A gather would wait for each row in turn, so the rows are copied first.
      Pointer block =
          denseRows(e, q, /*isDense=*/false, first,
                    min(e.integer(lanes), e[queries] - first), e[depth]);
      e.loop(e[depth], [&](Val k) {
        Val column = (block + k).load(active, e[depth]);
        (queryPanel + (k * width + strip * lanes))
            .store(column * column.like(scale), {lanes});
      });
    });
    Vals zeros(tile.strips, e.zeros(lanes));
    e.loop(e[valueDepth],
           [&](Val row) { storeTile(results + row * width, zeros); });
    storeTile(sums, zeros);
    storeTile(maxima, Vals(tile.strips, broadcast(lowestScore(e), lanes)));

    forEachBlock(e, batch, firstQuery, blockKeys, [&](Val firstKey, Val count) {
      emitScores(e,
                 denseRows(e, matrixOf(e, key, batch), areKeysDense, firstKey,
                           count, e[depth]),
                 count);
      storeTile(corrections,
                emitSoftmax(e, batch, firstQuery, firstKey, count));
      emitValues(e,
                 denseRows(e, matrixOf(e, value, batch), areValuesDense,
                           firstKey, count, e[valueDepth]),
                 count);
    });

    e.loop(min(e.integer(width), e[queries] - firstQuery), [&](Val row) {
      Val total = divisor(e, (sums + row).load());
      e.vectorLoop(e.integer(0), e[valueDepth], lanes, /*isWhole=*/false, {},
                   [&](Val column, const Lanes &active, const Vals &) {
                     out.at(firstQuery + row, column)
                         .store((results + (column * width + row))
                                        .load(active, e.integer(width)) /
                                    total,
                                active, out.columnStride);
                     return Vals();
                   });
    });
  }

  void emit(Emitter &e) {
    Type single = e.getF32Type();
    maxima = e.scratch(single, width);
    sums = e.scratch(single, width);
    corrections = e.scratch(single, width);
    scores = e.scratch(single, blockKeys * width);
    rows = e.scratch(single,
                     blockKeys * std::max(longest(depth), longest(valueDepth)));
    queryPanel = e.scratch(single, longest(depth) * width);
    results = e.scratch(single, longest(valueDepth) * width);
    forEachPanel(e, [&](const Vals &batch, Val firstQuery) {
      emitItem(e, batch, firstQuery);
    });
  }

  RegisterTile tile;
  bool areKeysDense, areValuesDense;
  /// Scratch memory. All but `rows` hold a panel's width of queries in each
  /// row.
  Pointer maxima, sums, corrections, scores, rows, queryPanel, results;
};

} // namespace

void launchPanelAttention(Unit &unit, const Attention &attention) {
  [[maybe_unused]] PanelAttention kernel(
      unit, attention,
      RegisterTile::choose(unit.options.target, attention.queries));
}

} // namespace mil::codegen
