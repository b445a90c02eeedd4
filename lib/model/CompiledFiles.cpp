//===- CompiledFiles.cpp - The small binary files of a .mlmodelc ----------===//
//
// Numbers are little-endian, and a string is a 64-bit length and its bytes.
//
//===----------------------------------------------------------------------===//

#include "lib/model/CompiledFiles.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "lib/interchange/Exporter.h"
#include "lib/model/Files.h"
#include "lib/package/Codes.h"
#include "lib/package/Description.h"
#include "llvm/Support/Endian.h"

using namespace mlir;

namespace mil {
namespace {

constexpr size_t preambleSize = 24;
/// What follows the specification version.
constexpr size_t versionPadding = 28;

/// After a read past the end, `ok` is false and all reads are empty.
struct Reader {
  StringRef take(uint64_t size) {
    ok &= size <= rest.size();
    StringRef bytes = ok ? rest.take_front(size) : "";
    rest = rest.drop_front(bytes.size());
    return bytes;
  }
  template <typename T>
  T number() {
    StringRef bytes = take(sizeof(T));
    return ok ? llvm::support::endian::read<T>(bytes.data(),
                                               llvm::endianness::little)
              : 0;
  }
  StringRef string() { return take(number<uint64_t>()); }

  StringRef rest;
  bool ok = true;
};

struct Writer {
  template <typename T>
  void number(T value) {
    zeros(sizeof(T));
    llvm::support::endian::write(&bytes[bytes.size() - sizeof(T)], value,
                                 llvm::endianness::little);
  }
  void zeros(size_t count) { bytes.append(count, '\0'); }
  void string(StringRef text) {
    number<uint64_t>(text.size());
    bytes += text;
  }

