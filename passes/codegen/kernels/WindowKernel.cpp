//===- WindowKernel.cpp - Depthwise convolutions and pools ----------------===//
//
// Vectors run along the channels. A tile is a run of outputs along the last
// axis with its sums in registers, so each input is loaded once for all the
// windows that cover it. Taps that fall in the padding are left out. An item is
// some rows of a block of channels, whose weights stay in the first-level
// cache.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/kernels/Kernels.h"
#include "passes/codegen/kernels/StripDecoder.h"
#include "passes/codegen/plan/Weights.h"

#include <map>

using namespace mlir;

namespace mil::codegen {
namespace {

class WindowKernel {
public:
  WindowKernel(Unit &unit, const Nest &nest)
      : nest(nest), builder(unit.builder), target(unit.options.target),
        lanes(target.lanes), along(nest.windows.back()),
        channels(nest.extents[nest.columnLoop].getFactor()),
        call(unit, nest.term->isView() ? "pool" : "depthwise",
             /*fixesStrides=*/true) {
    orderLoops();
    bindOperands(unit);
    chooseTiles();

    Size rows = tripCount(ArrayRef(loops).drop_back(2));
    Size items = chooseItems(rows);
    Size outputs = tripCount(loops), terms = outputs * tapCount;
    Size inputs = outputs * along.stride;
    for (const WindowAxis &window : ArrayRef(nest.windows).drop_back())
      inputs = inputs * window.stride;
    call.launch({.items = items,
                 .cycles = builder.ceilDiv(terms, lanes),
                 .flops = terms * (weight ? 2 : 1),
                 .bytes = builder.add(inputs, outputs) * 4},
                [&](Emitter &e) { emit(e); });
  }

private:
  /// The other parallel loops, then the one along a tile, then the channels.
  void orderLoops() {
    auto channel = static_cast<unsigned>(nest.columnLoop);
    for (unsigned dim = 0; dim < nest.extents.size(); ++dim)
      if (!nest.isReduced[dim] && dim != channel && dim != along.output)
        loops.push_back({nest.extents[dim], dim});
    for (unsigned dim : {along.output, channel})
      loops.push_back({nest.extents[dim], dim});
    for (const WindowAxis &window : nest.windows)
      taps.push_back({nest.extents[window.tap], window.tap});
    tapCount = tripCount(taps).getFactor();
  }

  void bindOperands(Unit &unit) {
    const Expr *term = nest.term;
    View source = (term->isView() ? term : term->operands[0])->getView();
    extents = call.extents(loops);
    tapExtents = call.extents(taps);
    input = call.access(source, loops);
    tapStrides = call.strides(source.layout, taps);
    for (const WindowAxis &window : nest.windows) {
      size_t loop = llvm::find_if(loops,
                                  [&](const Loop &other) {
                                    return other.dim == window.output;
                                  }) -
                    loops.begin();
      call.describe(loop, window.stride, window.dilation);
      axes.push_back(
          {loop, call.fix(window.position.offset), call.fix(window.extent)});
    }
    if (!term->isView()) {
      weight = packWeight(
          unit, term->operands[1]->getView(), nest.extents, {},
          loops.back().dim,
          llvm::map_to_vector(taps, [](const Loop &tap) { return tap.dim; }),
          /*prefersIntegers=*/false);
      describeFormat(call, weight->format);
      strips = call.address(weight->slot, IntegerType::get(unit.context, 8));
      paddedTaps = static_cast<int64_t>(
          llvm::alignTo(tapCount, weight->format.chunkDepth()));
    }
    call.describeOp(nest.combiner);
    destination = call.output(nest.destination, loops);
    formula = call.formula({nest.result, nest.initial}, loops);
  }

  /// Finds the whole tiles that touch no padding. The outputs on either side of
  /// them get tiles of their own if they are few and fixed, and else go singly.
  void chooseTiles() {
    const Size &width = nest.extents[along.output];
    Size before = along.position.offset * -1;
    tileWidth = target.registers / 2;
    if (width.isStatic())
      tileWidth = llvm::divideCeilSigned(
          width.getFactor(),
          llvm::divideCeilSigned(width.getFactor(), tileWidth));
    auto atLeastZero = [&](const Size &size) {
      return builder.compute(Opcode::Max, size, 0);
    };
    auto atMostWidth = [&](const Size &size) {
      return builder.compute(Opcode::Min, size, width);
    };
    int64_t reach = (taps.back().extent.getFactor() - 1) * along.dilation;
    Size fitting = atMostWidth(builder.ceilDiv(
        atLeastZero(builder.add(builder.add(along.extent, before), -reach)),
        along.stride));
    Size begin, end;
    auto placeTiles = [&](int64_t alignment) {
      begin = atMostWidth(builder.ceilDiv(before, along.stride * alignment) *
                          alignment);
      Size room = atLeastZero(builder.compute(Opcode::Sub, fitting, begin));
      end = builder.add(begin, builder.compute(Opcode::Div, room, tileWidth) *
                                   tileWidth);
    };
    if (width.isStatic() && before.isStatic() && along.extent.isStatic()) {
      constexpr int64_t mostEdgeTiles = 4;
      placeTiles(tileWidth);
      unrollsEdges = width.getFactor() - end.getFactor() + begin.getFactor() <=
                     mostEdgeTiles * tileWidth;
    }
    if (!unrollsEdges)
      placeTiles(1);
    call.describe(tileWidth, unrollsEdges);
    interiorBegin = call.fix(begin);
    interiorEnd = call.fix(end);
  }

