//===- Blobs.cpp - The references to weight files in a program ------------===//

#include "lib/model/Blobs.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "lib/weights/BlobWriter.h"
#include "lib/weights/WeightStore.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mil {

static constexpr StringLiteral modelPath = "@model_path/";

/// Each distinct reference, in order, with the first op that has it.
using BlobUsers = llvm::MapVector<BlobAttr, Operation *>;

static BlobUsers findBlobs(ArrayRef<ModuleOp> programs) {
  BlobUsers blobs;
  for (ModuleOp program : programs) {
    program.walk([&](Operation *op) {
      auto add = [&](BlobAttr blob) { blobs.insert({blob, op}); };
      if (auto constant = dyn_cast<ConstOp>(op);
          constant && !isa<DenseElementsAttr>(constant.getVal()))
        constant.getVal().walk(add);
      if (DictionaryAttr others = op->getRawDictionaryAttrs(); !others.empty())
        others.walk(add);
    });
  }
  return blobs;
}

void mapBlobs(ModuleOp program, function_ref<Attribute(BlobAttr)> map) {
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](BlobAttr blob) { return std::pair(map(blob), WalkResult::skip()); });
  program.walk([&](Operation *op) {
    if (auto constant = dyn_cast<ConstOp>(op))
      constant.setValAttr(cast<TypedAttr>(replacer.replace(constant.getVal())));
    if (DictionaryAttr others = op->getRawDictionaryAttrs(); !others.empty())
      op->setDiscardableAttrs(cast<DictionaryAttr>(replacer.replace(others)));
  });
}

static bool isUnsaved(BlobAttr blob) {
  return blob.getPath().getValue().starts_with(unsavedWeightPrefix);
}

fs::path relativePath(BlobAttr blob) {
  StringRef path = blob.getPath();
  if (path.consume_front(modelPath))
    path = path.ltrim('/');
  return fs::path(path.str()).lexically_normal();
}

BlobAttr withPath(BlobAttr blob, const fs::path &relative, uint64_t offset) {
  MLIRContext *context = blob.getContext();
  return BlobAttr::get(context, blob.getType(),
                       StringAttr::get(context, modelPath + relative.native()),
                       offset);
}

std::set<fs::path> weightFilesOf(ArrayRef<ModuleOp> programs) {
  std::set<fs::path> files;
  for (auto [blob, user] : findBlobs(programs))
    files.insert(relativePath(blob));
  return files;
}

void holdWeightFiles(ArrayRef<ModuleOp> programs) {
  DenseSet<StringAttr> seen;
  for (auto [blob, user] : findBlobs(programs))
    if (seen.insert(blob.getPath()).second)
      weightsOf(blob.getContext()).hold(blob.getPath().getValue());
}

std::set<fs::path> absentWeightFilesOf(ArrayRef<ModuleOp> programs) {
  std::set<fs::path> files;
  for (auto [blob, user] : findBlobs(programs))
    if (!isUnsaved(blob) &&
        !weightsOf(blob.getContext()).hasFile(blob.getPath().getValue()))
      files.insert(relativePath(blob));
  return files;
}

void rebaseBlobs(ModuleOp program, const fs::path &from, const fs::path &to) {
  if (from == to)
    return;
  mapBlobs(program, [&](BlobAttr blob) {
    fs::path path = (from / relativePath(blob)).lexically_normal();
    if (path.is_absolute())
      return blob;
    return withPath(blob, to.empty() ? path : path.lexically_relative(to),
                    blob.getOffset());
  });
}

/// References of different shapes may name one record.
using Record = std::pair<std::string, uint64_t>;

static Record recordOf(BlobAttr blob) {
  return {relativePath(blob), blob.getOffset()};
}

bool shareWeights(ArrayRef<ModuleOp> programs) {
  std::map<Record, ModuleOp> owners;
  for (ModuleOp program : programs)
    for (auto [blob, user] : findBlobs(program))
      if (owners.try_emplace(recordOf(blob), program).first->second != program)
        return true;
  return false;
}

