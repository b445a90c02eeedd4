//===- MlirReader.cpp - MLIR text from strangers --------------------------===//

#include "lib/model/MlirReader.h"

#include "dialect/Names.h"
#include "dialect/Program.h"
#include "lib/interchange/Expressible.h"
#include "lib/model/Containers.h"
#include "lib/package/ProgramProto.h"
#include "lib/support/Limits.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace mil {

//===----------------------------------------------------------------------===//
// The text
//===----------------------------------------------------------------------===//

/// Removes the first token, comment or space from `text`, and gives it.
static StringRef takeToken(StringRef &text) {
  size_t size = 1;
  bool hasSigil = StringRef("#!%@^").contains(text[0]);
  if (text[0] == '"') {
    while (size < text.size() && text[size] != '"')
      size += text[size] == '\\' ? 2 : 1;
    ++size;
  } else if (text.starts_with("//")) {
    size = text.find_first_of("\r\n");
  } else if (text.starts_with("->")) {
    size = 2;
  } else if (hasSigil || llvm::isAlnum(text[0]) || text[0] == '_') {
    size = text.find_if_not(
        [&](char c) {
          return llvm::isAlnum(c) || c == '_' || c == '.' || c == '$' ||
                 (hasSigil && c == '-');
        },
        1);
  }
  StringRef token = text.take_front(size);
  text = text.drop_front(token.size());
  return token;
}

namespace {
/// Measures text as if its aliases were written out. A few lines of them can
/// stand for more than any memory holds, and an error would print it all.
class TextCheck {
public:
  explicit TextCheck(StringRef text)
      : rest(text), largestExpansion((16 << 20) + 64 * text.size()) {}

  absl::Status run() {
    while (!rest.empty()) {
      StringRef token = takeToken(rest);
      if (llvm::isSpace(token[0]) || token.starts_with("//"))
        continue;
      StringRef before = std::exchange(current, token);
      trackBrackets();
      MIL_RETURN_IF_ERROR(trackAliases(before));
      MIL_RETURN_IF_ERROR(checkDepth(std::ssize(brackets)));
      MIL_RETURN_IF_ERROR(countOps(before));
    }
    return absl::OkStatus();
  }
  const char *position() const { return current.data(); }

private:
  struct Alias {
    bool isDefined = false;
    uint64_t bytes = 0;
    int64_t depth = 0;
    /// A location may be used before it is defined.
    uint64_t earlyUses = 0;
  };

  void trackBrackets() {
    // In an affine set, `<` and `>` also compare.
    if (StringRef("([{<").contains(current[0])) {
      brackets += current[0];
    } else if (current == ">" && brackets.ends_with('<')) {
      brackets.pop_back();
    } else if (StringRef(")]}").contains(current[0])) {
      size_t opening = brackets.find_last_not_of('<');
      brackets.resize(opening == std::string::npos ? 0 : opening);
    }
  }

  absl::Status trackAliases(StringRef before) {
    auto isAlias = [](StringRef token) {
      return token.starts_with('#') || token.starts_with('!');
    };
    if (current == "=" && isAlias(before) && !aliases[before].isDefined) {
      defining = &aliases[before];
      defining->isDefined = true;
    } else if (brackets.empty() &&
               (current[0] == '%' || current == "module" ||
                current == "func.func" || current == "\"builtin.module\"")) {
      defining = nullptr;
    }

    uint64_t bytes = current.size();
    if (isAlias(current)) {
      Alias &alias = aliases[current];
      alias.earlyUses += !alias.isDefined;
      bytes += alias.bytes;
      MIL_RETURN_IF_ERROR(checkDepth(std::ssize(brackets) + alias.depth));
    }
    if (defining)
      defining->bytes += bytes;
    expansion = llvm::SaturatingMultiplyAdd(
        bytes, defining ? defining->earlyUses : 1, expansion);
    if (expansion > largestExpansion)
      return invalid("the aliases stand for more than {} bytes, far more than "
                     "the file has; write them out",
                     largestExpansion);
    return absl::OkStatus();
  }

  absl::Status checkDepth(int64_t depth) {
    // MLIR spends a few brackets on one level of MIL.
    constexpr int64_t bracketsPerLevel = 4;
    if (defining)
      defining->depth = std::max(defining->depth, depth);
    return checkNesting(depth / bracketsPerLevel);
  }

