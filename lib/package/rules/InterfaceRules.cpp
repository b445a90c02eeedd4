//===- InterfaceRules.cpp - Core ML's rules for a description -------------===//

#include "dialect/Types.h"
#include "lib/package/Codes.h"
#include "lib/package/Features.h"
#include "lib/package/Signatures.h"
#include "lib/package/rules/Findings.h"

using namespace mlir;

namespace mil {
namespace {

bool isInRange(ExtentRange range, int64_t extent) {
  return extent >= range.lower && (range.upper < 0 || extent <= range.upper);
}

bool suitsDefault(const proto::Array &array, std::optional<DType> type) {
  if (array.has_double_default())
    return type == DType::Fp64;
  if (array.has_float_default())
    return type == DType::Fp32 || type == DType::Fp16;
  return !array.has_int_default() || type == DType::Int32 ||
         type == DType::Int8;
}

class SignatureChecker {
public:
  SignatureChecker(const proto::Signature &signature, int32_t version,
                   Location loc, Findings &findings)
      : signature(signature), version(version), loc(loc), findings(findings) {}

  void run() {
    checkCounts();
    for (const proto::Feature &input : signature.inputs()) {
      checkArray(input, "input");
      checkInputShapes(input);
    }
    for (const proto::Feature &output : signature.outputs()) {
      checkArray(output, "output");
      if (output.type().is_optional())
        findings.add("optional", loc,
                     "output '{}' is optional; Core ML has no optional outputs",
                     output.name());
    }
    for (const proto::Feature &state : signature.states())
      checkState(readFeature(state));
    checkFlexibleInputs();
  }

private:
  void checkCounts() {
    if (signature.inputs().empty() && version < firstVersionWithFunctions)
      findings.add("no-input", loc,
                   "the model has no input, which Core ML allows only from "
                   "ios18; run --mil-raise-opset");
    if (signature.outputs().empty())
      findings.add("no-output", loc,
                   "'{}' has no output; Core ML needs at least one",
                   signature.name());
    if (allOptional(signature.inputs()))
      findings.add("optional", loc,
                   "every input of '{}' is optional; Core ML needs one that is "
                   "required",
                   signature.name());
  }

  void checkArray(const proto::Feature &message, StringRef role) {
    if (!message.type().has_array())
      return;
    Feature feature = readFeature(message);
    const Shapes &shapes = feature.shapes;
    if ((!shapes.enumerated.empty() &&
         !llvm::is_contained(shapes.enumerated, shapes.usual)) ||
        (!shapes.ranges.empty() &&
         !llvm::equal(shapes.ranges, shapes.usual, isInRange)))
      findings.add("default-shape", loc,
                   "the default shape of {} '{}', {}, is not among those that "
                   "it may take",
                   role, feature.name, spellShape(shapes.usual));
    if (feature.dtype && version < firstVersionWithArraysOf(*feature.dtype))
      findings.add("version", loc,
                   "{} '{}' is {}, which needs specification {}; found {}",
                   role, feature.name, nameOf(*feature.dtype),
                   firstVersionWithArraysOf(*feature.dtype), version);
    if (!suitsDefault(message.type().array(), feature.dtype))
      findings.add("optional", loc,
                   "the default value of {} '{}' is not of its element type",
                   role, feature.name);
  }

  void checkInputShapes(const proto::Feature &message) {
    if (!message.type().has_array())
      return;
    Shapes shapes = readFeature(message).shapes;
    if (shapes.usual.empty())
      findings.add("input-rank", loc,
                   "input '{}' has no shape; Core ML needs one",
                   message.name());
    if (llvm::any_of(shapes.ranges,
                     [](ExtentRange range) { return range.upper < 0; }))
      findings.add("unbounded", loc,
                   "input '{}' has an unbounded range, but an ML program needs "
                   "an upper bound on each extent; give one, or run "
                   "--mil-fix-shapes",
                   message.name());
    llvm::sort(shapes.enumerated);
    if (version < firstVersionWithFunctions &&
        llvm::unique(shapes.enumerated) != shapes.enumerated.end())
      findings.add("enumerated", loc,
                   "input '{}' has a shape that is enumerated twice, which "
                   "Core ML allows only from ios18; run --mil-raise-opset",
                   message.name());
  }

