//===- WinogradKernel.cpp - Convolutions with fewer products --------------===//
//
// Two neighbouring outputs of three taps take four products in place of six, or
// five at a stride of 2, if inputs and weights are first added up in the right
// ways. A patch is two outputs along each axis, and each of its products, or
// points, is a matrix product over the channels. Larger patches would save
// more, but lose accuracy, and let an input reach outputs beyond its windows.
//
// An item is a block of patches by some panels of columns, in one group. It
// transforms the weights as it decodes them, so they take no more memory than
// usual.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "passes/codegen/kernels/Product.h"
#include "passes/codegen/kernels/StripDecoder.h"

#include <cmath>

using namespace mlir;

namespace mil::codegen {
namespace {

/// The method along one axis.
struct Filter {
  /// Of a patch. It reads as many inputs as it has points.
  int64_t taps, outputs, points;
  Vals (*ofInputs)(const Vals &), (*ofWeights)(const Vals &),
      (*ofSums)(const Vals &);
};

Vals unchanged(const Vals &x) { return x; }
constexpr Filter oneTap = {1, 1, 1, unchanged, unchanged, unchanged};

constexpr Filter denseTaps = {
    3,
    2,
    4,
    [](const Vals &x) {
      return Vals{x[0] - x[2], x[1] + x[2], x[2] - x[1], x[3] - x[1]};
    },
    [](const Vals &w) {
      Val ends = w[0] + w[2];
      return Vals{w[0], ends + w[1], ends - w[1], w[2]};
    },
    [](const Vals &sums) {
      Val half = sums[0].like(0.5);
      return Vals{multiplyAdd(sums[1] + sums[2], half, sums[0]),
                  multiplyAdd(sums[1] - sums[2], half, sums[3])};
    }};

constexpr Filter stridedTaps = {
    3,
    2,
    5,
    [](const Vals &x) {
      return Vals{x[0] - x[2], x[1], x[2], x[3], x[4] - x[2]};
    },
    [](const Vals &w) { return Vals{w[0], w[1], w[0] + w[2], w[1], w[2]}; },
    [](const Vals &sums) {
      return Vals{sums[0] + sums[1] + sums[2], sums[2] + sums[3] + sums[4]};
    }};

const Filter *filterFor(const Nest &nest, const WindowAxis &window) {
  const Size &taps = nest.extents[window.tap];
  if (taps == 1)
    return &oneTap;
  if (taps != 3 || window.dilation != 1 || window.stride > 2)
    return nullptr;
  return window.stride == 1 ? &denseTaps : &stridedTaps;
}

/// The loops of a convolution, and the size of its patches.
struct Convolution {
  /// Those of the groups and of the batch, then one for each window's outputs.
  Loops rows;
  SmallVector<unsigned> groupLoops;
  /// The channel, then the taps.
  SmallVector<unsigned> depth;
  SmallVector<const Filter *, maxWindowAxes> filters;
  /// Of one group.
  int64_t channels = 0, columns = 0;
  int64_t groups = 1, taps = 1, outputs = 1, points = 1;

  /// The rows of one group.
  ArrayRef<Loop> ownRows() const {
    return ArrayRef(rows).drop_front(groupLoops.size());
  }

