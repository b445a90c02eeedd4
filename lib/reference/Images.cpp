//===- Images.cpp - Resizing and sampling ---------------------------------===//

#include "dialect/ops/Geometry.h"
#include "lib/reference/Arithmetic.h"
#include "lib/reference/View.h"

using llvm::StringRef;

namespace mil::reference {

/// Where output `i` of `outputs` lies among `inputs`, which need not be a whole
/// number, under one of `resize_bilinear`'s sampling modes.
static double positionOf(StringRef mode, double i, double inputs,
                         double outputs) {
  double last = inputs - 1, position = i * inputs / outputs;
  if (mode == "UNALIGN_CORNERS")
    position = (i + 0.5) * inputs / outputs - 0.5;
  else if (mode == "OFFSET_CORNERS")
    position = (i + 0.5) * std::max(1.0, last) / outputs;
  else if (mode.ends_with("ALIGN_CORNERS") && outputs > 1)
    position = i * last / (outputs - 1);
  else if (mode == "ALIGN_CORNERS")
    position = last / 2;
  return std::min(std::max(position, 0.0), last);
}

/// A position on a pixel reads that pixel alone, even beside an infinite one.
static float blend(float low, float high, float fraction) {
  return fraction == 0 ? low : low * (1 - fraction) + high * fraction;
}

namespace {
/// How one axis is resized.
struct Resampling {
  bool nearest;
  /// A sampling mode, or for nearest neighbours also "FLOOR".
  StringRef mode;
};
} // namespace

static int64_t nearestOf(StringRef mode, int64_t i, int64_t inputs,
                         int64_t outputs) {
  if (mode == "FLOOR")
    return i * inputs / outputs;
  // The pixel that holds the centre of the output's.
  if (mode == "DEFAULT" || mode == "UNALIGN_CORNERS")
    return (2 * i + 1) * inputs / (2 * outputs);
  return std::llround(positionOf(mode, i, inputs, outputs));
}

static Tensor resizeAxis(const Call &call, const Tensor &x, int64_t axis,
                         int64_t outputs, Resampling how) {
  int64_t inputs = x.shape()[axis];
  if (!call.mayAllocate(DType::Int64, withExtent(x.shape(), axis, outputs)))
    return {};
  if (inputs == 0 && outputs > 0)
    return call.error("cannot resize axis {}, which is empty", axis);
  Shape lows, highs;
  std::vector<float> fractions;
  for (int64_t i = 0; i < outputs; ++i) {
    double position = how.nearest ? nearestOf(how.mode, i, inputs, outputs)
                                  : positionOf(how.mode, i, inputs, outputs);
    lows.push_back(static_cast<int64_t>(position));
    highs.push_back(std::min(lows.back() + 1, inputs - 1));
    fractions.push_back(static_cast<float>(position - std::floor(position)));
  }
  Tensor y = take(x, axis, lows);
  if (how.nearest)
    return y;
  y = y.cast(DType::Fp32);
  Tensor next = take(x, axis, highs).cast(DType::Fp32);
  int64_t inner = volume(x.shape(), axis + 1);
  for (int64_t i = 0; i < y.size(); ++i)
    y.as<float>()[i] = blend(y.as<float>()[i], next.as<float>()[i],
                             fractions[i / inner % outputs]);
  return y;
}

/// Gives the last axes of `x` these extents.
static Tensor resizeTo(const Call &call, const Shape &extents, Resampling how) {
  Tensor x = call.tensor("x");
  for (int64_t axis = x.rank() - std::ssize(extents); int64_t extent : extents)
    if (x)
      x = resizeAxis(call, x, axis++, extent, how);
  return x;
}

static Shape targetExtents(const Call &call) {
  return {call.integer("target_size_height"),
          call.integer("target_size_width")};
}

static Shape scaledExtents(const Call &call) {
  Shape shape = call.tensor("x").shape();
  return {scaleExtent(shape.end()[-2], call.number("scale_factor_height")),
          scaleExtent(shape.back(), call.number("scale_factor_width"))};
}

static Results upsampleBilinear(const Call &call) {
  StringRef mode = "STRICT_ALIGN_CORNERS";
  if (!call.flag("align_corners"))
    mode = !call.has("half_pixel_centers") || call.flag("half_pixel_centers")
               ? "UNALIGN_CORNERS"
               : "DEFAULT";
  return resizeTo(call, scaledExtents(call), {false, mode});
}

static Results resize(const Call &call) {
  Shape extents = call.integers("shape"), shape = call.tensor("x").shape();
  int64_t count = call.integer("resized_dims");
  if (count > std::ssize(extents) || count > std::ssize(shape))
    return call.error("resized_dims is {}; expected at most the length of "
                      "shape and the rank of x",
                      count);
  extents = subShape(extents, std::ssize(extents) - count);
  for (auto [extent, own] :
       llvm::zip(llvm::reverse(extents), llvm::reverse(shape)))
    extent = extent == 0 ? own : extent;
  return resizeTo(call, extents,
                  {call.text("interpolation_mode") == "NEAREST_NEIGHBOR",
                   call.text("sampling_mode")});
}

namespace {
/// Reads [N, C, H, W] images between and beyond their pixels.
struct Sampler {
  float sample(int64_t plane, double y, double x) const {
    // Ties go away from zero, as in Apple's op tests.
    if (nearest)
      return pixel(plane, std::round(y), std::round(x));
    double top = std::floor(y), left = std::floor(x);
    auto row = [&](double at) {
      return blend(pixel(plane, at, left), pixel(plane, at, left + 1),
                   static_cast<float>(x - left));
    };
    return blend(row(top), row(top + 1), static_cast<float>(y - top));
  }

