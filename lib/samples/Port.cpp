//===- Port.cpp - An input, output or state, and the arrays that fit it ---===//

#include "lib/samples/Port.h"

#include "dialect/Format.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "lib/tensor/Conversion.h"
#include "lib/tensor/Image.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/xxhash.h"

#include <random>

namespace mil {
namespace {

std::string label(const Port &port) {
  return fmt::format(
      "{} '{}'", port.feature.kind == FeatureKind::State ? "state" : "input",
      port.name());
}

absl::Status checkShape(const Port &port, const Shape &shape) {
  auto refuse = [&](const std::string &expected) {
    return invalid("{} has shape {}; expected {}", label(port),
                   spellShape(shape), expected);
  };
  if (!std::ranges::equal(shape, port.shape, [](int64_t found, int64_t wanted) {
        return wanted < 0 || found == wanted;
      }))
    return refuse(spellShape(port.shape));
  if (llvm::all_of(port.shape, [](int64_t extent) { return extent >= 0; }))
    return absl::OkStatus();

  const Shapes &shapes = port.feature.shapes;
  if (!shapes.enumerated.empty() &&
      !llvm::is_contained(shapes.enumerated, shape)) {
    std::vector<Shape> sorted = shapes.enumerated;
    llvm::sort(sorted);
    return refuse(fmt::format(
        "one of {}", fmt::join(llvm::map_to_vector(sorted, spellShape), ", ")));
  }
  for (auto [axis, range] : llvm::enumerate(shapes.ranges)) {
    if (axis >= shape.size())
      break;
    if (range.upper < 0 && shape[axis] < range.lower)
      return refuse(fmt::format("at least {} on axis {}", range.lower, axis));
    if (range.upper >= 0 &&
        (shape[axis] < range.lower || shape[axis] > range.upper))
      return refuse(
          fmt::format("{} to {} on axis {}", range.lower, range.upper, axis));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> convert(const Port &port, const Tensor &value) {
  return convertInput(label(port), value, port.dtype);
}

/// The extents come from the model, so they are checked first.
absl::Status checkSize(const Port &port, const Shape &shape) {
  std::optional<int64_t> count = checkedElementCount(shape);
  if (!count)
    return invalid("{} has shape {}, which is too large", label(port),
                   spellShape(shape));
  return checkAllocation(
      label(port),
      byteSize(port.dtype == DType::String ? DType::Int64 : port.dtype,
               *count));
}

absl::StatusOr<Tensor> generate(const Port &port,
                                llvm::function_ref<double()> next) {
  Shape shape = port.usualShape();
  MIL_RETURN_IF_ERROR(checkSize(port, shape));
  Tensor tensor(port.dtype, shape);
  if (next && port.dtype != DType::String)
    for (int64_t i = 0; i < tensor.size(); ++i)
      tensor.setFloat(i, next());
  return tensor;
}

} // namespace

std::string Port::typeName() const {
  if (shape.empty())
    return std::string(nameOf(dtype));
  return fmt::format("tensor<{}, {}>", nameOf(dtype), spellShape(shape));
}

Shape Port::usualShape() const {
  constexpr int64_t smallExtent = 4;
  const Shape &listed = feature.shapes.usual;
  Shape usual = shape;
  for (auto [axis, extent] : llvm::enumerate(usual))
    if (extent < 0)
      extent = listed.size() == shape.size() && listed[axis] >= 0 ? listed[axis]
                                                                  : smallExtent;
  return usual;
}

absl::StatusOr<Tensor> Port::conform(const Tensor &value) const {
  bool respelled =
      value.size() == 1 && ((shape.empty() && value.rank() == 1) ||
                            (value.rank() == 0 && shape == Shape{1}));
  if (respelled)
    return convert(*this, value.reshaped(shape));
  MIL_RETURN_IF_ERROR(checkShape(*this, value.shape()));
  return convert(*this, value);
}

absl::StatusOr<Tensor> Port::fromPixels(const Tensor &pixels) const {
  Shape size = usualShape();
  if (size.size() != 4 || size[0] != 1 || (size[1] != 1 && size[1] != 3))
    return invalid("{} is {}; a picture needs [1, 3, height, width] or "
                   "[1, 1, height, width]",
                   label(*this), typeName());
  Shape native = {1, size[1], pixels.shape()[0], pixels.shape()[1]};
  if (checkShape(*this, native).ok())
    size = native;
  MIL_RETURN_IF_ERROR(checkSize(*this, size));
  PixelOrder order = size[1] == 1                            ? PixelOrder::Gray
                     : feature.colorSpace == ColorSpace::Bgr ? PixelOrder::Bgr
                                                             : PixelOrder::Rgb;
  // One channel of floats, such as a depth map, keeps all 16 bits.
  bool isDeep =
      order == PixelOrder::Gray && feature.colorSpace != ColorSpace::Gray;
  return conform(toPlanes(
      resizeImage(isDeep ? pixels : toEightBits(pixels), size[2], size[3]),
      order));
}

absl::StatusOr<Tensor> Port::randomValue(uint64_t seed) const {
  std::mt19937_64 random(seed ^ llvm::xxh3_64bits(name()));
  if (feature.kind == FeatureKind::Image)
    return generate(*this, [&] { return static_cast<double>(random() % 256); });
  std::normal_distribution<double> normal;
  if (isFloat(dtype))
    return generate(*this, [&] { return normal(random); });
  // Integers are tokens, masks, positions or lengths. 0 and 1 are valid for the
  // first two, and a first element of 1 for all four.
  bool first = true;
  return generate(*this, [&] {
    return std::exchange(first, false) ? 1.0
                                       : static_cast<double>(random() % 2);
  });
}

absl::StatusOr<Tensor> Port::defaultValue() const {
  if (feature.defaultValue == 0)
    return generate(*this, nullptr);
  return generate(*this, [&] { return feature.defaultValue; });
}

const Port *findPort(absl::Span<const Port> ports, std::string_view name) {
  const Port *found = std::ranges::find(ports, name, &Port::name);
  return found == ports.end() ? nullptr : found;
}

absl::Status checkEnumeratedTogether(absl::Span<const Port> ports,
                                     absl::Span<const Tensor> values) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::vector<Shape> &mine = ports[i].feature.shapes.enumerated;
    for (size_t j = 0; j < i && !mine.empty(); ++j) {
      const std::vector<Shape> &theirs = ports[j].feature.shapes.enumerated;
      const Shape *expected = nullptr;
      for (size_t k = 0; k < mine.size() && mine.size() == theirs.size(); ++k)
        if (theirs[k] == values[j].shape() &&
            (!expected || mine[k] == values[i].shape()))
          expected = &mine[k];
      if (expected && *expected != values[i].shape())
        return invalid("{} has shape {}; expected {} when '{}' has shape {}",
                       label(ports[i]), spellShape(values[i].shape()),
                       spellShape(*expected), ports[j].name(),
                       spellShape(values[j].shape()));
    }
  }
  return absl::OkStatus();
}

} // namespace mil
