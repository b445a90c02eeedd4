//===- EditFeatures.cpp - Edits inputs and outputs ------------------------===//

#include "dialect/DeadOps.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/package/Description.h"
#include "passes/transforms/RaiseOpset.h"
#include "passes/transforms/edits/Edit.h"
#include "passes/transforms/edits/UserFiles.h"
#include "passes/transforms/partition/Subgraph.h"

using namespace mlir;
namespace json = llvm::json;

namespace mil {
#define GEN_PASS_DECL
#define GEN_PASS_DEF_RENAMEPASS
#define GEN_PASS_DEF_SETTYPESPASS
#define GEN_PASS_DEF_ADDOUTPUTSPASS
#define GEN_PASS_DEF_DROPOUTPUTSPASS
#define GEN_PASS_DEF_SETMETADATAPASS
#include "passes/transforms/edits/EditFeatures.h.inc"

namespace {

/// The functions through which to reach a feature's description. In a pipeline
/// any one reaches all stages, those that are not programs too.
FailureOr<SmallVector<Site>> findDescribed(const Edit &edit, StringRef name) {
  if (edit.model.isPipeline() && !stagesWith(edit.model, name).empty())
    return SmallVector<Site>{{edit.functions.front(), name.str()}};
  return edit.find(name);
}

struct RenamePass : EditPass<impl::RenamePassBase<RenamePass>> {
  using EditPass::EditPass;
  Shorthand shorthand() const override { return {"features", true}; }

  LogicalResult apply(Edit &edit) override {
    FailureOr<Pairs> pairs = parsePairs(*features, "old=new", edit.loc);
    if (failed(pairs))
      return failure();
    // A new name may be one that a later entry frees.
    std::vector<std::pair<Site, std::string>> parked;
    for (const auto &[from, to] : *pairs) {
      FailureOr<SmallVector<Site>> sites = findDescribed(edit, from);
      if (failed(sites))
        return failure();
      for (Site &site : *sites) {
        site.name = fmt::format("being_renamed_{}", parked.size());
        if (failed(renameFeature(site.function, from, site.name)))
          return failure();
        parked.emplace_back(site, to);
      }
    }
    for (const auto &[site, to] : parked)
      if (failed(renameFeature(site.function, site.name, to)))
        return failure();
    return success();
  }
};

/// A detour through a float only rounds, so both of its casts can go.
void setElementType(const Site &site, Type type) {
  Value value = site.value();
  bool isFloat = isa<FloatType>(elementTypeOf(value));
  Type before = elementTypeOf(value);
  if (before == type)
    return;
  if (!site.isInput()) {
    site.adaptOutput([&](Builder &build, Value output) -> Value {
      auto last = output.getDefiningOp<CastOp>();
      if (isFloat && last && elementTypeOf(last.getX()) == type)
        return last.getX();
      return build.cast(output, type);
    });
    return;
  }
  SmallVector<CastOp> needless;
  for (Operation *user : value.getUsers())
    if (auto first = dyn_cast<CastOp>(user);
        isFloat && first && elementTypeOf(first.getResult()) == type &&
        shapeOf(first.getResult()) == shapeOf(value))
      needless.push_back(first);
  site.retypeInput(
      tensorTypeOf(value).clone(type),
      [&](Builder &build, Value input) { return build.cast(input, before); });
  for (CastOp first : needless)
    first.getResult().replaceAllUsesWith(value);
}

struct SetTypesPass : EditPass<impl::SetTypesPassBase<SetTypesPass>> {
  using EditPass::EditPass;
  Shorthand shorthand() const override { return {"features", true}; }

  LogicalResult setType(Edit &edit, StringRef name, StringRef spelled) {
    std::optional<DType> type = parseDType(spelled);
    if (type != DType::Fp16 && type != DType::Fp32 && type != DType::Int32)
      return failAt(
          edit.loc,
          "found the type '{}' for '{}'; expected fp16, fp32 or int32", spelled,
          name);
    FailureOr<SmallVector<Site>> sites = edit.findRetypable(name);
    if (failed(sites))
      return failure();
    for (const Site &site : *sites) {
      if (edit.described(site).kind != FeatureKind::Array)
        return failAt(edit.loc,
                      "'{}' is not an array, so it has no element type to set",
                      name);
      if (type == DType::Fp16 &&
          failed(requireOpset(site.program(), Opset::ios16, "fp16 arrays")))
        return failure();
      setElementType(site, toElementType(&getContext(), *type));
      removeDeadOps(site.function);
    }
    for (const Site &site : *sites)
      noteRetypedFeature(site.function, name);
    return success();
  }

