//===- CompiledFiles.cpp - The small binary files of a .mlmodelc ----------===//
//
// Numbers are little-endian, and a string is a 64-bit length and its bytes.
//
//===----------------------------------------------------------------------===//

#include "lib/model/CompiledFiles.h"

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

} // namespace

std::string stageFolder(size_t index) { return fmt::format("model{}", index); }

std::optional<CompiledHeader> parseCompiledHeader(StringRef bytes) {
  Reader reader{bytes};
  auto kind = reader.number<uint32_t>();
  CompiledHeader header{.kind = static_cast<ModelKind>(kind),
                        .preamble = reader.take(preambleSize),
                        .target = reader.string(),
                        .version = reader.number<int32_t>()};
  reader.take(versionPadding);
  header.description = reader.string();
  header.trailer = reader.rest;
  if (!reader.ok || kind > UINT16_MAX ||
      header.kind < ModelKind::PipelineClassifier ||
      !isDescription(header.description))
    return std::nullopt;
  return header;
}

static std::string preambleOf(const Specification &model) {
  Writer writer;
  if (model.isPipeline()) {
    writer.number<uint32_t>(1);
    writer.zeros(12);
    writer.number<uint32_t>(1);
  } else {
    writer.number<uint32_t>(model.version < firstVersionWithFunctions ? 5 : 9);
  }
  writer.zeros(preambleSize - writer.bytes.size());
  return writer.bytes;
}

static std::string targetOf(const Specification &model) {
  std::string target;
  for (auto [index, stage] : llvm::enumerate(model.stages))
    target +=
        fmt::format("generic.{}v{}.0.0", stageFolder(index), stage.version);
  return target + "generic";
}

static std::string trailerOf(const Specification &model) {
  Writer writer;
  if (model.isPipeline()) {
    writer.number<uint64_t>(model.stages.size());
    writer.number<uint64_t>(static_cast<uint64_t>(model.kind));
    return writer.bytes;
  }
  for (size_t i = llvm::range_size(model.program().getOps<func::FuncOp>());
       i > 0; --i) {
    writer.number<uint64_t>(static_cast<uint64_t>(model.kind));
    writer.zeros(8);
  }
  return writer.bytes;
}

std::string writeCompiledHeader(const Specification &model, StringRef before) {
  std::optional<CompiledHeader> old = parseCompiledHeader(before);
  std::string description = model.description.value_or("");
  bool sameVersion = old && old->version == model.version;
  if (sameVersion && old->description == description)
    return before.str();

  Writer writer;
  writer.number(static_cast<uint32_t>(model.kind));
  writer.bytes += sameVersion ? old->preamble.str() : preambleOf(model);
  writer.string(sameVersion ? old->target.str() : targetOf(model));
  writer.number(model.version);
  writer.zeros(versionPadding);
  writer.string(withMetadata(description));
  writer.bytes +=
      old && model.isPipeline() ? old->trailer.str() : trailerOf(model);
  return writer.bytes;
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
