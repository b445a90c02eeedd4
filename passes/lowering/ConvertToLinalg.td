//===- ConvertToLinalg.td - From mil to upstream dialects ----*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ConvertMILToLinalg : Pass<"convert-mil-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lower to linalg on tensors, in upstream dialects only";
  let description = [{
    Gives MLIR that upstream's `mlir-opt` reads: `linalg`, `tensor`, `scf`,
    `arith`, `math` and `cf.assert`.

    - Weights are decompressed, and the large ones become `dense_resource`s.
    - Integers become signless. fp16 is stored as declared, and computed in fp32.
    - A state becomes a tensor argument, and its final value a further result.
    - A list is a tensor with one more axis, so its elements must have one shape.
      A dictionary is the tensor of its values.
    - A string label is an index into the result's `mil.labels`.
    - What depends on run-time shapes or data is checked by `cf.assert`.
  }];
  let options = [
    Option<"roundResults", "round-results", "bool", "true",
           "Round each fp16 result; if false, mark that rounding as optional">,
    Option<"keepForCodegen", "keep-for-codegen", "bool", "false",
           "Leave weights and fused attention as the JIT receives them">,
  ];
}
