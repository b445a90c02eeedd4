//===- Edit.cpp - What the ready-made edits share -------------------------===//

#include "passes/transforms/edits/Edit.h"

#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/model/Containers.h"
#include "lib/model/OpenModels.h"
#include "mlir/IR/Verifier.h"

#include <set>

using namespace mlir;

namespace mil {

Value Site::value() const {
  if (Value input = findInput(function, name))
    return input;
  return findOutput(function, name)->get();
}

ModuleOp Site::program() const { return function->getParentOfType<ModuleOp>(); }

std::string Site::spelled() const {
  return fmt::format("{} '{}' is {}", isInput() ? "input" : "output", name,
                     spell(value().getType()));
}

void Site::retypeInput(Type type, Adapter adapt) const {
  BlockArgument input = findInput(function, name);
  auto uses = llvm::to_vector(llvm::make_pointer_range(input.getUses()));
  input.setType(type);
  OpBuilder builder = OpBuilder::atBlockBegin(input.getOwner());
  Builder build(builder, function->getLoc());
  Value adapted = uses.empty() ? input : adapt(build, input);
  for (OpOperand *use : uses)
    use->set(adapted);
}

void Site::adaptOutput(Adapter adapt) const {
  OpOperand &output = *findOutput(function, name);
  Value before = output.get();
  OpBuilder builder(output.getOwner());
  Builder build(builder, before.getLoc());
  output.set(adapt(build, before));
  if (output.get() == before)
    return;
  if (auto old = dyn_cast<OpResult>(before); old && nameOf(old) == name)
    renameValue(old, name + "_source");
  if (auto now = dyn_cast<OpResult>(output.get()); now && nameOf(now).empty())
    renameValue(now, name);
}

static std::set<std::string> outputNames(ArrayRef<func::FuncOp> functions) {
  std::set<std::string> names;
  for (func::FuncOp function : functions)
    for (unsigned index : llvm::seq(function.getNumResults()))
      names.insert(outputName(function, index));
  return names;
}

FailureOr<SmallVector<Site>> Edit::find(StringRef name) const {
  SmallVector<Site> sites;
  std::set<std::string> known = outputNames(functions);
  for (func::FuncOp function : functions) {
    if (findInput(function, name) || findOutput(function, name))
      sites.push_back({function, name.str()});
    for (unsigned index : llvm::seq(function.getNumArguments()))
      known.insert(inputName(function, index));
  }
  if (sites.empty())
    return failAt(loc, "no program has a feature '{}'; expected one of {}",
                  name, fmt::join(known, ", "));
  return sites;
}

FailureOr<SmallVector<Site>> Edit::findRetypable(StringRef name) const {
  FailureOr<SmallVector<Site>> sites = find(name);
  if (failed(sites))
    return failure();
  for (const Specification *stage : stagesWith(model, name))
    if (!stage->program())
      return failAt(loc, "cannot change '{}', which the {} stage has", name,
                    nameOf(stage->kind));
  for (const Site &site : *sites) {
    auto type = dyn_cast<RankedTensorType>(site.value().getType());
    if (!type || !type.getElementType().isIntOrFloat())
      return failAt(loc, "{}; expected a tensor of numbers", site.spelled());
    if (site.isInput() && findOutput(site.function, name))
      return failAt(loc, "'{}' is both an input and an output", name);
  }
  return sites;
}

FailureOr<SmallVector<Site>> Edit::findOutputs(StringRef name) const {
  std::set<std::string> known = outputNames(functions);
  if (model.isPipeline() && name.empty()) {
    known.clear();
    for (const Feature &output : describedInterface(model).outputs)
      known.insert(output.name);
  }
  if (name.empty() && known.size() != 1)
    return failAt(loc, "the model has several outputs; name one of {}",
                  fmt::join(known, ", "));
  std::string wanted = name.empty() ? *known.begin() : name.str();
  SmallVector<Site> sites;
  for (func::FuncOp function : functions)
    if (findOutput(function, wanted))
      sites.push_back({function, wanted});
  if (sites.empty())
    return failAt(loc, "no program has an output '{}'; expected one of {}",
                  wanted, fmt::join(outputNames(functions), ", "));
  // A later stage's output hides an earlier one's.
  if (model.isPipeline())
    return SmallVector<Site>{sites.back()};
  return sites;
}

Feature Edit::described(const Site &site) const {
  Feature found;
  auto search = [&](const Specification &stage) {
    func::FuncOp function = site.function;
    Interface interface = describedInterface(stage, function.getName());
    for (const Feature &feature :
         site.isInput() ? interface.inputs : interface.outputs)
      if (feature.name == site.name)
        found = feature;
  };
  model.walk([&](Specification &stage) {
    if (stage.program() == site.program())
      search(stage);
  });
  // A pipeline may describe as a picture what its stage calls an array.
  search(model);
  return found;
}

LogicalResult Edit::hideOutput(const Site &site) const {
  if (model.isPipeline()) {
    DescribedFeature(model, "", site.name).setExposed(false);
    if (stagesWith(model, site.name).back()->program() != site.program())
      return success();
  }
  return dropOutput(site.function, site.name);
}

LogicalResult Edit::checkIsProgram(StringRef what) const {
  if (model.isPipeline())
    return failAt(loc, "cannot {} a pipeline; expected a single program", what);
  return success();
}

func::FuncOp findFunction(ModuleOp program, StringRef name, Location loc) {
  func::FuncOp function = name.empty()
                              ? defaultFunction(program)
                              : program.lookupSymbol<func::FuncOp>(name);
  if (function)
    return function;
  std::vector<std::string> names;
  for (auto other : program.getOps<func::FuncOp>())
    names.push_back(other.getName().str());
  emitError(loc,
            fmt::format("the model has no function '{}'; expected one of {}",
                        name, fmt::join(names, ", ")));
  return nullptr;
}

FailureOr<Pairs> parsePairs(ArrayRef<std::string> entries, StringRef form,
                            Location loc) {
  if (entries.empty())
    return failAt(loc, "found no entry; expected at least one {}", form);
  Pairs pairs;
  std::set<StringRef> keys;
  for (StringRef entry : entries) {
    auto [key, value] = entry.split('=');
    if (key.empty() || !entry.contains('='))
      return failAt(loc, "found '{}'; expected {}", entry, form);
    if (!keys.insert(key).second)
      return failAt(loc, "'{}' is listed twice", key);
    pairs.emplace_back(key, value);
  }
  return pairs;
}

std::string Shorthand::expand(StringRef options) const {
  SmallVector<StringRef> words;
  llvm::SplitString(options, words, " ,");
  std::string expanded;
  SmallVector<StringRef> entries;
  for (StringRef word : words) {
    StringRef key = word.contains('=') ? word.split('=').first : "";
    // A feature may have the list's own name.
    if (list.empty() || (key == list && (!holdsPairs || word.count('=') > 1)))
      return options.str();
    if (!key.empty() && (key == other || !holdsPairs))
      expanded += word.str() + " ";
    else
      entries.push_back(word);
  }
  if (!entries.empty())
    expanded += fmt::format("{}={}", list, llvm::join(entries, ","));
  return expanded;
}

LogicalResult runEdit(ModuleOp program, StringRef function,
                      function_ref<LogicalResult(Edit &)> apply) {
  Location loc = UnknownLoc::get(program.getContext());
  Specification *model = modelHolding(program);
  if (!model)
    return failAt(loc, "cannot edit a module that is no model's program");
  std::vector<ModuleOp> programs = model->programs();
  if (program != programs.front())
    return success();
  if (model->isPipeline() && !function.empty())
    return failAt(loc, "found function={}, but a pipeline has no functions",
                  function);

  Edit edit{*model, {}, loc};
  for (ModuleOp stage : programs) {
    auto all = stage.getOps<func::FuncOp>();
    if (isLowered(stage) || all.empty() ||
        llvm::any_of(
            all, [](func::FuncOp one) { return !one.getBody().hasOneBlock(); }))
      return failAt(loc, "cannot edit a program that is empty or has been "
                         "lowered; expected functions of MIL ops");
    if (function.empty() && !model->isPipeline())
      llvm::append_range(edit.functions, all);
    else if (!edit.functions.emplace_back(findFunction(stage, function, loc)))
      return failure();
  }
  settleDescriptions(*model, loc);
  if (failed(apply(edit)))
    return failure();
  // The pass manager verifies only the first.
  return success(llvm::all_of(llvm::drop_begin(programs), [](ModuleOp stage) {
    return succeeded(verify(stage));
  }));
}

} // namespace mil