  /// A block's sums for one panel stay in the second-level cache.
  int64_t mostPatches() const { return points > 8 ? 72 : 216; }
};

std::optional<Convolution> matchConvolution(const Nest &nest) {
  Convolution conv;
  auto column = static_cast<unsigned>(nest.columnLoop);
  for (unsigned dim = 0; dim < nest.extents.size(); ++dim) {
    auto isOwn = [&](const WindowAxis &window) {
      return dim == window.output || dim == window.tap;
    };
    if (dim == column || nest.extents[dim] == 1 ||
        llvm::any_of(nest.windows, isOwn))
      continue;
    if (nest.isReduced[dim])
      conv.depth.push_back(dim);
    else if (nest.right->layout.stride(dim) == 0)
      conv.rows.push_back({nest.extents[dim], dim});
    else
      conv.groupLoops.push_back(dim);
  }
  if (conv.depth.size() != 1)
    return std::nullopt;
  for (const WindowAxis &window : nest.windows) {
    const Filter *filter = filterFor(nest, window);
    if (!filter)
      return std::nullopt;
    conv.filters.push_back(filter);
    conv.rows.push_back({nest.extents[window.output], window.output});
    conv.depth.push_back(window.tap);
    conv.taps *= filter->taps;
    conv.outputs *= filter->outputs;
    conv.points *= filter->points;
  }
  SmallVector<unsigned> packed = conv.depth;
  packed.push_back(column);
  packed.append(conv.groupLoops);
  if (!isPackable(nest.right->getView(), nest.extents, packed))
    return std::nullopt;
  for (unsigned dim : llvm::reverse(conv.groupLoops)) {
    conv.rows.insert(conv.rows.begin(), {nest.extents[dim], dim});
    conv.groups *= nest.extents[dim].getFactor();
  }
  conv.channels = nest.extents[conv.depth[0]].getFactor();
  conv.columns = nest.extents[column].getFactor();
  return conv;
}

class WinogradKernel {
public:
  WinogradKernel(Unit &unit, const Nest &nest, const Convolution &conv)
      : nest(nest), conv(conv), builder(unit.builder),
        target(unit.options.target),
        tile(RegisterTile::choose(target, conv.columns)), lanes(target.lanes),
        width(int64_t{tile.strips} * lanes),
        call(unit, "winograd", /*fixesStrides=*/false),
        weight(packWeight(unit, nest.right->getView(), nest.extents,
                          conv.groupLoops, nest.columnLoop, conv.depth,
                          /*prefersIntegers=*/false)) {
    // All the points of one stretch of a panel fit the second-level cache.
    int64_t longest = width > 32 ? 64 : 128;
    int64_t stretches = llvm::divideCeilSigned(conv.channels, longest);
    stretch = static_cast<int64_t>(
        llvm::alignTo(llvm::divideCeilSigned(conv.channels, stretches), line));
    call.describe(tile.rows, tile.strips, stretch, conv.channels % lanes == 0,
                  conv.columns % lanes == 0);
    call.credit(nest.combiner);
    bindOperands(unit);
    Size items = chooseItems();
    Size rows = tripCount(conv.rows);
    int64_t weights = conv.channels * conv.taps * conv.columns;
    call.launch(
        {.items = items,
         .cycles = builder.ceilDiv(rows * weights, int64_t{4} * lanes),
         .flops = rows * (2 * weights),
         .bytes = builder.add(conv.groups * weights * weight.format.bits / 8,
                              rows * (4 * (conv.channels + conv.columns)))},
        [&](Emitter &e) { emit(e); });
  }

  /// Scratch memory is sized for this many.
  static constexpr int64_t maxChannels = 2048;

private:
  /// In floats. The points lie one more apart, to fall in different cache sets.
  static constexpr int64_t line = 16;

  size_t firstWindow() const { return conv.rows.size() - conv.filters.size(); }

  int64_t outputsAlong(size_t loop) const {
    return loop < firstWindow() ? 1
                                : conv.filters[loop - firstWindow()]->outputs;
  }

  void bindOperands(Unit &unit) {
    input = call.access(nest.left->getView(), conv.rows);
    for (auto [window, filter] : llvm::zip(nest.windows, conv.filters)) {
      call.describe(filter->points, window.stride);
      axes.push_back({call.pass(window.position.offset),
                      call.pass(window.extent),
                      call.pass(nest.left->layout.stride(window.tap))});
    }
    describeFormat(call, weight.format);
    strips = call.address(weight.slot, IntegerType::get(unit.context, 8));
    stripBytes = call.pass(weight.format.stripBytes(conv.channels * conv.taps));
    channels = call.pass(conv.channels);
    columns = call.pass(conv.columns);
    extents = call.extents(conv.rows);
    Loops loops = conv.rows;
    loops.push_back({conv.columns, static_cast<unsigned>(nest.columnLoop)});
    destination = call.output(nest.destination, loops);
    formula = call.formula(nest.result, loops);
  }