  /// Leaves out constants, which may be literals.
  absl::Status countOps(StringRef before) {
    if (current == "module")
      opCount = 0;
    else if (current == "(" && before.ltrim('"').starts_with("mil.") &&
             before != "\"mil.const\"" && before != "\"mil.yield\"")
      return checkOpCount(++opCount);
    return absl::OkStatus();
  }

  StringRef rest;
  StringRef current;
  /// Those that are open.
  std::string brackets;
  llvm::StringMap<Alias> aliases;
  Alias *defining = nullptr;
  uint64_t expansion = 0;
  uint64_t largestExpansion;
  int64_t opCount = 0;
};
} // namespace

//===----------------------------------------------------------------------===//
// The IR
//===----------------------------------------------------------------------===//

/// The most memory that writing out the value's splats takes.
static uint64_t bytesOfSplats(Attribute value) {
  uint64_t bytes = 0;
  if (auto aggregate = dyn_cast<AggregateAttr>(value))
    for (Attribute element : aggregate.getElements())
      bytes = llvm::SaturatingAdd(bytes, bytesOfSplats(element));
  auto splat = dyn_cast<SplatElementsAttr>(value);
  if (!splat || splat.size() <= 1)
    return bytes;
  auto strings = dyn_cast<DenseStringElementsAttr>(value);
  return llvm::SaturatingMultiply<uint64_t>(
      splat.size(),
      strings ? sizeof(std::string) + strings.getRawStringData().front().size()
              : sizeof(int64_t));
}

static absl::Status checkKinds(ArrayRef<NamedAttribute> attributes) {
  for (NamedAttribute attribute : attributes) {
    StringRef name = attribute.getName();
    if (name == attributesAttrName &&
        !isa<DictionaryAttr>(attribute.getValue()))
      return invalid("'{}' is not a dictionary", name);
    if (llvm::is_contained<StringRef>({versionAttrName, opsetAttrName,
                                       nameAttrName, defaultFunctionAttrName,
                                       unknownFieldsAttrName},
                                      name) &&
        !isa<StringAttr>(attribute.getValue()))
      return invalid("'{}' is not a string", name);
  }
  return absl::OkStatus();
}

namespace {
/// Checks the ops of one program, which have not been verified.
class ProgramCheck {
public:
  absl::Status checkOp(Operation *op) {
    if (isa<ModuleOp>(op) && op->getParentOp() &&
        !isa<ModuleOp>(op->getParentOp()))
      return invalid("a module is inside a function");
    MIL_RETURN_IF_ERROR(checkKinds(op->getAttrs()));
    if (auto values = op->getAttrOfType<DictionaryAttr>(attributesAttrName))
      for (NamedAttribute value : values)
        MIL_RETURN_IF_ERROR(checkValue(value.getValue()));
    if (!isa_and_present<MILDialect>(op->getDialect()))
      return absl::OkStatus();
    if (isa<ModuleOp>(op->getParentOp()))
      return invalid("'{}' is outside any function",
                     op->getName().getStringRef());
    if (isa<YieldOp>(op) && isa<func::FuncOp>(op->getParentOp()))
      return invalid("a function ends in 'mil.yield'; expected 'return'");

    bool isInPlace = op->getNumResults() == 1 && isLiteral(op->getResult(0));
    if (!isInPlace && !isa<YieldOp>(op))
      MIL_RETURN_IF_ERROR(checkOpCount(++opCount));
    if (Attribute value = isa<ConstOp>(op) ? op->getAttr("val") : Attribute())
      MIL_RETURN_IF_ERROR(
          checkValue(value, isInPlace ? op->getResult(0).getNumUses() + 1 : 1));
    MIL_RETURN_IF_ERROR(checkTypes(op->getOperandTypes()));
    MIL_RETURN_IF_ERROR(checkTypes(op->getResultTypes()));
    for (Region &region : op->getRegions())
      MIL_RETURN_IF_ERROR(checkTypes(ValueRange(region.getArguments())));
    return absl::OkStatus();
  }

private:
  absl::Status checkTypes(TypeRange types) {
    for (Type type : types)
      if (checked.insert(type).second)
        MIL_RETURN_IF_ERROR(checkExpressible(type));
    return absl::OkStatus();
  }

