//===- Names.cpp - MIL's names, kept in locations -------------------------===//
//
// A named location is the source fused with `[[results...], name?]`, and that
// of a literal is the source fused with `unit`.
//
//===----------------------------------------------------------------------===//

#include "dialect/Names.h"

#include "dialect/Program.h"
#include "dialect/Types.h"

using namespace mlir;

namespace mil {

static Location withMetadata(Location source, Attribute metadata) {
  // The builder that takes a context keeps an unknown source as it is.
  return FusedLoc::get(source.getContext(), ArrayRef(sourceLoc(source)),
                       metadata);
}

static Attribute metadataOf(Location loc) {
  auto fused = dyn_cast<FusedLoc>(loc);
  return fused ? fused.getMetadata() : Attribute();
}

static StringAttr resultName(Location loc, unsigned index) {
  auto names = dyn_cast_if_present<ArrayAttr>(metadataOf(loc));
  auto results =
      names && !names.empty() ? dyn_cast<ArrayAttr>(names[0]) : ArrayAttr();
  return results && index < results.size()
             ? dyn_cast<StringAttr>(results[index])
             : StringAttr();
}

Location namedLoc(Location source, ArrayRef<StringRef> results,
                  std::optional<StringRef> opName) {
  mlir::Builder builder(source.getContext());
  SmallVector<Attribute, 2> names = {builder.getStrArrayAttr(results)};
  if (opName)
    names.push_back(builder.getStringAttr(*opName));
  return withMetadata(source, builder.getArrayAttr(names));
}

Location literalLoc(Location source) {
  return withMetadata(source, UnitAttr::get(source.getContext()));
}

bool isLiteral(Value value) {
  return value.getDefiningOp<ConstOp>() &&
         isa_and_present<UnitAttr>(metadataOf(value.getLoc()));
}

Location sourceLoc(Location loc) {
  if (auto place = loc->findInstanceOf<FileLineColLoc>())
    return place;
  return UnknownLoc::get(loc.getContext());
}

unsigned sourceLine(Location loc) {
  auto place = loc->findInstanceOf<FileLineColLoc>();
  return place ? place.getLine() : 0;
}

StringRef nameOf(Value value) {
  StringAttr name;
  if (auto result = dyn_cast<OpResult>(value)) {
    name = resultName(value.getLoc(), result.getResultNumber());
  } else {
    auto argument = cast<BlockArgument>(value);
    if (auto function = dyn_cast_if_present<func::FuncOp>(
            argument.getOwner()->getParentOp()))
      name = function.getArgAttrOfType<StringAttr>(argument.getArgNumber(),
                                                   nameAttrName);
    if (!name)
      name = resultName(value.getLoc(), 0);
  }
  return name ? name.getValue() : StringRef();
}

std::optional<StringRef> opNameOf(Operation *op) {
  auto names = dyn_cast_if_present<ArrayAttr>(metadataOf(op->getLoc()));
  if (names && names.size() == 2)
    if (auto name = dyn_cast<StringAttr>(names[1]))
      return name.getValue();
  return std::nullopt;
}

StringRef kindOf(Operation *op) {
  if (auto opaque = dyn_cast<OpaqueOp>(op))
    return opaque.getKind();
  return op->getName().stripDialect();
}

std::string describe(Operation *op) {
  StringRef name = op->getNumResults() ? nameOf(op->getResult(0)) : StringRef();
  if (name.empty())
    name = opNameOf(op).value_or("");
  return name.empty() ? kindOf(op).str()
                      : fmt::format("{} '{}'", kindOf(op), name);
}

std::string describe(Value value) {
  StringRef name = nameOf(value);
  if (name.empty())
    return fmt::format("a value of type {}", spell(value.getType()));
  return fmt::format("'{}' ({})", name, spell(value.getType()));
}

InFlightDiagnostic emitOpError(Operation *op, const std::string &message) {
  return emitError(sourceLoc(op->getLoc()))
         << fmt::format("{}: {}", describe(op), message);
}

} // namespace mil
