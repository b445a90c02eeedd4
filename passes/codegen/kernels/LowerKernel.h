//===- LowerKernel.h - A kernel in the LLVM dialect -----------------------===//

#ifndef MIL_PASSES_CODEGEN_KERNELS_LOWERKERNEL_H
#define MIL_PASSES_CODEGEN_KERNELS_LOWERKERNEL_H

#include "mlir/IR/BuiltinOps.h"

#include <memory>

namespace mil::codegen {

/// Holds the patterns, which take longer to build than a small kernel takes to
/// lower.
class KernelLowering {
public:
  explicit KernelLowering(mlir::MLIRContext *context);
  ~KernelLowering();

  mlir::LogicalResult lower(mlir::ModuleOp module) const;

private:
  struct Patterns;
  std::unique_ptr<Patterns> patterns;
};

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_KERNELS_LOWERKERNEL_H
