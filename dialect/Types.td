//===- Types.td - MIL types that MLIR has no builtin for -----*- tablegen -*-===//
//
// Tensors are builtin ranked tensors, and a scalar has rank 0. `intN` is `iN`,
// `uintN` is `uiN`, `bool` is `i1`, and a tuple is the builtin one.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_TYPES_TD
#define MIL_DIALECT_TYPES_TD

include "dialect/Base.td"
include "mlir/IR/AttrTypeBase.td"

class MIL_Type<string name, string keyword> : TypeDef<MIL_Dialect, name> {
  let mnemonic = keyword;
}

def MIL_StringType : MIL_Type<"String", "string"> {
  let summary = "The element type of strings";
}

def MIL_StateType : MIL_Type<"State", "state"> {
  let summary = "A tensor that keeps its value between calls";
  let parameters = (ins "::mlir::RankedTensorType":$valueType);
  let assemblyFormat = "`<` $valueType `>`";
}

def MIL_ListType : MIL_Type<"List", "list"> {
  let summary = "A list, whose `length` may be `ShapedType::kDynamic`";
  let parameters = (ins "::mlir::Type":$elementType, "int64_t":$length);
  let assemblyFormat = "`<` $elementType `,` custom<Extent>($length) `>`";
}

def MIL_DictType : MIL_Type<"Dict", "dict"> {
  let summary = "A dictionary";
  let parameters = (ins "::mlir::Type":$keyType, "::mlir::Type":$valueType);
  let assemblyFormat = "`<` $keyType `,` $valueType `>`";
}

def MIL_TensorBufferType : MIL_Type<"TensorBuffer", "tensor_buffer"> {
  let summary = "A tensor with a memory layout, found in dumps of Apple's runtime";
  let description = [{
    `layout` holds a `[name, array<i64: ...>]` pair for each field, in order.
  }];
  let parameters = (ins "::mlir::Type":$elementType, "::mlir::ArrayAttr":$layout);
  let assemblyFormat = "`<` $elementType `,` $layout `>`";
}

#endif // MIL_DIALECT_TYPES_TD