  Size chooseItems(const Size &rows) {
    // Whole cache lines, and enough outputs to repay decoding the weights.
    constexpr int64_t line = 16, widest = 256, leastOutputs = 128;
    int64_t fitting = std::clamp(
        target.caches.firstLevelBytes / 2 / (4 * tapCount), line, widest);
    block = static_cast<int64_t>(
        llvm::alignTo(llvm::divideCeilSigned(
                          channels, llvm::divideCeilSigned(channels, fitting)),
                      line));
    Size runs = builder.compute(
        Opcode::Max, 1,
        builder.compute(Opcode::Min, rows,
                        builder.compute(Opcode::Div,
                                        rows * nest.extents[along.output],
                                        leastOutputs)));
    call.describe(block);
    rowCount = call.fix(rows);
    runCount = call.fix(runs);
    return runs * llvm::divideCeilSigned(channels, block);
  }

  /// One row of outputs, in one block of channels.
  struct Row {
    Vals indices;
    Val firstChannel, endChannel;
  };

  /// Adds one tap, or some of a row of taps, to the sums.
  using AddTaps =
      function_ref<Vals(Pointer inputs, Val firstTap, const Vals &sums)>;

  /// Calls `add` for each tap of the axes from `axis` up to `last` that is
  /// inside the input, for the output at `indices`.
  Vals forEachTap(Emitter &e, size_t axis, size_t last, const Vals &indices,
                  Pointer inputs, Val tap, const Vals &initial,
                  AddTaps add) const {
    if (axis == last)
      return add(inputs, tap, initial);
    const WindowAxis &window = nest.windows[axis];
    Val start = indices[axes[axis].loop] * window.stride + e[axes[axis].origin];
    auto tapsBefore = [&](Val position) {
      return (max(position - start, e.integer(0)) + (window.dilation - 1)) /
             window.dilation;
    };
    Val count = e[tapExtents[axis]];
    return e.loop(tapsBefore(e.integer(0)),
                  min(count, tapsBefore(e[axes[axis].extent])), 1, initial,
                  [&](Val index, const Vals &carried) {
                    return forEachTap(e, axis + 1, last, indices,
                                      inputs + index * e[tapStrides[axis]],
                                      tap * count + index, carried, add);
                  });
  }

  Val addTerm(Emitter &e, Val sum, Val value, Val factor) const {
    return weight ? multiplyAdd(value, factor, sum)
                  : emitScalarOp(e, nest.combiner, {sum, value});
  }

  Val loadFactor(Pointer factors, Val tap) const {
    return weight ? (factors + tap * lanes).load({lanes}) : Val();
  }

  /// Adds a whole row of taps to a tile. If `first`, its first output, is not
  /// known, it touches no padding.
  Vals addRow(Emitter &e, std::optional<int64_t> first, Pointer inputs,
              const Lanes &active, Pointer factors, Val firstTap,
              Vals tile) const {
    auto isInside = [&](int64_t column) {
      int64_t position =
          axes.back().origin.value + first.value_or(0) * along.stride + column;
      return !first || (position >= 0 && position < axes.back().extent.value);
    };
    // As many taps at a time as leave their weights in registers.
    int64_t count = tapExtents.back().value,
            most = target.registers - tileWidth - 1;
    for (int64_t begin = 0; begin < count; begin += most) {
      Vals held;
      std::map<int64_t, SmallVector<std::pair<int64_t, int64_t>>> usesOfColumn;
      for (int64_t tap : llvm::seq(begin, std::min(begin + most, count))) {
        held.push_back(loadFactor(factors, firstTap + tap));
        for (int64_t output : llvm::seq<int64_t>(std::ssize(tile)))
          if (int64_t column = output * along.stride + tap * along.dilation;
              isInside(column))
            usesOfColumn[column].emplace_back(output, tap);
      }
      for (const auto &uses : llvm::make_second_range(usesOfColumn)) {
        Val value = (inputs + (e[input.strides.end()[-2]] * uses[0].first +
                               e[tapStrides.back()] * uses[0].second))
                        .load(active);
        for (auto [output, tap] : uses)
          tile[output] = addTerm(e, tile[output], value, held[tap - begin]);
      }
    }
    return tile;
  }

  void forEachVector(Emitter &e, const Row &row,
                     function_ref<void(Val, const Lanes &)> body) const {
    e.vectorLoop(row.firstChannel, row.endChannel, lanes, channels % lanes == 0,
                 {}, [&](Val channel, const Lanes &active, const Vals &) {
                   body(channel, active);
                   return Vals();
                 });
  }

