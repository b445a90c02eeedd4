//===- Chain.cpp - Joins models into one program --------------------------===//

#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/package/Description.h"
#include "mlir/IR/IRMapping.h"
#include "passes/transforms/FoldConstants.h"
#include "passes/transforms/MergeDuplicates.h"
#include "passes/transforms/RaiseOpset.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/edits/Edit.h"
#include "passes/transforms/edits/Guest.h"
#include "passes/transforms/partition/InputShapes.h"

#include <set>

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL
#define GEN_PASS_DEF_CHAINPASS
#include "passes/transforms/edits/Chain.h.inc"

namespace {

using Names = std::set<std::string>;
/// The output that each input takes.
using Links = std::map<std::string, std::string>;

bool isWithin(const Shape &shape, const Shapes &listed) {
  if (!listed.enumerated.empty())
    return llvm::is_contained(listed.enumerated, shape);
  return llvm::equal(shape, listed.ranges, [](int64_t at, ExtentRange range) {
    return at >= range.lower && (range.upper < 0 || at <= range.upper);
  });
}

/// Whether each shape that `value` can have is known to be listed.
bool staysWithin(Value value, func::FuncOp function, const Shapes &listed) {
  ExtentAnalysis extents(function);
  if (!isBounded(extents, value))
    return false;
  FailureOr<FlexibleShapes> inferred =
      inferFlexibleShapes(function, {NamedValue{value, "link"}});
  if (failed(inferred))
    return false;
  const Shapes &given = (*inferred)["link"];
  std::vector<Shape> extremes = given.enumerated;
  if (extremes.empty()) {
    if (!listed.enumerated.empty())
      return false;
    extremes.resize(2);
    for (auto [lower, upper] : given.ranges) {
      extremes[0].push_back(lower);
      extremes[1].push_back(upper);
    }
  }
  return llvm::all_of(
      extremes, [&](const Shape &shape) { return isWithin(shape, listed); });
}

/// One function of the edited model, as it grows.
class Chain {
public:
  Chain(const Edit &edit, func::FuncOp function, const Names &kept)
      : edit(edit), function(function), kept(kept) {}

  /// Adds the inputs of `connections` that it used to `connected`.
  LogicalResult append(const Specification &guest, func::FuncOp next,
                       const Links &connections, Names &connected,
                       Location loc) {
    FailureOr<Links> links = link(next, connections, connected, loc);
    if (failed(links))
      return failure();
    Interface described = describedInterface(guest, next.getName());
    IRMapping copies;
    std::vector<std::string> adopted;
    for (BlockArgument input : next.getArguments()) {
      Site site{next, inputName(next, input.getArgNumber())};
      auto source = links->find(site.name);
      if (source == links->end() && !findInput(function, site.name))
        adopted.push_back(site.name);
      FailureOr<Value> value =
          source == links->end()
              ? passOn(site, loc)
              : feed({function, source->second}, site, described, loc);
      if (failed(value))
        return failure();
      narrows |= value->getType() != input.getType();
      copies.map(input, *value);
    }
    OpBuilder builder(function.front().getTerminator());
    for (Operation &op : next.front().without_terminator())
      builder.clone(op, copies);

    for (OpOperand &output : next.front().getTerminator()->getOpOperands()) {
      std::string name = outputName(next, output.getOperandNumber());
      if (!kept.contains(name) && fed.erase(name) &&
          failed(dropOutput(function, name)))
        return failure();
      if (findInput(function, name) || findOutput(function, name))
        return failAt(loc,
                      "its output '{}' has the name of an earlier feature; "
                      "change one of them with --mil-rename",
                      name);
      if (failed(addOutput(function, copies.lookup(output.get()), name)))
        return failure();
      adopted.push_back(name);
    }
    adoptFeatures(edit.model, function.getName(),
                  {&guest, next.getName().str()}, adopted);
    // Ops that were written for a flexible input may now have a fixed one.
    if (std::exchange(narrows, false) && failed(foldConstants(function)))
      return failure();
    updateResultTypes(function);
    return success();
  }

  LogicalResult finish() {
    for (const std::string &name : fed)
      if (!kept.contains(name) && failed(dropOutput(function, name)))
        return failure();
    removeDeadOps(function);
    return success();
  }

private:
  FailureOr<Links> link(func::FuncOp next, const Links &connections,
                        Names &connected, Location loc) {
    Links links;
    std::vector<std::string> inputs, outputs;
    for (BlockArgument input : next.getArguments()) {
      if (isa<StateType>(input.getType()))
        continue;
      std::string name = inputName(next, input.getArgNumber());
      inputs.push_back(name);
      if (auto given = connections.find(name); given != connections.end()) {
        if (!findOutput(function, given->second))
          return failAt(loc, "no model before it has an output '{}'",
                        given->second);
        links.insert(*given);
        connected.insert(name);
      } else if (findOutput(function, name)) {
        links[name] = name;
      }
    }
    for (unsigned index : llvm::seq(function.getNumResults()))
      if (std::string name = outputName(function, index); !fed.contains(name))
        outputs.push_back(name);
    if (links.empty() && inputs.size() == 1 && outputs.size() == 1)
      links[inputs.front()] = outputs.front();
    if (links.empty())
      return failAt(loc,
                    "none of its inputs ({}) has the name of an earlier output "
                    "({}); give connect=INPUT=OUTPUT",
                    fmt::join(inputs, ", "), fmt::join(outputs, ", "));
    for (const auto &[input, output] : links)
      fed.insert(output);
    return links;
  }

