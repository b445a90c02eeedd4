//===- CompiledModel.cpp - .mlmodelc, in and out --------------------------===//
//
// A program's folder holds model.mil. A pipeline's holds a folder for each
// stage, named model0, model1 and so on.
//
//===----------------------------------------------------------------------===//

#include "dialect/Constants.h"
#include "lib/model/Blobs.h"
#include "lib/model/CompiledFiles.h"
#include "lib/model/Containers.h"
#include "lib/package/Metadata.h"
#include "lib/support/Limits.h"
#include "lib/text/Text.h"
#include "lib/weights/WeightStore.h"

using namespace mlir;

namespace mil {

static constexpr const char *programFile = "model.mil";

static constexpr const char *metadataFile = "metadata.json";
static constexpr const char *analyticsFile = "analytics/coremldata.bin";
static constexpr const char *stageNamesFile = "modelNames/coremldata.bin";
static constexpr const char *networkFile = "model.espresso.net";
/// Holds a stage that only Apple's compiler can compile, as it came.
static constexpr const char *uncompiledFile = "model.mlmodel";

bool isCompiledModel(const fs::path &folder) {
  return llvm::any_of(
      ArrayRef<fs::path>{programFile, headerFile, networkFile,
                         fs::path(stageFolder(0)) / programFile},
      [&](const fs::path &name) { return isPresent(folder / name); });
}

bool isReplaceableCompiledModel(const fs::path &folder, MLIRContext *context) {
  for (const fs::path &stage : {folder, folder / stageFolder(0)})
    if (auto text = readQuietly(stage / programFile, context);
        text && looksLikeMIL(text->getBuffer()))
      return true;
  auto header = readQuietly(folder / headerFile, context);
  return header && parseCompiledHeader(header->getBuffer());
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

namespace {
class CompiledReader {
public:
  CompiledReader(fs::path root, llvm::SourceMgr &sources, MLIRContext *context)
      : root(std::move(root)), sources(sources), context(context) {}

  /// `stage` is relative to the root, and empty for the model itself.
  FailureOr<Specification> read(const fs::path &stage);

private:
  fs::path folderOf(const fs::path &stage) const {
    return stage.empty() ? root : root / stage;
  }
  FailureOr<Specification> readProgram(const fs::path &stage);
  FailureOr<Specification> readPipeline(const fs::path &stage);
  LogicalResult readKnownFiles(const fs::path &folder, Specification &model);
  LogicalResult readOtherFiles(const fs::path &stage, Specification &model);

  fs::path root;
  llvm::SourceMgr &sources;
  MLIRContext *context;
  /// Links could otherwise make a pipeline its own stage.
  std::set<fs::path> visited;
};
} // namespace

FailureOr<Specification> CompiledReader::readProgram(const fs::path &stage) {
  fs::path path = folderOf(stage) / programFile;
  Location loc = fileLoc(context, path);
  std::unique_ptr<llvm::MemoryBuffer> text = readFile(path, context);
  if (!text || failed(checkIsText(*text, loc)))
    return failure();
  // The parser would quote the file, and a link can lead to any.
  if (!looksLikeMIL(text->getBuffer()))
    return failAt(loc, "expected MIL text, which starts with 'program'");

  unsigned id = sources.AddNewSourceBuffer(std::move(text), {});
  weightsOf(context).setRoot(folderOf(stage), root);
  FailureOr<Specification> model =
      readText(*sources.getMemoryBuffer(id), TextFormat::Mil, context);
  if (failed(model))
    return failure();
  rebaseBlobs(model->program(), stage, {});
  model->sourceFiles.push_back(path);
  return model;
}

FailureOr<Specification> CompiledReader::readPipeline(const fs::path &stage) {
  Specification model;
  model.kind = ModelKind::Pipeline;
  while (isFolder(folderOf(stage) / stageFolder(model.stages.size()))) {
    FailureOr<Specification> next =
        read(stage / stageFolder(model.stages.size()));
    if (failed(next))
      return failure();
    model.stages.push_back(std::move(*next));
  }
  return model;
}

/// These may be links, so each must prove to be what its name says.
LogicalResult CompiledReader::readKnownFiles(const fs::path &folder,
                                             Specification &model) {
  using Check = bool (*)(StringRef);
  static constexpr std::pair<const char *, Check> known[] = {
      {headerFile,
       [](StringRef bytes) { return parseCompiledHeader(bytes).has_value(); }},
      {metadataFile, isMetadata},
      {analyticsFile, isAnalytics},
      {stageNamesFile,
       [](StringRef bytes) { return parseStageNames(bytes).has_value(); }}};
  for (auto [name, isValid] : known) {
    if (!isPresent(folder / name))
      continue;
    Location loc = fileLoc(context, folder / name);
    std::unique_ptr<llvm::MemoryBuffer> file = readFile(folder / name, context);
    if (!file)
      return failure();
    model.sourceFiles.push_back(folder / name);
    if (isValid(file->getBuffer()))
      model.compiledFiles[name] = std::move(file);
    else if (name == StringRef(headerFile) &&
             (model.program() || model.isPipeline()))
      return failAt(loc,
                    "expected the description of a compiled model; the file is "
                    "damaged or encrypted (a {} can be opened without it)",
                    programFile);
  }

  if (std::optional<CompiledHeader> header =
          parseCompiledHeader(contentsOf(model.compiledFiles, headerFile))) {
    Location loc = fileLoc(context, folder);
    bool hadProgram = model.program() != nullptr;
    model.kind = header->kind;
    model.version = header->version;
    model.description = header->description.str();
    if (model.kind == ModelKind::Program && !hadProgram)
      return failAt(loc, "{} is missing", programFile);
    if (hadProgram != (model.kind == ModelKind::Program) ||
        (!model.isPipeline() && !model.stages.empty()))
      return failAt(
          loc, "{} describes a model of kind {}, but the folder holds another",
          headerFile, nameOf(model.kind));
    if (model.isPipeline() &&
        (model.stages.empty() || header->stageCount() > model.stages.size()))
      return failAt(loc, "found {} stages; expected {}", model.stages.size(),
                    header->stageCount());
  }
  if (auto names =
          parseStageNames(contentsOf(model.compiledFiles, stageNamesFile))) {
    if (names->size() != model.stages.size())
      return failAt(fileLoc(context, folder),
                    "found {} stages; expected the {} that {} lists",
                    model.stages.size(), names->size(), stageNamesFile);
    for (auto [name, stage] : llvm::zip(*names, model.stages))
      stage.name = name;
  }
  return success();
}

LogicalResult CompiledReader::readOtherFiles(const fs::path &stage,
                                             Specification &model) {
  bool isOurs = model.program() || model.isPipeline();
  // Any folder with a model.mil opens, but only a bundle's files belong to it.
  if (std::error_code ignored;
      isOurs && root.extension() != ".mlmodelc" &&
      fs::canonical(root, ignored).extension() != ".mlmodelc")
    return success();
  std::set<fs::path> taken = weightFilesOf(model.programs());
  taken.insert(stage / programFile);
  for (size_t i = 0; i < model.stages.size(); ++i)
    taken.insert(stage / stageFolder(i));
  auto isWanted = [&](const fs::path &name) {
    std::error_code ignored;
    bool isLinkedFolder =
        name == "weights" && fs::is_symlink(folderOf(stage) / name, ignored);
    bool isWeights =
        isOurs && (isLinkedFolder || (name.parent_path() == "weights" &&
                                      name.extension() == ".bin"));
    return !isWeights && !taken.contains(stage / name);
  };
  return collectSideFiles(folderOf(stage), root, isWanted, model.compiledFiles,
                          model.refusedLinks, context);
}

/// Many kinds of stage are compiled by putting a header before their bytes.
static LogicalResult readWrappedSpecification(Specification &model,
                                              Location loc) {
  auto header =
      parseCompiledHeader(contentsOf(model.compiledFiles, headerFile));
  if (!header || !header->holdsSpecification() || model.program() ||
      model.isPipeline())
    return success();
  FailureOr<Specification> wrapped = decodeSpecification(header->trailer, loc);
  if (failed(wrapped))
    return failure();
  if (wrapped->kind != model.kind)
    return failAt(loc, "{} holds a model of kind {}; expected {}", headerFile,
                  nameOf(wrapped->kind), nameOf(model.kind));
  model.description = wrapped->description;
  model.remainder = wrapped->remainder;
  return success();
}

FailureOr<Specification> CompiledReader::read(const fs::path &stage) {
  fs::path folder = folderOf(stage);
  Location loc = fileLoc(context, folder);
  if (failed(reportAt(loc,
                      checkNesting(std::distance(stage.begin(), stage.end())))))
    return failure();
  if (std::error_code ignored;
      !visited.insert(fs::canonical(folder, ignored)).second)
    return failAt(loc, "the stage is a link to another part of the pipeline");

  FailureOr<Specification> model = Specification();
  if (isPresent(folder / programFile)) {
    model = readProgram(stage);
  } else if (isFolder(folder / stageFolder(0))) {
    model = readPipeline(stage);
  } else if (!stage.empty() && isPresent(folder / uncompiledFile)) {
    std::unique_ptr<llvm::MemoryBuffer> file =
        readFile(folder / uncompiledFile, context);
    if (!file)
      return failure();
    return decodeSpecification(file->getBuffer(), loc);
  } else if (isPresent(folder / networkFile)) {
    model->kind = ModelKind::NeuralNetwork;
  }
  if (failed(model) || failed(readKnownFiles(folder, *model)))
    return failure();
  if (model->kind == ModelKind::Program && !model->program())
    return failAt(loc, "expected {} in a compiled model", programFile);
  if (stage.empty() && !model->program() && !model->isPipeline())
    return refuseKind(model->kind, loc);
  if (failed(readWrappedSpecification(*model, loc)))
    return failure();
  if (model->program())
    adoptDefaultFunction(*model);
  if (failed(readOtherFiles(stage, *model)))
    return failure();
  return model;
}

FailureOr<Specification> readCompiledModel(const fs::path &folder,
                                           llvm::SourceMgr &sources,
                                           MLIRContext *context) {
  weightsOf(context).setRoot(folder, folder);
  FailureOr<Specification> model =
      CompiledReader(folder, sources, context).read({});
  weightsOf(context).setRoot(folder, folder);
  return model;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

static LogicalResult writeOtherStage(Specification &model,
                                     const fs::path &folder, Staging &staging) {
  if (!model.compiledFiles.empty())
    return staging.write(folder, model.compiledFiles);
  FailureOr<std::string> bytes = encodeSpecification(model, staging.loc());
  if (failed(bytes))
    return failure();
  if (compilesToItself(model.kind)) {
    setContents(model.compiledFiles, headerFile,
                wrapSpecification(model, *bytes));
    return staging.write(folder, model.compiledFiles);
  }
  emitWarning(
      staging.loc(),
      fmt::format(
          "only Apple's compiler can compile a {} stage, so it is stored as it "
          "came; for Core ML, save the model as .mlpackage",
          nameOf(model.kind)));
  return staging.write(folder / uncompiledFile, *bytes);
}

static LogicalResult writeProgram(const Specification &model,
                                  const fs::path &stage, bool ownWeights,
                                  Staging &staging) {
  if (ownWeights && failed(saveWeights(model.program(), staging, staging.name(),
                                       stage / usualWeightFile.str())))
    return failure();
  rebaseBlobs(model.program(), {}, stage);
  FailureOr<std::string> text =
      printText(model, TextFormat::Mil, staging.loc());
  return failed(text)
             ? failure()
             : staging.write(staging.name() / stage / programFile, *text);
}

static LogicalResult writeStage(Specification &model, const fs::path &stage,
                                bool ownWeights, Staging &staging) {
  fs::path folder = staging.name() / stage;
  if (!model.program() && !model.isPipeline())
    return writeOtherStage(model, folder, staging);

  if (model.program() &&
      failed(writeProgram(model, stage, ownWeights, staging)))
    return failure();
  for (auto [index, next] : llvm::enumerate(model.stages))
    if (failed(
            writeStage(next, stage / stageFolder(index), ownWeights, staging)))
      return failure();

  SideFiles &files = model.compiledFiles;
  setContents(files, headerFile,
              writeCompiledHeader(model, contentsOf(files, headerFile)));
  if (stage.empty() || files.contains(metadataFile))
    setContents(files, metadataFile,
                writeMetadata(model, contentsOf(files, metadataFile)));
  if (!files.contains(analyticsFile))
    setContents(files, analyticsFile, writeAnalytics(model));
  if (llvm::any_of(model.stages, [](const Specification &next) {
        return !next.name.empty();
      }))
    setContents(files, stageNamesFile, writeStageNames(model));
  return staging.write(folder, files);
}

LogicalResult writeCompiledModel(Specification &model, Staging &staging) {
  // A stage keeps its weights in its own folder, unless stages share some.
  bool shared = model.isPipeline() && shareWeights(model.programs());
  if (shared && failed(saveWeights(model.programs(), staging, staging.name(),
                                   usualWeightFile.str())))
    return failure();
  return writeStage(model, {}, !shared, staging);
}

} // namespace mil