  /// Computes `count` outputs from `first`. A single one may lie anywhere.
  void emitTile(Emitter &e, const Row &row, Val first, int64_t count) const {
    auto at = [&](Val output, Val channel) {
      Vals indices = row.indices;
      llvm::append_values(indices, output, channel);
      return indices;
    };
    bool isUnrolled = count > 1;
    forEachVector(e, row, [&](Val channel, const Lanes &active) {
      Vals indices = at(first, channel);
      Val place = channel - row.firstChannel;
      Pointer factors = weights + place * paddedTaps;
      Vals tile = forEachTap(
          e, 0, axes.size() - isUnrolled, indices,
          e[input.address] + e.dot(indices, input.strides), e.integer(0),
          Vals(count, broadcast(formula.evaluate(e, nest.initial, {}), lanes)),
          [&](Pointer inputs, Val tap, const Vals &partial) -> Vals {
            if (isUnrolled)
              return addRow(e, first.known(), inputs, active, factors,
                            tap * e[tapExtents.back()], partial);
            return {addTerm(e, partial[0], inputs.load(active),
                            loadFactor(factors, tap))};
          });
      for (int64_t output : llvm::seq(count))
        (sums + place + output * block).store(tile[output]);
    });

    // What follows the sums is emitted once for the tile, and has the registers
    // to itself.
    e.loop(e.integer(count), [&](Val output) {
      forEachVector(e, row, [&](Val channel, const Lanes &active) {
        Position position{at(first + output, channel), loops.size() - 1,
                          active};
        Val sum = (sums + (output * block + channel - row.firstChannel))
                      .load({lanes});
        store(e, destination, position,
              formula.evaluate(e, nest.result, position, sum));
      });
    });
  }

  void emitEdge(Emitter &e, const Row &row, Val begin, Val end) const {
    if (!unrollsEdges)
      return e.loop(begin, end, 1,
                    [&](Val output) { emitTile(e, row, output, 1); });
    for (int64_t first = *begin.known(); first < *end.known();
         first += tileWidth)
      emitTile(e, row, e.integer(first),
               std::min(tileWidth, *end.known() - first));
  }

  void decodeWeights(Emitter &e, const Row &row) const {
    const StripFormat &format = weight->format;
    int depth = format.chunkDepth();
    e.loop(row.firstChannel, row.endChannel, lanes, [&](Val channel) {
      StripDecoder decoder(e, target, format,
                           e[strips] +
                               channel / lanes * format.stripBytes(tapCount));
      Pointer to = weights + (channel - row.firstChannel) * paddedTaps;
      e.loop(e.integer(paddedTaps / depth), [&](Val chunk) {
        decoder.decode(chunk, depth, [&](int k, Val values) {
          (to + (chunk * depth + k) * lanes).store(values);
        });
      });
    });
  }

  void emit(Emitter &e) {
    sums = e.scratch(e.getF32Type(), tileWidth * block);
    weights = e.scratch(e.getF32Type(), paddedTaps * block);
    e.forEachItem([&](Val item) {
      Row row;
      row.firstChannel =
          channels <= block ? e.integer(0) : item / e[runCount] * block;
      row.endChannel = min(row.firstChannel + block, e.integer(channels));
      if (weight)
        decodeWeights(e, row);
      Val run = item % e[runCount];
      e.loop(run * e[rowCount] / e[runCount],
             (run + 1) * e[rowCount] / e[runCount], 1, [&](Val flat) {
               row.indices = e.unflatten(flat, ArrayRef(extents).drop_back(2));
               emitEdge(e, row, e.integer(0), e[interiorBegin]);
               e.loop(e[interiorBegin], e[interiorEnd], tileWidth,
                      [&](Val first) { emitTile(e, row, first, tileWidth); });
               emitEdge(e, row, e[interiorEnd], e[extents.end()[-2]]);
             });
    });
  }

  const Nest &nest;
  PlanBuilder &builder;
  const Target &target;
  int lanes;
  const WindowAxis &along;
  int64_t channels;
  Call call;

  Loops loops, taps;
  std::optional<PackedWeight> weight;
  int64_t tapCount = 0, paddedTaps = 0, tileWidth = 0, block = 0;
  bool unrollsEdges = false;

  // The kernel's arguments and scratch memory.
  struct Axis {
    /// Which of `loops` runs over its outputs.
    size_t loop;
    Param origin, extent;
  };
  SmallVector<Axis, 3> axes;
  SmallVector<Param> extents, tapExtents, tapStrides;
  Param interiorBegin, interiorEnd, rowCount, runCount;
  Access input, destination;
  Address strips;
  Formula formula;
  Pointer sums, weights;
};

} // namespace

void launchWindows(Unit &unit, const Nest &nest) {
  if (product(nest.extents) == 0)
    return;
  [[maybe_unused]] WindowKernel kernel(unit, nest);
}

} // namespace mil::codegen
