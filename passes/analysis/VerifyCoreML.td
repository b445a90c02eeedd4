//===- VerifyCoreML.td - Checks Core ML's rules --------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def VerifyCoreMLPass : Pass<"mil-verify-coreml", "::mlir::ModuleOp"> {
  let summary = "Report what Core ML or coremltools would refuse";
  let description = [{
    Checks the program, its description and, in a pipeline, how the stages fit,
    against [Core ML's rules](containers.md#core-mls-rules). Each fault is an
    error, so the pass fails if there is any. It needs no weights.
  }];
}
