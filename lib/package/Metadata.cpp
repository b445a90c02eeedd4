//===- Metadata.cpp - The metadata.json of a compiled model ---------------===//
//
// The file repeats the description for people and tools, and adds a count of
// the ops.
//
//===----------------------------------------------------------------------===//

#include "lib/package/Metadata.h"

#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/package/Codes.h"
#include "lib/package/Description.h"
#include "lib/package/Features.h"
#include "lib/package/Json.h"
#include "lib/package/Signatures.h"
#include "llvm/ADT/StringExtras.h"

#include <set>

using namespace mlir;
namespace json = llvm::json;

namespace mil {

static constexpr StringLiteral histogramKey = "mlProgramOperationTypeHistogram";

static std::string flag(bool value) { return value ? "1" : "0"; }

/// `Float16`, `UInt8`
static std::string titleOf(DType type) {
  StringRef name(nameOf(type));
  if (type == DType::Fp64)
    return "Double";
  if (name.consume_front("fp"))
    return fmt::format("Float{}", name);
  if (name.consume_front("uint"))
    return fmt::format("UInt{}", name);
  return llvm::convertToCamelFromSnakeCase(name, /*capitalizeFirst=*/true);
}

//===----------------------------------------------------------------------===//
// Features
//===----------------------------------------------------------------------===//

static std::string dimensions(const Shape &shape) {
  return fmt::format("{}", fmt::join(shape, " × "));
}

static void addFlexibility(const Shapes &shapes, json::Object &schema) {
  std::vector<std::string> readable;
  std::vector<std::string> lists;
  for (const Shape &shape : shapes.enumerated) {
    readable.push_back(dimensions(shape));
    lists.push_back(spellShape(shape));
  }
  for (auto [lower, upper] : shapes.ranges) {
    readable.push_back(
        lower == upper ? fmt::to_string(lower)
                       : fmt::format("{}...{}", lower,
                                     upper < 0 ? "" : fmt::to_string(upper)));
    lists.push_back(fmt::format("[{}, {}]", lower, upper));
  }
  bool ranged = !shapes.ranges.empty();
  schema["shapeFlexibility"] = llvm::join(readable, ranged ? " × " : " | ");
  schema[ranged ? "shapeRange" : "enumeratedShapes"] =
      fmt::format("[{}]", fmt::join(lists, ", "));
}

static void describeArray(const Feature &feature, json::Object &schema) {
  const Shapes &shapes = feature.shapes;
  std::string type =
      feature.kind == FeatureKind::State ? "State" : "MultiArray";
  std::string elements = titleOf(feature.dtype.value_or(DType::Fp32));
  schema["type"] = type;
  schema["dataType"] = elements;
  schema["shape"] = spellShape(shapes.usual);
  schema["formattedType"] =
      fmt::format("{} ({}{}{})", type, elements,
                  shapes.usual.empty() ? "" : " ", dimensions(shapes.usual));
  if (feature.kind == FeatureKind::Array)
    schema["hasShapeFlexibility"] = flag(shapes.isFlexible());
  if (shapes.isFlexible())
    addFlexibility(shapes, schema);
}

static void describeImage(const Feature &feature, json::Object &schema) {
  const Shape &shape = feature.shapes.usual;
  bool color = shape[1] == 3;
  std::string gray = feature.colorSpace == ColorSpace::GrayFp16
                         ? "Grayscale16Half"
                         : "Grayscale";
  std::string order = feature.colorSpace == ColorSpace::Bgr ? "BGR" : "RGB";
  schema["type"] = "Image";
  schema["height"] = fmt::to_string(shape[2]);
  schema["width"] = fmt::to_string(shape[3]);
  schema["isColor"] = flag(color);
  schema["colorspace"] = color ? order : gray;
  schema["hasSizeFlexibility"] = flag(feature.shapes.isFlexible());
  schema["formattedType"] = fmt::format(
      "Image ({} {} × {})", color ? "Color" : gray, shape[3], shape[2]);
}

static json::Object schemaOf(const proto::Feature &message) {
  Feature feature = readFeature(message);
  json::Object schema{{"name", asUtf8(feature.name)},
                      {"shortDescription", asUtf8(message.summary())},
                      {"isOptional", flag(feature.optional)}};
  static constexpr std::pair<FeatureKind, const char *> plainKinds[] = {
      {FeatureKind::Int64, "Int64"},
      {FeatureKind::Double, "Double"},
      {FeatureKind::String, "String"},
      {FeatureKind::Dictionary, "Dictionary"},
      {FeatureKind::Sequence, "Sequence"}};
  for (auto [kind, title] : plainKinds)
    if (kind == feature.kind)
      schema["type"] = schema["formattedType"] = title;
  if (feature.kind == FeatureKind::Image)
    describeImage(feature, schema);
  else if (feature.kind == FeatureKind::Array ||
           feature.kind == FeatureKind::State)
    describeArray(feature, schema);
  return schema;
}

using ObjectsByName = llvm::StringMap<const json::Object *>;

static ObjectsByName indexByName(const json::Array *entries) {
  ObjectsByName index;
  if (entries)
    for (const json::Value &entry : *entries)
      if (const json::Object *object = entry.getAsObject())
        if (std::optional<StringRef> name = object->getString("name"))
          index.try_emplace(*name, object);
  return index;
}

static void updateSchemas(const Features &features, StringRef key,
                          json::Object &parent) {
  static constexpr StringLiteral facts[] = {"type",
                                            "dataType",
                                            "shape",
                                            "shapeRange",
                                            "enumeratedShapes",
                                            "width",
                                            "height",
                                            "hasSizeFlexibility",
                                            "colorspace",
                                            "shortDescription"};
  ObjectsByName old = indexByName(parent.getArray(key));
  json::Array schemas;
  for (const proto::Feature &feature : features) {
    json::Object schema = schemaOf(feature);
    const json::Object *before = old.lookup(feature.name());
    bool holds = before && llvm::all_of(facts, [&](StringRef fact) {
                   return before->getString(fact) == schema.getString(fact);
                 });
    schemas.push_back(json::Object(holds ? *before : schema));
  }
  if (!schemas.empty() || parent.get(key))
    parent[key] = std::move(schemas);
}

static void updateSignature(const proto::Signature &signature,
                            json::Object &object) {
  updateSchemas(signature.inputs(), "inputSchema", object);
  updateSchemas(signature.outputs(), "outputSchema", object);
  updateSchemas(signature.states(), "stateSchema", object);
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

/// `Ios18.layerNorm`, or for ios15 `LayerNorm`.
static std::string histogramName(Operation *op) {
  Opset opset = std::min(opsetOf(op), Opset::ios18);
  std::string kind = llvm::convertToCamelFromSnakeCase(asUtf8(kindOf(op)),
                                                       opset == Opset::ios15);
  return opset == Opset::ios15
             ? kind
             : fmt::format("I{}.{}", nameOf(opset).drop_front(), kind);
}

/// How a weight is stored, if not as plain numbers: `Palettized (6 bits)`.
static std::optional<std::string> compressionOf(OpOperand &use) {
  Operation *op = use.getOwner();
  if (!op->hasTrait<Constexpr>())
    return std::nullopt;
  StringRef param = getParam(use).name;
  if (param.ends_with("mask"))
    return "Sparse";
  if (!param.starts_with("indices"))
    return std::nullopt;
  ArrayRef<int64_t> lut =
      shapeOf(getArgument(op, "lut").front().get()).take_back(2);
  return fmt::format("Palettized ({} bits)",
                     lut.empty() ? 0 : llvm::Log2_64(lut.front()));
}

static void addTitles(TypeRange types, std::set<std::string> &titles) {
  for (Type type : types)
    if (std::optional<DType> dtype = toDType(type);
        dtype && (isFloat(*dtype) || isInteger(*dtype)))
      titles.insert(titleOf(*dtype));
}

/// The counts without opsets or case, on which Apple's compilers differ.
static std::map<std::string, int64_t>
countsByKind(const json::Object &histogram) {
  std::map<std::string, int64_t> counts;
  for (const auto &[name, count] : histogram) {
    std::string kind =
        StringRef(name).substr(StringRef(name).find('.') + 1).lower();
    std::erase(kind, '_');
    counts[kind] +=
        std::clamp<int64_t>(count.getAsInteger().value_or(0), 0, INT32_MAX);
  }
  return counts;
}

static void setPrecision(const std::set<std::string> &titles, StringRef key,
                         json::Object &object) {
  if (titles.empty())
    object.erase(key);
  else
    object[key] = titles.size() == 1
                      ? *titles.begin()
                      : fmt::format("Mixed ({})", fmt::join(titles, ", "));
}

static void updateOps(ArrayRef<func::FuncOp> functions, bool force,
                      json::Object &object) {
  std::map<std::string, int64_t> counts;
  std::set<std::string> computed;
  std::set<std::string> stored;
  auto visit = [&](Operation *op) {
    if (isa<func::FuncOp>(op) || op->hasTrait<OpTrait::IsTerminator>())
      return;
    auto constant = dyn_cast<ConstOp>(op);
    if (!constant) {
      ++counts[histogramName(op)];
      addTitles(op->getResultTypes(), computed);
      if (!op->hasTrait<Constexpr>())
        addTitles(op->getOperandTypes(), computed);
    } else if (isa<BlobAttr>(constant.getVal()) && !op->use_empty()) {
      if (std::optional<std::string> compression =
              compressionOf(*op->use_begin()))
        stored.insert(*compression);
      else
        addTitles(op->getResultTypes(), stored);
    }
  };
  for (func::FuncOp function : functions)
    function.walk(visit);

  json::Object histogram;
  for (const auto &[name, count] : counts)
    histogram[name] = count;
  const json::Object *before = object.getObject(histogramKey);
  if (!force && before && countsByKind(*before) == countsByKind(histogram))
    return;
  object[histogramKey] = std::move(histogram);
  setPrecision(computed, "computePrecision", object);
  setPrecision(stored, "storagePrecision", object);
}

//===----------------------------------------------------------------------===//
// The file
//===----------------------------------------------------------------------===//

static json::Object availabilityOf(int32_t version) {
  int year = std::clamp(version, firstVersionWithPrograms, 99) -
             firstVersionWithPrograms;
  // From specification 10, every system's version is its year.
  auto release = [&](int first) {
    return fmt::format("{}.0", year < 4 ? first + year : 22 + year);
  };
  return json::Object{
      {"iOS", release(15)},    {"macCatalyst", release(15)},
      {"tvOS", release(15)},   {"macOS", release(12)},
      {"watchOS", release(8)}, {"visionOS", year < 2 ? "1.0" : release(-1)}};
}

static json::Object newMetadata(const Specification &model) {
  return json::Object{
      {"metadataOutputVersion", "3.0"},
      {"modelType",
       json::Object{{"name", "MLModelType_" + nameOf(model.kind)}}},
      {"modelParameters", json::Array()},
      {"stateSchema", json::Array()},
      {"isUpdatable", "0"},
      {"userDefinedMetadata", json::Object()},
      {"generatedClassName", "model"},
      {"method", "predict"}};
}

static void updateMetadata(const proto::Metadata &metadata,
                           json::Object &object) {
  json::Object userDefined;
  for (const proto::Metadata::Entry &entry : metadata.user_defined())
    userDefined[asUtf8(entry.key())] = asUtf8(entry.value());
  if (!userDefined.empty() || object.get("userDefinedMetadata"))
    object["userDefinedMetadata"] = std::move(userDefined);
  for (auto [key, value] : {std::pair{"shortDescription", &metadata.summary()},
                            {"version", &metadata.version()},
                            {"author", &metadata.author()},
                            {"license", &metadata.license()}})
    if (!value->empty() || object.get(key))
      object[key] = asUtf8(*value);
}

/// The file is an array of one object.
static std::optional<json::Object> parseMetadata(StringRef text) {
  absl::StatusOr<json::Value> parsed = parseJson(text);
  const json::Array *array = parsed.ok() ? parsed->getAsArray() : nullptr;
  const json::Object *object =
      array && array->size() == 1 ? array->front().getAsObject() : nullptr;
  if (!object || !object->get("specificationVersion"))
    return std::nullopt;
  return *object;
}

bool isMetadata(StringRef text) { return parseMetadata(text).has_value(); }

std::string writeMetadata(const Specification &model, StringRef before) {
  proto::Description description = descriptionOf(model);
  std::optional<json::Object> original = parseMetadata(before);
  json::Object object = original ? *original : newMetadata(model);
  if (description.has_metadata())
    updateMetadata(description.metadata(), object);

  bool newVersion = object.getInteger("specificationVersion") != model.version;
  if (newVersion) {
    object["specificationVersion"] = model.version;
    object["availability"] = availabilityOf(model.version);
  }
  SmallVector<func::FuncOp> defaults;
  for (ModuleOp program : model.programs())
    if (func::FuncOp function = defaultFunction(program))
      defaults.push_back(function);
  updateSignature(signatureOf(description), object);
  updateOps(defaults, newVersion, object);

  if (model.program() && !description.functions().empty()) {
    ObjectsByName entries = indexByName(object.getArray("functions"));
    llvm::StringMap<func::FuncOp> bodies;
    for (auto function : model.program().getOps<func::FuncOp>())
      bodies[function.getName()] = function;
    json::Array functions;
    for (const proto::Signature &signature : description.functions()) {
      const json::Object *old = entries.lookup(signature.name());
      json::Object entry =
          old ? *old : json::Object{{"name", asUtf8(signature.name())}};
      updateSignature(signature, entry);
      if (func::FuncOp function = bodies.lookup(signature.name()))
        updateOps(function, newVersion, entry);
      functions.push_back(std::move(entry));
    }
    object["functions"] = std::move(functions);
    object["defaultFunctionName"] = asUtf8(description.default_function());
  } else if (model.program()) {
    object.erase("functions");
    object.erase("defaultFunctionName");
  }
  if (original && object == *original)
    return before.str();
  return printJson(json::Array{std::move(object)});
}

} // namespace mil
