//===- FixShapes.cpp - Turns flexible inputs into fixed ones --------------===//

#include "passes/transforms/FixShapes.h"

#include "dialect/Constants.h"
#include "dialect/FlexibleShapes.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/model/OpenModels.h"
#include "lib/support/Limits.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Pass/Pass.h"
#include "passes/analysis/MovingCache.h"
#include "passes/transforms/FoldConstants.h"
#include "passes/transforms/PinSqueezes.h"
#include "passes/transforms/RaiseOpset.h"
#include "passes/transforms/Rewriting.h"

#include <set>

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_FIXSHAPESPASS
#define GEN_PASS_DEF_FIXSHAPESPASS
#include "passes/transforms/FixShapes.h.inc"

LogicalResult setInputShapes(func::FuncOp function, const InputShapes &shapes) {
  pinSqueezes(function);
  for (BlockArgument input : function.getArguments()) {
    auto found = shapes.find(inputName(function, input.getArgNumber()));
    if (found == shapes.end())
      continue;
    auto type = dyn_cast<RankedTensorType>(input.getType());
    if (!type || failed(verifyCompatibleShape(type.getShape(), found->second)))
      return emitError(sourceLoc(function.getLoc()))
             << fmt::format("the shape {} does not fit {} of function '{}'",
                            spellShape(found->second), describe(input),
                            function.getName());
    input.setType(type.clone(found->second));
  }
  updateResultTypes(function);
  pruneFlexibleShapes(function);
  return success();
}

