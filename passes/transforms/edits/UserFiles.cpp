//===- UserFiles.cpp - The files that an edit's options name --------------===//

#include "passes/transforms/edits/UserFiles.h"

#include "lib/model/Files.h"
#include "lib/package/Json.h"
#include "lib/support/Limits.h"
#include "lib/tensor/Npz.h"
#include "llvm/Support/Endian.h"

using namespace mlir;
namespace json = llvm::json;

namespace mil {

FailureOr<std::string> readUtf8(const fs::path &path, MLIRContext *context) {
  std::unique_ptr<llvm::MemoryBuffer> file = readFile(path, context);
  if (!file)
    return failure();
  StringRef text = withoutByteOrderMark(file->getBuffer());
  if (!json::isUTF8(text) || text.contains('\0'))
    return failAt(fileLoc(context, path),
                  "this text is not UTF-8; save it as that");
  return text.str();
}

FailureOr<json::Value> readJson(const fs::path &path, MLIRContext *context) {
  FailureOr<std::string> text = readUtf8(path, context);
  if (failed(text))
    return failure();
  absl::StatusOr<json::Value> root = parseJson(*text);
  if (!root.ok())
    return reportAt(fileLoc(context, path), root.status());
  return FailureOr<json::Value>(*std::move(root));
}

FailureOr<json::Object> readJsonObject(const fs::path &path,
                                       MLIRContext *context) {
  FailureOr<json::Value> root = readJson(path, context);
  if (failed(root))
    return failure();
  if (!root->getAsObject())
    return failAt(fileLoc(context, path), "expected a JSON object");
  return std::move(*root->getAsObject());
}

static std::optional<DType> parseSafetensorsType(StringRef name) {
  static const llvm::StringMap<DType> types = {
      {"F64", DType::Fp64},   {"F32", DType::Fp32},   {"F16", DType::Fp16},
      {"BF16", DType::Bf16},  {"I64", DType::Int64},  {"I32", DType::Int32},
      {"I16", DType::Int16},  {"I8", DType::Int8},    {"U64", DType::UInt64},
      {"U32", DType::UInt32}, {"U16", DType::UInt16}, {"U8", DType::UInt8},
      {"BOOL", DType::Bool}};
  auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

static std::optional<Shape> readCounts(const json::Object &entry,
                                       StringRef key) {
  const json::Array *list = entry.getArray(key);
  if (!list)
    return std::nullopt;
  Shape counts;
  for (const json::Value &count : *list)
    if (counts.emplace_back(count.getAsInteger().value_or(-1)) < 0)
      return std::nullopt;
  return counts;
}

/// `data` is the part of `file` after its header.
static absl::StatusOr<Tensor>
readEntry(const json::Value &value, StringRef data,
          const std::shared_ptr<llvm::MemoryBuffer> &file) {
  const json::Object *entry = value.getAsObject();
  if (!entry)
    return invalid("its entry is damaged");
  StringRef spelled = entry->getString("dtype").value_or("");
  std::optional<DType> type = parseSafetensorsType(spelled);
  if (!type)
    return invalid("cannot read elements of type '{}'", spelled);
  std::optional<Shape> shape = readCounts(*entry, "shape");
  Shape range = readCounts(*entry, "data_offsets").value_or(Shape());
  std::optional<int64_t> count =
      shape ? checkedElementCount(*shape) : std::nullopt;
  if (!count || range.size() != 2 ||
      range[1] - range[0] != byteSize(*type, *count))
    return invalid("its entry is damaged");
  if (std::cmp_greater(range[1], data.size()))
    return invalid("the file is cut short");
  const char *start = data.data() + range[0];
  Tensor tensor = Tensor::view(*type, *shape, start, file);
  bool isAligned =
      reinterpret_cast<uintptr_t>(start) % (bitWidth(*type) / 8) == 0;
  return isAligned ? tensor : tensor.clone();
}

FailureOr<TensorMap> readTensors(const fs::path &path, MLIRContext *context) {
  Location loc = fileLoc(context, path);
  if (path.extension() == ".npz") {
    absl::StatusOr<TensorMap> arrays = readNpz(path);
    if (!arrays.ok())
      return reportAt(UnknownLoc::get(context), arrays.status());
    return *std::move(arrays);
  }
  if (path.extension() != ".safetensors")
    return failAt(loc, "expected an .npz or a .safetensors file");
  std::shared_ptr<llvm::MemoryBuffer> file = readFile(path, context);
  if (!file)
    return failure();
  // The header's length comes first, and then the header, as JSON.
  StringRef bytes = file->getBuffer();
  uint64_t length =
      bytes.size() < 8 ? 0 : llvm::support::endian::read64le(bytes.data());
  absl::StatusOr<json::Value> header = parseJson(bytes.substr(8, length));
  if (!header.ok() || !header->getAsObject() || length > bytes.size() - 8)
    return failAt(loc, "this is not a safetensors file, or is cut short");
  TensorMap tensors;
  for (const auto &[name, entry] : *header->getAsObject()) {
    if (name == "__metadata__")
      continue;
    absl::StatusOr<Tensor> tensor =
        readEntry(entry, bytes.substr(8 + length), file);
    if (!tensor.ok())
      return failAt(loc, "'{}': {}", name.str(), messageOf(tensor.status()));
    tensors[name.str()] = *std::move(tensor);
  }
  return tensors;
}

} // namespace mil
