//===- Download.cpp - A model as it is downloaded -------------------------===//

#include "lib/model/Download.h"

#include "absl/strings/str_replace.h"
#include "lib/model/Blobs.h"
#include "lib/model/Containers.h"
#include "lib/model/Diagnostics.h"
#include "lib/support/Interrupt.h"
#include "lib/tensor/Zip.h"
#include "lib/weights/FileAccess.h"
#include "llvm/Support/SourceMgr.h"

#include <fstream>
#include <sys/stat.h>

using namespace mlir;

namespace mil {

bool isZipFile(const fs::path &path) {
  std::string start(4, '\0');
  if (std::error_code ignored; fs::is_regular_file(path, ignored))
    std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == "PK\3\4" || start == "PK\5\6";
}

/// What macOS adds to a zip, and Git to a clone.
static bool isClutter(const fs::path &name) {
  return name == "__MACOSX" || name.native().starts_with('.');
}

static bool isContainer(const fs::path &folder) {
  return isPackage(folder) || isCompiledModel(folder);
}

static bool isWholeModel(const fs::path &folder) {
  // The stages of a damaged pipeline look like models.
  return isContainer(folder) &&
         (folder.has_extension() ||
          folder.parent_path().extension() != ".mlmodelc");
}

static bool isModelFile(const fs::path &file) {
  return llvm::is_contained({".mil", ".mlir", ".mlmodel"}, file.extension());
}

static absl::StatusOr<fs::path> findIn(const fs::path &folder,
                                       bool (*isModel)(const fs::path &)) {
  // A search of a whole home folder would be slow, and its result a surprise.
  constexpr int deepest = 2;
  std::vector<std::string> found;
  std::error_code error;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end; entry.increment(error)) {
    const fs::path &path = entry->path();
    bool isSkipped = isClutter(path.filename());
    bool isFound = !isSkipped && isModel(path);
    if (isFound)
      found.push_back(path.lexically_relative(folder));
    if (isSkipped || isFound || entry.depth() == deepest)
      entry.disable_recursion_pending();
  }
  llvm::sort(found);
  if (found.size() > 1)
    return invalid("it holds several models: '{}'; expected one",
                   fmt::join(found, "', '"));
  return found.empty() ? folder : folder / found.front();
}

absl::StatusOr<fs::path> findModelIn(const fs::path &folder) {
  return isContainer(folder) ? folder : findIn(folder, isWholeModel);
}

static bool isLink(zip_t *archive, zip_uint64_t index) {
  zip_uint8_t system = 0;
  zip_uint32_t attributes = 0;
  zip_file_get_external_attributes(archive, index, 0, &system, &attributes);
  return system == ZIP_OPSYS_UNIX && S_ISLNK(attributes >> 16);
}

static absl::Status unpackFile(zip_t *archive, const zip_stat_t &entry,
                               const fs::path &target) {
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file)
    return invalid("{}", zip_strerror(archive));
  std::error_code ignored;
  fs::create_directories(target.parent_path(), ignored);
  std::ofstream output(target, std::ios::binary);
  std::vector<char> chunk(std::min<uint64_t>(entry.size + 1, 1 << 20));
  for (uint64_t done = 0; output;) {
    if (isInterrupted())
      return absl::CancelledError(interruptedMessage);
    // libzip checks the CRC on reaching the end.
    zip_int64_t count = zip_fread(file.get(), chunk.data(), chunk.size());
    if (count < 0)
      return invalid("{}", zip_file_strerror(file.get()));
    if ((done += count) > entry.size)
      return invalid("it is longer than the {} bytes it claims", entry.size);
    if (count == 0)
      break;
    output.write(chunk.data(), count);
  }
  output.close();
  return output ? absl::OkStatus()
                : systemError("unpack it into", temporaryFolder().native());
}

