//===- Recipe.cpp - A setting for each weight -----------------------------===//

#include "passes/transforms/compression/Recipe.h"

#include "lib/package/Json.h"
#include "lib/support/Status.h"

namespace json = llvm::json;

namespace mil {

static absl::StatusOr<std::optional<Setting>>
parseSetting(const json::Object &entry) {
  llvm::StringRef form = entry.getString("form").value_or("");
  if (form == "dense")
    return std::optional<Setting>();
  if (form != "palette" && form != "integer")
    return invalid("form is '{}'; expected palette, integer or dense", form);
  bool isPalette = form == "palette";
  Setting setting{isPalette ? Setting::Form::Palette : Setting::Form::Integer};
  llvm::StringRef sizeKey = isPalette ? "group_size" : "block_size";
  llvm::StringRef flagKey = isPalette ? "channel_scales" : "symmetric";
  if (!entry.get("bits"))
    return invalid("it has no bits");
  for (const auto &[field, value] : entry) {
    llvm::StringRef key = field;
    if (key == "bits" || key == sizeKey) {
      std::optional<int64_t> number = value.getAsInteger();
      if (number.value_or(-1) < 0)
        return invalid("{} is not a whole number from 0 up", key);
      (key == "bits" ? setting.bits
       : isPalette   ? setting.groupSize
                     : setting.blockSize) = *number;
    } else if (key == flagKey) {
      if (!value.getAsBoolean())
        return invalid("{} is neither true nor false", key);
      (isPalette ? setting.channelScales : setting.symmetric) =
          *value.getAsBoolean();
    } else if (key != "name" && key != "form" && key != "bytes" &&
               key != "cost") {
      return invalid("the form {} has no '{}'; expected bits, {} and {}", form,
                     key, sizeKey, flagKey);
    }
  }
  if (std::string problem = checkBits(setting); !problem.empty())
    return invalid("{}", problem);
  return std::optional(setting);
}

absl::StatusOr<Recipe> parseRecipe(llvm::StringRef text) {
  absl::StatusOr<json::Value> root = parseJson(text);
  MIL_RETURN_IF_ERROR(root.status());
  const json::Object *object = root->getAsObject();
  const json::Array *entries = object ? object->getArray("weights") : nullptr;
  if (!entries)
    return invalid("expected an object with a list of \"weights\"");
  Recipe recipe;
  for (auto [index, value] : llvm::enumerate(*entries)) {
    const json::Object *entry = value.getAsObject();
    std::optional<llvm::StringRef> name =
        entry ? entry->getString("name") : std::nullopt;
    if (!name)
      return invalid("entry {} of \"weights\" has no name", index);
    absl::StatusOr<std::optional<Setting>> setting = parseSetting(*entry);
    if (!setting.ok())
      return invalid("weight '{}': {}", *name, messageOf(setting.status()));
    if (!recipe.emplace(name->str(), *setting).second)
      return invalid("weight '{}' is listed twice", *name);
  }
  return recipe;
}

json::Object toRecipeEntry(llvm::StringRef name,
                           const std::optional<Setting> &setting) {
  json::Object entry{{"name", asUtf8(name)}, {"form", "dense"}};
  if (!setting)
    return entry;
  entry["form"] = setting->isPalette() ? "palette" : "integer";
  entry["bits"] = setting->bits;
  if (setting->groupSize)
    entry["group_size"] = setting->groupSize;
  if (setting->channelScales)
    entry["channel_scales"] = true;
  if (setting->blockSize)
    entry["block_size"] = setting->blockSize;
  if (!setting->symmetric)
    entry["symmetric"] = false;
  return entry;
}

} // namespace mil
