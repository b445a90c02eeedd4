//===- Unit.h - What the kernels of one function share --------------------===//

#ifndef MIL_PASSES_CODEGEN_PLAN_UNIT_H
#define MIL_PASSES_CODEGEN_PLAN_UNIT_H

#include "passes/codegen/plan/CompiledFunction.h"
#include "passes/codegen/plan/Expr.h"
#include "passes/codegen/plan/PlanBuilder.h"
#include "passes/codegen/target/Target.h"

#include <functional>

namespace mil::codegen {

struct CodegenOptions {
  Target target;
  /// Lets large products use 16-bit integers.
  bool fast = false;
  /// Each op rounds to fp16, and an overflow must stay an infinity.
  bool roundsEachOp = false;
  /// The plan is only to be read: it gets no kernel's IR and no constants, and
  /// weight files may be absent.
  bool isDryRun = false;
  /// Whether the kernel of this name is compiled already, so needs no IR.
  std::function<bool(llvm::StringRef name)> isCompiled;
};

/// Whether each stage's IR is verified, which `$MIL_VERIFY_JIT` asks for.
bool verifiesStages();

struct Unit {
  Unit(mlir::MLIRContext *context, const CodegenOptions &options)
      : context(context), options(options), builder(result.plan) {}

  Buffer *allocate(mlir::Type storage, const Size &count);
  /// Loads a constant, if this is its first use.
  int32_t slotOf(Buffer &buffer);
  /// Memory that lasts between calls, and holds some `part` of `constant`.
  Buffer *addTable(const Tensor &table, mlir::Value constant,
                   llvm::StringRef part);

  mlir::MLIRContext *context;
  const CodegenOptions &options;
  CompiledFunction result;
  PlanBuilder builder;
  ExprPool pool;
  llvm::StringMap<int32_t> kernelOfKey;
  /// Weights that are packed already, by their constant and the view of it.
  std::map<std::pair<void *, std::vector<int64_t>>, size_t> packedWeights;
  /// What expanding palettes for speed has added to them.
  int64_t widenedBytes = 0;
  /// The op being planned, which names a kernel that only copies.
  mlir::Operation *current = nullptr;
  /// Set once an error has been reported.
  bool hasFailed = false;
};

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_PLAN_UNIT_H
