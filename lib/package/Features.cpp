//===- Features.cpp - One feature of a description, against the IR --------===//

#include "lib/package/Features.h"

#include "dialect/FlexibleShapes.h"
#include "dialect/Types.h"
#include "lib/support/Limits.h"

using namespace mlir;

namespace mil {

static constexpr std::pair<DType, int32_t> arrayTypes[] = {
    {DType::Fp16, 65552},
    {DType::Fp32, 65568},
    {DType::Fp64, 65600},
    {DType::Int8, 131080},
    {DType::Int32, 131104}};

static std::optional<int32_t> arrayTypeCode(DType type) {
  for (auto [candidate, code] : arrayTypes)
    if (candidate == type)
      return code;
  return std::nullopt;
}

bool isArrayElement(DType type) { return arrayTypeCode(type).has_value(); }

bool allOptional(
    const google::protobuf::RepeatedPtrField<proto::Feature> &inputs) {
  return !inputs.empty() &&
         llvm::all_of(inputs, [](const proto::Feature &input) {
           return input.type().is_optional();
         });
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

static ExtentRange readRange(const proto::Range &range) {
  return {range.lower(), range.upper() < 0 ? -1 : range.upper()};
}

static void readArray(const proto::Array &array, Feature &feature) {
  for (auto [dtype, code] : arrayTypes)
    if (code == array.data_type())
      feature.dtype = dtype;
  Shapes &shapes = feature.shapes;
  shapes.usual.assign(array.shape().begin(), array.shape().end());
  for (const proto::Integers &shape : array.enumerated().shapes())
    shapes.enumerated.emplace_back(shape.values().begin(),
                                   shape.values().end());
  for (const proto::Range &range : array.ranges().ranges())
    shapes.ranges.push_back(readRange(range));
  if (shapes.usual.empty() && !shapes.enumerated.empty())
    shapes.usual = shapes.enumerated.front();
  if (shapes.usual.empty())
    for (ExtentRange range : shapes.ranges)
      shapes.usual.push_back(range.lower);

  if (array.has_int_default())
    feature.defaultValue = array.int_default();
  else
    feature.defaultValue = array.has_float_default() ? array.float_default()
                                                     : array.double_default();
}

static constexpr std::pair<ColorSpace, int32_t> colorSpaces[] = {
    {ColorSpace::Gray, 10},
    {ColorSpace::Rgb, 20},
    {ColorSpace::Bgr, 30},
    {ColorSpace::GrayFp16, 40}};

int32_t colorSpaceCode(ColorSpace colors) {
  for (auto [candidate, code] : colorSpaces)
    if (candidate == colors)
      return code;
  return 0;
}

static void readImage(const proto::Image &image, Feature &feature) {
  for (auto [colors, code] : colorSpaces)
    if (code == image.color_space())
      feature.colorSpace = colors;
  int64_t channels =
      llvm::is_contained({ColorSpace::Rgb, ColorSpace::Bgr}, feature.colorSpace)
          ? 3
          : 1;
  Shapes &shapes = feature.shapes;
  shapes.usual = {1, channels, image.height(), image.width()};
  for (const proto::Image::Size &size : image.enumerated().sizes())
    shapes.enumerated.push_back({1, channels, size.height(), size.width()});
  if (image.has_ranges())
    shapes.ranges = {{1, 1},
                     {channels, channels},
                     readRange(image.ranges().height()),
                     readRange(image.ranges().width())};
}

static FeatureKind kindOf(const proto::FeatureType &type) {
  switch (type.kind_case()) {
  case proto::FeatureType::kInteger:
    return FeatureKind::Int64;
  case proto::FeatureType::kReal:
    return FeatureKind::Double;
  case proto::FeatureType::kText:
    return FeatureKind::String;
  case proto::FeatureType::kImage:
    return FeatureKind::Image;
  case proto::FeatureType::kArray:
    return FeatureKind::Array;
  case proto::FeatureType::kDictionary:
    return FeatureKind::Dictionary;
  case proto::FeatureType::kSequence:
    return FeatureKind::Sequence;
  case proto::FeatureType::kState:
    return FeatureKind::State;
  case proto::FeatureType::KIND_NOT_SET:
    break;
  }
  return FeatureKind::Unknown;
}

Feature readFeature(const proto::Feature &message) {
  const proto::FeatureType &type = message.type();
  Feature feature{.name = message.name(),
                  .kind = kindOf(type),
                  .optional = type.is_optional()};
  if (type.has_array())
    readArray(type.array(), feature);
  else if (type.has_state())
    readArray(type.state().array(), feature);
  else if (type.has_image())
    readImage(type.image(), feature);
  return feature;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

static void writeRange(ExtentRange range, proto::Range &message) {
  message.set_lower(range.lower);
  message.set_upper(range.upper);
}

static void writeShapes(const Shapes &shapes, proto::Array &array) {
  array.mutable_shape()->Assign(shapes.usual.begin(), shapes.usual.end());
  array.clear_flexibility();
  for (const Shape &shape : shapes.enumerated)
    array.mutable_enumerated()->add_shapes()->mutable_values()->Assign(
        shape.begin(), shape.end());
  for (ExtentRange range : shapes.ranges)
    writeRange(range, *array.mutable_ranges()->add_ranges());
}

/// Every shape has rank 4.
static void writeShapes(const Shapes &shapes, proto::Image &image) {
  image.set_height(shapes.usual[2]);
  image.set_width(shapes.usual[3]);
  image.clear_flexibility();
  for (const Shape &shape : shapes.enumerated) {
    proto::Image::Size &size = *image.mutable_enumerated()->add_sizes();
    size.set_height(shape[2]);
    size.set_width(shape[3]);
  }
  if (!shapes.ranges.empty()) {
    writeRange(shapes.ranges[2], *image.mutable_ranges()->mutable_height());
    writeRange(shapes.ranges[3], *image.mutable_ranges()->mutable_width());
  }
}

/// All that the extents of a type allow.
static Shapes anyShapeOf(ArrayRef<int64_t> declared) {
  Shapes shapes;
  for (int64_t extent : declared) {
    bool dynamic = ShapedType::isDynamic(extent);
    shapes.usual.push_back(dynamic ? 1 : extent);
    shapes.ranges.push_back(dynamic ? ExtentRange{}
                                    : ExtentRange{extent, extent});
  }
  if (!ShapedType::isDynamicShape(declared))
    shapes.ranges.clear();
  return shapes;
}

static bool sameShapes(Shapes a, Shapes b) {
  for (Shapes *shapes : {&a, &b}) {
    llvm::sort(shapes->enumerated);
    shapes->enumerated.erase(llvm::unique(shapes->enumerated),
                             shapes->enumerated.end());
  }
  return a == b;
}

static void describeElements(DType dtype, const Feature &before,
                             proto::Array &array) {
  // Core ML itself converts doubles, and types that it has no arrays of.
  bool converted = (before.dtype == DType::Fp64 && isFloat(dtype)) ||
                   (before.dtype && !isArrayElement(dtype));
  if (before.dtype == dtype || converted)
    return;
  DType nearest = isFloat(dtype) ? DType::Fp32 : DType::Int32;
  array.set_data_type(
      arrayTypeCode(isArrayElement(dtype) ? dtype : nearest).value_or(0));
}

/// Describes what is not an array, an image or a state. Returns whether the
/// type is such.
static bool describePlainValue(Type type, proto::FeatureType &message) {
  if (auto dict = dyn_cast<DictType>(type)) {
    if (toDType(dict.getKeyType()) == DType::String)
      message.mutable_dictionary()->mutable_string_key();
    else
      message.mutable_dictionary()->mutable_integer_key();
    return true;
  }
  if (isa<StateType>(type))
    return false;
  auto tensor = dyn_cast<RankedTensorType>(type);
  std::optional<DType> dtype = tensor ? toDType(tensor) : std::nullopt;
  if (!dtype)
    return true;
  if (tensor.getRank() > 0)
    return false;
  if (dtype == DType::String)
    message.mutable_text();
  else if (dtype == DType::Int64 && !message.has_array())
    message.mutable_integer();
  return message.has_text() || message.has_integer() || message.has_real();
}

static RankedTensorType tensorIn(Type type) {
  auto state = dyn_cast<StateType>(type);
  return state ? state.getValueType() : cast<RankedTensorType>(type);
}

static ArrayRef<int64_t> extentsOf(Type type) {
  static constexpr int64_t one = 1;
  RankedTensorType tensor = tensorIn(type);
  return tensor.getRank() == 0 ? ArrayRef(one) : tensor.getShape();
}

static void describeTensor(Type type, const Feature &before,
                           const Shapes &shapes, proto::FeatureType &message) {
  bool changed = !sameShapes(shapes, before.shapes);
  ArrayRef<int64_t> declared = extentsOf(type);
  if (message.has_image() && !isa<StateType>(type) && declared.size() == 4 &&
      declared.take_front(2) == ArrayRef(before.shapes.usual).take_front(2)) {
    if (changed)
      writeShapes(shapes.usual.empty() ? anyShapeOf(declared) : shapes,
                  *message.mutable_image());
    return;
  }
  FeatureKind kind =
      isa<StateType>(type) ? FeatureKind::State : FeatureKind::Array;
  proto::Array &array = kind == FeatureKind::State
                            ? *message.mutable_state()->mutable_array()
                            : *message.mutable_array();
  if (changed || kind != before.kind)
    writeShapes(shapes, array);
  describeElements(toDType(type).value_or(DType::Fp32),
                   kind == before.kind ? before : Feature(), array);
}

void describeInput(Type type, const Shapes *flexible, proto::Feature &message) {
  if (describePlainValue(type, *message.mutable_type()))
    return;
  Feature before = readFeature(message);
  ArrayRef<int64_t> declared = extentsOf(type);
  Shapes shapes = anyShapeOf(declared);
  if (flexible && admits(declared, *flexible))
    shapes = *flexible;
  else if (admits(declared, before.shapes) &&
           (before.shapes.isFlexible() || !shapes.isFlexible()))
    shapes = before.shapes;
  describeTensor(type, before, shapes, *message.mutable_type());
}

void describeOutput(Type type, bool inputsChanged, proto::Feature &message) {
  if (describePlainValue(type, *message.mutable_type()))
    return;
  Feature before = readFeature(message);
  ArrayRef<int64_t> declared = extentsOf(type);
  bool open = before.shapes.usual.empty() && before.kind == FeatureKind::Array;
  Shapes shapes;
  if (!inputsChanged && (open || admits(declared, {before.shapes.usual})))
    shapes = before.shapes;
  else if (!ShapedType::isDynamicShape(declared))
    shapes.usual = declared.vec();
  describeTensor(type, before, shapes, *message.mutable_type());
}

} // namespace mil