  float pixel(int64_t plane, double y, double x) const {
    int64_t height = images.shape()[2], width = images.shape()[3];
    int64_t row = fold(y, height), column = fold(x, width);
    if (row < 0 || column < 0)
      return outside;
    return images.as<float>()[(plane * height + row) * width + column];
  }

  /// The pixel that stands for a whole coordinate, or -1 if none does.
  int64_t fold(double coordinate, int64_t extent) const {
    auto index = static_cast<int64_t>(roundTo(DType::Int32, coordinate));
    if (index >= 0 && index < extent)
      return index;
    if (padding == "constant" || extent == 0)
      return -1;
    if (padding == "border" || extent == 1)
      return std::clamp<int64_t>(index, 0, extent - 1);
    bool repeatsEdge = padding == "symmetric";
    int64_t period = 2 * (repeatsEdge ? extent : extent - 1);
    index = llvm::mod(index, period);
    return index < extent ? index : period - index - repeatsEdge;
  }

  Tensor images;
  bool nearest;
  StringRef padding;
  float outside;
};

/// The range that `resample` and `affine` give coordinates in.
struct CoordinateRange {
  explicit CoordinateRange(const Call &call)
      : mode(call.text("coordinates_mode")),
        alignsCorners(call.flag("align_corners")) {}

  double toPixels(double coordinate, double extent) const {
    if (mode == "unnormalized")
      return coordinate;
    double unit =
        mode == "normalized_zero_to_one" ? coordinate : (coordinate + 1) / 2;
    return alignsCorners ? unit * (extent - 1) : unit * extent - 0.5;
  }

  double fromPixels(double pixel, double extent) const {
    if (mode == "unnormalized")
      return pixel;
    double unit = alignsCorners && extent > 1 ? pixel / (extent - 1)
                                              : (pixel + 0.5) / extent;
    return mode == "normalized_zero_to_one" ? unit : 2 * unit - 1;
  }