  /// The value of an output, as an input of the next function needs it.
  FailureOr<Value> feed(const Site &output, const Site &input,
                        const Interface &described, Location loc) {
    Value value = output.value();
    auto wanted = dyn_cast<RankedTensorType>(input.value().getType());
    auto refuse = [&](StringRef advice) {
      return failAt(loc, "{}, but {}{}", input.spelled(), output.spelled(),
                    advice);
    };
    if (!wanted || !canCrossModels(value))
      return refuse("");
    ColorSpace colors = edit.described(output).colorSpace;
    for (const Feature &feature : described.inputs)
      if (feature.name == input.name && colors != ColorSpace::None &&
          feature.colorSpace != ColorSpace::None &&
          feature.colorSpace != colors)
        return failAt(loc, "the images '{}' and '{}' differ in their colours",
                      output.name, input.name);

    OpBuilder builder(function.front().getTerminator());
    Builder build(builder, value.getLoc());
    if (rankOf(value) == 0)
      value = build.reshape(value, {1});
    if (failed(verifyCompatibleShape(shapeOf(value), wanted.getShape())))
      return refuse("");
    for (auto [given, extent] : llvm::zip(shapeOf(value), wanted.getShape()))
      if (ShapedType::isDynamic(given) && ShapedType::isStatic(extent))
        return refuse("; run --mil-fix-shapes first");
    FlexibleShapes flexible = getFlexibleShapes(input.function);
    if (auto listed = flexible.find(input.name); listed != flexible.end()) {
      bool isFixed = tensorTypeOf(value).hasStaticShape();
      if (isFixed && !isWithin(shapeOf(value).vec(), listed->second))
        return refuse(", which is not among the input's shapes");
      if (!isFixed && !staysWithin(value, function, listed->second))
        emitWarning(loc, fmt::format("'{}' may take shapes that '{}' does not "
                                     "list, and then nothing refuses them",
                                     output.name, input.name));
    }
    return build.cast(value, wanted.getElementType());
  }

  /// An input of the chain, for one of the next function's.
  FailureOr<Value> passOn(const Site &input, Location loc) {
    FlexibleShapes ours = getFlexibleShapes(function);
    Shapes theirs = getFlexibleShapes(input.function)[input.name];
    Type type = input.value().getType();
    if (Value shared = findInput(function, input.name)) {
      if (shared.getType() != type || ours[input.name] != theirs)
        return failAt(loc,
                      "{}, and an earlier model's has another type or other "
                      "shapes; change one of them with --mil-rename",
                      input.spelled());
      return shared;
    }
    // Enumerated shapes go together by position, which two models do not share.
    for (const auto &[name, shapes] : ours)
      if (!shapes.enumerated.empty() && !theirs.enumerated.empty())
        return failAt(loc,
                      "'{}' and '{}' both have enumerated shapes; run "
                      "--mil-fix-shapes on one of the models",
                      name, input.name);
    FailureOr<BlockArgument> added = addInput(function, type, input.name);
    if (failed(added))
      return failure();
    if (theirs.isFlexible()) {
      ours[input.name] = theirs;
      setFlexibleShapes(function, ours);
    }
    return Value(*added);
  }

  const Edit &edit;
  func::FuncOp function;
  const Names &kept;
  /// The outputs that a later model has taken.
  Names fed;
  bool narrows = false;
};

struct ChainPass : EditPass<impl::ChainPassBase<ChainPass>> {
  using EditPass::EditPass;

  LogicalResult apply(Edit &edit) override {
    if (failed(edit.checkIsProgram("chain")))
      return failure();
    if (models.empty())
      return failAt(edit.loc, "expected models=PATH");
    FailureOr<Pairs> pairs =
        connect.empty() ? Pairs()
                        : parsePairs(*connect, "input=output", edit.loc);
    if (failed(pairs))
      return failure();
    Links connections(pairs->begin(), pairs->end());
    Names kept(keep.begin(), keep.end()), connected;
    std::vector<Chain> chains;
    for (func::FuncOp function : edit.functions)
      chains.emplace_back(edit, function, kept);

    ModuleOp program = edit.model.program();
    for (const std::string &path : models) {
      FailureOr<Specification> guest = readGuest(path, &getContext());
      if (failed(guest))
        return failure();
      ModuleOp other = guest->program();
      Location loc = fileLoc(&getContext(), path);
      Opset ours = opsetOf(edit.functions.front());
      Opset theirs = opsetOf(defaultFunction(other));
      Opset latest = std::max(ours, theirs);
      if (latest == Opset::Future && ours != theirs)
        return failAt(loc, "cannot raise a model to an opset after ios18");
      if (failed(requireOpset(program, latest, "the models to be one")) ||
          failed(requireOpset(other, latest, "the models to be one")))
        return failure();
      bool hasOne = llvm::hasSingleElement(other.getOps<func::FuncOp>());
      for (auto [chain, function] : llvm::zip(chains, edit.functions)) {
        func::FuncOp next =
            findFunction(other, hasOne ? "" : function.getName(), loc);
        if (!next ||
            failed(chain.append(*guest, next, connections, connected, loc)))
          return failure();
      }
    }
    for (const auto &[input, output] : connections)
      if (!connected.contains(input))
        return failAt(edit.loc, "no model that follows has an input '{}'",
                      input);
    for (const std::string &name : kept)
      if (failed(edit.findOutputs(name)))
        return failure();
    for (Chain &chain : chains)
      if (failed(chain.finish()))
        return failure();
    return mergeEqualWeights(program);
  }
};

} // namespace
} // namespace mil