  Size chooseItems() {
    Size patches = 1;
    for (auto [index, loop] : llvm::enumerate(conv.rows)) {
      Size extent = builder.ceilDiv(loop.extent, outputsAlong(index));
      patchExtents.push_back(call.pass(extent));
      if (index >= conv.groupLoops.size())
        patches = patches * extent;
    }
    auto atLeastOne = [&](const Size &size) {
      return builder.compute(Opcode::Max, size, 1);
    };
    Size length = builder.ceilDiv(
        patches, atLeastOne(builder.ceilDiv(patches, conv.mostPatches())));
    length = atLeastOne(builder.ceilDiv(length, tile.rows)) * tile.rows;
    Size blocks = builder.ceilDiv(patches, length);

    // Threads need several items each, but each transforms its inputs anew.
    constexpr int64_t wantedItems = 8, fewestItemColumns = 64;
    int64_t panels = llvm::divideCeilSigned(conv.columns, width);
    Size spans = builder.compute(
        Opcode::Min,
        builder.ceilDiv(wantedItems, atLeastOne(blocks * conv.groups)),
        std::max<int64_t>(conv.columns / fewestItemColumns, 1));
    Size together = builder.ceilDiv(panels, spans);
    spans = builder.ceilDiv(panels, together);
    patchCount = call.pass(patches);
    blockPatches = call.pass(length);
    itemColumns = call.pass(together * width);
    // Neighbouring groups share lines of the cache, so they come one after
    // another.
    itemExtents = {call.pass(blocks), call.pass(conv.groups), call.pass(spans)};
    return blocks * conv.groups * spans;
  }

  /// Transforms row-major values along each axis in turn.
  Vals transform(Vals values, int64_t Filter::*extent,
                 Vals (*Filter::*along)(const Vals &)) const {
    // Each turn takes the innermost axis, and makes it the outermost.
    for (const Filter *filter : llvm::reverse(conv.filters)) {
      SmallVector<Vals> lines;
      for (auto rest = ArrayRef(values); !rest.empty();
           rest = rest.drop_front(filter->*extent))
        lines.push_back(
            (filter->*along)(Vals(rest.take_front(filter->*extent))));
      values.clear();
      for (size_t place = 0; place < lines.front().size(); ++place)
        for (const Vals &transformed : lines)
          values.push_back(transformed[place]);
    }
    return values;
  }

  Pointer cornerOf(Val patch) const {
    return corners + patch * std::ssize(conv.rows);
  }

  /// The transformed inputs of one point and one stretch of channels.
  Pointer inputsAt(Emitter &e, Val stretchIndex, Val point) const {
    return inputs + (stretchIndex * conv.points + point) *
                        (e[blockPatches] * stretch + line);
  }

  /// The channels at each place that a patch reads; zeros for the padding.
  SmallVector<Pointer> locateInputs(Emitter &e, const Vals &corner) const {
    SmallVector<std::pair<Pointer, Val>> places = {
        {e[input.address] + e.dot(corner, input.strides),
         e.integer(1, e.getI1Type())}};
    for (auto [axis, window, filter, first] :
         llvm::zip(axes, nest.windows, conv.filters,
                   ArrayRef(corner).drop_front(firstWindow())))
      for (auto [start, isInside] : std::exchange(places, {}))
        for (int64_t step : llvm::seq(filter->points)) {
          Val position = first * window.stride + e[axis.origin] + step;
          places.emplace_back(
              start + e[axis.stride] * step,
              isInside & e.make<arith::CmpIOp>(arith::CmpIPredicate::ult,
                                               position.get(),
                                               e[axis.extent].get()));
        }
    return llvm::map_to_vector(places, [&](const auto &place) {
      return Pointer{select(place.second, place.first.address, zeros.address),
                     zeros.storage};
    });
  }

  void transformInputs(Emitter &e, Val firstPatch, Val patches) const {
    e.loop(patches, [&](Val patch) {
      Vals corner = e.unflatten(firstPatch + patch, patchExtents);
      for (auto [loop, index] : llvm::enumerate(corner)) {
        index = index * outputsAlong(loop);
        (cornerOf(patch) + static_cast<int64_t>(loop)).store(index);
      }
      SmallVector<Pointer> places = locateInputs(e, corner);
      e.loop(e.integer(0), e[channels], lanes, [&](Val channel) {
        Lanes active = conv.channels % lanes
                           ? e.firstLanes(lanes, e[channels] - channel)
                           : Lanes{lanes};
        Vals values = llvm::map_to_vector<8>(places, [&](Pointer place) {
          return (place + channel).load(active);
        });
        Pointer to = inputsAt(e, channel / stretch, e.integer(0)) +
                     (patch * stretch + channel % stretch);
        for (Val value :
             transform(values, &Filter::points, &Filter::ofInputs)) {
          to.store(value);
          to = to + (e[blockPatches] * stretch + line);
        }
      });
    });
  }

  /// The channels whose weights are decoded at once, into the first-level
  /// cache.
  int64_t run() const {
    return 512 / static_cast<int64_t>(llvm::bit_ceil<uint64_t>(width));
  }