  absl::Status checkValue(Attribute value, uint64_t copies = 1) {
    MIL_RETURN_IF_ERROR(checkExpressible(value));
    splatBytes =
        llvm::SaturatingMultiplyAdd(bytesOfSplats(value), copies, splatBytes);
    return checkAllocation("writing out the program's splats",
                           static_cast<int64_t>(splatBytes));
  }

  llvm::DenseSet<Type> checked;
  int64_t opCount = 0;
  uint64_t splatBytes = 0;
};
} // namespace

static absl::Status checkNames(func::FuncOp function) {
  llvm::StringMap<Value> inputs, outputs;
  for (auto [index, value] : llvm::enumerate(function.getArguments()))
    if (std::string name = inputName(function, index);
        !inputs.try_emplace(name, value).second)
      return invalid("two inputs are named '{}'", name);
  for (auto [index, value] :
       llvm::enumerate(function.front().back().getOperands()))
    if (std::string name = outputName(function, index);
        outputs.try_emplace(name, value).first->second != value)
      return invalid("two outputs are named '{}'", name);
  return absl::OkStatus();
}

static absl::Status checkFunction(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return invalid("the body of '{}' is not one block", function.getName());
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    MIL_RETURN_IF_ERROR(checkExpressible(type));
  for (ArrayAttr all :
       {function.getAllArgAttrs(), function.getAllResultAttrs()})
    if (all)
      for (auto attributes : all.getAsRange<DictionaryAttr>())
        MIL_RETURN_IF_ERROR(checkKinds(attributes.getValue()));
  return checkNames(function);
}

static WalkResult report(Operation *op, const absl::Status &status) {
  return reportAt(sourceLoc(op->getLoc()), status);
}

/// Release 0.1 wrote fused attention, in programs lowered for the code
/// generator, as MIL's op with an attribute.
static void upgradeFusedAttention(ModuleOp module) {
  if (!isLowered(module))
    return;
  IRRewriter rewriter(module.getContext());
  module.walk([&](ScaledDotProductAttentionOp op) {
    auto scale = op->getAttrOfType<FloatAttr>("mil.scale");
    if (!scale || op->getNumResults() != 1)
      return;
    rewriter.setInsertionPoint(op);
    rewriter.replaceOpWithNewOp<FusedAttentionOp>(
        op, op->getResultTypes(), op->getOperands(),
        rewriter.getNamedAttr(
            "scale", rewriter.getF64FloatAttr(scale.getValueAsDouble())));
  });
}

static LogicalResult checkAndVerify(ModuleOp module) {
  llvm::DenseMap<Operation *, ProgramCheck> programs;
  auto checkOp = [&](Operation *op) {
    return report(op, programs[op->getParentOfType<ModuleOp>()].checkOp(op));
  };
  // Code that has left MIL may declare functions, and have any type.
  auto checkFunctions = [](ModuleOp program) {
    if (!isLowered(program))
      for (auto function : program.getOps<func::FuncOp>())
        if (report(function, checkFunction(function)).wasInterrupted())
          return WalkResult::interrupt();
    return WalkResult::advance();
  };
  return failure(module->walk<WalkOrder::PreOrder>(checkOp).wasInterrupted() ||
                 failed(verify(module)) ||
                 module.walk(checkFunctions).wasInterrupted());
}

OwningOpRef<ModuleOp> importMLIR(llvm::SourceMgr &sources,
                                 MLIRContext *context) {
  const llvm::MemoryBuffer &text =
      *sources.getMemoryBuffer(sources.getMainFileID());
  StringRef name = text.getBufferIdentifier();
  if (isBytecode(text)) {
    emitError(fileLoc(context, name.str()),
              "found MLIR bytecode; expected text");
    return nullptr;
  }
  TextCheck check(text.getBuffer());
  if (absl::Status status = check.run(); !status.ok()) {
    auto [line, column] =
        sources.getLineAndColumn(SMLoc::getFromPointer(check.position()));
    emitError(FileLineColLoc::get(context, name, line, column),
              messageOf(status));
    return nullptr;
  }
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(
      sources, ParserConfig(context, /*verifyAfterParse=*/false));
  if (!module)
    return nullptr;
  upgradeFusedAttention(*module);
  if (failed(checkAndVerify(*module)))
    return nullptr;
  return module;
}

} // namespace mil
