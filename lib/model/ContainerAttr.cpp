//===- ContainerAttr.cpp - A container's contents, carried in .mlir -------===//

#include "lib/model/ContainerAttr.h"

#include "dialect/AttributeNames.h"
#include "lib/model/Files.h"
#include "lib/package/Description.h"

using namespace mlir;

namespace mil {

/// Raise it when an older reader would misread what we write.
static constexpr int32_t formatVersion = 1;

static DictionaryAttr packContainer(const Specification &model,
                                    MLIRContext *context) {
  mlir::Builder builder(context);
  NamedAttrList fields;
  auto addBytes = [&](StringRef name, StringRef bytes) {
    if (!bytes.empty())
      fields.set(name, builder.getStringAttr(bytes));
  };
  auto addFiles = [&](StringRef name, const SideFiles &files) {
    NamedAttrList entries;
    for (const auto &[path, file] : files)
      entries.set(path, builder.getStringAttr(file->getBuffer()));
    if (!entries.empty())
      fields.set(name, entries.getDictionary(context));
  };
  fields.set("format", builder.getI32IntegerAttr(formatVersion));
  if (model.kind != ModelKind::Program)
    fields.set("kind",
               builder.getI32IntegerAttr(static_cast<int32_t>(model.kind)));
  if (model.version != 0)
    fields.set("specification", builder.getI32IntegerAttr(model.version));
  addBytes("description", model.description.value_or(""));
  addBytes("remainder", model.remainder);
  addBytes("name", model.name);
  addFiles("compiled_files", model.compiledFiles);
  addFiles("package_files", model.packageFiles);
  return fields.getDictionary(context);
}

OwningOpRef<ModuleOp> packModule(const Specification &model,
                                 MLIRContext *context) {
  ModuleOp program = model.program();
  OwningOpRef<ModuleOp> module =
      program ? program.cloneWithoutRegions()
              : ModuleOp::create(UnknownLoc::get(context));
  if (program)
    module->getBodyRegion().takeBody(program.getBodyRegion());
  for (const Specification &stage : model.stages)
    module->push_back(packModule(stage, context).release());
  (*module)->setAttr(containerAttrName, packContainer(model, context));
  return module;
}

static LogicalResult unpackFiles(DictionaryAttr entries, Location loc,
                                 SideFiles &files) {
  for (NamedAttribute entry :
       entries ? entries.getValue() : ArrayRef<NamedAttribute>()) {
    std::string path = entry.getName().str();
    auto bytes = dyn_cast<StringAttr>(entry.getValue());
    if (!staysInside(path))
      return failAt(loc, "the side file '{}' leaves the model's folder", path);
    if (!bytes)
      return failAt(loc, "the side file '{}' is not a string", path);
    setContents(files, path, bytes);
  }
  return success();
}

static LogicalResult unpackContainer(Attribute attribute, Location loc,
                                     Specification &model) {
  auto fields = dyn_cast<DictionaryAttr>(attribute);
  auto integer = [&](StringRef name, int32_t absent) {
    auto value = fields.getAs<IntegerAttr>(name);
    return value ? static_cast<int32_t>(
                       value.getValue().getLimitedValue(INT32_MAX))
                 : absent;
  };
  auto bytes = [&](StringRef name) {
    auto value = fields.getAs<StringAttr>(name);
    return value ? value.str() : "";
  };
  if (int32_t format = fields ? integer("format", 0) : 0;
      format != formatVersion)
    return failAt(
        loc, "'{}' has format {}; this version of mil-mlir reads format {}",
        containerAttrName, format, formatVersion);
  for (NamedAttribute field : fields) {
    Attribute value = field.getValue();
    if (!llvm::StringSwitch<bool>(field.getName())
             .Case("kind", isa<IntegerAttr>(value))
             .Case("specification", isa<IntegerAttr>(value))
             .Case("description", isa<StringAttr>(value))
             .Case("remainder", isa<StringAttr>(value))
             .Case("name", isa<StringAttr>(value))
             .Case("compiled_files", isa<DictionaryAttr>(value))
             .Case("package_files", isa<DictionaryAttr>(value))
             .Default(true))
      return failAt(loc, "'{}' in '{}' is the wrong kind of attribute",
                    field.getName().getValue(), containerAttrName);
  }

  model.kind = static_cast<ModelKind>(
      integer("kind", static_cast<int32_t>(ModelKind::Program)));
  model.version = integer("specification", 0);
  model.remainder = bytes("remainder");
  model.name = bytes("name");
  if (std::string description = bytes("description"); !description.empty()) {
    if (!isDescription(description))
      return failAt(loc, "the description in '{}' is damaged",
                    containerAttrName);
    model.description = std::move(description);
  }
  return success(
      succeeded(unpackFiles(fields.getAs<DictionaryAttr>("compiled_files"), loc,
                            model.compiledFiles)) &&
      succeeded(unpackFiles(fields.getAs<DictionaryAttr>("package_files"), loc,
                            model.packageFiles)));
}

FailureOr<Specification> unpackModule(OwningOpRef<ModuleOp> module) {
  Specification model;
  if (Attribute container = (*module)->removeAttr(containerAttrName))
    if (failed(unpackContainer(container, module->getLoc(), model)))
      return failure();
  if (model.kind == ModelKind::Program) {
    model.setProgram(std::move(module));
    return model;
  }

  for (Operation &op : llvm::make_early_inc_range(*module->getBody())) {
    auto nested = dyn_cast<ModuleOp>(op);
    if (!nested || !model.isPipeline())
      return failAt(op.getLoc(),
                    "found '{}' in a model of kind {}; expected {}",
                    op.getName().getStringRef(), nameOf(model.kind),
                    model.isPipeline() ? "a module for each stage" : "no ops");
    nested->remove();
    FailureOr<Specification> stage = unpackModule(nested);
    if (failed(stage))
      return failure();
    model.stages.push_back(std::move(*stage));
  }
  if (model.isPipeline() && model.stages.empty())
    return failAt(module->getLoc(),
                  "the pipeline has no stages; expected at least one");
  return model;
}

} // namespace mil
