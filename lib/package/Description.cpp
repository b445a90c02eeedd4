//===- Description.cpp - Keeps a description true to its IR ---------------===//

#include "lib/package/Description.h"

#include "dialect/FlexibleShapes.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/package/Codes.h"
#include "lib/package/Features.h"
#include "lib/package/Messages.h"
#include "lib/package/Signatures.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"

#include <set>

using namespace mlir;

namespace mil {

static constexpr StringLiteral mainName = "main";

bool isDescription(StringRef bytes) {
  proto::Description description;
  return parseMessage(bytes, description);
}

std::string withMetadata(const std::string &description) {
  if (parseChecked<proto::Description>(description).has_metadata())
    return description;
  proto::Description addition;
  addition.mutable_metadata();
  return description + addition.SerializeAsString();
}

proto::Description descriptionOf(const Specification &model) {
  return parseChecked<proto::Description>(model.description.value_or(""));
}

/// A description has the fields of a signature, under other numbers.
template <typename From, typename To>
static void copySignature(const From &from, To &to) {
  *to.mutable_inputs() = from.inputs();
  *to.mutable_outputs() = from.outputs();
  *to.mutable_states() = from.states();
  to.clear_predicted_feature();
  to.clear_predicted_probabilities();
  if (from.has_predicted_feature())
    to.set_predicted_feature(from.predicted_feature());
  if (from.has_predicted_probabilities())
    to.set_predicted_probabilities(from.predicted_probabilities());
}

void setOnlySignature(proto::Description &description,
                      const proto::Signature &signature) {
  copySignature(signature, description);
}

proto::Signature signatureOf(const proto::Description &description,
                             StringRef name) {
  for (StringRef wanted : {name, StringRef(description.default_function())})
    for (const proto::Signature &function : description.functions())
      if (function.name() == wanted)
        return function;
  if (!description.functions().empty())
    return description.functions(0);
  proto::Signature only;
  only.set_name(mainName.str());
  copySignature(description, only);
  return only;
}

namespace {
/// `signatureOf` for many names, without a search for each.
class SignatureIndex {
public:
  explicit SignatureIndex(const proto::Description &description)
      : fallback(signatureOf(description)) {
    for (const proto::Signature &function : description.functions())
      byName.try_emplace(function.name(), &function);
  }
  const proto::Signature &operator[](StringRef name) const {
    const proto::Signature *found = byName.lookup(name);
    return found ? *found : fallback;
  }

private:
  proto::Signature fallback;
  llvm::StringMap<const proto::Signature *> byName;
};
} // namespace

Interface describedInterface(const Specification &model, StringRef function) {
  proto::Signature signature = signatureOf(descriptionOf(model), function);
  auto read = [](const Features &messages) {
    std::vector<Feature> features;
    llvm::append_range(features, llvm::map_range(messages, readFeature));
    return features;
  };
  return {read(signature.inputs()), read(signature.outputs()),
          read(signature.states()), signature.predicted_feature(),
          signature.predicted_probabilities()};
}

void adoptDefaultFunction(const Specification &model) {
  ModuleOp program = model.program();
  if (std::string name = descriptionOf(model).default_function(); !name.empty())
    program->setAttr(defaultFunctionAttrName,
                     StringAttr::get(program.getContext(), name));
}

void adoptFlexibleShapes(const Specification &model) {
  proto::Description description = descriptionOf(model);
  SignatureIndex signatures(description);
  for (auto function : model.program().getOps<func::FuncOp>()) {
    if (!getFlexibleShapes(function).empty())
      continue;
    FlexibleShapes shapes;
    for (const proto::Feature &input : signatures[function.getName()].inputs())
      if (Feature feature = readFeature(input); feature.shapes.isFlexible())
        shapes[feature.name] = feature.shapes;
    if (!shapes.empty()) {
      setFlexibleShapes(function, shapes);
      pruneFlexibleShapes(function);
    }
  }
}

//===----------------------------------------------------------------------===//
// Programs
//===----------------------------------------------------------------------===//

/// Names with their types, in the order of the IR.
using Values = llvm::MapVector<std::string, Type, llvm::StringMap<unsigned>>;

/// Leaves one feature for each value. Those that stay keep their order.
static void
reconcileFeatures(Values values, Features &features,
                  function_ref<void(Type, proto::Feature &)> describe) {
  Features before = std::exchange(features, {});
  for (proto::Feature &feature : before) {
    auto *value = values.find(feature.name());
    if (value != values.end() && value->second) {
      describe(std::exchange(value->second, nullptr), feature);
      features.Add(std::move(feature));
    }
  }
  for (const auto &[name, type] : values) {
    if (type) {
      proto::Feature &feature = *features.Add();
      feature.set_name(name);
      describe(type, feature);
    }
  }
}

/// Core ML takes a program for a classifier only if the description names the
/// results of `classify`.
static void nameClassifierOutputs(func::FuncOp function,
                                  proto::Signature &signature) {
  if (function.isExternal())
    return;
  for (auto [index, value] :
       llvm::enumerate(function.front().back().getOperands())) {
    auto result = dyn_cast<OpResult>(value);
    if (!result || kindOf(result.getOwner()) != "classify")
      continue;
    bool isLabel = result.getResultNumber() == 0;
    if (isLabel && !signature.has_predicted_feature())
      signature.set_predicted_feature(outputName(function, index));
    if (!isLabel && !signature.has_predicted_probabilities())
      signature.set_predicted_probabilities(outputName(function, index));
  }
}

/// Core ML pairs the enumerated shapes of several inputs by position, and the
/// IR holds them sorted. So where an input joins described ones, or their
/// shapes change, all follow the order that the description had.
static void alignEnumerations(FlexibleShapes &flexible, Features &inputs) {
  std::map<std::string, std::vector<Shape>> described;
  for (const proto::Feature &input : inputs)
    described[input.name()] = readFeature(input).shapes.enumerated;
  std::vector<std::vector<Shape> *> lists;
  std::vector<std::pair<std::vector<Shape> *, std::vector<Shape> *>> guides;
  bool agrees = true;
  for (auto &[name, shapes] : flexible) {
    if (shapes.enumerated.empty())
      continue;
    std::vector<Shape> &before = described[name];
    lists.push_back(&shapes.enumerated);
    if (!before.empty())
      guides.emplace_back(&before, &shapes.enumerated);
    agrees &= std::set(before.begin(), before.end()) ==
              std::set(shapes.enumerated.begin(), shapes.enumerated.end());
  }
  if (agrees || guides.empty())
    return;

  auto keyAt = [&](size_t index, bool isDescribed) {
    std::vector<Shape> key;
    for (auto [before, now] : guides) {
      const std::vector<Shape> &list = isDescribed ? *before : *now;
      key.push_back(list[std::min(index, list.size() - 1)]);
    }
    return key;
  };
  std::map<std::vector<Shape>, size_t> places;
  for (size_t index : llvm::seq(guides.front().first->size()))
    places.try_emplace(keyAt(index, true), index);
  std::vector<std::pair<size_t, size_t>> order;
  for (size_t index : llvm::seq(lists.front()->size()))
    order.emplace_back(
        places.try_emplace(keyAt(index, false), SIZE_MAX).first->second, index);
  llvm::sort(order);
  for (std::vector<Shape> *list : lists) {
    std::vector<Shape> sorted = std::exchange(*list, {});
    for (auto [place, index] : order)
      list->push_back(sorted[std::min(index, sorted.size() - 1)]);
  }
  // What is left in place would pass for right in any order.
  for (proto::Feature &input : inputs) {
    auto now = flexible.find(input.name());
    if (now == flexible.end() ||
        now->second.enumerated == described[input.name()])
      continue;
    if (input.type().array().has_enumerated())
      input.mutable_type()->mutable_array()->clear_enumerated();
    if (input.type().image().has_enumerated())
      input.mutable_type()->mutable_image()->clear_enumerated();
  }
}

static void reconcileFunction(func::FuncOp function,
                              proto::Signature &signature) {
  Values inputs;
  Values states;
  Values outputs;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    (isa<StateType>(type) ? states : inputs)[inputName(function, index)] = type;
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    outputs[outputName(function, index)] = type;

  FlexibleShapes flexible = getFlexibleShapes(function);
  alignEnumerations(flexible, *signature.mutable_inputs());
  bool wereAllOptional = allOptional(signature.inputs());
  bool inputsChanged = false;
  auto describe = [&](Type type, proto::Feature &feature) {
    std::string before = feature.SerializeAsString();
    auto shapes = flexible.find(feature.name());
    describeInput(type, shapes == flexible.end() ? nullptr : &shapes->second,
                  feature);
    inputsChanged |= feature.SerializeAsString() != before;
  };
  reconcileFeatures(inputs, *signature.mutable_inputs(), describe);
  // Core ML needs one required input, and a cut may have taken the last.
  if (!wereAllOptional && allOptional(signature.inputs())) {
    proto::FeatureType &first = *signature.mutable_inputs(0)->mutable_type();
    first.clear_is_optional();
    if (first.has_array())
      first.mutable_array()->clear_fill();
  }
  reconcileFeatures(states, *signature.mutable_states(), describe);
  reconcileFeatures(outputs, *signature.mutable_outputs(),
                    [&](Type type, proto::Feature &feature) {
                      describeOutput(type, inputsChanged, feature);
                    });

  signature.set_name(function.getName().str());
  if (!outputs.contains(signature.predicted_feature()))
    signature.clear_predicted_feature();
  if (!outputs.contains(signature.predicted_probabilities()))
    signature.clear_predicted_probabilities();
  nameClassifierOutputs(function, signature);
}

static int32_t versionNeededBy(func::FuncOp function,
                               const proto::Signature &signature) {
  auto opset = function->getAttrOfType<StringAttr>(opsetAttrName);
  int32_t version = firstVersionWithOpset(opset ? opset.getValue()
                                                : nameOf(opsetOf(function)));
  // An opset that we do not know is later than those that we do.
  if (version == 0)
    version = firstVersionWithInt8Arrays;
  if (!signature.states().empty())
    version = std::max(version, firstVersionWithFunctions);
  for (const Features *features : {&signature.inputs(), &signature.outputs()}) {
    for (const proto::Feature &feature : *features)
      if (std::optional<DType> dtype = readFeature(feature).dtype)
        version = std::max(version, firstVersionWithArraysOf(*dtype));
  }
  return version;
}

/// Returns the first specification version that can hold the result.
static int32_t reconcileProgram(ModuleOp program,
                                proto::Description &description) {
  llvm::StringMap<int> position;
  for (const proto::Signature &function : description.functions())
    position.try_emplace(function.name(), position.size());
  auto functions = llvm::to_vector(program.getOps<func::FuncOp>());
  llvm::sort(functions, [&](func::FuncOp a, func::FuncOp b) {
    auto rank = [&](func::FuncOp function) {
      auto found = position.find(function.getName());
      return std::pair(found == position.end() ? INT_MAX : found->second,
                       function.getName());
    };
    return rank(a) < rank(b);
  });

  int32_t version = firstVersionWithPrograms;
  SignatureIndex before(description);
  std::vector<proto::Signature> signatures;
  for (func::FuncOp function : functions) {
    // A new function starts from the default one, whose images it may share.
    proto::Signature &signature =
        signatures.emplace_back(before[function.getName()]);
    reconcileFunction(function, signature);
    version = std::max(version, versionNeededBy(function, signature));
  }
  if (signatures.empty())
    return version;
  if (description.functions().empty() && signatures.size() == 1 &&
      signatures[0].name() == mainName) {
    copySignature(signatures[0], description);
    return version;
  }
  copySignature(proto::Signature(), description);
  description.mutable_functions()->Assign(signatures.begin(), signatures.end());
  description.set_default_function(defaultFunction(program).getName().str());
  return std::max(version, firstVersionWithFunctions);
}

//===----------------------------------------------------------------------===//
// Pipelines
//===----------------------------------------------------------------------===//

namespace {
/// How a pipeline's stages connect.
struct Flow {
  using ByName =
      llvm::MapVector<std::string, proto::Feature, llvm::StringMap<unsigned>>;

