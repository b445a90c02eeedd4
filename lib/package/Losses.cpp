//===- Losses.cpp - What a save takes from a description ------------------===//

#include "lib/package/Losses.h"

#include "lib/package/Description.h"
#include "lib/package/Signatures.h"
#include "llvm/ADT/SetVector.h"

#include <set>

using namespace mlir;

namespace mil {

/// In order, and each once, though several functions share a feature.
using Phrases = llvm::SetVector<std::string, std::vector<std::string>,
                                std::set<std::string>>;

/// The inputs and outputs of all functions.
static std::vector<proto::Feature> featuresOf(const Specification &model) {
  proto::Description description = descriptionOf(model);
  std::vector<proto::Feature> features;
  auto add = [&](const auto &signature) {
    llvm::append_range(features, signature.inputs());
    llvm::append_range(features, signature.outputs());
  };
  add(description);
  llvm::for_each(description.functions(), add);
  return features;
}

static void addMetadata(const proto::Metadata &metadata, Phrases &facts) {
  for (auto [name, value] : {std::pair("summary", &metadata.summary()),
                             {"version", &metadata.version()},
                             {"author", &metadata.author()},
                             {"license", &metadata.license()}})
    if (!value->empty())
      facts.insert(fmt::format("the model's {}", name));
  // The converter's notes on itself are in the program's `buildInfo` too.
  for (const proto::Metadata::Entry &entry : metadata.user_defined())
    if (!entry.key().starts_with("com.github.apple.coremltools."))
      facts.insert("the user-defined metadata");
}

std::vector<std::string> factsBeyondText(const Specification &model) {
  if (!model.description || !model.program())
    return {};
  Specification current = model;
  reconcile(current);
  Phrases facts;
  for (const proto::Feature &feature : featuresOf(current)) {
    if (feature.type().has_image())
      facts.insert(fmt::format("that '{}' is an image", feature.name()));
    if (feature.type().is_optional())
      facts.insert(fmt::format("that '{}' is optional", feature.name()));
    if (!feature.summary().empty())
      facts.insert("the features' summaries");
  }
  proto::Description description = descriptionOf(current);
  if (description.functions_size() > 1 &&
      description.default_function() != "main")
    facts.insert(fmt::format("that '{}' is the default function",
                             description.default_function()));
  addMetadata(description.metadata(), facts);
  return facts.takeVector();
}

std::vector<std::string> changesOfMeaning(const Specification &model) {
  llvm::StringMap<proto::FeatureType> before;
  for (const proto::Feature &feature : featuresOf(model))
    before[feature.name()] = feature.type();
  Specification current = model;
  reconcile(current);
  if (current.description == model.description)
    return {};
  Phrases changes;
  for (const proto::Feature &feature : featuresOf(current)) {
    proto::FeatureType old = before.lookup(feature.name());
    if (old.has_image() && !feature.type().has_image())
      changes.insert(
          fmt::format("'{}' was an image and becomes an array, since "
                      "its shape is no longer that of one picture",
                      feature.name()));
    if (old.is_optional() && !feature.type().is_optional())
      changes.insert(
          fmt::format("'{}' was optional and becomes required, since "
                      "Core ML needs one input that is",
                      feature.name()));
  }
  return changes.takeVector();
}

} // namespace mil
