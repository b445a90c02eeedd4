//===- Windows.cpp - Convolutions, pools and resizing ---------------------===//
//
// Padding is always spelled out: ONNX's own `auto_pad` and `ceil_mode` place
// and count their windows in other ways than MIL, and than each other's
// runtimes.
//
//===----------------------------------------------------------------------===//

#include "lib/onnx/Translator.h"
#include "lib/support/Status.h"

#include <cmath>

using namespace mlir;

namespace mil::onnx {

namespace {

/// The padding before each spatial axis, and then after each.
struct Borders {
  /// For `Wire::pad`, which takes the batch and the channels too.
  Wires ofAllAxes() const {
    Wires all = amounts;
    Wire zero = amounts.front().graph->ints(0);
    all.insert(all.begin() + amounts.size() / 2, 2, zero);
    all.insert(all.begin(), 2, zero);
    return all;
  }
  std::optional<Shape> known() const {
    return amounts.front().graph->concat(amounts).known();
  }

  Wires amounts;
};

} // namespace

static Shape each(const Window &window, int64_t WindowAxis::*field) {
  Shape values;
  for (const WindowAxis &axis : window.axes)
    values.push_back(axis.*field);
  return values;
}

static bool isSame(const Window &window) {
  return window.padType == PadType::Same ||
         window.padType == PadType::SameLower;
}

/// The share of the `total` of `same` that goes before the axis.
static Wire firstShare(const Window &window, Wire total) {
  return (maximum(total, 0) + (window.padType == PadType::SameLower)) / 2;
}

static std::optional<Window> windowOf(Site &s) {
  absl::StatusOr<Window> window = resolveWindow(s.op, s.shape("x"));
  if (window.ok())
    return *window;
  s.refuse("{}", messageOf(window.status()));
  return std::nullopt;
}

/// How far the last tap of a kernel is from its first.
static Wire reachOf(Site &s, const WindowAxis &axis, size_t index) {
  return isKnown(axis.kernel)
             ? s.graph.ints(axis.span() - 1)
             : (s.extent("weight", static_cast<int64_t>(index) + 2) - 1) *
                   axis.dilation;
}

/// The overhang of `ceil_mode` counts as padding.
static Borders bordersOf(Site &s, const Window &window) {
  size_t count = window.axes.size();
  Borders borders{Wires(2 * count)};
  for (auto [i, axis] : llvm::enumerate(window.axes)) {
    Wire extent = s.extent("x", static_cast<int64_t>(i) + 2);
    Wire &before = borders.amounts[i], &after = borders.amounts[count + i];
    double stride = axis.stride, span = axis.span();
    if (isSame(window)) {
      Wire total = reachOf(s, axis, i);
      if (stride != 1)
        total = maximum(total - (extent - 1) % stride, 0);
      before = firstShare(window, total);
      after = total - before;
      continue;
    }
    before = s.graph.ints(axis.padBefore);
    after = s.graph.ints(axis.padAfter);
    if (!window.ceilMode)
      continue;
    Wire end = extent + before;
    Wire last = (end + (axis.padAfter - span + stride - 1)) / stride * stride;
    if (axis.padBefore + axis.padAfter > 0) {
      Wire earlier = last - stride;
      last = where(less(last, end), last, earlier);
    }
    after = maximum(last + span - end, 0);
  }
  return borders;
}

static std::vector<Setting> convolutionSettings(Site &s, const Window &window) {
  return {{"strides", Ints(each(window, &WindowAxis::stride))},
          {"dilations", Ints(each(window, &WindowAxis::dilation))},
          {"group", s.integer("groups")}};
}

/// A vector that broadcasts along the first of so many axes.
static Wire leading(Wire vector, int64_t rank) {
  Shape shape(rank, 1);
  shape[0] = -1;
  return vector.reshape(shape);
}

static Results convolve(Site &s) {
  std::optional<Window> window = windowOf(s);
  if (!window)
    return {};
  Wire x = s.computed("x"), weight = s.computed("weight");
  if (isa<ConvQuantizedOp>(s.op)) {
    if (s.text("quantization_type") != "linear")
      return s.refuse("quantization_type is not 'linear'");
    weight = weight * leading(s.computed("quant_scale"), s.rank("x"));
    weight = weight + leading(s.computed("quant_bias"), s.rank("x"));
  }
  std::vector<Setting> settings = convolutionSettings(s, *window);
  if (Shape kernel = each(*window, &WindowAxis::kernel);
      llvm::all_of(kernel, isKnown))
    settings.emplace_back("kernel_shape", Ints(kernel));
  Borders borders = bordersOf(s, *window);
  if (std::optional<Shape> known = borders.known())
    settings.emplace_back("pads", Ints(*known));
  else
    x = x.pad(borders.ofAllAxes());
  return x.apply("Conv", {weight, s.computed("bias")}, settings);
}

/// What is cut from the whole result of a `conv_transpose`. It is negative
/// where there are outputs that no tap reaches.
static Borders cutsOf(Site &s, const Window &window) {
  size_t count = window.axes.size();
  Borders cuts{Wires(2 * count)};
  for (auto [i, axis] : llvm::enumerate(window.axes)) {
    Wire &before = cuts.amounts[i], &after = cuts.amounts[count + i];
    Wire total, reach = reachOf(s, axis, i);
    if (s.has("output_shape")) {
      Wire extent = s.extent("x", static_cast<int64_t>(i) + 2);
      total = (extent - 1) * axis.stride + reach + (1 - axis.output);
    } else if (isSame(window)) {
      total = reach + (1 - axis.stride);
    } else {
      total = s.graph.ints(axis.padBefore + axis.padAfter);
    }
    before = isSame(window) ? firstShare(window, total)
                            : s.graph.ints(axis.padBefore);
    after = total - before;
  }
  return cuts;
}

static Results convolveTransposed(Site &s) {
  std::optional<Window> window = windowOf(s);
  if (!window)
    return {};
  Wire x = s.computed("x"), weight = s.computed("weight");
  Wire bias = s.computed("bias");
  std::vector<Setting> settings = convolutionSettings(s, *window);
  Borders cuts = cutsOf(s, *window);
  if (std::optional<Shape> known = cuts.known();
      known && *llvm::min_element(*known) >= 0) {
    settings.emplace_back("pads", Ints(*known));
    return x.apply("ConvTranspose", {weight, bias}, settings);
  }
  Borders added = cuts;
  size_t count = window->axes.size();
  for (auto [i, amount] : llvm::enumerate(added.amounts))
    amount = i < count ? s.graph.ints(0) : maximum(0 - amount, 0);
  Wire y = x.apply("ConvTranspose", weight, settings).pad(added.ofAllAxes());
  for (int64_t i : llvm::seq<int64_t>(count)) {
    Wire after = cuts.amounts[count + i], fromEnd = 0 - after;
    y = y.slice(i + 2, cuts.amounts[i],
                where(less(0, after), fromEnd, s.graph.ints(INT64_MAX)));
  }
  return bias ? y + leading(bias, s.rank("x") - 1) : y;
}

static Results pool(Site &s) {
  std::optional<Window> window = windowOf(s);
  if (!window)
    return {};
  bool isMax = isa<MaxPoolOp>(s.op), isMean = isa<AvgPoolOp>(s.op);
  bool excludes = s.flag("exclude_padding_from_average");
  StringRef kind = isMax ? "MaxPool" : isMean ? "AveragePool" : "LpPool";
  Shape kernel = each(*window, &WindowAxis::kernel);
  std::vector<Setting> settings = {
      {"kernel_shape", Ints(kernel)},
      {"strides", Ints(each(*window, &WindowAxis::stride))}};
  Wire x = s.computed("x");
  Borders borders = bordersOf(s, *window);

  // Runtimes refuse a window that lies wholly in the padding.
  std::optional<Shape> known = borders.known();
  if (known && llvm::all_of(llvm::seq(known->size()), [&](size_t i) {
        return (*known)[i] < kernel[i % kernel.size()];
      })) {
    settings.emplace_back("pads", Ints(*known));
    if (isMean)
      settings.emplace_back("count_include_pad", !excludes);
    return x.apply(kind, {}, settings);
  }
  double outside = isMax ? -INFINITY : 0;
  Wire y = x.pad(borders.ofAllAxes(), outside).apply(kind, {}, settings);
  if (!excludes)
    return y;
  return y / s.graph.scalar(1, x.type)
                 .apply("Expand", s.extents("x", 2, s.rank("x")))
                 .unsqueeze({0, 1})
                 .pad(borders.ofAllAxes(), outside)
                 .apply(kind, {}, settings);
}

//===----------------------------------------------------------------------===//
// Resizing and sampling
//===----------------------------------------------------------------------===//

/// The factors of the height and the width, if they are whole numbers.
static std::optional<SmallVector<double, 2>>
wholeFactors(const Parameters &op) {
  SmallVector<double, 2> factors = Resizing(op).factors;
  for (size_t axis = 2 + factors.size(); axis < 4; ++axis) {
    int64_t from = op.shape("x")[axis], to = shapeOf(op.result())[axis];
    if (!isKnown(from) || !isKnown(to))
      return std::nullopt;
    factors.push_back(static_cast<double>(to) / static_cast<double>(from));
  }
  auto isWhole = [](double factor) { return factor == std::floor(factor); };
  return llvm::all_of(factors, isWhole) ? std::optional(factors) : std::nullopt;
}

/// Runtimes find the nearest pixel in floats, and so only by a whole factor are
/// they certain to find MIL's.
static bool isPlainResize(const Parameters &op) {
  Resizing how(op);
  if (op.rank("x") != 4 || how.axisCount > 2 ||
      !isa<FloatType>(elementTypeOf(op.value("x"))) ||
      how.mode == "OFFSET_CORNERS")
    return false;
  if (how.nearest)
    return wholeFactors(op) &&
           (how.mode == "FLOOR" || how.mode == "UNALIGN_CORNERS");
  ArrayRef<int64_t> target = shapeOf(op.result()).take_back(2);
  return wholeFactors(op) ||
         (llvm::all_of(target, isKnown) &&
          !(how.mode == "ALIGN_CORNERS" && llvm::is_contained(target, 1)));
}

static Results resize(Site &s) {
  Resizing how(s);
  Wire scales, sizes;
  if (std::optional<SmallVector<double, 2>> factors = wholeFactors(s))
    scales = s.graph.constant(Tensor::fromFloats(
        DType::Fp32, {4}, {1, 1, (*factors)[0], (*factors)[1]}));
  else
    sizes = s.graph.concat(
        {s.extents("x", 0, 2), s.graph.ints(shapeOf(s.result()).take_back(2))});
  StringRef positions = how.nearest || how.mode == "DEFAULT" ? "asymmetric"
                        : how.mode == "UNALIGN_CORNERS"      ? "half_pixel"
                                                             : "align_corners";
  return s.computed("x").apply("Resize", {Wire(), scales, sizes},
                               {{"mode", how.nearest ? "nearest" : "linear"},
                                {"nearest_mode", "floor"},
                                {"coordinate_transformation_mode", positions}});
}

/// `GridSample`'s name for the op's padding, or empty if it has no such. It
/// reflects about whatever `align_corners` aligns.
static StringRef gridPadding(const Parameters &op) {
  StringRef mode = op.text("padding_mode");
  if (mode == "constant")
    return op.number("padding_value") == 0 ? "zeros" : "";
  if (mode == "border")
    return "border";
  return (mode == "reflection") == op.flag("align_corners") ? "reflection" : "";
}

/// ONNX rounds a tie to the even pixel, and MIL away from zero.
static bool isPlainResample(const Parameters &op) {
  return op.text("sampling_mode") == "bilinear" && !gridPadding(op).empty() &&
         op.text("coordinates_mode") != "unnormalized";
}

static Results resample(Site &s) {
  Wire x = s.computed("x"), points = s.computed("coordinates");
  if (s.text("coordinates_mode") == "normalized_zero_to_one") {
    x = x.to(DType::Fp32);
    points = points.to(DType::Fp32) * 2 - 1;
  }
  return x.apply("GridSample", points,
                 {{"padding_mode", gridPadding(s)},
                  {"align_corners", s.flag("align_corners")}});
}

void addWindows(Table &table) {
  table["avg_pool"] = table["l2_pool"] = table["max_pool"] = {pool};
  table["conv"] = table["conv_quantized"] = {convolve};
  table["conv_transpose"] = {convolveTransposed};
  table["resample"] = {resample, isPlainResample};
  for (StringRef name : {"resize", "resize_bilinear", "resize_nearest_neighbor",
                         "upsample_bilinear", "upsample_nearest_neighbor"})
    table[name] = {resize, isPlainResize};
}

} // namespace mil::onnx
