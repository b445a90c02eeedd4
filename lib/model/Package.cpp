//===- Package.cpp - .mlpackage, in and out -------------------------------===//
//
// Manifest.json lists the items under Data/, and names one of them as the
// model.
//
//===----------------------------------------------------------------------===//

#include "dialect/Constants.h"
#include "lib/model/Blobs.h"
#include "lib/model/Containers.h"
#include "lib/package/Json.h"
#include "lib/weights/BlobWriter.h"
#include "lib/weights/WeightStore.h"

using namespace mlir;
namespace json = llvm::json;

namespace mil {

static constexpr const char *manifestFile = "Manifest.json";
static constexpr const char *dataFolder = "Data";
static constexpr const char *vendor = "com.apple.CoreML";
static constexpr const char *modelItem = "com.apple.CoreML/model.mlmodel";
static constexpr const char *weightsItem = "com.apple.CoreML/weights";
static constexpr StringLiteral itemsKey = "itemInfoEntries";
static constexpr StringLiteral rootKey = "rootModelIdentifier";

// Identifiers need be unique only within a package, and fixed ones give the
// same bytes each time.
static constexpr StringLiteral modelIdentifier =
    "6D696C2D-6D6C-4972-8000-000000000001";
static constexpr StringLiteral weightsIdentifier =
    "6D696C2D-6D6C-4972-8000-000000000002";

bool isPackage(const fs::path &folder) {
  return isPresent(folder / manifestFile);
}

/// Checks a manifest, and gives the model's path under Data/.
static absl::StatusOr<fs::path> modelPathIn(const json::Value &manifest) {
  const json::Object *object = manifest.getAsObject();
  const json::Object *items = object ? object->getObject(itemsKey) : nullptr;
  std::optional<StringRef> root =
      object ? object->getString(rootKey) : std::nullopt;
  if (!items || !root)
    return invalid("expected an object with '{}' and '{}'", itemsKey, rootKey);
  fs::path model;
  for (const auto &[identifier, item] : *items) {
    std::optional<StringRef> path = item.getAsObject()
                                        ? item.getAsObject()->getString("path")
                                        : std::nullopt;
    if (!path)
      return invalid("item '{}' has no path", StringRef(identifier));
    if (!staysInside(path->str()))
      return invalid("the item path '{}' leaves the model's folder", *path);
    if (StringRef(identifier) == *root)
      model = path->str();
  }
  if (model.empty())
    return invalid("the root model '{}' is not among the items", *root);
  return model.lexically_normal();
}

bool isReplaceablePackage(const fs::path &folder, MLIRContext *context) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    if (fs::path name = entry->path().filename();
        name != manifestFile && name != dataFolder && name != ".DS_Store")
      return false;
  auto text = readQuietly(folder / manifestFile, context);
  if (error || !text)
    return false;
  absl::StatusOr<json::Value> manifest = parseJson(text->getBuffer());
  return manifest.ok() && modelPathIn(*manifest).ok();
}

static FailureOr<Specification> readModel(const fs::path &file, Location loc) {
  MLIRContext *context = loc.getContext();
  std::unique_ptr<llvm::MemoryBuffer> bytes = readFile(file, context);
  if (!bytes)
    return failure();
  weightsOf(context).setRoot(file.parent_path(), file.parent_path());
  FailureOr<Specification> model = decodeSpecification(bytes->getBuffer(), loc);
  if (failed(model))
    return failure();
  if (!model->program() && !model->isPipeline())
    return refuseKind(model->kind, loc);
  model->sourceFiles.push_back(file);
  return model;
}

FailureOr<Specification> readModelFile(const fs::path &file,
                                       MLIRContext *context) {
  return readModel(file, fileLoc(context, file));
}

FailureOr<Specification> readPackage(const fs::path &folder,
                                     MLIRContext *context) {
  Location loc = fileLoc(context, folder / manifestFile);
  std::unique_ptr<llvm::MemoryBuffer> text =
      readFile(folder / manifestFile, context);
  if (!text)
    return failure();
  absl::StatusOr<json::Value> manifest = parseJson(text->getBuffer());
  absl::StatusOr<fs::path> item =
      manifest.ok() ? modelPathIn(*manifest) : manifest.status();
  if (!item.ok())
    return reportAt(loc, item.status());
  fs::path file = dataFolder / *item;
  FailureOr<Specification> model =
      readModel(folder / file, fileLoc(context, folder));
  if (failed(model))
    return failure();

  model->sourceFiles.push_back(folder / manifestFile);
  model->packageFiles[manifestFile] = std::move(text);
  std::set<fs::path> taken = {file, dataFolder / fs::path(modelItem),
                              dataFolder / fs::path(weightsItem)};
  for (const fs::path &weights : weightFilesOf(model->programs()))
    taken.insert(file.parent_path() / weights);
  auto isWanted = [&](const fs::path &name) {
    return *name.begin() == dataFolder && !taken.contains(name);
  };
  if (failed(collectSideFiles(folder, folder, isWanted, model->packageFiles,
                              model->refusedLinks, context)))
    return failure();
  return model;
}

static json::Object newItem(StringRef path, StringRef description) {
  return json::Object{{"author", vendor},
                      {"description", description},
                      {"name", path.rsplit('/').second},
                      {"path", path}};
}

/// Lists the model and its weights where we put them, and keeps other items.
static std::string writeManifest(StringRef before) {
  absl::StatusOr<json::Value> original = parseJson(before);
  bool isValid = original.ok() && modelPathIn(*original).ok();
  json::Object manifest = isValid ? *original->getAsObject()
                                  : json::Object{{"fileFormatVersion", "1.0.0"},
                                                 {itemsKey, json::Object()},
                                                 {rootKey, modelIdentifier}};
  std::string root = manifest.getString(rootKey).value_or("").str();
  json::Object &items = *manifest.getObject(itemsKey);
  auto isAt = [](const json::Value &item, StringRef path) {
    return item.getAsObject()->getString("path") == path;
  };
  if (!isValid || !isAt(items[root], modelItem))
    items[root] = newItem(modelItem, "CoreML Model Specification");
  if (llvm::none_of(items, [&](const auto &item) {
        return isAt(item.second, weightsItem);
      }))
    items[weightsIdentifier] = newItem(weightsItem, "CoreML Model Weights");
  return isValid && manifest == *original->getAsObject()
             ? before.str()
             : printJson(std::move(manifest));
}

/// coremltools expects the weights' folder, and Git would drop an empty one.
static LogicalResult ensureWeightsFolder(const Specification &model,
                                         const fs::path &root,
                                         Staging &staging) {
  FailureOr<fs::path> path = staging.prepare(root / usualWeightFile.str());
  if (failed(path) || !weightFilesOf(model.programs()).empty())
    return path;
  auto writer = BlobWriter::create(*path);
  return reportAt(staging.loc(),
                  writer.ok() ? (*writer)->finish() : writer.status());
}

LogicalResult writePackage(Specification &model, Staging &staging) {
  fs::path file = staging.name() / dataFolder / modelItem;
  if (failed(saveWeights(model.programs(), staging, file.parent_path(),
                         usualWeightFile.str())) ||
      failed(ensureWeightsFolder(model, file.parent_path(), staging)))
    return failure();
  FailureOr<std::string> bytes = encodeSpecification(model, staging.loc());
  SideFiles &files = model.packageFiles;
  setContents(files, manifestFile,
              writeManifest(contentsOf(files, manifestFile)));
  if (failed(bytes) || failed(staging.write(file, *bytes)))
    return failure();
  return staging.write(staging.name(), files);
}

} // namespace mil
