//===- LowerToLLVM.td - From mil to the LLVM dialect ---------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def LowerToLLVM : Pass<"mil-lower-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Lower to the LLVM dialect, with upstream passes";
  let description = [{
    Runs `--convert-mil-to-linalg`, then upstream's bufferization and
    conversions. The result is plain loops, for `mlir-translate` or `mlir-runner`;
    `mil-run` has a code generator of its own, which is much faster.

    Each function also gets a C interface, `_mlir_ciface_<name>`. It takes dense
    row-major memrefs, which it does not change, and gives ones that the caller
    frees. The code calls the C library, and `memrefCopy` of MLIR's
    `mlir_c_runner_utils`.
  }];
}