static absl::Status unpack(zip_t *archive, uint64_t fileSize,
                           const fs::path &folder) {
  uint64_t unclaimed = fileSize;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive, i, 0, &entry) != 0)
      return invalid("{}", zip_strerror(archive));
    // Some of Windows' tools write its separator.
    std::string spelled = entry.name;
    llvm::replace(spelled, '\\', '/');
    fs::path name = fs::path(spelled).lexically_normal();
    if (!staysInside(name))
      return invalid("the entry '{}' leaves the zip's folder", spelled);
    if (!name.has_filename() || llvm::any_of(name, isClutter))
      continue;
    if (isLink(archive, i))
      return invalid("the entry '{}' is a symbolic link; expected the file "
                     "that it names",
                     spelled);
    // Entries that share their bytes would multiply them without bound.
    absl::Status status = checkZipSizes(entry, unclaimed);
    if (status.ok())
      status = unpackFile(archive, entry, folder / name);
    if (!status.ok())
      return invalid("entry '{}': {}", spelled, messageOf(status));
    unclaimed -= entry.comp_size;
  }
  return absl::OkStatus();
}

/// Gives the model's path.
static absl::StatusOr<fs::path> unpackModel(const fs::path &zip,
                                            const fs::path &folder) {
  absl::StatusOr<ZipArchive> archive =
      openZip(zip, ZIP_RDONLY, "the zip is damaged or cut short");
  MIL_RETURN_IF_ERROR(archive.status());
  std::error_code ignored;
  MIL_RETURN_IF_ERROR(
      unpack(archive->get(), fs::file_size(zip, ignored), folder));
  absl::StatusOr<fs::path> model = findModelIn(folder);
  if (!model.ok() || isContainer(*model))
    return model;
  model = findIn(folder, isModelFile);
  if (model.ok() && *model == folder)
    return invalid("the zip holds no model; expected a .mlpackage or a "
                   ".mlmodelc in it");
  return model;
}

/// Makes the places in the programs' text, and in `sources`, start with `to`
/// where they started with `from`.
static void renameSources(ArrayRef<ModuleOp> programs, llvm::SourceMgr &sources,
                          StringRef from, StringRef to) {
  auto renamed = [&](StringRef name) {
    return name.consume_front(from) ? (to + name).str() : name.str();
  };
  for (unsigned id : llvm::seq(sources.getNumBuffers())) {
    const llvm::MemoryBuffer *text = sources.getMemoryBuffer(id + 1);
    sources.AddNewSourceBuffer(
        llvm::MemoryBuffer::getMemBuffer(text->getBuffer(),
                                         renamed(text->getBufferIdentifier())),
        {});
  }
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FileLineColLoc place) -> Attribute {
    return FileLineColLoc::get(place.getContext(), renamed(place.getFilename()),
                               place.getLine(), place.getColumn());
  });
  for (ModuleOp program : programs)
    replacer.recursivelyReplaceElementsIn(program, /*replaceAttrs=*/false,
                                          /*replaceLocs=*/true);
}

FailureOr<Specification>
readZip(const fs::path &zip, llvm::SourceMgr &sources, raw_ostream &messages,
        MLIRContext *context,
        function_ref<FailureOr<Specification>(const fs::path &)> read) {
  Location loc = fileLoc(context, zip);
  // It is never committed, and the next one removes what a kill left of it.
  std::error_code ignored;
  std::unique_ptr<Staging> scratch = Staging::create(
      fs::absolute(temporaryFolder() / "mil-zip", ignored), context);
  if (!scratch)
    return failure();
  FailureOr<fs::path> inside = scratch->prepare("zip/.");
  if (failed(inside))
    return failure();
  std::string folder = inside->parent_path();
  absl::StatusOr<fs::path> path = unpackModel(zip, folder);
  if (!path.ok())
    return reportAt(loc, path.status());

  // It outlives the folder, which later faults in the weights still name.
  context->getDiagEngine().registerHandler(
      [&sources, &messages, folder, zip](Diagnostic &diagnostic) {
        std::string text;
        llvm::raw_string_ostream stream(text);
        printDiagnostic(diagnostic, sources, stream);
        messages << absl::StrReplaceAll(text, {{folder, zip.native()}});
      });
  FailureOr<Specification> model = read(*path);
  if (failed(model))
    return failure();
  holdWeightFiles(model->programs());
  renameSources(model->programs(), sources, folder, zip.native());
  model->sourceFiles.insert(model->sourceFiles.begin(), zip);
  return model;
}

} // namespace mil
