//===- Images.cpp - Resizing and sampling, as gathers ---------------------===//

#include "lib/decompose/Speller.h"

using namespace mlir;

namespace mil::spelling {

namespace {

/// Output `i` lies at `(i * step + start) / divisor` among the inputs.
struct Grid {
  Term step, start, divisor;
};

/// Reads [N, C, H, W] images between and beyond their pixels. Positions and
/// images broadcast, and the channels come after their axes.
class Sampler {
public:
  Sampler(Speller &s, Term images, StringRef padding, double outside)
      : s(s), height(s.extent(s["x"], 2)), width(s.extent(s["x"], 3)),
        firstRows(images * height), padding(padding), outside(outside) {
    Term x = s.floats("x");
    pixels = s.reshape(s.transpose(x, {0, 2, 3, 1}), {-1, s.extent(x, 1)});
  }

  Term nearest(Term y, Term x) {
    // Ties go away from zero.
    auto round = [&](Term position) {
      Term size = s.apply<FloorOp>(s.apply<AbsOp>(position) + 0.5);
      return whole(size * s.apply<SignOp>(position));
    };
    Term row = round(y);
    return pixel(row, round(x));
  }

  Term bilinear(Term y, Term x) {
    Term top = s.apply<FloorOp>(y), left = s.apply<FloorOp>(x);
    Term down = s.expand(y - top, -1), across = s.expand(x - left, -1);
    Term row = whole(top), column = whole(left), next = column + 1;
    auto read = [&](Term at) {
      Term low = pixel(at, column);
      return blend(low, pixel(at, next), across);
    };
    Term upper = read(row);
    return blend(upper, read(row + 1), down);
  }

  static Term blend(Term low, Term high, Term fraction) {
    Term kept = low * (1 - fraction);
    return kept + high * fraction;
  }

private:
  /// The bound keeps the arithmetic on indices inside int32.
  Term whole(Term position) { return s.toInt(clamp(position, -1e9, 1e9)); }

  /// The pixel that stands for an index.
  Term fold(Term index, Term extent) {
    if (padding == "constant" || padding == "border")
      return clamp(index, 0, extent - 1);
    double repeatsEdge = padding == "symmetric";
    Term period = maximum((extent + (repeatsEdge - 1)) * 2, 1);
    Term phase = maximum(index, -repeatsEdge - index) % period;
    return minimum(phase, period - repeatsEdge - phase);
  }

  Term pixel(Term row, Term column) {
    Term y = fold(row, height), x = fold(column, width);
    Term values = s.gather(pixels, (y + firstRows) * width + x, 0);
    if (padding != "constant")
      return values;
    Term above = s.apply<AbsOp>(y - row);
    Term distance = above + s.apply<AbsOp>(x - column);
    return select(s.expand(less(distance, 1), -1), values, outside);
  }

