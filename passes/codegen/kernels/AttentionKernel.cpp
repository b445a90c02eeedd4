//===- AttentionKernel.cpp - Attention with a running softmax -------------===//
//
// An item is one panel of queries, which lie along the lanes. Both products are
// then the register tile of any other, with keys and values read as scalars,
// and the softmax needs no sums across lanes. Scores exist for one block of
// keys at a time.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Math/IR/Math.h"
#include "passes/codegen/kernels/Product.h"

#include <numbers>

using namespace mlir;

namespace mil::codegen {
namespace {

/// A block's keys and scores fit the first-level cache beside the queries.
constexpr int64_t blockKeys = 48;

/// 2^x for x <= 0, within 2e-7. It gives 0 below 2^-126, and keeps NaN.
Val exp2OfNegative(Val x) {
  Emitter &e = x.getEmitter();
  x = max(x.like(-127), x);
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  Val shifted = x + x.like(0x1.8p23 + 127),
      fraction = x - (shifted - x.like(0x1.8p23 + 127));
  Val power = polynomial(fraction, {1.3264727e-3, 9.6715129e-3, 5.5507337e-2,
                                    2.4022242e-1, 6.9314698e-1, 1});
  return power *
         bitcast(bitcast(shifted, e.getI32Type()) << 23, e.getF32Type());
}

class AttentionKernel {
public:
  AttentionKernel(Unit &unit, const Attention &attention)
      : tile(RegisterTile::choose(unit.options.target, attention.queries)),
        lanes(unit.options.target.lanes), width(int64_t{tile.strips} * lanes),
        scale(attention.scale), hasMask(attention.mask.buffer != nullptr),
        call(unit, "attention", /*fixesStrides=*/false) {
    Loops loops;
    for (auto [dim, extent] : llvm::enumerate(attention.batch))
      if (extent != 1)
        loops.push_back({extent, static_cast<unsigned>(dim)});
    Size panels = unit.builder.ceilDiv(attention.queries, width);
    itemExtents = call.extents(loops);
    itemExtents.push_back(call.pass(panels));
    queries = call.pass(attention.queries);
    keys = call.pass(attention.keys);
    depth = call.fix(attention.depth);
    valueDepth = call.fix(attention.valueDepth);
    call.describe(tile.strips, hasMask, llvm::bit_cast<uint64_t>(scale));
    call.credit(attention.op);

    auto rank = static_cast<unsigned>(attention.batch.size());
    llvm::append_values(loops, Loop{0, rank}, Loop{0, rank + 1});
    query = call.access(attention.query, loops);
    key = call.access(attention.key, loops);
    value = call.access(attention.value, loops);
    destination = call.access(attention.destination, loops);
    if (hasMask)
      mask = call.access(attention.mask, loops);

    PlanBuilder &builder = unit.builder;
    Size heads = product(attention.batch),
         depths = builder.add(attention.depth, attention.valueDepth);
    call.launch(
        {.items = heads * panels,
         .cycles = heads * panels * attention.keys * depths * tile.strips,
         .flops = heads * attention.queries * attention.keys * depths * 2,
         .bytes = heads * depths *
                  builder.add(attention.queries * 4,
                              attention.keys *
                                  storageBytes(attention.key.buffer->storage))},
        [&](Emitter &e) { emit(e); });
  }

private:
  /// One head's matrix.
  struct Matrix {
    Pointer start;
    Val rowStride, columnStride;
    Pointer at(Val row, Val column) const {
      return start + (row * rowStride + column * columnStride);
    }
  };

  static Matrix matrixOf(Emitter &e, const Access &access, const Vals &batch) {
    return {e[access.address] + e.dot(batch, access.strides),
            e[access.strides.end()[-2]], e[access.strides.back()]};
  }

  /// Copies rows as dense fp32, since strides of a power of two would fill only
  /// a few of the cache's sets. Fetches those of the next block meanwhile.
  void copyRows(Emitter &e, const Matrix &from, Val first, Val count,
                Val length) const {
    bool isWhole = length.known() && *length.known() % lanes == 0;
    e.loop(count, [&](Val row) {
      e.vectorLoop(e.integer(0), length, lanes, isWhole, {},
                   [&](Val column, const Lanes &active, const Vals &) {
                     from.at(first + row + blockKeys, column).prefetch();
                     (rows + (row * length + column))
                         .store(from.at(first + row, column)
                                    .load(active, from.columnStride),
                                active);
                     return Vals();
                   });
    });
  }