namespace {

using ShapeLists = std::map<std::string, std::vector<Shape>>;

FailureOr<ShapeLists> parseShapes(ArrayRef<std::string> entries, Location loc) {
  ShapeLists lists;
  for (StringRef entry : entries) {
    auto [name, text] = entry.split('=');
    Shape &shape = lists[name.str()].emplace_back();
    bool isValid =
        !name.empty() &&
        llvm::all_of(llvm::split(text, 'x'), [&](StringRef extent) {
          return llvm::to_integer(extent, shape.emplace_back(), 10) &&
                 shape.back() <= INT32_MAX;
        });
    if (!isValid || !checkedElementCount(shape))
      return LogicalResult(emitError(loc) << fmt::format(
                               "--mil-fix-shapes: found '{}'; expected an "
                               "input and a shape, such as mel=1x128x1000",
                               entry));
  }
  return lists;
}

bool isListed(const Shapes &listed, const Shape &shape) {
  if (!listed.enumerated.empty())
    return llvm::is_contained(listed.enumerated, shape);
  return llvm::equal(listed.ranges, shape,
                     [](ExtentRange range, int64_t extent) {
                       return extent >= range.lower &&
                              (range.upper < 0 || extent <= range.upper);
                     });
}

/// The function's inputs, with the shapes that they take in each of its copies.
FailureOr<std::vector<InputShapes>> variantsOf(func::FuncOp function,
                                               const ShapeLists &lists) {
  FlexibleShapes flexible = getFlexibleShapes(function);
  std::vector<InputShapes> variants(1);
  if (lists.empty())
    for (const auto &[name, shapes] : flexible)
      variants.front()[name] = shapes.usual;
  for (BlockArgument input : function.getArguments()) {
    auto found = lists.find(inputName(function, input.getArgNumber()));
    if (found == lists.end())
      continue;
    const auto &[name, shapes] = *found;
    if (variants.size() == 1)
      variants.resize(shapes.size(), InputShapes(variants.front()));
    if (shapes.size() != 1 && shapes.size() != variants.size())
      return LogicalResult(
          emitError(sourceLoc(function.getLoc())) << fmt::format(
              "'{}' has {} shapes; expected 1, or {} like the inputs before it",
              name, shapes.size(), variants.size()));
    for (auto [index, variant] : llvm::enumerate(variants))
      variant[name] = shapes[index % shapes.size()];
    for (const Shape &shape : shapes)
      if (flexible.contains(name) &&
          succeeded(verifyCompatibleShape(shapeOf(input), shape)) &&
          !isListed(flexible[name], shape))
        emitWarning(sourceLoc(function.getLoc())) << fmt::format(
            "{} is not among the shapes that the model lists for '{}'",
            spellShape(shape), name);
  }
  return variants;
}

/// `main_1x128x100`, from the shapes that set a copy apart from the first.
std::string nameOfCopy(StringRef function, const InputShapes &shapes,
                       const InputShapes &first) {
  std::string name = function.str();
  for (const auto &[input, shape] : shapes)
    if (shape != first.at(input))
      name += fmt::format("_{}", fmt::join(shape, "x"));
  return name;
}

/// `stages` are the programs of the model that holds `program`.
LogicalResult checkNames(ModuleOp program, ArrayRef<ModuleOp> stages,
                         const ShapeLists &lists) {
  std::set<std::string> inputs;
  for (ModuleOp stage : stages)
    for (auto function : stage.getOps<func::FuncOp>())
      for (unsigned index : llvm::seq(function.getNumArguments()))
        inputs.insert(inputName(function, index));
  for (const std::string &name : llvm::make_first_range(lists))
    if (!inputs.contains(name))
      return emitError(sourceLoc(program.getLoc()))
             << fmt::format("the model has no input '{}'; expected one of {}",
                            name, fmt::join(inputs, ", "));
  return success();
}

/// The outputs of a pipeline's earlier stages whose shapes are fixed by now.
InputShapes shapesFromEarlier(ModuleOp program, ArrayRef<ModuleOp> stages) {
  InputShapes shapes;
  for (ModuleOp stage : stages) {
    if (stage == program)
      break;
    func::FuncOp function = defaultFunction(stage);
    if (!function)
      continue;
    for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
      if (auto tensor = dyn_cast<RankedTensorType>(type);
          tensor && tensor.hasStaticShape() && tensor.getRank() > 0)
        shapes[outputName(function, index)] = tensor.getShape();
      else
        shapes.erase(outputName(function, index));
  }
  return shapes;
}

/// A value that was computed and has no elements: an output if any is such.
Value findEmpty(func::FuncOp function) {
  auto isEmpty = [](Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    return type && llvm::is_contained(type.getShape(), 0);
  };
  if (function.isExternal())
    return {};
  for (Operation &op : llvm::reverse(function.front()))
    for (Value operand : op.getOperands())
      if (isEmpty(operand))
        return operand;
  return {};
}

/// A model's default shape is often its least, which it was never run at.
void warnIfEmpty(func::FuncOp function, const InputShapes &shapes) {
  Value empty = findEmpty(function);
  if (!empty || shapes.empty())
    return;
  SmallVector<std::string> spelled;
  for (const auto &[name, shape] : shapes)
    spelled.push_back(fmt::format("{}={}", name, fmt::join(shape, "x")));
  emitWarning(sourceLoc(empty.getLoc())) << fmt::format(
      "with {}, {} is empty; give --mil-fix-shapes the shapes that the model "
      "will run at",
      fmt::join(spelled, " "), describe(empty));
}

/// The updates of states whose position is not yet a constant.
SmallVector<Operation *> movingWrites(func::FuncOp function) {
  SmallVector<Operation *> writes;
  for (Operation &op : function.getOps())
    if (Value position = stateWritePosition(&op);
        position && !isConstant(position))
      writes.push_back(&op);
  return writes;
}

void warnIfFrozen(ArrayRef<Operation *> writes) {
  const auto *frozen = llvm::find_if(
      writes, [](Operation *op) { return isConstant(stateWritePosition(op)); });
  if (frozen != writes.end())
    emitWarning(sourceLoc((*frozen)->getLoc())) << fmt::format(
        "{} now writes its state at the same position in every call, so the "
        "model cannot generate; --mil-static-cache keeps the position free",
        describe(*frozen));
}

LogicalResult fixShapes(ModuleOp program, const ShapeLists &lists) {
  const Specification *model = modelHolding(program);
  std::vector<ModuleOp> stages =
      model ? model->programs() : std::vector{program};
  if (failed(checkNames(program, stages, lists)))
    return failure();
  InputShapes given = shapesFromEarlier(program, stages);
  std::vector<std::pair<func::FuncOp, InputShapes>> fixed;
  bool hasCopies = false;
  SymbolTable symbols(program);
  for (func::FuncOp function :
       llvm::to_vector(program.getOps<func::FuncOp>())) {
    FailureOr<std::vector<InputShapes>> variants = variantsOf(function, lists);
    if (failed(variants))
      return failure();
    if (variants->size() > 1 && model && model->isPipeline())
      return emitError(sourceLoc(function.getLoc()),
                       "a pipeline calls one function of each stage; expected "
                       "one shape for each input");
    for (BlockArgument input : function.getArguments())
      if (auto found = given.find(inputName(function, input.getArgNumber()));
          found != given.end())
        variants->front()[found->first] = found->second;
    bool wasEmpty = findEmpty(function) != nullptr;
    auto fix = [&](func::FuncOp copy, const InputShapes &shapes) {
      if (!wasEmpty)
        fixed.emplace_back(copy, shapes);
      return setInputShapes(copy, shapes);
    };
    std::set<InputShapes> made = {variants->front()};
    for (const InputShapes &shapes : *variants) {
      if (!made.insert(shapes).second)
        continue;
      func::FuncOp copy = function.clone();
      copy.setName(nameOfCopy(function.getName(), shapes, variants->front()));
      symbols.insert(copy);
      hasCopies = true;
      if (failed(fix(copy, shapes)))
        return failure();
    }
    if (failed(fix(function, variants->front())))
      return failure();
  }
  SmallVector<Operation *> writes;
  for (auto function : program.getOps<func::FuncOp>())
    llvm::append_range(writes, movingWrites(function));
  if (failed(foldConstants(program)))
    return failure();
  warnIfFrozen(writes);
  for (const auto &[function, shapes] : fixed)
    warnIfEmpty(function, shapes);
  return hasCopies ? requireIos18(program, "several functions") : success();
}

struct FixShapesPass : impl::FixShapesPassBase<FixShapesPass> {
  using Base::Base;

  /// The inputs' names take the place of options.
  LogicalResult initializeOptions(
      StringRef text,
      function_ref<LogicalResult(const Twine &)> onError) override {
    if (text.starts_with("shapes=") && text.split(' ').first.count('=') > 1)
      return Pass::initializeOptions(text, onError);
    SmallVector<StringRef> words;
    llvm::SplitString(text, words, " ,;");
    std::vector<std::string> entries;
    StringRef input;
    for (StringRef word : words) {
      if (word.contains('='))
        std::tie(input, word) = word.split('=');
      entries.push_back(fmt::format("{}={}", input, word));
    }
    shapes = entries;
    return success();
  }

  void runOnOperation() override {
    FailureOr<ShapeLists> lists =
        parseShapes(shapes, UnknownLoc::get(&getContext()));
    if (failed(lists) || failed(fixShapes(getOperation(), *lists)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mil