  std::string bytes;
};

std::string counted(StringRef text) {
  Writer writer;
  writer.string(text);
  return writer.bytes;
}

} // namespace

std::string stageFolder(size_t index) { return fmt::format("model{}", index); }

uint64_t CompiledHeader::stageCount() const {
  return std::max<uint64_t>(Reader{trailer}.number<uint64_t>(), 1);
}

std::optional<CompiledHeader> parseCompiledHeader(StringRef bytes) {
  Reader reader{bytes};
  auto kind = reader.number<uint32_t>();
  CompiledHeader header{.kind = static_cast<ModelKind>(kind),
                        .preamble = reader.take(preambleSize),
                        .target = reader.string(),
                        .version = reader.number<int32_t>()};
  reader.take(versionPadding);
  if (!header.holdsSpecification())
    header.description = reader.string();
  header.trailer = reader.rest;
  if (!reader.ok || kind > UINT16_MAX ||
      header.kind < ModelKind::PipelineClassifier ||
      !isDescription(header.description))
    return std::nullopt;
  return header;
}

static std::string preambleOf(const Specification &model) {
  // It starts with the version of the compiled form.
  int32_t form =
      model.version <= firstVersionWithFp16Arrays ? 5 : model.version;
  Writer writer;
  writer.number<int32_t>(model.program() ? form : 1);
  writer.zeros(12);
  writer.number<uint64_t>(model.isPipeline());
  return writer.bytes;
}

/// `generic.model0v5.0.0generic.model1v1.0.0spec`
static std::string targetOf(const Specification &model) {
  std::string target = "generic";
  for (auto [index, stage] : llvm::enumerate(model.stages))
    if (auto header =
            parseCompiledHeader(contentsOf(stage.compiledFiles, headerFile)))
      target += fmt::format(".{}v{}.0.0{}", stageFolder(index),
                            Reader{header->preamble}.number<int32_t>(),
                            header->target);
  return target;
}

namespace {
/// What the trailer of a classifier says.
struct Classifier {
  SmallVector<Tensor> labels;
  /// The program's name for the operand of `classify`, which passes may change.
  std::string probabilities;
};
} // namespace

static std::optional<Classifier> classifierOf(ModuleOp program) {
  auto stopAtClassify = [](Operation *op) {
    return kindOf(op) == "classify" ? WalkResult::interrupt()
                                    : WalkResult::advance();
  };
  if (!program || !program.walk(stopAtClassify).wasInterrupted())
    return std::nullopt;
  FailureOr<ExportedProgram> exported = exportProgram(program);
  if (failed(exported))
    return std::nullopt;
  for (const ExportedOp &op : exported->functions.front().body.ops) {
    if (op.kind != "classify" || op.arguments.size() != 2)
      continue;
    Classifier classifier{.probabilities =
                              op.arguments[1].bindings.front().name.str()};
    if (auto classes = dyn_cast_if_present<AggregateAttr>(
            op.arguments[0].bindings.front().literal))
      for (Attribute label : classes.getElements())
        if (FailureOr<Tensor> tensor =
                readTensor(cast<TypedAttr>(label), op.source);
            succeeded(tensor) && tensor->size() == 1)
          classifier.labels.push_back(*tensor);
    return classifier;
  }
  return std::nullopt;
}

static std::string trailerOf(const Classifier &classifier) {
  // These are the field numbers of a neural network classifier and its labels.
  constexpr uint64_t kind = 403;
  constexpr uint64_t stringLabels = 100;
  constexpr uint64_t integerLabels = 101;
  bool areStrings = !classifier.labels.empty() &&
                    classifier.labels[0].dtype() == DType::String;
  Writer writer;
  writer.number(kind);
  writer.number(areStrings ? stringLabels : integerLabels);
  writer.number<uint64_t>(classifier.labels.size());
  for (const Tensor &label : classifier.labels) {
    if (label.dtype() == DType::String)
      writer.string(label.as<std::string>()[0]);
    else
      writer.number(label.getInt(0));
  }
  writer.string(classifier.probabilities);
  writer.zeros(8);
  return writer.bytes;
}

static std::string trailerOf(const Specification &model) {
  Writer writer;
  if (model.isPipeline()) {
    writer.number<uint64_t>(model.stages.size());
    writer.number(static_cast<uint64_t>(model.kind));
    return writer.bytes;
  }
  for (size_t i = llvm::range_size(model.program().getOps<func::FuncOp>());
       i > 0; --i) {
    writer.number(static_cast<uint64_t>(model.kind));
    writer.zeros(8);
  }
  return writer.bytes;
}

static Writer startHeader(const Specification &model, StringRef preamble,
                          StringRef target) {
  Writer writer;
  writer.number(static_cast<uint32_t>(model.kind));
  writer.bytes += preamble;
  writer.string(target);
  writer.number(model.version);
  writer.zeros(versionPadding);
  return writer;
}

std::string writeCompiledHeader(const Specification &model, StringRef before) {
  std::optional<CompiledHeader> old = parseCompiledHeader(before);
  std::optional<Classifier> classifier = classifierOf(model.program());
  std::string description = model.description.value_or("");
  bool sameVersion = old && old->version == model.version;
  if (sameVersion && old->description == description &&
      (!classifier ||
       old->trailer.contains(counted(classifier->probabilities))))
    return before.str();

  Writer writer = sameVersion
                      ? startHeader(model, old->preamble, old->target)
                      : startHeader(model, preambleOf(model), targetOf(model));
  writer.string(withMetadata(description));
  if (old && model.isPipeline())
    return writer.bytes + old->trailer.str();
  return writer.bytes +
         (classifier ? trailerOf(*classifier) : trailerOf(model));
}

bool compilesToItself(ModelKind kind) {
  // Networks, trees, neighbours and recommenders have compiled forms.
  return !llvm::is_contained({302, 303, 402, 403, 404, 500, 501, 3000},
                             static_cast<int>(kind));
}

std::string wrapSpecification(const Specification &model, StringRef bytes) {
  return startHeader(model, preambleOf(model), "spec").bytes + bytes.str();
}

bool isAnalytics(StringRef bytes) {
  Reader reader{bytes};
  while (reader.ok && !reader.rest.empty()) {
    reader.string();
    for (auto count = reader.number<uint64_t>(); reader.ok && count > 0;
         --count) {
      reader.string();
      reader.string();
    }
  }
  return reader.ok;
}

std::string writeAnalytics(const Specification &model) {
  Writer writer;
  writer.string(model.isPipeline() ? "PipelineModelDetails"
                                   : "NeuralNetworkModelDetails");
  writer.number<uint64_t>(model.isPipeline() ? 1 : 2);
  if (!model.isPipeline()) {
    writer.string("containsCustomLayer");
    writer.string("0");
  }
  writer.string("modelDimension");
  writer.string(fmt::to_string(model.stages.size()));
  return writer.bytes;
}

std::optional<std::vector<std::string>> parseStageNames(StringRef bytes) {
  Reader reader{bytes};
  std::vector<std::string> names;
  for (auto count = reader.number<uint64_t>(); reader.ok && count > 0; --count)
    names.push_back(reader.string().str());
  return reader.ok && reader.rest.empty() ? std::optional(names) : std::nullopt;
}

std::string writeStageNames(const Specification &pipeline) {
  Writer writer;
  writer.number<uint64_t>(pipeline.stages.size());
  for (auto [index, stage] : llvm::enumerate(pipeline.stages))
    writer.string(stage.name.empty() ? stageFolder(index) : stage.name);
  return writer.bytes;
}

} // namespace mil
