//===- Jit.h - Compiles a function for the CPU ----------------------------===//

#ifndef MIL_LIB_JIT_JIT_H
#define MIL_LIB_JIT_JIT_H

#include "lib/execution/Executable.h"

#include <string>

namespace mil {

struct JitOptions {
  Precision precision = Precision::Fp32;
  /// 0 is one for each core that the process may use.
  unsigned threads = 0;
  /// An LLVM CPU name, such as `x86-64-v3`; empty is this machine's.
  std::string cpu;
};

/// One call of a kernel.
struct KernelEvent {
  std::string kernel;
  /// The names of the values that it computes, in the source model.
  std::vector<std::string> values;
  double startMicroseconds = 0;
  double microseconds = 0;
  double flops = 0;
  double bytes = 0;
};

class JitExecutable : public Executable {
public:
  /// Runs once, and times each kernel.
  virtual mlir::FailureOr<std::vector<KernelEvent>>
  profile(llvm::ArrayRef<Tensor> arguments) = 0;
};

/// Leaves `function` unchanged.
mlir::FailureOr<std::unique_ptr<JitExecutable>>
compileJit(mlir::func::FuncOp function, const JitOptions &options);

enum class KernelForm : uint8_t { Mlir, Assembly, Plan };

/// Prints the kernels of `function`, or the plan that launches them. The CPU
/// need not be this machine's kind.
mlir::LogicalResult emitKernels(mlir::func::FuncOp function,
                                const JitOptions &options, KernelForm form,
                                llvm::raw_ostream &stream);

} // namespace mil

#endif // MIL_LIB_JIT_JIT_H