  void emitScores(Emitter &e, Val count) const {
    forEachTile(e, count, tile.rows, [&](Val first, int height) {
      Pointer keyRows = rows + first * e[depth];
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
    Val log2e = e.constant(e.getF32Type(), std::numbers::log2e);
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
      corrections.push_back(exp2OfNegative((before - now) * log2e));
      total = total * corrections.back();
    }
    storeTile(sums,
              e.loop(e.integer(0), count, 1, totals, [&](Val k, Vals totals) {
                Vals row = loadTile(scores + k * width, 1, tile.strips, lanes);
                for (auto [score, largest, total] :
                     llvm::zip(row, newMaxima, totals)) {
                  score = exp2OfNegative((score - largest) * log2e);
                  total = total + score;
                }
                storeTile(scores + k * width, row);
                return totals;
              }));
    return corrections;
  }

  void emitValues(Emitter &e, Val count) const {
    forEachTile(e, e[valueDepth], tile.rows, [&](Val first, int height) {
      Vals partial =
          loadTile(results + first * width, height, tile.strips, lanes);
      Vals factors = loadTile(corrections, 1, tile.strips, lanes);
      for (auto [index, sum] : llvm::enumerate(partial))
        sum = sum * factors[index % tile.strips];
      storeTile(
          results + first * width,
          multiplyTile(e, partial, tile.strips, count, scores,
                       [&](int row, Val k) {
                         return (rows + first + k * e[valueDepth] + row).load();
                       }));
    });
  }

  void emitItem(Emitter &e, const Vals &batch, Val firstQuery) const {
    Matrix q = matrixOf(e, query, batch), out = matrixOf(e, destination, batch);
    e.loop(e.integer(tile.strips), [&](Val strip) {
      Val first = firstQuery + strip * lanes;
      Lanes active = e.firstLanes(lanes, e[queries] - first);
      e.loop(e[depth], [&](Val k) {
        Val column = q.at(first, k).load(active, q.rowStride);
        (queryPanel + (k * width + strip * lanes))
            .store(column * column.like(scale), {lanes});
      });
    });
    Vals zeros(tile.strips, e.zeros(lanes));
    e.loop(e[valueDepth],
           [&](Val row) { storeTile(results + row * width, zeros); });
    storeTile(sums, zeros);
    // A finite start keeps a wholly masked block from giving -inf - -inf.
    storeTile(maxima,
              Vals(tile.strips,
                   broadcast(e.constant(e.getF32Type(),
                                        std::numeric_limits<float>::lowest()),
                             lanes)));

    e.loop(e.integer(0), e[keys], blockKeys, [&](Val firstKey) {
      Val count = min(e.integer(blockKeys), e[keys] - firstKey);
      copyRows(e, matrixOf(e, key, batch), firstKey, count, e[depth]);
      emitScores(e, count);
      storeTile(corrections,
                emitSoftmax(e, batch, firstQuery, firstKey, count));
      copyRows(e, matrixOf(e, value, batch), firstKey, count, e[valueDepth]);
      emitValues(e, count);
    });

    e.loop(min(e.integer(width), e[queries] - firstQuery), [&](Val row) {
      Val total = (sums + row).load();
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
    auto longest = [](Param extent) {
      return extent.argument < 0 ? extent.value : maxAttentionDepth;
    };
    Type single = e.getF32Type();
    maxima = e.scratch(single, width);
    sums = e.scratch(single, width);
    corrections = e.scratch(single, width);
    scores = e.scratch(single, blockKeys * width);
    rows = e.scratch(single,
                     blockKeys * std::max(longest(depth), longest(valueDepth)));
    queryPanel = e.scratch(single, longest(depth) * width);
    results = e.scratch(single, longest(valueDepth) * width);
    e.forEachItem([&](Val item) {
      Vals batch = e.unflatten(item, itemExtents);
      Val firstQuery = batch.pop_back_val() * width;
      emitItem(e, batch, firstQuery);
    });
  }

  RegisterTile tile;
  int lanes;
  int64_t width;
  double scale;
  bool hasMask;
  Call call;

  SmallVector<Param> itemExtents;
  Param queries, keys, depth, valueDepth;
  Access query, key, value, mask, destination;
  /// Scratch memory. All but `rows` hold a panel's width of queries in each
  /// row.
  Pointer maxima, sums, corrections, scores, rows, queryPanel, results;
};

} // namespace

void launchAttention(Unit &unit, const Attention &attention) {
  [[maybe_unused]] AttentionKernel kernel(unit, attention);
}

} // namespace mil::codegen
