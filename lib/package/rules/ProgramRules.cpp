//===- ProgramRules.cpp - Core ML's rules for functions and ops -----------===//

#include "dialect/Constants.h"
#include "dialect/Defaults.h"
#include "dialect/FlexibleShapes.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/package/Codes.h"
#include "lib/package/Features.h"
#include "lib/package/rules/Findings.h"
#include "mlir/Dialect/Traits.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace mil {

bool isReservedName(StringRef name) {
  static const llvm::StringSet<> reserved = {
      "any",   "bool",  "program", "func",   "tensor", "list",
      "dict",  "tuple", "true",    "false",  "string", "bf16",
      "fp16",  "fp32",  "fp64",    "int8",   "int16",  "int32",
      "int64", "uint8", "uint16",  "uint32", "uint64", "state"};
  return reserved.contains(name);
}

bool takesShapeFromCond(SelectOp op) {
  SmallVector<int64_t> shape;
  return OpTrait::util::getBroadcastedShape(shapeOf(op.getA()),
                                            shapeOf(op.getB()), shape) &&
         failed(verifyCompatibleShape(shape, shapeOf(op.getResult())));
}

/// The opset by which a specification of this version is read.
static Opset opsetOfVersion(int32_t version) {
  return static_cast<Opset>(std::clamp(version - firstVersionWithPrograms, 0,
                                       static_cast<int>(Opset::ios18)));
}

bool isMisread(MILOp op, int32_t version) {
  Opset opset = opsetOf(op), readAs = opsetOfVersion(version);
  auto differs = [&](const ParamSchema &param) {
    return param.existsIn(opset)
               ? !param.existsIn(readAs) && !getArgument(op, param.name).empty()
               : param.existsIn(readAs) && !param.defaultValue.empty();
  };
  return readAs > opset && llvm::any_of(op.getSchema().params, differs);
}

namespace {

constexpr int64_t largestRank = 5;

/// The parameters of an op that have the same group have the same element type.
/// Empty for one that is free.
StringRef typeGroupOf(Operation *op, const ParamSchema &param, Opset opset) {
  if (param.name.starts_with("scale_factor"))
    return "scale_factor";
  if (!param.types.contains("fp16") || op->hasTrait<Constexpr>() ||
      llvm::is_contained({"coordinates", "spatial_scale", "attn_mask"},
                         param.name) ||
      isa<FillLikeOp>(op) || (isa<CropResizeOp>(op) && param.name == "boxes"))
    return "";
  // ios17 set the constants of these ops apart from their data.
  bool isApart = opset >= Opset::ios17 &&
                 isa<ClampedReluOp, EluOp, LeakyReluOp, LinearActivationOp,
                     PreluOp, ScaledTanhOp, SigmoidHardOp, SoftplusParametricOp,
                     ThresholdedReluOp, ConvOp, ConvTransposeOp, LinearOp,
                     InverseOp, LogOp, RsqrtOp, BatchNormOp, InstanceNormOp,
                     L2NormOp, LayerNormOp, LocalResponseNormOp>(op);
  if (auto matmul = dyn_cast<MatmulOp>(op))
    isApart = opset >= Opset::ios17 &&
              isa_and_present<ConstOp>(matmul.getX().getDefiningOp()) !=
                  isa_and_present<ConstOp>(matmul.getY().getDefiningOp());
  return isApart && param.name != "x" ? "constants" : "data";
}

/// Beyond what the schema says, which holds for the latest opset.
bool mustBeConstant(Operation *op, const ParamSchema &param, Opset opset) {
  return param.constant ||
         (opset < Opset::ios17 &&
          ((isa<ConvOp, ConvTransposeOp>(op) && param.name == "bias") ||
           (isa<ConvTransposeOp>(op) && param.name == "weight")));
}

class FunctionChecker {
public:
  FunctionChecker(func::FuncOp function, int32_t version, Findings &findings)
      : function(function), opset(opsetOf(function)), version(version),
        findings(findings) {}

