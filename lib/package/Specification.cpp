//===- Specification.cpp - model.mlmodel, in and out ----------------------===//

#include "lib/package/Specification.h"

#include "google/protobuf/wire_format_lite.h"
#include "lib/package/Description.h"
#include "lib/package/Messages.h"
#include "lib/package/ProgramProto.h"
#include "lib/package/Report.h"
#include "lib/package/Specification.pb.h"

using namespace mlir;

namespace mil {

std::string nameOf(ModelKind kind) {
  static constexpr std::pair<int, const char *> names[] = {
      {200, "pipelineClassifier"},
      {201, "pipelineRegressor"},
      {202, "pipeline"},
      {300, "glmRegressor"},
      {301, "supportVectorRegressor"},
      {302, "treeEnsembleRegressor"},
      {303, "neuralNetworkRegressor"},
      {304, "bayesianProbitRegressor"},
      {400, "glmClassifier"},
      {401, "supportVectorClassifier"},
      {402, "treeEnsembleClassifier"},
      {403, "neuralNetworkClassifier"},
      {404, "kNearestNeighborsClassifier"},
      {500, "neuralNetwork"},
      {501, "itemSimilarityRecommender"},
      {502, "mlProgram"},
      {555, "customModel"},
      {556, "linkedModel"},
      {560, "classConfidenceThresholding"},
      {600, "oneHotEncoder"},
      {601, "imputer"},
      {602, "featureVectorizer"},
      {603, "dictVectorizer"},
      {604, "scaler"},
      {606, "categoricalMapping"},
      {607, "normalizer"},
      {609, "arrayFeatureExtractor"},
      {610, "nonMaximumSuppression"},
      {900, "identity"},
      {2000, "textClassifier"},
      {2001, "wordTagger"},
      {2002, "visionFeaturePrint"},
      {2003, "soundAnalysisPreprocessing"},
      {2004, "gazetteer"},
      {2005, "wordEmbedding"},
      {2006, "audioFeaturePrint"},
      {3000, "serializedModel"}};
  for (auto [number, name] : names)
    if (number == static_cast<int>(kind))
      return name;
  return fmt::format("kind{}", static_cast<int>(kind));
}

void Specification::walk(function_ref<void(Specification &)> visit) {
  visit(*this);
  for (Specification &stage : stages)
    stage.walk(visit);
}

std::vector<ModuleOp> Specification::programs() const {
  std::vector<ModuleOp> all;
  if (program())
    all.push_back(program());
  for (const Specification &stage : stages)
    llvm::append_range(all, stage.programs());
  return all;
}

static std::optional<ModelKind> kindOf(const proto::Model &message) {
  if (message.has_program())
    return ModelKind::Program;
  if (message.has_pipeline())
    return ModelKind::Pipeline;
  if (message.has_pipeline_classifier())
    return ModelKind::PipelineClassifier;
  if (message.has_pipeline_regressor())
    return ModelKind::PipelineRegressor;
  if (message.has_suppression())
    return ModelKind::NonMaximumSuppression;

  using Wire = google::protobuf::internal::WireFormatLite;
  StringRef fields = message.unknown_fields();
  google::protobuf::io::CodedInputStream stream(
      fields.bytes_begin(), static_cast<int>(fields.size()));
  while (uint32_t tag = stream.ReadTag()) {
    int number = Wire::GetTagFieldNumber(tag);
    if (number > static_cast<int>(ModelKind::Pipeline) &&
        number <= UINT16_MAX &&
        number != static_cast<int>(ModelKind::Program) &&
        Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED)
      return static_cast<ModelKind>(number);
    if (!Wire::SkipField(&stream, tag))
      break;
  }
  return std::nullopt;
}

static proto::Pipeline &pipelineOf(proto::Model &message, ModelKind kind) {
  if (kind == ModelKind::PipelineClassifier)
    return *message.mutable_pipeline_classifier()->mutable_pipeline();
  if (kind == ModelKind::PipelineRegressor)
    return *message.mutable_pipeline_regressor()->mutable_pipeline();
  return *message.mutable_pipeline();
}

/// `storage`, if given, holds `bytes`. It is freed early, or nested pipelines
/// would keep a copy of the file for each level.
static FailureOr<Specification> decode(StringRef bytes, std::string *storage,
                                       Location loc, int depth) {
  if (failed(reportAt(loc, checkNesting(depth))))
    return failure();
  proto::Model message;
  std::optional<ModelKind> kind;
  if (!parseMessage(bytes, message) || !(kind = kindOf(message)))
    return failAt(loc, "expected a Core ML model; the file is something else, "
                       "or is truncated, damaged, encrypted or nested beyond "
                       "--max-nesting");
  if (storage)
    std::string().swap(*storage);
  Specification model;
  model.kind = *kind;
  model.version = message.version();
  if (message.has_description()) {
    if (!isDescription(message.description()))
      return failAt(loc, "the model's description is damaged");
    model.description = message.description();
  }

  if (model.kind == ModelKind::Program) {
    OwningOpRef<ModuleOp> program =
        readProgram(message.program(), model.version, loc);
    if (!program)
      return failure();
    model.setProgram(std::move(program));
    adoptDefaultFunction(model);
    adoptFlexibleShapes(model);
  } else if (model.isPipeline()) {
    proto::Pipeline &pipeline = pipelineOf(message, model.kind);
    if (pipeline.stages().empty())
      return failAt(loc, "the pipeline has no stages; expected at least one");
    if (!pipeline.names().empty() &&
        pipeline.names_size() != pipeline.stages_size())
      return failAt(
          loc,
          "the pipeline has {} names; expected none or {}, one for each stage",
          pipeline.names_size(), pipeline.stages_size());
    for (int i = 0; i < pipeline.stages_size(); ++i) {
      FailureOr<Specification> stage = decode(
          pipeline.stages(i), pipeline.mutable_stages(i), loc, depth + 1);
      if (failed(stage))
        return failure();
      if (!pipeline.names().empty())
        stage->name = pipeline.names(i);
      model.stages.push_back(std::move(*stage));
    }
    pipeline.clear_stages();
    pipeline.clear_names();
  }

  message.clear_version();
  message.clear_description();
  message.clear_program();
  model.remainder = message.SerializeAsString();
  return model;
}

FailureOr<Specification> decodeSpecification(StringRef bytes, Location loc) {
  return decode(bytes, nullptr, loc, 0);
}

FailureOr<std::string> encodeSpecification(const Specification &model,
                                           Location loc) {
  auto message = parseChecked<proto::Model>(model.remainder);
  message.set_version(model.version);
  if (model.description)
    message.set_description(*model.description);

  if (model.program()) {
    FailureOr<std::string> program = writeProgram(model.program());
    if (failed(program))
      return failure();
    message.set_program(std::move(*program));
  } else if (model.isPipeline()) {
    proto::Pipeline &pipeline = pipelineOf(message, model.kind);
    bool named = llvm::any_of(model.stages, [](const Specification &stage) {
      return !stage.name.empty();
    });
    for (const Specification &stage : model.stages) {
      FailureOr<std::string> bytes = encodeSpecification(stage, loc);
      if (failed(bytes))
        return failure();
      pipeline.add_stages(std::move(*bytes));
      if (named)
        pipeline.add_names(stage.name);
    }
  } else if (!kindOf(message)) {
    return failAt(loc,
                  "a compiled {} stage has no package form; save the "
                  "pipeline as .mlmodelc",
                  nameOf(model.kind));
  }
  if (message.ByteSizeLong() > INT_MAX)
    return failAt(loc,
                  "the model takes {} bytes without its weight files; a "
                  "package holds at most 2 GiB",
                  message.ByteSizeLong());
  return message.SerializeAsString();
}

std::optional<NmsParameters> nmsParametersOf(const Specification &model) {
  if (model.kind != ModelKind::NonMaximumSuppression)
    return std::nullopt;
  auto message = parseChecked<proto::Model>(model.remainder);
  if (!message.has_suppression())
    return std::nullopt;
  const proto::Suppression &nms = message.suppression();
  const auto &strings = nms.string_labels().values();
  const auto &integers = nms.integer_labels().values();
  return NmsParameters{.perClass = nms.pick_top().per_class(),
                       .iouThreshold = nms.iou_threshold(),
                       .confidenceThreshold = nms.confidence_threshold(),
                       .confidenceInput = nms.confidence_input(),
                       .coordinatesInput = nms.coordinates_input(),
                       .iouThresholdInput = nms.iou_threshold_input(),
                       .confidenceThresholdInput =
                           nms.confidence_threshold_input(),
                       .confidenceOutput = nms.confidence_output(),
                       .coordinatesOutput = nms.coordinates_output(),
                       .stringLabels = {strings.begin(), strings.end()},
                       .integerLabels = {integers.begin(), integers.end()}};
}

} // namespace mil
