//===- Attributes.td - MIL values ----------------------------*- tablegen -*-===//
//
// Every MIL value is a `TypedAttr`: a builtin dense attribute for a tensor of
// numbers or strings, or one of the two below.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_ATTRIBUTES_TD
#define MIL_DIALECT_ATTRIBUTES_TD

include "dialect/Base.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"

def MIL_BlobAttr : AttrDef<MIL_Dialect, "Blob", [TypedAttrInterface]> {
  let mnemonic = "blob";
  let summary = "A tensor in a weight file, which is read only on demand";
  let parameters = (ins AttributeSelfTypeParameter<"">:$type,
                        "::mlir::StringAttr":$path, "uint64_t":$offset);
  let assemblyFormat = "`<` $path `,` $offset `>`";
}

def MIL_AggregateAttr : AttrDef<MIL_Dialect, "Aggregate", [TypedAttrInterface]> {
  let mnemonic = "aggregate";
  let summary = "A list, a tuple, or a dictionary with keys and values in turn";
  let parameters = (ins AttributeSelfTypeParameter<"">:$type,
                        "::mlir::ArrayAttr":$elements);
  let assemblyFormat = "`<` $elements `>`";
}

#endif // MIL_DIALECT_ATTRIBUTES_TD