  void transformWeights(Emitter &e, Val firstStrip, Val stripCount,
                        Val firstChannel, Val count) const {
    int depth = weight.format.chunkDepth();
    e.loop(e.integer(0), count, run(), [&](Val done) {
      Val length = min(e.integer(run()), count - done),
          begin = (firstChannel + done) * conv.taps, first = begin / depth;
      e.loop(e.integer(tile.strips), [&](Val strip) {
        // A last panel repeats its last strip.
        StripDecoder decoder(e, target, weight.format,
                             e[strips] +
                                 (firstStrip + min(strip, stripCount - 1)) *
                                     e[stripBytes]);
        e.loop(first, (begin + length * conv.taps + (depth - 1)) / depth, 1,
               [&](Val chunk) {
                 Pointer to = decoded +
                              ((chunk - first) * depth * width + strip * lanes);
                 decoder.decode(chunk, depth, [&](int k, Val values) {
                   (to + k * width).store(values);
                 });
               });
      });
      e.loop(length, [&](Val channel) {
        e.loop(e.integer(0), e.integer(width), lanes, [&](Val column) {
          Pointer from =
              decoded +
              ((begin % depth + channel * conv.taps) * width + column);
          Vals values;
          for (int64_t tap : llvm::seq(conv.taps))
            values.push_back((from + tap * width).load({lanes}));
          Pointer to = panel + ((done + channel) * width + column);
          for (auto [point, value] : llvm::enumerate(
                   transform(values, &Filter::taps, &Filter::ofWeights)))
            (to + static_cast<int64_t>(point) * panelStride()).store(value);
        });
      });
    });
  }

  int64_t panelStride() const { return stretch * width + line; }
  int64_t longestBlock() const { return conv.mostPatches() + tile.rows; }
  int64_t sumsStride() const { return longestBlock() * width + line; }

  void multiply(Emitter &e, Val patches, Val stretchIndex, Val count) const {
    e.loop(e.integer(conv.points), [&](Val point) {
      forEachTile(e, patches, tile.rows, [&](Val first, int rows) {
        Pointer left = inputsAt(e, stretchIndex, point) + first * stretch,
                own = sums + (point * sumsStride() + first * width);
        Pointer initial{select(stretchIndex > 0, own.address, zeros.address),
                        own.storage};
        storeTile(
            own, multiplyTile(e, loadTile(initial, rows, tile.strips, lanes),
                              tile.strips, count, panel + point * panelStride(),
                              [&](int row, Val k) {
                                if (row == 0)
                                  (left + (k + stretch) * rows).prefetch();
                                return (left + k + row * stretch).load();
                              }));
      });
    });
  }

  /// Stores the outputs of a patch that exist, along the loops from `loop` on.
  void storeOutputs(Emitter &e, size_t loop, Vals indices, Val place,
                    Val firstColumn, Val count) const {
    if (loop < conv.rows.size()) {
      int64_t outputs = outputsAlong(loop);
      Val first = indices[loop], most = e.integer(outputs);
      return e.loop(outputs == 1 ? most : min(most, e[extents[loop]] - first),
                    [&](Val step) {
                      indices[loop] = first + step;
                      storeOutputs(e, loop + 1, indices, place * outputs + step,
                                   firstColumn, count);
                    });
    }
    e.vectorLoop(e.integer(0), count, lanes, conv.columns % lanes == 0, {},
                 [&](Val column, const Lanes &active, const Vals &) {
                   Position position{indices, indices.size(), active};
                   position.indices.push_back(firstColumn + column);
                   Val sum = (results + (place * width + column)).load({lanes});
                   store(e, destination, position,
                         formula.evaluate(e, nest.result, position, sum));
                   return Vals();
                 });
  }

  void finish(Emitter &e, Val patches, Val firstColumn, Val count) const {
    e.loop(patches, [&](Val patch) {
      e.loop(e.integer(0), count, lanes, [&](Val column) {
        Pointer from = sums + (patch * width + column);
        Vals values;
        for (int64_t point : llvm::seq(conv.points))
          values.push_back((from + point * sumsStride()).load({lanes}));
        for (auto [place, value] : llvm::enumerate(
                 transform(values, &Filter::points, &Filter::ofSums)))
          (results + column + static_cast<int64_t>(place) * width).store(value);
      });
      Vals corner;
      for (int64_t loop : llvm::seq<int64_t>(std::ssize(conv.rows)))
        corner.push_back((cornerOf(patch) + loop).load());
      storeOutputs(e, 0, corner, e.integer(0), firstColumn, count);
    });
  }

