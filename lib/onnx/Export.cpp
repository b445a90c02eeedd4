//===- Export.cpp - A model as an ONNX file -------------------------------===//
//
// Stages pass features on by name, and a single program is one stage.
//
//===----------------------------------------------------------------------===//

#include "lib/onnx/Export.h"

#include "dialect/Classes.h"
#include "dialect/Program.h"
#include "lib/onnx/Translator.h"
#include "lib/onnx/Writer.h"
#include "lib/onnx/ops/Ranking.h"
#include "lib/package/Description.h"
#include "lib/package/Json.h"
#include "lib/package/Report.h"
#include "lib/package/Signatures.h"
#include "lib/support/Limits.h"

using namespace mlir;
namespace json = llvm::json;

namespace mil::onnx {

static const Feature *featureNamed(ArrayRef<Feature> features, StringRef name) {
  const auto *found = std::ranges::find(features, name.str(), &Feature::name);
  return found == features.end() ? nullptr : found;
}

static std::string textOf(json::Value value) {
  std::string text;
  llvm::raw_string_ostream(text) << value;
  return text;
}

static json::Array labelsOf(ArrayRef<std::string> strings) {
  json::Array labels;
  for (const std::string &label : strings)
    labels.push_back(asUtf8(label));
  return labels;
}

namespace {

/// Names a function's flexible extents, so that equal ones share a name.
class DimensionNames {
public:
  explicit DimensionNames(func::FuncOp function) : extents(function) {}

  /// Takes over the names that an earlier stage gave to an input's extents.
  void adopt(Value input, ArrayRef<Dimension> dimensions) {
    if (rankOf(input) == std::ssize(dimensions))
      for (auto [expr, dimension] :
           llvm::zip(extents.extentsOf(input), dimensions))
        if (!dimension.name.empty())
          names.try_emplace(extents.simplify(expr), dimension.name);
  }

  /// A new extent is named after the feature and the axis.
  std::vector<Dimension> of(Value value, StringRef feature) {
    std::vector<Dimension> dimensions = dimensionsOf(shapeOf(value));
    for (auto [axis, dimension] : llvm::enumerate(dimensions)) {
      if (dimension.size >= 0)
        continue;
      AffineExpr expr = extents.simplify(extents.extentOf(value, axis));
      dimension.name =
          names.try_emplace(expr, fmt::format("{}_dim{}", feature, axis))
              .first->second;
    }
    return dimensions;
  }

private:
  ExtentAnalysis extents;
  llvm::DenseMap<AffineExpr, std::string> names;
};

class Exporter {
public:
  Exporter(Specification &model, const OnnxOptions &options, Location loc)
      : model(model), options(options), loc(loc) {}

  LogicalResult run();

  Graph graph;
  Header header;

private:
  LogicalResult addProgram(const Specification &stage);
  LogicalResult addSuppression(const Specification &stage,
                               const NmsParameters &nms);
  /// The feature of this name, in this type and rank. It becomes an
  /// input unless an earlier stage has it.
  FailureOr<Wire> take(const std::string &name, DType type,
                       std::vector<Dimension> shape, const Feature *described);
  void describe(Port &port, const Feature &feature);
  void describeModel();
  void addOutput(Port port);