  LogicalResult apply(Edit &edit) override {
    FailureOr<Pairs> pairs = parsePairs(*features, "name=type", edit.loc);
    return success(succeeded(pairs) &&
                   llvm::all_of(*pairs, [&](const auto &pair) {
                     return succeeded(setType(edit, pair.first, pair.second));
                   }));
  }
};

Value findValue(func::FuncOp function, StringRef name) {
  for (Operation &op : function.getOps())
    for (Value result : op.getResults())
      if (nameOf(result) == name)
        return result;
  return nullptr;
}

LogicalResult refuseUnknownValue(const Edit &edit, StringRef name) {
  std::pair<unsigned, StringRef> nearest = {UINT_MAX, ""};
  for (func::FuncOp function : edit.functions)
    for (Operation &op : function.getOps())
      for (Value result : op.getResults())
        if (StringRef other = nameOf(result); !other.empty())
          nearest = std::min(nearest, {other.edit_distance(name), other});
  return failAt(edit.loc,
                "no op outside nested blocks gives a value '{}'; the nearest "
                "name is '{}'",
                name, nearest.second);
}

LogicalResult exposeValue(const Edit &edit, StringRef name) {
  if (edit.model.isPipeline())
    for (const Specification *stage : stagesWith(edit.model, name))
      if (llvm::is_contained(
              llvm::map_to_vector(describedInterface(*stage).outputs,
                                  [](const Feature &f) { return f.name; }),
              name)) {
        DescribedFeature(edit.model, "", name).setExposed(true);
        return success();
      }
  auto holders = llvm::filter_to_vector(edit.functions, [&](func::FuncOp one) {
    return findOutput(one, name) || findValue(one, name);
  });
  if (holders.empty())
    return refuseUnknownValue(edit, name);
  if (edit.model.isPipeline() && holders.size() > 1)
    return failAt(edit.loc, "several stages have a value '{}'", name);
  for (func::FuncOp function : holders) {
    if (findOutput(function, name))
      continue;
    Value value = findValue(function, name);
    if (!canCrossModels(value))
      return failAt(sourceLoc(value.getLoc()),
                    "cannot make an output of {}; expected a tensor of floats, "
                    "bools or integers up to int32",
                    describe(value));
    OpBuilder builder(function.front().getTerminator());
    Type carrier = carrierElementOf(value, function);
    Value output = Builder(builder, value.getLoc()).cast(value, carrier);
    if (output != value)
      renameValue(cast<OpResult>(value), name.str() + "_source");
    if (failed(addOutput(function, output, name)))
      return failure();
  }
  return success();
}

struct AddOutputsPass : EditPass<impl::AddOutputsPassBase<AddOutputsPass>> {
  using EditPass::EditPass;
  Shorthand shorthand() const override { return {"names"}; }

  LogicalResult apply(Edit &edit) override {
    if (names.empty() || llvm::is_contained(names, ""))
      return failAt(edit.loc, "expected the names of the values to add");
    return success(llvm::all_of(names, [&](const std::string &name) {
      return succeeded(exposeValue(edit, name));
    }));
  }
};

/// Removes the dead ops, and the inputs that this leaves without a use.
LogicalResult pruneInputs(func::FuncOp function) {
  std::vector<std::string> used;
  for (BlockArgument input : function.getArguments())
    if (!input.use_empty())
      used.push_back(inputName(function, input.getArgNumber()));
  removeDeadOps(function);
  for (const std::string &name : used) {
    if (!findInput(function, name).use_empty() ||
        function.getNumArguments() == 1)
      continue;
    emitRemark(sourceLoc(function.getLoc()),
               fmt::format("'{}' goes too, since no output needs it", name));
    if (failed(dropInput(function, name)))
      return failure();
  }
  return success();
}

struct DropOutputsPass : EditPass<impl::DropOutputsPassBase<DropOutputsPass>> {
  using EditPass::EditPass;
  Shorthand shorthand() const override { return {"names"}; }