  explicit Flow(ArrayRef<Specification> stages) {
    for (const Specification &stage : stages) {
      proto::Signature signature = signatureOf(descriptionOf(stage));
      for (const proto::Feature &input : signature.inputs()) {
        if (!produced.contains(input.name()))
          needed.try_emplace(input.name(), input);
        unused.erase(input.name());
      }
      for (const proto::Feature &output : signature.outputs()) {
        produced[output.name()] = output;
        unused.insert(output.name());
      }
    }
  }

  /// Inputs that no earlier stage gives.
  ByName needed;
  ByName produced;
  /// Outputs that no later stage takes.
  llvm::StringSet<> unused;
};
} // namespace

/// Carries over to the pipeline's own features what changed in its stages'.
static void followStages(const Flow::ByName &before, const Flow::ByName &after,
                         function_ref<bool(StringRef)> isExposed,
                         Features &features) {
  llvm::StringSet<> listed;
  for (proto::Feature &feature : std::exchange(features, {})) {
    const std::string &name = feature.name();
    if (before.contains(name) && !after.contains(name))
      continue;
    if (before.contains(name) && before.lookup(name).SerializeAsString() !=
                                     after.lookup(name).SerializeAsString())
      *feature.mutable_type() = after.lookup(name).type();
    listed.insert(name);
    features.Add(std::move(feature));
  }
  for (const auto &[name, feature] : after)
    if (!before.contains(name) && !listed.contains(name) && isExposed(name))
      *features.Add() = feature;
}

/// Calls `visit` with each array that a stage takes or gives.
static void
forEachArray(MutableArrayRef<Specification> stages,
             function_ref<void(StringRef name, proto::Array &)> visit) {
  for (Specification &stage : stages) {
    if (!stage.description)
      continue;
    proto::Description description = descriptionOf(stage);
    std::string before = description.SerializeAsString();
    for (Features *features :
         {description.mutable_inputs(), description.mutable_outputs()})
      for (proto::Feature &feature : *features)
        if (feature.type().has_array())
          visit(feature.name(), *feature.mutable_type()->mutable_array());
    if (std::string after = description.SerializeAsString(); after != before)
      stage.description = std::move(after);
  }
}

/// The element types that the stages describe under each name.
static llvm::StringMap<std::set<int32_t>>
elementTypesOf(MutableArrayRef<Specification> stages) {
  llvm::StringMap<std::set<int32_t>> types;
  forEachArray(stages, [&](StringRef name, proto::Array &array) {
    types[name].insert(array.data_type());
  });
  return types;
}

/// Stages are joined by describing one type on both sides, whatever their
/// programs have, and Core ML casts. Following each program would part them.
static void keepStagesJoined(const llvm::StringMap<std::set<int32_t>> &before,
                             MutableArrayRef<Specification> stages) {
  llvm::StringMap<std::set<int32_t>> after = elementTypesOf(stages);
  forEachArray(stages, [&](StringRef name, proto::Array &array) {
    if (std::set<int32_t> old = before.lookup(name);
        old.size() == 1 && after[name].size() > 1)
      array.set_data_type(*old.begin());
  });
}

static int32_t reconcilePipeline(Specification &model,
                                 proto::Description &description) {
  Flow before(model.description ? ArrayRef(model.stages)
                                : ArrayRef<Specification>());
  llvm::StringMap<std::set<int32_t>> types = elementTypesOf(model.stages);
  int32_t version = 0;
  for (Specification &stage : model.stages) {
    int32_t stageVersion = stage.version;
    reconcile(stage);
    if (stage.version != stageVersion || model.version == 0)
      version = std::max(version, stage.version);
  }
  keepStagesJoined(types, model.stages);
  Flow after(model.stages);
  followStages(
      before.needed, after.needed, [](StringRef) { return true; },
      *description.mutable_inputs());
  bool hasOutputs = !description.outputs().empty();
  followStages(
      before.produced, after.produced,
      [&](StringRef name) {
        return !hasOutputs && after.unused.contains(name);
      },
      *description.mutable_outputs());
  return version;
}

void reconcile(Specification &model) {
  if (!model.program() && !model.isPipeline())
    return;
  proto::Description description = descriptionOf(model);
  std::string before = description.SerializeAsString();
  int32_t needed = model.program()
                       ? reconcileProgram(model.program(), description)
                       : reconcilePipeline(model, description);
  model.version = std::max(model.version, needed);
  if (std::string after = description.SerializeAsString();
      after != before || !model.description)
    model.description = std::move(after);
}

} // namespace mil
