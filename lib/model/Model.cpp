//===- Model.cpp - Opens or saves any container ---------------------------===//

#include "lib/model/Model.h"

#include "dialect/Constants.h"
#include "dialect/FlexibleShapes.h"
#include "dialect/Program.h"
#include "lib/model/Blobs.h"
#include "lib/model/CompiledFiles.h"
#include "lib/model/Containers.h"
#include "lib/model/Diagnostics.h"
#include "lib/model/Download.h"
#include "lib/model/Gate.h"
#include "lib/model/OpenModels.h"
#include "lib/onnx/Export.h"
#include "lib/package/Codes.h"
#include "lib/weights/WeightStore.h"

using namespace mlir;

namespace mil {

namespace {
/// What a model shares with its clones.
struct Environment {
  llvm::SourceMgr sources;
  // Passes are short and models are many, so threads would only cost time.
  MLIRContext context{MLIRContext::Threading::DISABLED};
};
} // namespace

struct Model::Impl {
  explicit Impl(const LoadOptions &options) {
    if (options.dialects)
      context.appendDialectRegistry(*options.dialects);
    context.loadDialect<MILDialect>();
    context.printOpOnDiagnostic(false);
    raw_ostream *stream =
        options.diagnostics ? options.diagnostics : &llvm::errs();
    context.getDiagEngine().registerHandler(
        [text = &sources, stream](Diagnostic &diagnostic) {
          printDiagnostic(diagnostic, *text, *stream);
        });
  }

  FailureOr<Specification> read(std::unique_ptr<llvm::MemoryBuffer> text,
                                const fs::path &folder,
                                const LoadOptions &options);
  FailureOr<Specification> read(const fs::path &path,
                                const LoadOptions &options);
  /// Makes a model of what was read.
  static std::unique_ptr<Model> finish(std::unique_ptr<Impl> impl,
                                       FailureOr<Specification> read,
                                       const LoadOptions &options);
  /// Edits `copy` as it writes it. Gives null after reporting an error.
  /// `isOwn` is whether it comes from this model, and so is held to the rules
  /// that the source kept.
  std::unique_ptr<Staging> stage(Specification &copy, const fs::path &target,
                                 bool isOwn, const OnnxOptions &onnx);
  LogicalResult save(Specification copy, const fs::path &path, bool isOwn,
                     const OnnxOptions &onnx);
  bool hasWeightsIn(const fs::path &file) const {
    return llvm::any_of(weightFiles, [&](const fs::path &weights) {
      return isSameFile(weights, file);
    });
  }