  LogicalResult drop(Edit &edit, StringRef name) {
    bool isPipeline = edit.model.isPipeline();
    if (isPipeline) {
      std::vector<Feature> shown = describedInterface(edit.model).outputs;
      if (std::ranges::count(shown, name.str(), &Feature::name) == 0)
        return failAt(edit.loc, "the pipeline has no output '{}'", name);
      if (shown.size() == 1)
        return failAt(edit.loc, "cannot drop '{}', the last output", name);
      // A stage of another kind keeps what it gives.
      if (!stagesWith(edit.model, name).back()->program()) {
        DescribedFeature(edit.model, "", name).setExposed(false);
        return success();
      }
    }
    FailureOr<SmallVector<Site>> sites = edit.findOutputs(name);
    if (failed(sites))
      return failure();
    for (Site &site : *sites) {
      if (failed(edit.hideOutput(site)))
        return failure();
      if (site.function.getNumResults() == 0)
        return failAt(edit.loc, "cannot drop '{}', the last output of '{}'",
                      name, site.function.getName());
      if (isPipeline)
        removeDeadOps(site.function);
      else if (failed(pruneInputs(site.function)))
        return failure();
    }
    return success();
  }

  LogicalResult apply(Edit &edit) override {
    if (names.empty() || llvm::is_contained(names, ""))
      return failAt(edit.loc, "expected the names of the outputs to drop");
    return success(llvm::all_of(names, [&](const std::string &name) {
      return succeeded(drop(edit, name));
    }));
  }
};

LogicalResult readMetadata(StringRef path, MLIRContext *context,
                           MetadataEdit &metadata, Pairs &summaries) {
  FailureOr<json::Object> fields = readJsonObject(path.str(), context);
  if (failed(fields))
    return failure();
  Location loc = fileLoc(context, path.str());
  llvm::StringMap<std::optional<std::string> *> texts = {
      {"author", &metadata.author},
      {"license", &metadata.license},
      {"version", &metadata.version},
      {"summary", &metadata.summary}};
  for (const auto &[key, value] : *fields) {
    StringRef field = key;
    if (auto *text = texts.lookup(field); text && value.getAsString()) {
      *text = value.getAsString()->str();
      continue;
    }
    if ((field != "user" && field != "features") || !value.getAsObject())
      return failAt(loc,
                    "cannot use '{}'; expected author, license, version or "
                    "summary as a string, or user or features as an object",
                    field);
    Pairs &pairs = field == "user" ? metadata.userDefined : summaries;
    for (const auto &[name, text] : *value.getAsObject()) {
      if (!text.getAsString())
        return failAt(loc, "'{}' in '{}' is not a string", name.str(), field);
      pairs.emplace_back(name.str(), text.getAsString()->str());
    }
    llvm::sort(pairs);
  }
  return success();
}

struct SetMetadataPass : EditPass<impl::SetMetadataPassBase<SetMetadataPass>> {
  using EditPass::EditPass;

  static LogicalResult append(ArrayRef<std::string> entries, Location loc,
                              Pairs &pairs) {
    FailureOr<Pairs> more =
        entries.empty() ? Pairs() : parsePairs(entries, "name=text", loc);
    if (succeeded(more))
      llvm::append_range(pairs, *more);
    return more;
  }

  LogicalResult apply(Edit &edit) override {
    MetadataEdit metadata;
    Pairs summaries;
    if ((!file.empty() &&
         failed(readMetadata(file, &getContext(), metadata, summaries))) ||
        failed(append(*user, edit.loc, metadata.userDefined)) ||
        failed(append(*features, edit.loc, summaries)))
      return failure();
    auto take = [](const auto &option, std::optional<std::string> &field) {
      if (option.hasValue())
        field = option.getValue();
    };
    take(author, metadata.author);
    take(license, metadata.license);
    take(version, metadata.version);
    take(summary, metadata.summary);
    editMetadata(edit.model, metadata);
    for (const auto &[name, text] : summaries) {
      FailureOr<SmallVector<Site>> sites = findDescribed(edit, name);
      if (failed(sites))
        return failure();
      for (Site &site : *sites)
        DescribedFeature(edit.model, site.function.getName(), name)
            .setSummary(text);
    }
    return success();
  }
};

} // namespace
} // namespace mil