  void checkState(const Feature &state) {
    if ((state.dtype != DType::Fp16 && state.dtype != DType::Int8) ||
        state.shapes.isFlexible())
      findings.add("state", loc,
                   "state '{}' is {}; Core ML's states are fp16 or int8, and "
                   "of a fixed shape",
                   state.name,
                   state.shapes.isFlexible() || !state.dtype
                       ? "flexible"
                       : nameOf(*state.dtype));
  }

  void checkFlexibleInputs() {
    SmallVector<StringRef> enumerated, ranged;
    for (const proto::Feature &input : signature.inputs()) {
      if (input.type().array().has_enumerated() ||
          input.type().image().has_enumerated())
        enumerated.push_back(input.name());
      if (input.type().array().has_ranges())
        ranged.push_back(input.name());
    }
    if (enumerated.size() > 1 && version < firstVersionWithFunctions)
      findings.add("enumerated", loc,
                   "inputs '{}' and '{}' both have enumerated shapes, which "
                   "Core ML allows only from ios18; run --mil-raise-opset",
                   enumerated[0], enumerated[1]);
    if (!enumerated.empty() && !ranged.empty())
      findings.add("mixed-shapes", loc,
                   "input '{}' has enumerated shapes and '{}' has ranges; Core "
                   "ML takes one kind in a model",
                   enumerated[0], ranged[0]);
  }

  const proto::Signature &signature;
  int32_t version;
  Location loc;
  Findings &findings;
};

bool fits(const Feature &taken, const Feature &given) {
  if (taken.kind != given.kind || taken.optional != given.optional ||
      taken.dtype != given.dtype || taken.colorSpace != given.colorSpace)
    return false;
  return taken.shapes.usual == given.shapes.usual ||
         (taken.kind == FeatureKind::Array &&
          (taken.shapes.isFlexible() || given.shapes.isFlexible()));
}

void checkStagesFit(const Specification &pipeline, Location loc,
                    Findings &findings) {
  if (llvm::any_of(pipeline.stages, [](const Specification &stage) {
        return !stage.description;
      }))
    return;
  llvm::StringMap<Feature> known;
  auto give = [&](const Features &features) {
    for (const proto::Feature &feature : features)
      known[feature.name()] = readFeature(feature);
  };
  auto take = [&](const Features &features, const std::string &user) {
    for (const proto::Feature &feature : features)
      if (auto given = known.find(feature.name());
          given == known.end() || !fits(readFeature(feature), given->second))
        findings.add("pipeline", loc,
                     "'{}' of {} does not fit what the pipeline has by then, "
                     "in its type or its shape",
                     feature.name(), user);
  };
  proto::Signature outer = signatureOf(descriptionOf(pipeline));
  give(outer.inputs());
  for (auto [index, stage] : llvm::enumerate(pipeline.stages)) {
    proto::Signature signature = signatureOf(descriptionOf(stage));
    take(signature.inputs(), fmt::format("stage {}", index));
    give(signature.outputs());
  }
  take(outer.outputs(), "the outputs");
}

} // namespace

void checkInterface(const Specification &model, Location loc,
                    Findings &findings) {
  llvm::StringMap<Operation *> functions;
  if (model.program())
    for (auto function : model.program().getOps<func::FuncOp>())
      functions[function.getName()] = function;
  auto check = [&](const proto::Signature &signature) {
    Operation *function = functions.lookup(signature.name());
    SignatureChecker(signature, model.version,
                     function ? function->getLoc() : loc, findings)
        .run();
  };
  proto::Description description = descriptionOf(model);
  if (description.functions().empty())
    check(signatureOf(description));
  llvm::for_each(description.functions(), check);
  if (model.isPipeline())
    checkStagesFit(model, loc, findings);
}

} // namespace mil
