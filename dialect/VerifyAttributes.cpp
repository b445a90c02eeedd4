//===- VerifyAttributes.cpp - Refuses unknown mil.* attributes ------------===//
//
// Exporters drop what they do not know, so a misspelt or invented attribute
// would otherwise vanish in silence.
//
//===----------------------------------------------------------------------===//

#include "dialect/AttributeNames.h"
#include "dialect/Names.h"
#include "dialect/Program.h"

using namespace mlir;

namespace mil {

static LogicalResult checkName(Operation *op, NamedAttribute attribute,
                               StringRef holder, ArrayRef<StringRef> known) {
  if (llvm::is_contained(known, attribute.getName().strref()))
    return success();
  return emitError(
      sourceLoc(op->getLoc()),
      fmt::format("'{}' is not an attribute of {}; expected one of {}",
                  attribute.getName().strref(), holder,
                  fmt::join(known, ", ")));
}

LogicalResult MILDialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attribute) {
  if (isa<ModuleOp>(op))
    return checkName(op, attribute, "a program",
                     {attributesAttrName, containerAttrName,
                      defaultFunctionAttrName, unknownFieldsAttrName,
                      versionAttrName});
  if (isa<func::FuncOp>(op))
    return checkName(op, attribute, "a function",
                     {attributesAttrName, opsetAttrName, signatureAttrName,
                      unknownFieldsAttrName});
  return checkName(op, attribute, "an op",
                   {attributesAttrName, opsetAttrName, unknownFieldsAttrName});
}

LogicalResult MILDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                   unsigned,
                                                   NamedAttribute attribute) {
  return checkName(op, attribute, "an input", {nameAttrName});
}

LogicalResult
MILDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                        NamedAttribute attribute) {
  return checkName(op, attribute, "an output", {labelsAttrName, nameAttrName});
}

} // namespace mil