  void run() {
    checkInterface();
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<ConstOp>(op)) {
        fromConstants[op] = false;
        return;
      }
      if (auto known = dyn_cast<MILOp>(op))
        checkOp(known);
      if (op->hasTrait<Constexpr>())
        return;
      checkAttributes(op);
      for (Value result : op->getResults())
        checkRank(result);
    });
  }

private:
  template <typename... Args>
  void add(StringRef rule, Operation *op, fmt::format_string<Args...> format,
           Args &&...args) {
    findings.add(rule, op->getLoc(), "{}: {}", describe(op),
                 fmt::format(format, std::forward<Args>(args)...));
  }

  void checkInterface() {
    llvm::StringSet<> inputs;
    for (BlockArgument input : function.getArguments()) {
      std::string name = inputName(function, input.getArgNumber());
      inputs.insert(name);
      checkFeature("input", name, input.getType());
      checkRank(input);
      auto tensor = dyn_cast<RankedTensorType>(input.getType());
      if (tensor ? tensor.getRank() == 0 : !isa<StateType>(input.getType()))
        findings.add(
            "input-rank", function.getLoc(),
            "input '{}' is {}; Core ML takes tensors of rank 1 or more", name,
            spell(input.getType()));
    }
    for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
      std::string name = outputName(function, index);
      checkFeature("output", name, type);
      if (inputs.contains(name))
        findings.add(
            "output-is-input", function.getLoc(),
            "'{}' is both an input and an output; Core ML needs an op, "
            "such as identity, between them",
            name);
    }
  }

  void checkFeature(StringRef role, const std::string &name, Type type) {
    if (isReservedName(name))
      findings.add(
          "name", function.getLoc(),
          "{} '{}' has a reserved name, which Apple's compiler refuses", role,
          name);
    auto tensor = dyn_cast<RankedTensorType>(type);
    std::optional<DType> dtype = tensor ? toDType(tensor) : std::nullopt;
    bool isLabel = dtype && tensor.getRank() == 0 &&
                   (dtype == DType::String || dtype == DType::Int64);
    if (dtype && !isArrayElement(*dtype) && !isLabel)
      findings.add("array-type", function.getLoc(),
                   "{} '{}' is {}, but Core ML's arrays hold only fp16, fp32, "
                   "fp64, int8 or int32",
                   role, name, spell(type));
  }

  void checkRank(Value value) {
    if (auto type = dyn_cast<RankedTensorType>(value.getType());
        type && type.getRank() > largestRank)
      findings.add("rank", value.getLoc(),
                   "{} has rank {}; Core ML allows at most {}", describe(value),
                   type.getRank(), largestRank);
  }

  void checkAttributes(Operation *op) {
    if (auto attributes = dyn_cast_if_present<DictionaryAttr>(
            op->getDiscardableAttr(attributesAttrName)))
      for (NamedAttribute attribute : attributes)
        if (attribute.getName() != "name")
          add(attributeRule, op, "coremltools refuses its attribute '{}'",
              attribute.getName().getValue());
  }

  void checkOp(MILOp op) {
    for (Value result : op->getResults())
      if (isReservedName(nameOf(result)) && !op->hasTrait<Constexpr>())
        add("name", op,
            "'{}' is a reserved name, which Apple's compiler refuses",
            nameOf(result));
    const OpSchema &schema = op.getSchema();
    SmallVector<Argument> arguments = getArguments(op);
    for (const Default &missing :
         missingDefaults(schema, arguments, opset, op.getContext()))
      add(defaultRule(op, *missing.param), op,
          "the default '{}' is not written, and Apple's compiler does not "
          "supply it; a save as .mlpackage writes it",
          missing.param->name);
    checkArguments(op, arguments);
    if (isMisread(op, version))
      add(opsetRule, op,
          "it has the parameters of {0}, but specification {1} is read as {2}; "
          "run --mil-raise-opset=opset={2}",
          nameOf(opset), version, nameOf(opsetOfVersion(version)));
    if (auto select = dyn_cast<SelectOp>(*op);
        select && takesShapeFromCond(select))
      add(selectRule, op,
          "only cond has the shape of the result, {}; coremltools takes it "
          "from a and b",
          spellShape(shapeOf(select)));
    auto followsFromConstants = [&](Value value) {
      return fromConstants.contains(value.getDefiningOp());
    };
    if (StringRef limit = findOpLimit(op, opset, followsFromConstants);
        !limit.empty())
      add(fmt::format("argument:{}", kindOf(op)), op, "coremltools refuses {}",
          limit);
    if (op->getNumRegions() != 0 ||
        !llvm::all_of(op->getOperands(), followsFromConstants))
      return;
    fromConstants[op] = op->hasTrait<Constexpr>() ||
                        llvm::any_of(op->getOperands(), [&](Value operand) {
                          return !isFoldable(operand);
                        });
  }

  /// Whether coremltools computes `value` as it loads. It decodes no compressed
  /// weight.
  bool isFoldable(Value value) const {
    return !fromConstants.lookup_or(value.getDefiningOp(), true);
  }

  void checkArguments(MILOp op, ArrayRef<Argument> arguments) {
    llvm::SmallDenseMap<StringRef, const Argument *> firstOfGroup;
    for (const Argument &argument : arguments) {
      const ParamSchema &param = *op.getSchema().find(argument.name);
      Value value = argument.values.front();
      if (mustBeConstant(op, param, opset) && !isConstant(value) &&
          !isFoldable(value))
        add("constant", op, "{} is {}; Core ML needs a constant in {}",
            param.name, describe(value), nameOf(opset));
      if (param.name == "spatial_scale" && !elementTypeOf(value).isF32())
        add("element-type", op, "{} is {}; Core ML takes only fp32", param.name,
            describe(value));
      StringRef group = typeGroupOf(op, param, opset);
      if (group.empty())
        continue;
      const Argument &first =
          *firstOfGroup.try_emplace(group, &argument).first->second;
      if (elementTypeOf(first.values.front()) != elementTypeOf(value))
        add("element-type", op,
            "{} is {} and {} is {}; in {} Core ML needs one type for both",
            first.name, spell(elementTypeOf(first.values.front())), param.name,
            spell(elementTypeOf(value)), nameOf(opset));
    }
  }

  func::FuncOp function;
  Opset opset;
  int32_t version;
  Findings &findings;
  /// The ops that follow from constants, and whether any of those is
  /// compressed.
  DenseMap<Operation *, bool> fromConstants;
};

void checkOwnAttributes(Operation *op, StringRef owner, StringRef allowed,
                        Findings &findings) {
  if (auto attributes = op->getAttrOfType<DictionaryAttr>(attributesAttrName))
    for (NamedAttribute attribute : attributes)
      if (attribute.getName() != allowed)
        findings.add(attributeRule, op->getLoc(),
                     "coremltools refuses the {}'s attribute '{}'", owner,
                     attribute.getName().getValue());
}

} // namespace

void checkProgram(ModuleOp program, int32_t version, Findings &findings) {
  checkOwnAttributes(program, "program", "buildInfo", findings);
  func::FuncOp first;
  for (auto function : program.getOps<func::FuncOp>()) {
    if (!first)
      first = function;
    if (opsetOf(function) != opsetOf(first))
      findings.add(opsetRule, function.getLoc(),
                   "function '{}' is {} and '{}' is {}, but a model has one "
                   "opset; run --mil-raise-opset",
                   first.getName(), nameOf(opsetOf(first)), function.getName(),
                   nameOf(opsetOf(function)));
    checkOwnAttributes(function, "function", flexibleShapesKey, findings);
    if (!function.isExternal())
      FunctionChecker(function, version, findings).run();
  }
}

} // namespace mil