  std::shared_ptr<Environment> environment = std::make_shared<Environment>();
  llvm::SourceMgr &sources = environment->sources;
  MLIRContext &context = environment->context;
  Specification model;
  /// Those that the model had when it was read.
  std::vector<fs::path> weightFiles;
  BrokenRules brokenBySource;
  std::shared_ptr<OpenModel> entry;
};

Model::Model(std::unique_ptr<Impl> impl) : impl(std::move(impl)) {
  this->impl->entry =
      std::make_shared<OpenModel>(this->impl->model, &this->impl->context);
}
Model::~Model() = default;

std::unique_ptr<Model> Model::clone() const {
  auto copy = std::make_unique<Impl>(*impl);
  copy->model.walk([](Specification &stage) {
    if (stage.program())
      stage.setProgram(stage.program().clone());
  });
  return std::unique_ptr<Model>(new Model(std::move(copy)));
}

MLIRContext &Model::context() { return impl->context; }
llvm::SourceMgr &Model::sourceMgr() { return impl->sources; }
std::vector<ModuleOp> Model::programs() { return impl->model.programs(); }
bool Model::isPipeline() const { return impl->model.isPipeline(); }

static fs::path withoutTrailingSlash(const fs::path &path) {
  return path.has_filename() || !path.has_relative_path() ? path
                                                          : path.parent_path();
}

//===----------------------------------------------------------------------===//
// Loading
//===----------------------------------------------------------------------===//

LogicalResult refuseKind(ModelKind kind, Location loc) {
  std::string name = nameOf(kind);
  if (StringRef(name).starts_with("neuralNetwork"))
    return failAt(loc, "this is a neural network in Core ML's older format, "
                       "not an ML program; "
                       "convert its source with convert_to=\"mlprogram\"");
  if (name == "serializedModel")
    return failAt(loc, "this is an encrypted or otherwise sealed model, which "
                       "only Core ML can open");
  return failAt(loc, "this is a Core ML model of kind {}, not an ML program",
                name);
}

FailureOr<Specification>
Model::Impl::read(std::unique_ptr<llvm::MemoryBuffer> text,
                  const fs::path &folder, const LoadOptions &options) {
  const llvm::MemoryBuffer &buffer = *text;
  sources.AddNewSourceBuffer(std::move(text), {});
  if (options.onContext)
    options.onContext(context, sources);
  weightsOf(&context).setRoot(folder, folder);
  return readText(buffer, options.format.value_or(guessFormat(buffer)),
                  &context);
}

FailureOr<Specification> Model::Impl::read(const fs::path &path,
                                           const LoadOptions &options) {
  Location loc = fileLoc(&context, path);
  // A pipe may carry text, but a device such as /dev/zero need never end.
  if (std::error_code ignored; path == "-" || fs::is_fifo(path, ignored) ||
                               fs::is_socket(path, ignored)) {
    auto text = llvm::MemoryBuffer::getFileOrSTDIN(path.native());
    if (!text)
      return failAt(loc, "cannot read: {}", text.getError().message());
    return read(std::move(*text), path.parent_path(), options);
  }
  if (isZipFile(path))
    return readZip(path, sources,
                   options.diagnostics ? *options.diagnostics : llvm::errs(),
                   &context,
                   [&](const fs::path &model) { return read(model, options); });
  absl::StatusOr<fs::path> inner = findModelIn(path);
  if (!inner.ok())
    return reportAt(loc, inner.status());
  if (*inner != path)
    return read(*inner, options);
  if (!isFolder(path) && path.extension() != ".mlmodel") {
    std::unique_ptr<llvm::MemoryBuffer> text = readFile(path, &context);
    if (!text)
      return failure();
    FailureOr<Specification> program =
        read(std::move(text), path.parent_path(), options);
    if (succeeded(program))
      program->sourceFiles.push_back(path);
    return program;
  }

  if (options.onContext)
    options.onContext(context, sources);
  if (!isFolder(path))
    return readModelFile(path, &context);
  if (isPackage(path) || path.extension() == ".mlpackage")
    return readPackage(path, &context);
  if (isCompiledModel(path) || path.extension() == ".mlmodelc")
    return readCompiledModel(path, sources, &context);
  return failAt(loc, "the folder is not a model; expected it to hold model.mil "
                     "or Manifest.json");
}

std::unique_ptr<Model> Model::Impl::finish(std::unique_ptr<Impl> impl,
                                           FailureOr<Specification> read,
                                           const LoadOptions &options) {
  if (failed(read)) {
    if (options.onFailure)
      options.onFailure();
    return nullptr;
  }
  impl->model = std::move(*read);
  impl->brokenBySource =
      rulesOf(faultsOf(impl->model, UnknownLoc::get(&impl->context)));
  for (const fs::path &name : weightFilesOf(impl->model.programs()))
    if (auto file = weightsOf(&impl->context).locate(name.native()); file.ok())
      impl->weightFiles.push_back(*file);
  return std::unique_ptr<Model>(new Model(std::move(impl)));
}

std::unique_ptr<Model> Model::load(const fs::path &path,
                                   const LoadOptions &options) {
  auto impl = std::make_unique<Impl>(options);
  FailureOr<Specification> read =
      impl->read(withoutTrailingSlash(path), options);
  return Impl::finish(std::move(impl), std::move(read), options);
}

std::unique_ptr<Model> Model::load(std::unique_ptr<llvm::MemoryBuffer> text,
                                   const fs::path &folder,
                                   const LoadOptions &options) {
  auto impl = std::make_unique<Impl>(options);
  FailureOr<Specification> read = impl->read(std::move(text), folder, options);
  return Impl::finish(std::move(impl), std::move(read), options);
}

bool Model::wasReadFrom(const fs::path &file) const {
  bool found = impl->hasWeightsIn(file);
  impl->model.walk([&](const Specification &stage) {
    for (const std::string &source : stage.sourceFiles)
      found |= isSameFile(source, file);
  });
  return found;
}

//===----------------------------------------------------------------------===//
// The interface
//===----------------------------------------------------------------------===//

static Specification reconciled(Specification model) {
  reconcile(model);
  return model;
}

/// The program's own entry in the model or, for a module that was made from
/// one, the model if that is a single program.
static Specification specificationFor(Specification model, ModuleOp program) {
  Specification found = model.program() ? model : Specification();
  model.walk([&](const Specification &stage) {
    if (stage.program() == program)
      found = stage;
  });
  return found;
}

std::vector<Stage> Model::stages() {
  std::vector<Stage> stages;
  reconciled(impl->model).walk([&](const Specification &stage) {
    if (!stage.isPipeline())
      stages.push_back(
          {.name = stage.name.empty() ? stageFolder(stages.size()) : stage.name,
           .kind = nameOf(stage.kind),
           .program = stage.program(),
           .nms = nmsParametersOf(stage),
           .interface = describedInterface(stage)});
  });
  return stages;
}

Interface Model::interface() {
  return describedInterface(reconciled(impl->model));
}

Interface Model::interfaceOf(func::FuncOp function) {
  auto program = function->getParentOfType<ModuleOp>();
  Specification model = specificationFor(impl->model, program);
  if (model.program() != program)
    model.setProgram(program.clone());
  return describedInterface(reconciled(model), function.getName());
}

//===----------------------------------------------------------------------===//
// Saving
//===----------------------------------------------------------------------===//

/// A copy for the writers to edit.
static Specification copyForSaving(Specification model) {
  model.walk([](Specification &stage) {
    if (!stage.program())
      return;
    stage.setProgram(stage.program().clone());
    for (auto function : stage.program().getOps<func::FuncOp>())
      pruneFlexibleShapes(function);
  });
  return model;
}

/// Makes the description agree with the IR. Where that changes it, the text
/// gains what Apple's compiler would have derived from it.
static void prepareForCoreML(Specification &model) {
  std::vector<Specification> before;
  model.walk([&](const Specification &stage) { before.push_back(stage); });
  reconcile(model);
  const Specification *old = before.data();
  model.walk([&](Specification &stage) {
    bool changed = stage.description != old->description;
    bool outgrewText = old->version != 0 &&
                       textVersion(old->version) != textVersion(stage.version);
    ++old;
    ModuleOp program = stage.program();
    if (!program)
      return;
    if (outgrewText) {
      program->setAttr(
          versionAttrName,
          StringAttr::get(program.getContext(), textVersion(stage.version)));
      for (auto function : program.getOps<func::FuncOp>())
        setFlexibleShapes(function, getFlexibleShapes(function));
    }
    if (changed)
      adoptFlexibleShapes(stage);
  });
}

static LogicalResult checkReplaceable(const fs::path &target, bool isBundle,
                                      Location loc) {
  std::error_code ignored;
  if (!isPresent(target))
    return success();
  if (!isBundle)
    return fs::is_regular_file(target, ignored)
               ? success()
               : failAt(loc, "will not replace what is not a file");
  if (!isFolder(target))
    return failAt(loc, "will not replace a file that is not a model");
  if (fs::is_empty(target, ignored) ||
      isReplaceablePackage(target, loc.getContext()) ||
      (target.extension() == ".mlmodelc" &&
       isReplaceableCompiledModel(target, loc.getContext())))
    return success();
  return failAt(loc, "will not replace a folder that is not a model, or that "
                     "holds other files too");
}

static LogicalResult checkLinks(Specification &model, Location loc) {
  bool complete = true;
  model.walk([&](const Specification &stage) {
    // A stage of another kind is nothing but its files.
    bool needed = !stage.program() && !stage.isPipeline();
    for (const std::string &link : stage.refusedLinks) {
      complete &= !needed;
      (needed ? emitError(loc) : emitWarning(loc))
          << fmt::format("'{}' is not copied: it is not a regular file inside "
                         "the model's folder",
                         link);
    }
  });
  return success(complete);
}

static std::optional<TextFormat> textFormatOf(const fs::path &target) {
  if (target.extension() == ".mil")
    return TextFormat::Mil;
  if (target.extension() == ".mlir")
    return TextFormat::Mlir;
  return std::nullopt;
}

static LogicalResult checkTarget(Specification &model, const fs::path &target,
                                 Location loc) {
  std::string extension = target.extension();
  bool isBundle = extension == ".mlmodelc" || extension == ".mlpackage";
  if (!isBundle && !textFormatOf(target) && extension != ".onnx")
    return failAt(
        loc,
        "cannot tell the format from the name; expected it to end in .mil, "
        ".mlir, .mlmodelc, .mlpackage or .onnx");
  // A pipe whose writer failed gives this, and it must not replace a model.
  if (llvm::any_of(model.programs(),
                   [](ModuleOp program) { return program.getBody()->empty(); }))
    return failAt(loc, "will not save a program that has no functions");
  return failure(failed(checkReplaceable(target, isBundle, loc)) ||
                 (extension != ".mil" && extension != ".onnx" &&
                  failed(checkLinks(model, loc))));
}

static LogicalResult write(Specification &model, Staging &staging) {
  if (std::optional<TextFormat> format = textFormatOf(staging.name()))
    return writeText(model, *format, staging);
  prepareForCoreML(model);
  return staging.name().extension() == ".mlmodelc"
             ? writeCompiledModel(model, staging)
             : writePackage(model, staging);
}

static std::unique_ptr<Staging> stageOnnx(Specification &model,
                                          const fs::path &target,
                                          const OnnxOptions &options,
                                          Location loc) {
  if (llvm::any_of(model.programs(), isLowered)) {
    emitError(loc, "cannot export a program that has been lowered; expected "
                   "MIL ops");
    return nullptr;
  }
  std::unique_ptr<Staging> staging = Staging::create(target, loc.getContext());
  if (!staging)
    return nullptr;
  FailureOr<fs::path> file = staging->prepare(staging->name());
  if (failed(file))
    return nullptr;
  reconcile(model);
  fs::path data = file->native() + ".data";
  FailureOr<bool> hasData = exportOnnx(model, options, *file, data, loc);
  if (failed(hasData))
    return nullptr;
  if (!*hasData)
    return staging;
  staging->companion = data.filename();
  fs::path place = staging->destinationOf(staging->companion);
  if (failed(checkReplaceable(place, /*isBundle=*/false,
                              fileLoc(loc.getContext(), place))))
    return nullptr;
  return staging;
}

std::unique_ptr<Staging> Model::Impl::stage(Specification &copy,
                                            const fs::path &target, bool isOwn,
                                            const OnnxOptions &onnx) {
  Location loc = fileLoc(&context, target);
  if (failed(checkTarget(copy, target, loc)))
    return nullptr;
  // Core ML's rules do not bind it.
  if (target.extension() == ".onnx")
    return stageOnnx(copy, target, onnx, loc);
  repairFor(target, copy, brokenBySource);
  if (failed(checkRules(copy, isOwn ? &brokenBySource : nullptr, target, loc)))
    return nullptr;
  warnOfLosses(copy, target, loc);
  std::unique_ptr<Staging> staging = Staging::create(target, &context);
  if (!staging || failed(write(copy, *staging)))
    return nullptr;
  // Text that was renamed or copied still names the original's weight file.
  if (!staging->companion.empty() && !model.sourceFiles.empty() &&
      !isSameFile(model.sourceFiles.front(), target) &&
      hasWeightsIn(staging->destinationOf(staging->companion))) {
    emitError(
        staging->loc(),
        fmt::format("will not replace '{}', which holds the weights of '{}'",
                    staging->companion.native(), model.sourceFiles.front()));
    return nullptr;
  }
  return staging;
}

LogicalResult Model::Impl::save(Specification copy, const fs::path &path,
                                bool isOwn, const OnnxOptions &onnx) {
  fs::path target = withoutTrailingSlash(path);
  if (target == "/dev/null")
    return success();
  std::unique_ptr<Staging> staging = stage(copy, target, isOwn, onnx);
  if (!staging)
    return failure();
  std::optional<TextFormat> format = textFormatOf(target);
  return staging->inTurn([&] {
    if (format)
      return commitText(copy, *format, *staging);
    return staging->companion.empty() ? staging->commit()
                                      : Staging::commitTogether(staging.get());
  });
}

static Specification copyWithProgram(const Specification &model,
                                     ModuleOp program) {
  Specification copy = specificationFor(model, program);
  copy.name.clear();
  copy.setProgram(program.clone());
  return copyForSaving(std::move(copy));
}

LogicalResult Model::save(const fs::path &path, const OnnxOptions &onnx) {
  return impl->save(copyForSaving(impl->model), path, /*isOwn=*/true, onnx);
}

LogicalResult Model::save(ModuleOp program, const fs::path &path,
                          const OnnxOptions &onnx) {
  return impl->save(copyWithProgram(impl->model, program), path,
                    llvm::is_contained(programs(), program), onnx);
}

LogicalResult Model::saveTogether(ArrayRef<ModuleOp> programs,
                                  ArrayRef<fs::path> paths,
                                  const OnnxOptions &onnx) {
  std::vector<std::unique_ptr<Staging>> staged;
  for (auto [program, path] : llvm::zip_equal(programs, paths)) {
    Specification copy = copyWithProgram(impl->model, program);
    if (!staged.emplace_back(
            impl->stage(copy, withoutTrailingSlash(path),
                        llvm::is_contained(this->programs(), program), onnx)))
      return failure();
  }
  if (staged.empty())
    return success();
  return staged.front()->inTurn([&] {
    return Staging::commitTogether(llvm::map_to_vector(
        staged, [](const auto &staging) { return staging.get(); }));
  });
}

LogicalResult Model::print(raw_ostream &stream, TextFormat format) {
  Specification model = copyForSaving(impl->model);
  for (ModuleOp program : model.programs())
    if (failed(inlineUnsavedWeights(program)))
      return failure();
  FailureOr<std::string> text =
      printText(model, format, UnknownLoc::get(&impl->context));
  if (succeeded(text))
    stream << *text;
  return text;
}

} // namespace mil