  StringRef mode;
  bool alignsCorners;
};
} // namespace

/// `pointOf(image, row, column)` gives the (x, y) that an output pixel reads.
template <typename PointOf>
static Tensor warp(const Call &call, int64_t height, int64_t width,
                   PointOf pointOf) {
  Sampler sampler{call.floats("x"), call.text("sampling_mode") == "nearest",
                  call.text("padding_mode"), call.number("padding_value")};
  CoordinateRange range(call);
  const Shape &shape = sampler.images.shape();
  Tensor y = call.allocate(DType::Fp32, {shape[0], shape[1], height, width});
  for (int64_t i = 0; i < y.size(); ++i) {
    int64_t plane = i / width / height;
    auto [across, down] =
        pointOf(plane / shape[1], i / width % height, i % width);
    y.as<float>()[i] = sampler.sample(plane, range.toPixels(down, shape[2]),
                                      range.toPixels(across, shape[3]));
  }
  return y;
}

static Results resample(const Call &call) {
  Tensor points = call.floats("coordinates");
  int64_t height = points.shape()[1], width = points.shape()[2];
  if (!call.expectShape("coordinates",
                        {call.tensor("x").shape()[0], height, width, 2}))
    return {};
  return warp(
      call, height, width, [&](int64_t image, int64_t row, int64_t column) {
        absl::Span<float> point =
            rowOf<float>(points, (image * height + row) * width + column);
        return std::pair(point[0], point[1]);
      });
}

static Results affine(const Call &call) {
  Tensor matrices = call.floats("transform_matrix");
  int64_t count = matrices.shape()[0] == 1 ? 1 : call.tensor("x").shape()[0];
  if (!call.expectShape("transform_matrix", {count, 6}))
    return {};
  int64_t height = call.integer("output_height"),
          width = call.integer("output_width");
  CoordinateRange range(call);
  return warp(call, height, width,
              [&](int64_t image, int64_t row, int64_t column) {
                absl::Span<float> m = rowOf<float>(matrices, image % count);
                double x = range.fromPixels(column, width),
                       y = range.fromPixels(row, height);
                return std::pair(m[0] * x + m[1] * y + m[2],
                                 m[3] * x + m[4] * y + m[5]);
              });
}

/// The position in the image of each output along one axis of a box, 0 for its
/// height and 1 for its width. A box may run backwards.
static std::vector<double> boxPositions(const Call &call, const float *box,
                                        int axis, int64_t inputs,
                                        int64_t outputs) {
  StringRef layout = call.text("box_coordinate_mode"),
            mode = call.text("sampling_mode");
  int field = layout.ends_with("WIDTH_FIRST") ? 1 - axis : axis;
  double start = box[field], end = box[field + 2];
  if (layout.starts_with("CENTER_SIZE"))
    std::tie(start, end) = std::pair(start - end / 2, start + end / 2);
  double scale = call.number("spatial_scale");
  if (call.flag("normalized_coordinates"))
    scale *= static_cast<double>(inputs - 1);
  start *= scale;
  end *= scale;
  std::vector<double> positions;
  for (int64_t i = 0; i < outputs; ++i)
    positions.push_back(
        start +
        std::copysign(positionOf(mode, i, std::abs(end - start) + 1, outputs),
                      end - start));
  return positions;
}

/// Appends the crop of each channel of one image to `out`.
static void cropImage(const Call &call, const Tensor &x, int64_t image,
                      const float *box, float *&out) {
  const Shape &shape = x.shape();
  auto rows =
      boxPositions(call, box, 0, shape[2], call.integer("target_height"));
  auto columns =
      boxPositions(call, box, 1, shape[3], call.integer("target_width"));
  // A box that ends on the last pixel must not leave it by a rounding error.
  auto isInside = [](double position, double extent) {
    return position > -1e-4 && position < extent - 1 + 1e-4;
  };
  Sampler sampler{x, false, "border", call.number("pad_value")};
  for (int64_t channel = 0; channel < shape[1]; ++channel)
    for (double row : rows)
      for (double column : columns)
        *out++ = isInside(row, shape[2]) && isInside(column, shape[3])
                     ? sampler.sample(image * shape[1] + channel, row, column)
                     : sampler.outside;
}

static Results cropResize(const Call &call) {
  Tensor x = call.floats("x"), indices = call.tensor("box_indices");
  bool isRoi = call.has("roi");
  Tensor boxes = call.floats(isRoi ? "roi" : "boxes");
  int64_t count = boxes.shape()[0], images = x.shape()[0];
  int64_t fields = isRoi && boxes.shape()[2] == 5 ? 5 : 4;
  if (!call.expectShape("roi", {count, 1, fields, 1, 1}) ||
      !call.expectShape("boxes", {count, 4}) ||
      !call.expectSize("box_indices", count))
    return {};

  bool toEveryImage = isRoi && fields == 4;
  Shape shape{count, x.shape()[1], call.integer("target_height"),
              call.integer("target_width")};
  if (isRoi)
    shape.insert(shape.begin() + 1, toEveryImage ? images : 1);
  Tensor y = call.allocate(DType::Fp32, shape);
  float *out = y.as<float>().data();
  for (int64_t i = 0; y.size() > 0 && i < count; ++i) {
    const float *box = &boxes.as<float>()[(i + 1) * fields - 4];
    int64_t first = toEveryImage ? 0
                    : isRoi      ? boxes.getInt(i * fields)
                    : indices    ? indices.getInt(i)
                                 : i;
    if (first < 0 || first >= images)
      return call.error("box {} is in image {}; expected 0 to {}", i, first,
                        images - 1);
    for (int64_t image = first; image < (toEveryImage ? images : first + 1);
         ++image)
      cropImage(call, x, image, box, out);
  }
  return y;
}

void addImages(DefinitionTable &table) {
  table["affine"] = affine;
  table["crop_resize"] = cropResize;
  table["resample"] = resample;
  table["resize"] = resize;
  table["resize_bilinear"] = [](const Call &call) -> Results {
    return resizeTo(call, targetExtents(call),
                    {false, call.text("sampling_mode")});
  };
  table["resize_nearest_neighbor"] = [](const Call &call) -> Results {
    return resizeTo(call, targetExtents(call), {true, "DEFAULT"});
  };
  table["upsample_bilinear"] = upsampleBilinear;
  table["upsample_nearest_neighbor"] = [](const Call &call) -> Results {
    return resizeTo(call, scaledExtents(call), {true, "FLOOR"});
  };
}

} // namespace mil::reference
