//===- Labels.cpp - A classifier's labels ---------------------------------===//

#include "passes/transforms/edits/Labels.h"

#include "dialect/Constants.h"
#include "lib/package/Report.h"
#include "passes/transforms/edits/UserFiles.h"

using namespace mlir;
namespace json = llvm::json;

namespace mil {

static FailureOr<AggregateAttr> listOf(ArrayRef<Attribute> labels,
                                       Location loc) {
  if (labels.empty())
    return failAt(loc, "found no labels");
  DenseMap<Attribute, size_t> places;
  for (auto [index, label] : llvm::enumerate(labels))
    if (auto [first, isNew] = places.try_emplace(label, index); !isNew)
      emitWarning(loc, fmt::format("labels {} and {}, counted from 0, are "
                                   "equal, so the dictionary has only one",
                                   first->second, index));
  MLIRContext *context = loc.getContext();
  Type type = ListType::get(context, cast<TypedAttr>(labels.front()).getType(),
                            std::ssize(labels));
  return AggregateAttr::get(context, type, ArrayAttr::get(context, labels));
}

FailureOr<AggregateAttr> makeLabels(ArrayRef<std::string> labels,
                                    Location loc) {
  auto type = RankedTensorType::get({}, StringType::get(loc.getContext()));
  SmallVector<Attribute> strings;
  for (StringRef label : labels) {
    if (label.empty())
      return failAt(loc, "label {}, counted from 0, is empty", strings.size());
    strings.push_back(DenseElementsAttr::get(type, ArrayRef(label)));
  }
  return listOf(strings, loc);
}

static FailureOr<AggregateAttr> fromJson(const json::Value &root,
                                         Location loc) {
  json::Array listed;
  if (const json::Array *array = root.getAsArray()) {
    listed = *array;
  } else if (const json::Object *object = root.getAsObject();
             object && object->getObject("id2label")) {
    const json::Object &byId = *object->getObject("id2label");
    for (size_t id : llvm::seq(byId.size())) {
      const json::Value *label = byId.get(std::to_string(id));
      if (!label)
        return failAt(loc, "id2label has no entry for {}", id);
      listed.push_back(*label);
    }
  } else {
    return failAt(loc, "expected a list of labels, or an object with id2label");
  }
  std::vector<std::string> strings;
  SmallVector<Attribute> integers;
  for (const json::Value &label : listed) {
    if (std::optional<StringRef> text = label.getAsString())
      strings.push_back(text->str());
    else if (std::optional<int64_t> number = label.getAsInteger())
      integers.push_back(toDenseAttr(
          loc.getContext(), Tensor::fromInts(DType::Int64, {}, {*number})));
  }
  if (strings.size() == listed.size())
    return makeLabels(strings, loc);
  if (integers.size() == listed.size())
    return listOf(integers, loc);
  return failAt(loc, "expected labels that are all strings or all integers");
}

FailureOr<AggregateAttr> readLabels(const std::filesystem::path &path,
                                    MLIRContext *context) {
  Location loc = fileLoc(context, path);
  if (path.extension() == ".json") {
    FailureOr<json::Value> root = readJson(path, context);
    if (failed(root))
      return failure();
    return fromJson(*root, loc);
  }
  FailureOr<std::string> text = readUtf8(path, context);
  if (failed(text))
    return failure();
  std::vector<std::string> lines;
  if (StringRef all = StringRef(*text).rtrim(); !all.empty())
    for (StringRef line : llvm::split(all, '\n'))
      lines.push_back(line.trim().str());
  return makeLabels(lines, loc);
}

} // namespace mil
