//===- DescriptionEdits.cpp - Changes to what a description says ----------===//

#include "lib/package/DescriptionEdits.h"

#include "lib/package/Description.h"
#include "lib/package/Features.h"
#include "lib/package/Losses.h"
#include "lib/package/Messages.h"
#include "lib/package/Signatures.h"

using namespace mlir;

namespace mil {

/// Calls `edit` with the signature of `function` in one description, or with
/// all of them if that is empty.
static void editSignature(Specification &stage, StringRef function,
                          function_ref<void(proto::Signature &)> edit) {
  if (!stage.description)
    return;
  proto::Description description = descriptionOf(stage);
  std::string before = description.SerializeAsString();
  if (description.functions().empty()) {
    proto::Signature only = signatureOf(description);
    edit(only);
    setOnlySignature(description, only);
  }
  for (proto::Signature &signature : *description.mutable_functions())
    if (function.empty() || signature.name() == function)
      edit(signature);
  if (std::string after = description.SerializeAsString(); after != before)
    stage.description = std::move(after);
}

static std::array<Features *, 3> listsOf(proto::Signature &signature) {
  return {signature.mutable_inputs(), signature.mutable_states(),
          signature.mutable_outputs()};
}

static proto::Feature *find(Features &features, StringRef name) {
  auto found = llvm::find_if(features, [&](const proto::Feature &feature) {
    return feature.name() == name;
  });
  return found == features.end() ? nullptr : &*found;
}

static void eraseFeature(Features &features, StringRef name) {
  for (int i = features.size(); i-- > 0;)
    if (features[i].name() == name)
      features.DeleteSubrange(i, 1);
}

static void editFeature(Specification &model, StringRef function,
                        StringRef name,
                        function_ref<void(proto::Feature &)> edit) {
  model.walk([&](Specification &stage) {
    editSignature(stage, function, [&](proto::Signature &signature) {
      for (Features *features : listsOf(signature))
        if (proto::Feature *feature = find(*features, name))
          edit(*feature);
    });
  });
}

void settleDescriptions(Specification &model, Location loc) {
  for (const std::string &change : changesOfMeaning(model))
    emitWarning(loc, change);
  // A save raises the versions, and the text's with them.
  std::vector<int32_t> versions;
  model.walk([&](Specification &stage) { versions.push_back(stage.version); });
  reconcile(model);
  const int32_t *version = versions.data();
  model.walk([&](Specification &stage) { stage.version = *version++; });
}

std::vector<const Specification *> stagesWith(const Specification &model,
                                              StringRef name) {
  std::vector<const Specification *> found;
  for (const Specification &stage : model.stages)
    llvm::append_range(found, stagesWith(stage, name));
  proto::Signature signature = signatureOf(descriptionOf(model));
  if (!model.isPipeline() &&
      llvm::any_of(listsOf(signature),
                   [&](Features *features) { return find(*features, name); }))
    found.push_back(&model);
  return found;
}

//===----------------------------------------------------------------------===//
// Features
//===----------------------------------------------------------------------===//

DescribedFeature::DescribedFeature(Specification &model, StringRef function,
                                   StringRef name)
    : model(model), function(model.isPipeline() ? "" : function), name(name) {}

static void renameInSuppression(Specification &stage, StringRef from,
                                StringRef to) {
  auto message = parseChecked<proto::Model>(stage.remainder);
  if (!message.has_suppression())
    return;
  proto::Suppression &nms = *message.mutable_suppression();
  if (nms.confidence_input() == from)
    nms.set_confidence_input(to.str());
  if (nms.coordinates_input() == from)
    nms.set_coordinates_input(to.str());
  if (nms.iou_threshold_input() == from)
    nms.set_iou_threshold_input(to.str());
  if (nms.confidence_threshold_input() == from)
    nms.set_confidence_threshold_input(to.str());
  if (nms.confidence_output() == from)
    nms.set_confidence_output(to.str());
  if (nms.coordinates_output() == from)
    nms.set_coordinates_output(to.str());
  stage.remainder = message.SerializeAsString();
}

void DescribedFeature::rename(StringRef to) {
  editFeature(model, function, name,
              [&](proto::Feature &feature) { feature.set_name(to.str()); });
  model.walk([&](Specification &stage) {
    editSignature(stage, function, [&](proto::Signature &signature) {
      if (signature.predicted_feature() == name)
        signature.set_predicted_feature(to.str());
      if (signature.predicted_probabilities() == name)
        signature.set_predicted_probabilities(to.str());
    });
    renameInSuppression(stage, name, to);
  });
  name = to;
}

void DescribedFeature::setSummary(StringRef summary) {
  editFeature(model, function, name, [&](proto::Feature &feature) {
    feature.set_summary(summary.str());
  });
}

void DescribedFeature::setElements(Type type) {
  proto::Feature fresh;
  describeOutput(type, /*inputsChanged=*/true, fresh);
  if (!fresh.type().has_array())
    return;
  bool holdsFloats = isFloat(readFeature(fresh).dtype.value_or(DType::Fp32));
  editFeature(model, function, name, [&](proto::Feature &feature) {
    if (!feature.type().has_array())
      return;
    double fill = readFeature(feature).defaultValue;
    proto::Array &array = *feature.mutable_type()->mutable_array();
    array.set_data_type(fresh.type().array().data_type());
    if (array.fill_case() == proto::Array::FILL_NOT_SET)
      return;
    if (holdsFloats)
      array.set_float_default(static_cast<float>(fill));
    else
      array.set_int_default(static_cast<int32_t>(roundTo(DType::Int32, fill)));
  });
}

void DescribedFeature::setColors(ColorSpace colors) {
  editFeature(model, function, name, [&](proto::Feature &feature) {
    feature.clear_type();
    if (colors == ColorSpace::None)
      return;
    proto::Image &image = *feature.mutable_type()->mutable_image();
    image.set_color_space(colorSpaceCode(colors));
    // Any size, which stays only for an output that nothing else describes.
    image.set_width(1);
    image.set_height(1);
    for (proto::Range *range : {image.mutable_ranges()->mutable_width(),
                                image.mutable_ranges()->mutable_height()}) {
      range->set_lower(1);
      range->set_upper(-1);
    }
  });
}

/// Adds the output to each pipeline that holds a stage which gives it.
static std::optional<proto::Feature> expose(Specification &model,
                                            StringRef name) {
  std::optional<proto::Feature> given;
  for (Specification &stage : model.stages)
    if (std::optional<proto::Feature> feature = expose(stage, name))
      given = feature;
  editSignature(model, "", [&](proto::Signature &signature) {
    if (proto::Feature *own = find(*signature.mutable_outputs(), name))
      given = *own;
    else if (given)
      *signature.add_outputs() = *given;
  });
  return given;
}

void DescribedFeature::setExposed(bool isExposed) {
  if (!model.isPipeline())
    return;
  if (isExposed) {
    expose(model, name);
    return;
  }
  editSignature(model, "", [&](proto::Signature &signature) {
    eraseFeature(*signature.mutable_outputs(), name);
    if (signature.predicted_feature() == name)
      signature.clear_predicted_feature();
    if (signature.predicted_probabilities() == name)
      signature.clear_predicted_probabilities();
  });
}

//===----------------------------------------------------------------------===//
// The model as a whole
//===----------------------------------------------------------------------===//

void editMetadata(Specification &model, const MetadataEdit &edit) {
  proto::Description description = descriptionOf(model);
  proto::Metadata &metadata = *description.mutable_metadata();
  if (edit.summary)
    metadata.set_summary(*edit.summary);
  if (edit.version)
    metadata.set_version(*edit.version);
  if (edit.author)
    metadata.set_author(*edit.author);
  if (edit.license)
    metadata.set_license(*edit.license);
  auto &entries = *metadata.mutable_user_defined();
  for (const auto &[key, value] : edit.userDefined) {
    for (int i = entries.size(); i-- > 0;)
      if (entries[i].key() == key)
        entries.DeleteSubrange(i, 1);
    if (value.empty())
      continue;
    proto::Metadata::Entry &entry = *entries.Add();
    entry.set_key(key);
    entry.set_value(value);
  }
  model.description = description.SerializeAsString();
}

static proto::Signature signatureOf(const FunctionSource &source) {
  return signatureOf(descriptionOf(*source.model), source.function);
}

void setSignatures(
    Specification &model,
    ArrayRef<std::pair<std::string, FunctionSource>> signatures) {
  proto::Description description = descriptionOf(model);
  description.clear_functions();
  description.clear_default_function();
  setOnlySignature(description, {});
  if (signatures.size() == 1 && signatures.front().first == "main") {
    setOnlySignature(description, signatureOf(signatures.front().second));
  } else {
    for (const auto &[name, source] : signatures)
      (*description.add_functions() = signatureOf(source)).set_name(name);
  }
  model.description = description.SerializeAsString();
}

void adoptFeatures(Specification &model, StringRef function,
                   const FunctionSource &source, ArrayRef<std::string> names) {
  proto::Signature theirs = signatureOf(source);
  editSignature(model, function, [&](proto::Signature &signature) {
    for (const std::string &name : names) {
      for (auto [from, to] : llvm::zip(listsOf(theirs), listsOf(signature))) {
        eraseFeature(*to, name);
        if (proto::Feature *feature = find(*from, name))
          *to->Add() = *feature;
      }
      if (theirs.predicted_feature() == name)
        signature.set_predicted_feature(name);
      if (theirs.predicted_probabilities() == name)
        signature.set_predicted_probabilities(name);
    }
  });
}

} // namespace mil