LogicalResult inlineUnsavedWeights(ModuleOp program) {
  WeightStore &store = weightsOf(program.getContext());
  bool readable = true;
  mapBlobs(program, [&](BlobAttr blob) -> Attribute {
    if (!isUnsaved(blob) || !store.hasFile(blob.getPath().getValue()))
      return blob;
    FailureOr<Tensor> tensor = readTensor(blob, program);
    readable &= succeeded(tensor);
    return succeeded(tensor) ? toDenseAttr(program.getContext(), *tensor)
                             : Attribute(blob);
  });
  return success(readable);
}

/// Counts a record against the bytes that its file has left. Records that
/// overlap would let a small file fill the disk.
static LogicalResult claim(BlobAttr blob, const Tensor &record, Operation *user,
                           std::map<std::string, uint64_t> &unclaimed) {
  auto [file, isNew] = unclaimed.try_emplace(relativePath(blob));
  if (isNew)
    file->second =
        weightsOf(blob.getContext()).sizeOf(blob.getPath().getValue());
  if (std::cmp_greater(record.byteSize(), file->second))
    return emitOpError(
        user, fmt::format("records overlap in '{}'; the file is damaged",
                          file->first));
  file->second -= record.byteSize();
  return success();
}

FailureOr<fs::path> saveWeights(ArrayRef<ModuleOp> programs, Staging &staging,
                                const fs::path &root, const fs::path &name) {
  WeightStore &store = weightsOf(staging.loc().getContext());
  std::vector<std::pair<BlobAttr, Operation *>> present;
  std::set<fs::path> absent;
  for (auto [blob, user] : findBlobs(programs)) {
    if (store.hasFile(blob.getPath().getValue()))
      present.emplace_back(blob, user);
    else if (isUnsaved(blob))
      return LogicalResult(
          emitOpError(user, "its weight was made by a run that printed the "
                            "program and did not save it"));
    else
      absent.insert(relativePath(blob));
  }
  if (present.empty())
    return fs::path();

  // In their old order, the records of an untouched model keep their offsets,
  // and are read from start to end. New weights follow, by their hashes.
  std::ranges::sort(present, {}, [](const auto &use) {
    BlobAttr blob = use.first;
    return std::tuple(isUnsaved(blob), blob.getPath().getValue(),
                      blob.getOffset());
  });

  fs::path file = name;
  for (int i = 1; absent.contains(file); ++i)
    file.replace_filename(fmt::format("{}-{}{}", name.stem().native(), i,
                                      name.extension().native()));
  FailureOr<fs::path> path = staging.prepare(root / file);
  if (failed(path))
    return failure();
  auto writer = BlobWriter::create(*path);
  if (!writer.ok())
    return reportAt(staging.loc(), writer.status());

  std::map<Record, uint64_t> offsets;
  std::map<std::string, uint64_t> unclaimed;
  for (auto [blob, user] : present) {
    FailureOr<Tensor> tensor = readTensor(blob, user);
    if (failed(tensor))
      return failure();
    if (offsets.contains(recordOf(blob)))
      continue;
    if (!isUnsaved(blob) && failed(claim(blob, *tensor, user, unclaimed)))
      return failure();
    absl::StatusOr<uint64_t> offset = (*writer)->append(*tensor);
    if (!offset.ok())
      return reportAt(staging.loc(), offset.status());
    offsets[recordOf(blob)] = *offset;
    store.release(*tensor);
  }
  if (failed(reportAt(staging.loc(), (*writer)->finish())))
    return failure();

  for (ModuleOp program : programs) {
    mapBlobs(program, [&](BlobAttr blob) {
      auto offset = offsets.find(recordOf(blob));
      return offset == offsets.end() ? blob
                                     : withPath(blob, file, offset->second);
    });
  }
  return file;
}

} // namespace mil