  void reserveScratch(Emitter &e) {
    Type single = e.getF32Type();
    zeros = e.scratch(single, maxChannels);
    corners = e.scratch(e.getI64Type(), longestBlock() * std::ssize(conv.rows));
    results = e.scratch(single, conv.outputs * width);
    decoded = e.scratch(
        single,
        (run() * conv.taps + int64_t{2} * weight.format.chunkDepth()) * width);
    panel = e.scratch(single, conv.points * panelStride());
    sums = e.scratch(single, conv.points * sumsStride());
    inputs =
        e.scratch(single, llvm::divideCeilSigned(maxChannels, stretch) *
                              conv.points * (longestBlock() * stretch + line));
    e.loop(e.integer(0), max(e[channels], e.integer(tile.rows * width)), lanes,
           [&](Val k) { (zeros + k).store(e.zeros(lanes)); });
  }

  void emit(Emitter &e) {
    reserveScratch(e);
    e.forEachItem([&](Val item) {
      Vals place = e.unflatten(item, itemExtents);
      Val firstPatch = place[0] * e[blockPatches], group = place[1],
          patches = min(e[blockPatches], e[patchCount] - firstPatch),
          begin = place[2] * e[itemColumns];
      Val firstStrip = group * ((e[columns] + (lanes - 1)) / lanes);
      transformInputs(e, group * e[patchCount] + firstPatch, patches);
      e.loop(begin, min(begin + e[itemColumns], e[columns]), width,
             [&](Val firstColumn) {
               Val count = min(e.integer(width), e[columns] - firstColumn);
               e.loop(e.integer(0), e[channels], stretch, [&](Val channel) {
                 Val length = min(e.integer(stretch), e[channels] - channel);
                 transformWeights(e, firstStrip + firstColumn / lanes,
                                  (count + (lanes - 1)) / lanes, channel,
                                  length);
                 multiply(e, patches, channel / stretch, length);
               });
               finish(e, patches, firstColumn, count);
             });
    });
  }

  const Nest &nest;
  const Convolution &conv;
  PlanBuilder &builder;
  const Target &target;
  RegisterTile tile;
  int lanes;
  int64_t width;
  Call call;
  PackedWeight weight;
  /// The channels that are multiplied at a time.
  int64_t stretch = 0;

  // The kernel's arguments and scratch memory.
  struct Axis {
    Param origin, extent, stride;
  };
  SmallVector<Axis, maxWindowAxes> axes;
  SmallVector<Param> extents, patchExtents, itemExtents;
  Param channels, columns, stripBytes;
  Param patchCount, blockPatches, itemColumns;
  Access input, destination;
  Address strips;
  Formula formula;
  Pointer zeros, corners, results, decoded, panel, sums, inputs;
};

} // namespace

bool suitsWinograd(const CodegenOptions &options, const Nest &nest) {
  // More points would not be worth their code.
  constexpr int64_t mostPoints = 25;
  if (options.roundsEachOp || nest.windows.empty())
    return false;
  std::optional<Convolution> conv = matchConvolution(nest);
  if (!conv || conv->points > mostPoints ||
      conv->channels > WinogradKernel::maxChannels)
    return false;
  double outputs = tripCount(conv->ownRows()).estimate(), patches = outputs;
  for (auto [window, filter] : llvm::zip(nest.windows, conv->filters)) {
    double extent = nest.extents[window.output].estimate();
    patches *=
        std::ceil(extent / static_cast<double>(filter->outputs)) / extent;
  }
  // To transform a point costs about as much as this many of its products, and
  // each of the three transforms serves one extent of the matrix product.
  constexpr double transformCost = 5;
  auto block = static_cast<double>(conv->mostPatches());
  if (tripCount(conv->ownRows()).isStatic())
    block = std::min(block, patches);
  double overhead =
      1 + transformCost * (1 / block + 1 / static_cast<double>(conv->channels) +
                           1 / static_cast<double>(conv->columns));
  double share = overhead * patches * static_cast<double>(conv->points) /
                 (outputs * static_cast<double>(conv->taps));
  // Products in integers are quicker too.
  bool hasIntegers = options.fast && !options.target.pairDot.intrinsic.empty();
  return share < (hasIntegers ? 0.6 : 0.9);
}

void launchWinograd(Unit &unit, const Nest &nest) {
  Convolution conv = *matchConvolution(nest);
  [[maybe_unused]] WinogradKernel kernel(unit, nest, conv);
}

} // namespace mil::codegen