  Specification &model;
  const OnnxOptions &options;
  Location loc;
  Interface interface;
  /// The latest value of each input, state and result.
  llvm::StringMap<Port> features;
  llvm::SetVector<StringRef> results, states;
  llvm::StringMap<std::string> summaries;
};

} // namespace

void Exporter::describe(Port &port, const Feature &feature) {
  port.summary = summaries.lookup(feature.name);
  port.isImage = feature.kind == FeatureKind::Image;
  if (port.isImage)
    header.properties[feature.name + ".color_space"] =
        feature.colorSpace == ColorSpace::Rgb   ? "RGB"
        : feature.colorSpace == ColorSpace::Bgr ? "BGR"
                                                : "GRAY";
  json::Array ranges, shapes;
  for (auto [lower, upper] : feature.shapes.ranges)
    ranges.push_back(json::Array{lower, upper < 0 ? json::Value(nullptr)
                                                  : json::Value(upper)});
  for (const Shape &shape : feature.shapes.enumerated)
    shapes.push_back(json::Array(shape));
  if (!ranges.empty())
    header.properties[feature.name + ".ranges"] = textOf(std::move(ranges));
  if (!shapes.empty())
    header.properties[feature.name + ".shapes"] = textOf(std::move(shapes));
}

FailureOr<Wire> Exporter::take(const std::string &name, DType type,
                               std::vector<Dimension> shape,
                               const Feature *described) {
  if (auto found = features.find(name); found != features.end()) {
    const Port &given = found->second;
    if (given.shape->size() == shape.size())
      return given.wire.to(type);
    // Scalars and vectors of one element stand for each other.
    if (given.shape->size() + shape.size() == 1)
      return given.wire.to(type).reshape(Shape(shape.size(), 1));
    return failAt(loc, "a stage takes '{}' with {} axes, but it has {}", name,
                  shape.size(), given.shape->size());
  }
  Port port{.wire = graph.fresh(type), .shape = shape, .name = name};
  // A pipeline may describe as a picture what its stage calls an array.
  if (const Feature *outer = featureNamed(interface.inputs, name))
    describe(port, *outer);
  Tensor byDefault;
  if (described && described->optional && type != DType::String) {
    Shape usual;
    for (auto [axis, dimension] : llvm::enumerate(shape))
      usual.push_back(dimension.size >= 0 ? dimension.size
                      : axis < described->shapes.usual.size()
                          ? described->shapes.usual[axis]
                          : 1);
    std::optional<int64_t> count = checkedElementCount(usual);
    if (failed(reportAt(
            loc,
            checkAllocation(name, count ? byteSize(type, *count) : INT64_MAX))))
      return failure();
    byDefault = Tensor(type, usual);
    for (int64_t i : llvm::seq(byDefault.size()))
      byDefault.setFloat(i, described->defaultValue);
  }
  graph.addInput(port, byDefault);
  return (features[name] = port).wire;
}

static func::FuncOp chooseFunction(ModuleOp program, StringRef name,
                                   Location loc) {
  func::FuncOp function = name.empty()
                              ? defaultFunction(program)
                              : program.lookupSymbol<func::FuncOp>(name);
  SmallVector<StringRef> names;
  for (auto other : program.getOps<func::FuncOp>())
    names.push_back(other.getName());
  if (!function || function.isExternal()) {
    emitError(loc, fmt::format("there is no function '{}'; expected one of {}",
                               name, fmt::join(names, ", ")));
    return nullptr;
  }
  if (name.empty() && names.size() > 1)
    emitWarning(loc, fmt::format("ONNX holds one function, so of {} only '{}' "
                                 "is saved; --function picks another",
                                 fmt::join(names, ", "), function.getName()));
  return function;
}

static LogicalResult checkFeature(const std::string &name, Value value,
                                  bool isOutput) {
  Type type = value.getType();
  bool fits = isOutput ? isa<RankedTensorType, DictType>(type)
                       : isa<RankedTensorType, StateType>(type);
  if (fits && wireTypeOf(type))
    return success();
  return failAt(value.getLoc(), "{} '{}' has no form in ONNX: it is {}",
                isOutput ? "output" : "input", name, spell(type));
}

LogicalResult Exporter::addProgram(const Specification &stage) {
  func::FuncOp function =
      chooseFunction(stage.program(), options.function, loc);
  if (!function)
    return failure();
  Interface described = describedInterface(stage, function.getName());
  if (!model.isPipeline())
    header.graphName = function.getName();

  DimensionNames dimensions(function);
  for (BlockArgument input : function.getArguments()) {
    std::string name = inputName(function, input.getArgNumber());
    if (failed(checkFeature(name, input, /*isOutput=*/false)))
      return failure();
    if (auto found = features.find(name); found != features.end())
      dimensions.adopt(input, *found->second.shape);
  }
  Wires arguments;
  std::vector<Port> changed;
  for (BlockArgument input : function.getArguments()) {
    std::string name = inputName(function, input.getArgNumber());
    FailureOr<Wire> wire =
        take(name, *wireTypeOf(input.getType()), dimensions.of(input, name),
             featureNamed(described.inputs, name));
    if (failed(wire))
      return failure();
    arguments.push_back(*wire);
    if (isa<StateType>(input.getType())) {
      changed.push_back(features[name]);
      states.insert(features.find(name)->first());
    }
  }

  std::vector<Port> outputs;
  for (auto [index, value] :
       llvm::enumerate(function.front().getTerminator()->getOperands())) {
    Port port{.name = outputName(function, index)};
    if (failed(checkFeature(port.name, value, /*isOutput=*/true)))
      return failure();
    auto classify = value.getDefiningOp<ClassifyOp>();
    Tensor classes =
        classify ? classesOf(classify).value_or(Tensor()) : Tensor();
    if (classes)
      header.properties["labels"] =
          textOf(classes.dtype() == DType::String
                     ? labelsOf({classes.as<std::string>().data(),
                                 classes.as<std::string>().size()})
                     : json::Array(classes.toInts()));
    port.shape = isa<DictType>(value.getType())
                     ? dimensionsOf(classes ? classes.size() : -1)
                     : dimensions.of(value, port.name);
    outputs.push_back(std::move(port));
  }

  FailureOr<Wires> wires =
      Translator::translate(function, arguments, graph, options);
  if (failed(wires))
    return failure();
  for (auto [port, wire] :
       llvm::zip_equal(llvm::concat<Port>(outputs, changed), *wires)) {
    port.wire = wire;
    features[port.name] = port;
  }
  for (const Port &port : outputs)
    results.insert(features.find(port.name)->first());
  return success();
}

LogicalResult Exporter::addSuppression(const Specification &stage,
                                       const NmsParameters &nms) {
  graph.stem = "suppression";
  Dimension boxCount{.name = nms.confidenceInput + "_dim0"};
  FailureOr<Wire> scores =
      take(nms.confidenceInput, DType::Fp32, {boxCount, {}}, nullptr);
  FailureOr<Wire> boxes =
      take(nms.coordinatesInput, DType::Fp32, {boxCount, {4}}, nullptr);
  auto threshold = [&](const std::string &name,
                       double fixed) -> FailureOr<Wire> {
    Feature optional{.optional = true, .defaultValue = fixed};
    return name.empty() ? graph.scalar(fixed, DType::Fp32)
                        : take(name, DType::Fp32, {}, &optional);
  };
  FailureOr<Wire> overlap = threshold(nms.iouThresholdInput, nms.iouThreshold);
  FailureOr<Wire> least =
      threshold(nms.confidenceThresholdInput, nms.confidenceThreshold);
  if (failed(scores) || failed(boxes) || failed(overlap) || failed(least))
    return failure();
  Wire kept = survivors(*boxes, *scores, *overlap, *least, nms.perClass);

  // A size that either output describes cuts both off, or pads them.
  Wire found = kept.extent(0), rows = found;
  Interface described = describedInterface(stage);
  for (const std::string &name :
       {nms.confidenceOutput, nms.coordinatesOutput}) {
    const Feature *output = featureNamed(described.outputs, name);
    const Shapes &shapes = output ? output->shapes : Shapes();
    if (!shapes.ranges.empty()) {
      auto [lower, upper] = shapes.ranges.front();
      rows = upper < 0 ? rows : minimum(rows, upper);
      rows = lower == 0 ? rows : maximum(rows, lower);
    } else if (shapes.usual.size() == 2 && shapes.usual[0] > 0) {
      rows = graph.ints(shapes.usual[0]);
      break;
    }
  }
  Dimension rowCount{rows.known().value_or(Shape{-1}).front(),
                     nms.confidenceOutput + "_dim0"};
  auto give = [&](const std::string &name, Wire all, Dimension columns) {
    Wire picked = all.gather(kept);
    features[name] = {.wire =
                          rows.id == found.id ? picked : withRows(picked, rows),
                      .shape = std::vector{rowCount, columns},
                      .name = name};
    results.insert(features.find(name)->first());
  };
  give(nms.confidenceOutput, *scores,
       features[nms.confidenceInput].shape->back());
  give(nms.coordinatesOutput, *boxes, {4});
  if (!nms.stringLabels.empty())
    header.properties["labels"] = textOf(labelsOf(nms.stringLabels));
  else if (!nms.integerLabels.empty())
    header.properties["labels"] = textOf(json::Array(nms.integerLabels));
  return success();
}

void Exporter::describeModel() {
  mil::proto::Description description = descriptionOf(model);
  mil::proto::Signature signature = signatureOf(description, options.function);
  for (const Features *some : {&signature.inputs(), &signature.outputs()})
    for (const mil::proto::Feature &feature : *some)
      summaries[feature.name()] = feature.summary();
  const mil::proto::Metadata &metadata = description.metadata();
  header.summary = metadata.summary();
  for (const auto &[key, value] :
       {std::pair{"author", metadata.author()},
        {"license", metadata.license()},
        {"version", metadata.version()},
        {"predicted_feature", signature.predicted_feature()},
        {"predicted_probabilities", signature.predicted_probabilities()}})
    if (!value.empty())
      header.properties[key] = value;
  for (const mil::proto::Metadata::Entry &entry : metadata.user_defined())
    header.properties.emplace(entry.key(), entry.value());
}

/// In ONNX a name stands for one value, even between inputs and outputs.
void Exporter::addOutput(Port port) {
  auto clashes = [&](const Port &other) {
    return other.name == port.name && other.wire.id != port.wire.id;
  };
  std::string wanted = port.name;
  while (llvm::any_of(graph.main.inputs, clashes) ||
         llvm::any_of(graph.main.outputs, clashes))
    port.name += "_out";
  if (port.name != wanted)
    emitWarning(loc, fmt::format("the name '{}' is taken, so that output is "
                                 "called '{}'",
                                 wanted, port.name));
  graph.addOutput(std::move(port));
}

LogicalResult Exporter::run() {
  header.graphName = "pipeline";
  interface =
      describedInterface(model, model.isPipeline() ? "" : options.function);
  describeModel();
  bool isRight = true;
  model.walk([&](const Specification &stage) {
    if (!isRight || stage.isPipeline())
      return;
    std::optional<NmsParameters> nms = nmsParametersOf(stage);
    isRight = succeeded(
        stage.program() ? addProgram(stage)
        : nms ? addSuppression(stage, *nms)
              : failAt(loc,
                       "a stage of kind {} has no form in ONNX; expected "
                       "a program or non-maximum suppression",
                       nameOf(stage.kind)));
  });
  if (!isRight)
    return failure();
  for (StringRef name : results) {
    // A pipeline shows only some of what its stages give.
    const Feature *described = featureNamed(interface.outputs, name);
    if (!described && model.isPipeline() && !interface.outputs.empty())
      continue;
    Port port = features[name];
    if (described)
      describe(port, *described);
    addOutput(std::move(port));
  }
  for (StringRef name : states) {
    Port port = features[name];
    port.name += "_out";
    addOutput(std::move(port));
  }
  return success();
}

} // namespace mil::onnx

FailureOr<bool> mil::exportOnnx(Specification &model,
                                const OnnxOptions &options,
                                const std::filesystem::path &file,
                                const std::filesystem::path &data,
                                Location loc) {
  onnx::Exporter exporter(model, options, loc);
  if (failed(exporter.run()))
    return failure();
  return onnx::write(exporter.graph, exporter.header, file, data,
                     options.externalData, loc);
}
