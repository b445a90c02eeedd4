//===- Codegen.h - From linalg on tensors to kernels and a plan -----------===//
//
// Walks a lowered function once. Views and element-wise ops are only recorded;
// a kernel is formed where a value must reach memory, from everything that led
// to it. docs/architecture.md lists the forms that the function may hold.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_CODEGEN_CODEGEN_H
#define MIL_PASSES_CODEGEN_CODEGEN_H

#include "lib/runtime/PackedWeights.h"
#include "lib/runtime/Plan.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "passes/codegen/Target.h"

#include <functional>

namespace mil::codegen {

struct CodegenOptions {
  Target target;
  /// Lets large products use 16-bit integers.
  bool fast = false;
  /// Whether the kernel of this name is compiled already, so needs no IR.
  std::function<bool(llvm::StringRef name)> isCompiled;
};

struct Kernel {
  /// Its kind, then a hash of all that its code depends on.
  std::string name;
  /// One function of that name, in `scf`, `vector`, `arith`, `math` and `llvm`.
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

/// A constant that must be packed into a slot before the plan runs.
struct WeightToPack {
  int32_t slot;
  /// The constant whose dense value is to be `source.elements`, if that is
  /// unset.
  mlir::Value dense;
  MatrixSource source;
  StripFormat format;
};

struct CompiledFunction {
  /// Lacks its `kernels`, and the constants that are `weights`.
  Plan plan;
  std::vector<Kernel> kernels;
  std::vector<WeightToPack> weights;
  /// What each of the plan's messages says, and where.
  std::vector<std::pair<mlir::Location, std::string>> messages;
};

/// `signature` is the function's type before it was lowered.
mlir::FailureOr<CompiledFunction> formKernels(mlir::func::FuncOp function,
                                              mlir::FunctionType signature,
                                              const CodegenOptions &options);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_CODEGEN_H
