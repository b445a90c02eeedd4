//===- Binding.h - From a sample to a function's arguments ----------------===//

#ifndef MIL_PASSES_NUMERICS_BINDING_H
#define MIL_PASSES_NUMERICS_BINDING_H

#include "lib/samples/SampleFiles.h"
#include "passes/numerics/Ranges.h"

namespace mil {

/// A port for each argument, with what its model's description says of it.
absl::StatusOr<std::vector<Port>> portsOf(mlir::func::FuncOp function);

/// Picks an array for each port by name, and converts it. An optional input
/// that is absent has its default, and a state is zeros.
absl::StatusOr<Arguments> bindArguments(llvm::ArrayRef<Port> ports,
                                        const TensorMap &arrays);

/// An array that no function takes is harmless, unless it may be a misspelling
/// of one that was left out. That is an error for an optional input, and a
/// warning for a state.
absl::Status checkSpelling(mlir::func::FuncOp function,
                           llvm::ArrayRef<Port> ports, const TensorMap &arrays);

} // namespace mil

#endif // MIL_PASSES_NUMERICS_BINDING_H
