//===- Convolutions.cpp - Convolutions and pools --------------------------===//

#include "dialect/ops/Geometry.h"
#include "lib/reference/Arithmetic.h"
#include "lib/reference/Product.h"
#include "lib/reference/View.h"
#include "lib/support/Interrupt.h"
#include "lib/support/Sum.h"

#include <array>

namespace mil::reference {

/// Depth, height and width. Those that an op lacks have extent 1.
using Axes = std::array<WindowAxis, 3>;
using Point = std::array<int64_t, 3>;

/// The most elements that are laid out for one matrix product.
constexpr int64_t patchBudget = 1 << 18;

/// Gives the window, and appends the result's spatial extents to `shape`.
static std::optional<Axes> findAxes(const Call &call, const Shape &weight,
                                    Shape &shape) {
  std::optional<Window> window =
      call.check(resolveWindow(call.getOp(), call.tensor("x").shape(), weight));
  if (!window)
    return std::nullopt;
  Axes axes;
  axes.fill({.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1});
  llvm::copy(window->axes, axes.end() - window->axes.size());
  for (const WindowAxis &axis : window->axes)
    shape.push_back(axis.output);
  return axes;
}

/// The coordinates of a row-major position among the outputs or the taps.
static Point pointAt(const Axes &axes, int64_t WindowAxis::*extent,
                     int64_t position) {
  int64_t height = axes[1].*extent, width = axes[2].*extent;
  return {position / width / height, position / width % height,
          position % width};
}

/// The input that a tap of an output reads, or -1 for padding.
template <bool Transposed>
static int64_t sourceOf(const WindowAxis &axis, int64_t output, int64_t tap) {
  int64_t input = output * axis.stride + tap * axis.dilation - axis.padBefore;
  if (Transposed) {
    int64_t spread = output + axis.padBefore - tap * axis.dilation;
    input = spread % axis.stride == 0 ? spread / axis.stride : -1;
  }
  return input >= 0 && input < axis.input ? input : -1;
}

/// What one tap reads from one channel, for the outputs from `first` on.
template <bool Transposed>
static void readTap(const Axes &axes, const float *channel, Point tap,
                    int64_t first, absl::Span<float> values) {
  for (int64_t done = 0; done < std::ssize(values);) {
    Point output = pointAt(axes, &WindowAxis::output, first + done);
    int64_t d = sourceOf<Transposed>(axes[0], output[0], tap[0]);
    int64_t h = sourceOf<Transposed>(axes[1], output[1], tap[1]);
    int64_t row = (d * axes[1].input + h) * axes[2].input;
    for (; output[2] < axes[2].output && done < std::ssize(values);
         ++output[2]) {
      int64_t w = sourceOf<Transposed>(axes[2], output[2], tap[2]);
      values[done++] = d < 0 || h < 0 || w < 0 ? 0 : channel[row + w];
    }
  }
}

/// Each group is the product of its weights, [Out, In * taps], with the matrix
/// of what each tap reads for each output.
template <bool Transposed>
static Tensor convolve(const Call &call, Tensor weight) {
  Tensor x = call.floats("x"), bias = call.floats("bias");
  int64_t groups = call.integer("groups"), taps = volume(weight.shape(), 2);
  int64_t perGroup = weight.shape()[0] / groups;
  int64_t inputs = Transposed ? perGroup : weight.shape()[1];
  int64_t outputs = Transposed ? weight.shape()[1] : perGroup;
  if (weight.shape()[0] % groups != 0 || x.shape()[1] != inputs * groups)
    return call.error(
        "x has {} channels, which do not fit a weight of shape {} in {} groups",
        x.shape()[1], spellShape(weight.shape()), groups);
  Shape shape{x.shape()[0], outputs * groups};
  std::optional<Axes> axes = findAxes(call, weight.shape(), shape);
  if (!axes || !call.expectSize("bias", shape[1]))
    return {};
  Tensor y = call.allocate(DType::Fp32, shape);
  if (y.size() == 0)
    return y;
  if (Transposed)
    weight = View(weight.reshaped({groups, inputs, outputs, taps}))
                 .permute({0, 2, 1, 3})
                 .dense();

  int64_t depth = inputs * taps, plane = volume(x.shape(), 2),
          positions = volume(shape, 2);
  int64_t step =
      std::min(positions, std::max<int64_t>(patchBudget / (depth + 1), 64));
  Tensor patches = call.allocate(DType::Fp32, {depth, step});
  if (!patches)
    return {};
  for (int64_t part = 0; part < shape[0] * groups; ++part) {
    float *channels = x.as<float>().data() + part * inputs * plane;
    float *filters =
        weight.as<float>().data() + part % groups * outputs * depth;
    for (int64_t first = 0; first < positions && !isInterrupted();
         first += step) {
      int64_t count = std::min(step, positions - first);
      for (int64_t row = 0; row < depth; ++row)
        readTap<Transposed>(*axes, channels + row / taps * plane,
                            pointAt(*axes, &WindowAxis::kernel, row % taps),
                            first,
                            patches.as<float>().subspan(row * count, count));
      addProduct(
          {&y.as<float>()[part * outputs * positions + first], outputs, count,
           positions, 1},
          Matrix<float>::dense(filters, outputs, depth),
          Matrix<float>::dense(patches.as<float>().data(), depth, count));
    }
  }
  if (!bias)
    return y;
  return mapChannels(y, [&](float sum, int64_t channel) {
    return sum + bias.as<float>()[channel];
  });
}

static Results quantizedConv(const Call &call) {
  if (call.text("quantization_type") != "linear")
    return call.error("quantization_type is '{}'; MIL defines only 'linear'",
                      call.text("quantization_type"));
  Tensor weight = call.floats("weight");
  Tensor scale = call.floats("quant_scale"), offset = call.floats("quant_bias");
  int64_t channels = weight.shape()[0], length = volume(weight.shape(), 1);
  if ((scale.size() != 1 && !call.expectSize("quant_scale", channels)) ||
      (offset.size() != 1 && !call.expectSize("quant_bias", channels)))
    return {};
  for (int64_t i = 0; i < weight.size(); ++i)
    weight.as<float>()[i] =
        weight.as<float>()[i] * scale.as<float>()[i / length % scale.size()] +
        offset.as<float>()[i / length % offset.size()];
  return convolve<false>(call, weight);
}

/// `reduce(values, padded)` gives one output from the inputs in its window, and
/// from the size of the whole window.
template <typename Reduce>
static Tensor pool(const Call &call, Reduce reduce) {
  Tensor x = call.floats("x");
  Shape shape = subShape(x.shape(), 0, 2);
  std::optional<Axes> axes = findAxes(call, {}, shape);
  Tensor y = axes ? call.allocate(DType::Fp32, shape) : Tensor();
  int64_t plane = volume(x.shape(), 2);
  std::vector<float> values;
  for (int64_t i = 0, positions = y ? volume(shape, 2) : 0;
       i < y.size() && !isInterrupted(); ++i) {
    Point output = pointAt(*axes, &WindowAxis::output, i % positions), low,
          high;
    double padded = 1;
    for (auto [j, axis] : llvm::enumerate(*axes)) {
      int64_t begin = output[j] * axis.stride - axis.padBefore;
      padded *= static_cast<double>(axis.kernel);
      low[j] = std::max<int64_t>(begin, 0);
      high[j] = std::min(begin + axis.kernel, axis.input);
    }
    const float *channel = x.as<float>().data() + i / positions * plane;
    values.clear();
    for (int64_t d = low[0]; d < high[0]; ++d)
      for (int64_t h = low[1]; h < high[1]; ++h)
        for (int64_t w = low[2]; w < high[2]; ++w)
          values.push_back(
              channel[(d * (*axes)[1].input + h) * (*axes)[2].input + w]);
    y.as<float>()[i] = static_cast<float>(reduce(values, padded));
  }
  return y;
}

static Results averagePool(const Call &call) {
  bool excludes = call.flag("exclude_padding_from_average");
  return pool(call, [=](llvm::ArrayRef<float> values, double padded) {
    return sumOf(values, 0.0) /
           (excludes ? static_cast<double>(values.size()) : padded);
  });
}

static Results l2Pool(const Call &call) {
  return pool(call, [](llvm::ArrayRef<float> values, double) {
    double sum = 0;
    for (double value : values)
      sum += value * value;
    return std::sqrt(sum);
  });
}

static Results maxPool(const Call &call) {
  return pool(call, [](llvm::ArrayRef<float> values, double) {
    return std::accumulate(values.begin(), values.end(), -INFINITY,
                           maximum<float>);
  });
}

void addConvolutions(DefinitionTable &table) {
  table["avg_pool"] = averagePool;
  table["conv"] = [](const Call &call) -> Results {
    return convolve<false>(call, call.floats("weight"));
  };
  table["conv_quantized"] = quantizedConv;
  table["conv_transpose"] = [](const Call &call) -> Results {
    return convolve<true>(call, call.floats("weight"));
  };
  table["l2_pool"] = l2Pool;
  table["max_pool"] = maxPool;
}

} // namespace mil::reference
