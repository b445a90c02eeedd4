//===- HostAlgebra.h - The JIT's products ---------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_HOSTALGEBRA_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_HOSTALGEBRA_H

#include "lib/compression/Matrix.h"
#include "lib/execution/Executable.h"
#include "lib/runtime/ThreadPool.h"

namespace mil {

/// Multiplies with a `matmul` of flexible extents, which the host compiles
/// once.
class HostAlgebra : public Algebra {
public:
  explicit HostAlgebra(mlir::MLIRContext *context);

  Matrix multiply(const MatrixBlock &left, const MatrixBlock &right) override;
  void forEach(int64_t items, absl::FunctionRef<void(int64_t)> work) override;

  /// Fails, with an error, if any result so far was not the true one.
  mlir::LogicalResult check() const;

private:
  mlir::LogicalResult compile();

  mlir::MLIRContext *context;
  runtime::ThreadPool pool;
  mlir::OwningOpRef<mlir::ModuleOp> program;
  std::unique_ptr<Executable> product;
  bool hasFailed = false;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_HOSTALGEBRA_H
