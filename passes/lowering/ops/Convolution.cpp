//===- Convolution.cpp - Convolutions and pools ---------------------------===//

#include "dialect/ops/Geometry.h"
#include "passes/lowering/ops/Families.h"

#include <cmath>

using namespace mlir;

namespace mil::lowering {
namespace {

/// A `WindowAxis` with values for what that leaves to run time.
struct Axis {
  Scalar input, output, kernel, span, before, after;
  int64_t stride, dilation;
};
using Axes = SmallVector<Axis, 3>;

} // namespace

static void placeWindows(Lowerer &b, Axis &axis, const Window &window) {
  if (window.padType == PadType::Same || window.padType == PadType::SameLower) {
    b.require(axis.input > 0, "a spatial axis of 'x' is empty");
    axis.output = ceilDiv(axis.input, axis.stride);
    Scalar total =
        axis.stride == 1
            ? axis.span - 1
            : max((axis.output - 1) * axis.stride + axis.span - axis.input, 0);
    axis.before = (window.padType == PadType::Same ? total : total + 1) / 2;
    axis.after = total - axis.before;
    return;
  }
  Scalar padding = axis.before + axis.after;
  Scalar room = axis.input +
                (padding - axis.span + (window.ceilMode ? axis.stride - 1 : 0));
  b.require(room >= 0, "the window is larger than the padded input");
  axis.output = room / axis.stride + 1;
  if (window.ceilMode && !padding.is(0))
    axis.output =
        select((axis.output - 1) * axis.stride >= axis.input + axis.before,
               axis.output - 1, axis.output);
}

static void placeTransposedWindows(Lowerer &b, Axis &axis, const Window &window,
                                   int64_t output) {
  bool same =
      window.padType == PadType::Same || window.padType == PadType::SameLower;
  Scalar reach = (axis.input - 1) * axis.stride + axis.span;
  axis.output = isKnown(output) ? output
                : same          ? axis.input * axis.stride
                                : reach - (axis.before + axis.after);
  b.require((axis.input > 0) & (axis.output > 0),
            "a spatial axis of 'x' or of the result is empty");
  if (same) {
    Scalar total =
        max(isKnown(output) ? reach - output : axis.span - axis.stride, 0);
    axis.before = (window.padType == PadType::Same ? total : total + 1) / 2;
  }
}

/// `weight` is absent for a pool.
static Axes resolveAxes(Lowerer &b, Operation *op, const Array &x,
                        const Array &weight) {
  absl::StatusOr<Window> window =
      resolveWindow(op, staticShape(x.shape), staticShape(weight.shape));
  if (!window.ok()) {
    b.fail(std::string(window.status().message()));
    return {};
  }
  Axes axes;
  for (auto [position, known] : llvm::enumerate(window->axes)) {
    Scalar kernel = weight ? weight.shape[position + 2] : known.kernel;
    b.require(kernel > 0, "the kernel is empty");
    Axis axis{x.shape[position + 2],
              known.output,
              kernel,
              (kernel - 1) * known.dilation + 1,
              known.padBefore,
              known.padAfter,
              known.stride,
              known.dilation};
    if (!axis.input.known() || !kernel.known()) {
      if (isa<ConvTransposeOp>(op))
        placeTransposedWindows(b, axis, *window, known.output);
      else
        placeWindows(b, axis, *window);
    }
    axes.push_back(axis);
  }
  return axes;
}

/// `x` with its padding, and with room for windows that overhang that.
static Array padInput(Lowerer &b, const Array &x, const Axes &axes,
                      bool overhangs, Scalar value) {
  Scalars before(x.rank() - axes.size(), 0), after = before;
  for (const Axis &axis : axes) {
    before.push_back(axis.before);
    after.push_back(overhangs ? max((axis.output - 1) * axis.stride +
                                        axis.span - axis.before - axis.input,
                                    0)
                              : axis.after);
  }
  return b.pad(x, before, after, value);
}

/// `x` with `axis` split into `groups` and the rest; unchanged for one group.
static Array splitGroups(Lowerer &b, const Array &x, int64_t axis,
                         int64_t groups) {
  if (groups == 1)
    return x;
  b.require(x.shape[axis] % groups == 0,
            "the {} groups do not divide the channels", groups);
  return b.reshape(x, join({x.extents().take_front(axis),
                            {groups, x.shape[axis] / groups},
                            x.extents().drop_front(axis + 1)}));
}

/// A bias shaped to be added to `sum`, whose channels are axes 1 to `last`.
static Array channelBias(Lowerer &b, const Array &bias, const Array &sum,
                         int64_t last) {
  if (!bias)
    return bias;
  ArrayRef<Scalar> channels = sum.extents().slice(1, last);
  b.agree(bias.size(), product(channels),
          "the length of 'bias' and the output channels");
  return b.reshape(bias, join({channels, Scalars(sum.rank() - last - 1, 1)}));
}

static Array convolve(Lowerer &b, Operation *op, const Array &x,
                      const Array &weight, const Array &bias, int64_t groups) {
  Axes axes = resolveAxes(b, op, x, weight);
  b.agree(x.shape[1], weight.shape[1] * groups,
          "the input channels of 'x' and of 'weight'");
  if (b.hasFailed())
    return x;

  // The loops are: batch, group, output channel, outputs, input channel, taps.
  int64_t channel = groups == 1 ? 1 : 2, inner = channel + 1 + std::ssize(axes);
  Access input{padInput(b, splitGroups(b, x, 1, groups), axes, false, 0),
               b.loops(channel)};
  Access filter{splitGroups(b, weight, 0, groups), b.loops(channel, 1)};
  input.subscripts.push_back(b.loop(inner));
  filter.subscripts.push_back(b.loop(inner));
  Scalars outputs;
  for (const Axis &axis : axes) {
    AffineExpr tap = b.loop(inner + 1 + std::ssize(outputs));
    input.subscripts.push_back(b.loop(channel + 1 + std::ssize(outputs)) *
                                   axis.stride +
                               tap * axis.dilation);
    filter.subscripts.push_back(tap);
    outputs.push_back(axis.output);
  }
  Array sum = b.contract(
      join({x.shape[0], filter.array.extents().take_front(channel), outputs}),
      input, filter);
  Array result =
      addBias(b, sum, channelBias(b, bias, sum, channel), resultTypeOf(op));
  return b.reshape(result, join({x.shape[0], weight.shape[0], outputs}));
}

static Array lowerConvQuantized(Lowerer &b, ConvQuantizedOp op) {
  if (*op.getQuantizationTypeValue() != "linear")
    b.fail(fmt::format(
        "MIL does not define the quantization type '{}'; expected 'linear'",
        *op.getQuantizationTypeValue()));
  Array codes = b.in(op.getWeight());
  Array weight =
      b.map(b.getF32Type(),
            {codes, alongAxis(b, b.in(op.getQuantScale()), codes, 0),
             alongAxis(b, b.in(op.getQuantBias()), codes, 0)},
            [](ArrayRef<Scalar> in) { return in[0] * in[1] + in[2]; });
  return convolve(b, op, b.in(op.getX()), weight, b.in(op.getBias()),
                  *op.getGroupsValue());
}

/// The kernel without dilation, and as long as a whole number of strides.
static Array denseKernel(Lowerer &b, const Array &weight, const Axes &axes) {
  Scalars shape(weight.extents().take_front(2));
  Spans spans = Emitter::whole(weight);
  for (const Axis &axis : axes) {
    spans[shape.size()].stride = axis.dilation;
    shape.push_back(ceilDiv(axis.span, axis.stride) * axis.stride);
  }
  return b.insert(weight, b.fill(shape, weight.type, 0), spans);
}

/// Output `q * stride + r` takes tap `j * stride + r` of input `q - j`. So each
/// phase `r` is a plain convolution, and no product is spent on the zeros that
/// spreading out the input would add.
static Array lowerConvTranspose(Lowerer &b, ConvTransposeOp op) {
  Array x = b.in(op.getX()), weight = b.in(op.getWeight());
  Axes axes = resolveAxes(b, op, x, weight);
  b.agree(x.shape[1], weight.shape[0],
          "the input channels of 'x' and of 'weight'");
  if (b.hasFailed())
    return x;
  int64_t groups = *op.getGroupsValue(), channel = groups == 1 ? 1 : 2;
  int64_t inner = channel + 1 + 2 * std::ssize(axes);

  Array kernel = splitGroups(b, denseKernel(b, weight, axes), 0, groups);
  Scalars kernelShape(kernel.extents().take_front(channel + 1)), border(2, 0);
  Scalars phases, reach;
  Spans flipped = Emitter::whole(kernel);
  flipped.truncate(channel + 1);
  // The loops are: batch, group, output channel, (q, r)s, input channel, js.
  Subscripts input = b.loops(channel), filter = b.loops(channel - 1, 1);
  input.push_back(b.loop(inner));
  filter.append({b.loop(inner), b.loop(channel)});
  for (const Axis &axis : axes) {
    Scalar taps = ceilDiv(axis.span, axis.stride);
    AffineExpr tap = b.loop(inner + 1 + std::ssize(reach));
    int64_t q = channel + 1 + std::ssize(phases);
    input.push_back(b.loop(q) + tap);
    filter.append({tap, b.loop(q + 1)});
    kernelShape.append({taps, axis.stride});
    flipped.append({{taps - 1, taps, -1}, {0, axis.stride}});
    border.push_back(taps - 1);
    phases.append({axis.input + (taps - 1), axis.stride});
    reach.push_back(product(ArrayRef(phases).take_back(2)));
  }
  Scalars channels =
      groups == 1 ? Scalars{weight.shape[1]} : Scalars{groups, weight.shape[1]};
  Array sum = b.contract(
      join({x.shape[0], channels, phases}),
      {splitGroups(b, b.pad(x, border, border, 0), 1, groups), input},
      {b.slice(b.reshape(kernel, kernelShape), flipped), filter});
  sum = b.reshape(sum, join({x.shape[0], product(channels), reach}));

  Scalars before(2, 0), after(2, 0);
  Spans kept = Emitter::whole(sum);
  for (auto [axis, extent] : llvm::zip(axes, reach)) {
    kept[before.size()] = {max(axis.before, 0), axis.output};
    before.push_back(max(-axis.before, 0));
    after.push_back(max(axis.before + axis.output - extent, 0));
  }
  sum = b.slice(b.pad(sum, before, after, 0), kept);
  return addBias(b, sum, channelBias(b, b.in(op.getBias()), sum, 1),
                 resultTypeOf(op));
}

/// Combines `term` over each window, where padding counts as `padding`.
template <typename Op>
static Array pool(Lowerer &b, Op op, const Axes &axes, Combiner combiner,
                  Scalar padding, Body term = nullptr) {
  Array x = b.in(op.getX());
  if (b.hasFailed())
    return x;
  Scalars shape(x.extents().take_front(2)), kernel;
  Subscripts subscripts = b.loops(2);
  for (const Axis &axis : axes) {
    subscripts.push_back(b.loop(std::ssize(shape)) * axis.stride +
                         b.loop(x.rank() + std::ssize(kernel)));
    shape.push_back(axis.output);
    kernel.push_back(axis.kernel);
  }
  Access input{padInput(b, x, axes, *op.getCeilModeValue(), padding),
               subscripts};
  // As in upstream's pools, the second input only gives the window's extents.
  Access window{b.fill(kernel, x.type, 0),
                b.loops(std::ssize(kernel), x.rank())};
  return b.reduce(combiner, shape, x.type, {input, window}, term);
}

static Array lowerAvgPool(Lowerer &b, AvgPoolOp op) {
  Axes axes = resolveAxes(b, op, b.in(op.getX()), {});
  Array sums = pool(b, op, axes, Combiner::Sum, 0);
  bool countsPadding = !*op.getExcludePaddingFromAverageValue();
  return b.map(resultTypeOf(op), sums, [&](ArrayRef<Scalar> in) {
    Scalar count = 1;
    for (auto [position, axis] : llvm::enumerate(axes)) {
      if (countsPadding) {
        count = count * axis.kernel;
        continue;
      }
      Scalar start = b.index(static_cast<int64_t>(position) + 2) * axis.stride -
                     axis.before;
      Scalar end = min(start + axis.kernel, axis.input);
      count = count * max(end - max(start, 0), 0);
    }
    return in[0] / count;
  });
}

void addConvolutionRules(Rules &rules) {
  rules.add(lowerAvgPool);
  rules.add(lowerConvQuantized);
  rules.add(lowerConvTranspose);
  rules.add([](Lowerer &b, ConvOp op) {
    return convolve(b, op, b.in(op.getX()), b.in(op.getWeight()),
                    b.in(op.getBias()), *op.getGroupsValue());
  });
  rules.add([](Lowerer &b, L2PoolOp op) {
    Array squares =
        pool(b, op, resolveAxes(b, op, b.in(op.getX()), {}), Combiner::Sum, 0,
             [](ArrayRef<Scalar> in) { return in[0] * in[0]; });
    return b.map(resultTypeOf(op), squares,
                 [](ArrayRef<Scalar> in) { return sqrt(in[0]); });
  });
  rules.add([](Lowerer &b, MaxPoolOp op) {
    Array largest = pool(b, op, resolveAxes(b, op, b.in(op.getX()), {}),
                         Combiner::Max, -HUGE_VAL);
    return b.convert(largest, resultTypeOf(op));
  });
}

} // namespace mil::lowering