  Speller &s;
  Term height, width, firstRows, pixels;
  StringRef padding;
  double outside;
};

} // namespace

/// `inputs` and `outputs` are both integers or both floats.
static Grid gridOf(StringRef mode, Term inputs, Term outputs) {
  Speller &s = *inputs.speller;
  Term zero = s.typed(0, elementTypeOf(inputs)), last = inputs - 1;
  if (mode == "UNALIGN_CORNERS")
    return {inputs * 2, inputs - outputs, outputs * 2};
  if (mode == "OFFSET_CORNERS") {
    Term span = maximum(last, 1);
    return {span * 2, span, outputs * 2};
  }
  if (mode == "STRICT_ALIGN_CORNERS")
    return {last, zero, maximum(outputs - 1, 1)};
  // A single output reads the centre.
  if (mode == "ALIGN_CORNERS")
    return {last * 2, last * maximum(2 - outputs, 0),
            maximum(outputs - 1, 1) * 2};
  return {inputs, zero, outputs};
}

/// The whole part of each position, and its remainder. A long axis overflows
/// int32 and outgrows fp32. So floats estimate the whole part, and integers
/// correct it by a difference that is small, even if its terms have wrapped.
static std::pair<Term, Term> positionsOf(const Grid &grid, Term outputs) {
  Speller &s = *outputs.speller;
  Term i = s.range(outputs);
  Term slope = s.toFloat(grid.step);
  slope = slope / s.toFloat(grid.divisor);
  Term estimate = s.toInt(s.toFloat(i) * slope);
  Term exact = i * grid.step + grid.start;
  Term rest = exact - estimate * grid.divisor;
  Term more = rest / grid.divisor;
  return {estimate + more, rest - more * grid.divisor};
}

static Term resizeAxis(Term x, int64_t axis, Term outputs,
                       const Resizing &how) {
  Speller &s = *x.speller;
  Term inputs = s.extent(x, axis), last = inputs - 1;
  Grid grid = gridOf(how.mode, inputs, outputs);
  if (how.nearest && how.mode != "FLOOR")
    grid = {grid.step * 2, grid.start * 2 + grid.divisor, grid.divisor * 2};
  auto [low, rest] = positionsOf(grid, outputs);
  Term near = s.gather(x, clamp(low, 0, last), axis);
  if (how.nearest)
    return near;
  Term far = s.gather(x, clamp(low + minimum(rest, 1), 0, last), axis);
  Term fraction = s.toFloat(rest);
  fraction = s.along(fraction / s.toFloat(grid.divisor), axis, rankOf(x));
  if (!isa<IntegerType>(elementTypeOf(s.result())))
    return Sampler::blend(near, far, fraction);
  // Between equal integers, this form cannot truncate to the one below.
  return near + (far - near) * fraction;
}

/// The extent that the op gives to the resized axis `i`.
static Term targetOf(Speller &s, const Resizing &how, int64_t i) {
  Term own = s.extent(s["x"], i - how.axisCount);
  if (!how.factors.empty())
    return s.toInt(s.toFloat(own) * how.factors[i]);
  if (!isa<ResizeOp>(s.op))
    return s.index(s.number(i ? "target_size_width" : "target_size_height"));
  if (std::optional<Extents> known = matchInts(s["shape"])) {
    int64_t extent = known->end()[i - how.axisCount];
    return extent == 0 ? own : s.index(static_cast<double>(extent));
  }
  Term shape = s.toInt(s["shape"]);
  Term given = s.gather(
      shape, s.extent(shape, 0) - static_cast<double>(how.axisCount - i), 0);
  return select(less(given, 1), own, given);
}

static Results resize(Speller &s) {
  Resizing how(s);
  // `cast` takes no uint32.
  if (s.has("shape") && !matchInts(s["shape"]) &&
      elementTypeOf(s["shape"]).isUnsignedInteger(32))
    return {};
  Term x = how.nearest ? s["x"] : s.floats("x");
  for (int64_t i : llvm::seq(how.axisCount))
    x = resizeAxis(x, rankOf(x) - how.axisCount + i, targetOf(s, how, i), how);
  return x;
}

static Term toPixels(Speller &s, Term coordinate, Term extent) {
  StringRef mode = s.text("coordinates_mode");
  if (mode == "unnormalized")
    return coordinate;
  Term unit =
      mode == "normalized_zero_to_one" ? coordinate : (coordinate + 1) * 0.5;
  extent = s.toFloat(extent);
  return s.flag("align_corners") ? unit * (extent - 1) : unit * extent - 0.5;
}

static Term fromPixels(Speller &s, double extent) {
  Term pixel = s.toFloat(s.range(extent));
  StringRef mode = s.text("coordinates_mode");
  if (mode == "unnormalized")
    return pixel;
  Term unit = s.flag("align_corners") && extent > 1 ? pixel / (extent - 1)
                                                    : (pixel + 0.5) / extent;
  return mode == "normalized_zero_to_one" ? unit : unit * 2 - 1;
}

static Results resample(Speller &s) {
  Term x = s["x"], points = s.floats("coordinates");
  Term across = toPixels(s, s.gather(points, s.index(0), 3), s.extent(x, 3));
  Term down = toPixels(s, s.gather(points, s.index(1), 3), s.extent(x, 2));
  Sampler sampler(s, s.along(s.range(s.extent(x, 0)), 0, 3),
                  s.text("padding_mode"), s.number("padding_value"));
  return s.transpose(s.text("sampling_mode") == "nearest"
                         ? sampler.nearest(down, across)
                         : sampler.bilinear(down, across),
                     {0, 3, 1, 2});
}

static Results affine(Speller &s) {
  Term matrices = s.reshape(s.floats("transform_matrix"), {-1, 1, 1, 2, 3});
  auto column = [&](double i) { return s.gather(matrices, s.index(i), 4); };
  Term x = s.along(fromPixels(s, s.number("output_width")), 2, 4);
  Term y = s.along(fromPixels(s, s.number("output_height")), 1, 4);
  Term points = column(0) * x;
  points = points + column(1) * y;
  points = points + column(2);
  // One matrix may serve all images.
  Term zeros = s.fill({s.extent(s["x"], 0), 1, 1, 1}, s.toFloat(s.index(0)));
  return s.make<ResampleOp>({{"x", s["x"]},
                             {"coordinates", points + zeros},
                             {"sampling_mode", s["sampling_mode"]},
                             {"padding_mode", s["padding_mode"]},
                             {"padding_value", s["padding_value"]},
                             {"coordinates_mode", s["coordinates_mode"]},
                             {"align_corners", s["align_corners"]}});
}

/// Where the outputs of each box lie along its height (0) or width (1), as
/// [Boxes, outputs]. A box may run backwards.
static Term boxPositions(Speller &s, Term boxes, int64_t axis) {
  StringRef layout = s.text("box_coordinate_mode");
  int64_t field = layout.ends_with("WIDTH_FIRST") ? 1 - axis : axis;
  Term start = s.slice(boxes, 1, field, field + 1);
  Term end = s.slice(boxes, 1, field + 2, field + 3);
  if (layout.starts_with("CENTER_SIZE")) {
    Term half = end * 0.5;
    end = start + half;
    start = start - half;
  }
  Term scale = s.typed(s.number("spatial_scale"), elementTypeOf(boxes));
  if (s.flag("normalized_coordinates"))
    scale = scale * s.toFloat(s.extent(s["x"], 2 + axis) - 1);
  start = start * scale;
  Term span = end * scale - start, length = s.apply<AbsOp>(span);
  Term outputs = s.index(s.number(axis ? "target_width" : "target_height"));
  Grid grid = gridOf(s.text("sampling_mode"), length + 1, s.toFloat(outputs));
  Term inBox =
      (s.toFloat(s.range(outputs)) * grid.step + grid.start) / grid.divisor;
  inBox = clamp(inBox, 0, length);
  return start + inBox * s.apply<SignOp>(span);
}

static Results cropResize(Speller &s) {
  bool isRoi = s.has("roi");
  int64_t fields = isRoi ? s.shape("roi")[2] : 4;
  if (!isKnown(fields))
    return {};
  Term x = s["x"];
  Term boxes = s.reshape(s.floats(isRoi ? "roi" : "boxes"),
                         {-1, static_cast<double>(fields)});
  // Values are [Boxes, Images, height, width], where a box may have one image.
  Term images;
  if (fields == 5)
    images = s.expand(s.toInt(s.slice(boxes, 1, 0, 1)), {2, 3});
  else if (isRoi)
    images = s.along(s.range(s.extent(x, 0)), 1, 4);
  else if (s.has("box_indices"))
    images = s.along(s.toInt(s["box_indices"]), 0, 4);
  else
    images = s.along(s.range(s.extent(boxes, 0)), 0, 4);
  boxes = s.slice(boxes, 1, fields - 4, fields);
  Term rows = s.expand(boxPositions(s, boxes, 0), {1, 3});
  Term columns = s.expand(boxPositions(s, boxes, 1), {1, 2});

  auto overhang = [&](Term position, int64_t axis) {
    Term inside = clamp(position, 0, s.toFloat(s.extent(x, axis) - 1));
    return s.apply<AbsOp>(position - inside);
  };
  Term above = overhang(rows, 2);
  // A box that ends on the last pixel must not leave it by a rounding error.
  Term isInside = less(maximum(above, overhang(columns, 3)), 1e-4);
  Term values = Sampler(s, images, "border", 0).bilinear(rows, columns);
  Term crops =
      s.transpose(select(s.expand(isInside, -1), values, s.number("pad_value")),
                  {0, 1, 4, 2, 3});
  return isRoi ? crops
               : s.make<SqueezeOp>(
                     {{"x", crops}, {"axes", s.builder.integers(1)}});
}

void addImages(Table &table) {
  table["affine"] = affine;
  table["crop_resize"] = cropResize;
  table["resample"] = resample;
  for (StringRef name : {"resize", "resize_bilinear", "resize_nearest_neighbor",
                         "upsample_bilinear", "upsample_nearest_neighbor"})
    table[name] = resize;
}

} // namespace mil::spelling
