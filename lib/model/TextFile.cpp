//===- TextFile.cpp - .mil and .mlir, in and out --------------------------===//

#include "lib/model/Blobs.h"
#include "lib/model/ContainerAttr.h"
#include "lib/model/Containers.h"
#include "lib/model/MlirReader.h"
#include "lib/package/Json.h"
#include "lib/text/Text.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace mil {

TextFormat guessFormat(const llvm::MemoryBuffer &text) {
  bool isMil = text.getBufferIdentifier().ends_with(".mil") ||
               looksLikeMIL(text.getBuffer());
  return isMil ? TextFormat::Mil : TextFormat::Mlir;
}

static OwningOpRef<ModuleOp> parse(const llvm::MemoryBuffer &text,
                                   TextFormat format, Location loc) {
  StringRef bytes = format == TextFormat::Mil
                        ? text.getBuffer()
                        : withoutByteOrderMark(text.getBuffer());
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBuffer(bytes, text.getBufferIdentifier()), {});
  return format == TextFormat::Mil ? importMIL(sources, loc.getContext())
                                   : importMLIR(sources, loc.getContext());
}

FailureOr<Specification> readText(const llvm::MemoryBuffer &text,
                                  TextFormat format, MLIRContext *context) {
  Location loc = fileLoc(context, text.getBufferIdentifier().str());
  if (failed(checkIsText(text, loc)))
    return failure();
  OwningOpRef<ModuleOp> module = parse(text, format, loc);
  if (!module)
    return failure();
  FailureOr<Specification> model = unpackModule(std::move(module));
  if (succeeded(model) && !model->program() && !model->isPipeline())
    return refuseKind(model->kind, loc);
  return model;
}

bool isLowered(ModuleOp program) {
  auto stopAtForeign = [](Operation *op) {
    return isa<ModuleOp, func::FuncOp, func::ReturnOp, MILOp, ConstOp, OpaqueOp,
               YieldOp>(op)
               ? WalkResult::advance()
               : WalkResult::interrupt();
  };
  return program.walk(stopAtForeign).wasInterrupted();
}

/// Where the source lay is no business of those who get the output.
static void dropFolders(ModuleOp module) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](FileLineColLoc place) -> Attribute {
    return FileLineColLoc::get(place.getContext(),
                               llvm::sys::path::filename(place.getFilename()),
                               place.getLine(), place.getColumn());
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/false,
                                        /*replaceLocs=*/true);
}

static std::string printMlir(Specification model, MLIRContext *context) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (model.program() && isLowered(model.program())) {
    model.program()->print(stream);
    return text;
  }
  model.walk([](Specification &stage) {
    if (stage.program())
      stage.setProgram(stage.program().clone());
  });
  OwningOpRef<ModuleOp> module = packModule(model, context);
  dropFolders(*module);
  // Names live in locations. A local scope prints each beside its op.
  OpPrintingFlags flags;
  flags.enableDebugInfo().useLocalScope(
      llvm::none_of(module->getOps<ModuleOp>(), isLowered));
  module->print(stream, flags);
  if (!text.ends_with('\n'))
    text += '\n';
  return text;
}

FailureOr<std::string> printText(const Specification &model, TextFormat format,
                                 Location loc) {
  if (format == TextFormat::Mlir)
    return printMlir(model, loc.getContext());
  if (!model.program())
    return failAt(loc,
                  "MIL text holds one program, but the model is a pipeline; "
                  "save it as .mlir, .mlmodelc or .mlpackage");
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (failed(exportMIL(model.program(), stream)))
    return failure();
  return text;
}

static LogicalResult stageText(const Specification &model, TextFormat format,
                               const fs::path &name, Staging &staging) {
  FailureOr<std::string> text = printText(model, format, staging.loc());
  return failed(text) ? failure() : staging.write(name, *text);
}

/// The name of the spare link below, which gains a `~` while it is taken.
static std::string spareName(const Staging &staging) {
  return staging.name().native() + ".weights.tmp";
}

/// Once the text is in place nothing names a spare link, be it ours or one that
/// a killed save left.
static void removeSpares(const Staging &staging) {
  std::error_code error, ignored;
  for (fs::directory_iterator entry(staging.destinationOf("."), error), end;
       !error && entry != end; entry.increment(error))
    if (StringRef(entry->path().filename().native()).rtrim('~') ==
        spareName(staging))
      fs::remove(entry->path(), ignored);
}

/// Two files cannot be replaced at once, and the old text must never meet the
/// new weights. So a text that names a spare link to them goes first.
static LogicalResult replacePair(const Specification &model, TextFormat format,
                                 const fs::path &weights, Staging &staging) {
  fs::path spare = spareName(staging);
  while (isPresent(staging.destinationOf(spare)))
    spare += "~";
  for (ModuleOp program : model.programs())
    mapBlobs(program, [&](BlobAttr blob) {
      return relativePath(blob) == weights
                 ? withPath(blob, spare, blob.getOffset())
                 : blob;
    });
  fs::path interim = "interim";
  return failure(failed(stageText(model, format, interim, staging)) ||
                 failed(staging.duplicate(weights, spare)) ||
                 failed(staging.commit(spare, spare)) ||
                 failed(staging.commit(interim, staging.name())) ||
                 failed(staging.commit(weights, weights)) ||
                 failed(staging.commit()));
}

LogicalResult writeText(const Specification &model, TextFormat format,
                        Staging &staging) {
  FailureOr<fs::path> weights = saveWeights(
      model.programs(), staging, {}, staging.name().native() + ".weights.bin");
  if (failed(weights))
    return failure();
  if (!weights->empty() && isFolder(staging.destinationOf(*weights)))
    return failAt(staging.loc(),
                  "a folder has the name of its weight file, '{}'",
                  weights->native());
  staging.companion = *weights;
  return stageText(model, format, staging.name(), staging);
}

static LogicalResult commitPair(const Specification &model, TextFormat format,
                                Staging &staging) {
  const fs::path &weights = staging.companion;
  if (weights.empty())
    return staging.commit();
  if (isPresent(staging.destinationOf(staging.name())))
    return replacePair(model, format, weights, staging);
  return failed(staging.commit(weights, weights)) ? failure()
                                                  : staging.commit();
}

LogicalResult commitText(const Specification &model, TextFormat format,
                         Staging &staging) {
  if (failed(commitPair(model, format, staging)))
    return failure();
  removeSpares(staging);
  return success();
}

} // namespace mil
