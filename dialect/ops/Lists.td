//===- Lists.td - Lists of tensors ------------------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_LISTS_TD
#define MIL_DIALECT_OPS_LISTS_TD

include "dialect/ElementTypes.td"

// Lists are values: a write gives a new list, and leaves its operand as it was.

def MIL_MakeListOp : MIL_Op<"make_list",
    [Int<"init_length", "1", constant = 0>, Bool<"dynamic_length", "true">,
     Any<"elem_shape", variadic = 1, optional = 1>, Str<"dtype", "fp32">]> {
  let summary = "A list whose elements are not yet written";
  let description = [{
    With `dynamic_length`, a write beyond the end makes the list longer.

    - (C1) Each of `elem_shape` is a constant: an extent, or a string that names
      an unknown one.
    - (C2) `dtype` is `fp16`, `fp32`, `int32` or `bool`.
    - (C3) `init_length` is not negative.
  }];
}

def MIL_ListLengthOp : MIL_Op<"list_length", [List<"ls">]> {
  let summary = "The number of elements of a list";
}

def MIL_ListReadOp : MIL_Op<"list_read", [List<"ls">,
     Int<"index", constant = 0>]> {
  let summary = "One element of a list";
}

def MIL_ListWriteOp : MIL_Op<"list_write",
    [List<"ls">, Int<"index", constant = 0>, Data<"value", Scalars>]> {
  let summary = "A list with one element replaced";
  let description = [{
    - (C1) `value` has the type of the list's elements.
  }];
}

def MIL_ListGatherOp : MIL_Op<"list_gather", [List<"ls">,
     Data<"indices", "int32">]> {
  let summary = "Stacks some elements of a list along a new first axis";
  let description = [{
    - (C1) `indices` is a vector, and the list holds tensors.
  }];
}

def MIL_ListScatterOp : MIL_Op<"list_scatter",
    [List<"ls">, Data<"indices", "int32">, Data<"value", Scalars>]> {
  let summary = "A list with `value[i]` at each `indices[i]`";
  let description = [{
    - (C1) `indices` is a vector, and the list holds tensors.
    - (C2) `value` has the type that `list_gather` would give.
  }];
}

#endif // MIL_DIALECT_OPS_LISTS_TD
