//===- Executable.h - What every engine gives for a function --------------===//

#ifndef MIL_LIB_EXECUTION_EXECUTABLE_H
#define MIL_LIB_EXECUTION_EXECUTABLE_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"

#include <functional>
#include <memory>
#include <vector>

namespace mil {

/// In all three, `cast` and `write_state` round, and outputs have their
/// declared types.
enum class Precision : uint8_t {
  /// fp16 values are computed, and may be kept, in fp32.
  Fp32,
  /// Every op's result is rounded to its declared type, overflow included.
  Fp16,
  /// The quickest arithmetic that the CPU has, with about the error of `Fp16`.
  Fast,
};

class Executable {
public:
  virtual ~Executable() = default;

  /// Takes one tensor for each argument, of its declared element type and a
  /// shape that fits, and updates those of states in place. A dictionary result
  /// is the tensor of its values. Failures are diagnostics of the context.
  virtual mlir::FailureOr<std::vector<Tensor>>
  run(llvm::ArrayRef<Tensor> arguments) = 0;
};

/// How passes that run a model get an engine. The function must outlive the
/// result.
using Compiler = std::function<mlir::FailureOr<std::unique_ptr<Executable>>(
    mlir::func::FuncOp, Precision)>;

} // namespace mil

#endif // MIL_LIB_EXECUTION_EXECUTABLE_H
