//===- Lists.h - Run-time values, and the ops on lists --------------------===//

#ifndef MIL_LIB_REFERENCE_LISTS_H
#define MIL_LIB_REFERENCE_LISTS_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"

namespace mil::reference {

struct List {
  /// An element that was never written is no tensor.
  std::vector<Tensor> elements;
  /// Whether a write past the end makes the list longer.
  bool grows = false;
};

/// One of the three is set. A dictionary is the tensor of its values.
struct RuntimeValue {
  Tensor tensor;
  std::shared_ptr<List> list;
  std::shared_ptr<Tensor> state;
};

/// Whether `op` makes or takes a list, as `classify` does.
bool isListOp(mlir::Operation *op);

/// Updates a list in place if nothing but `operands` holds it.
mlir::FailureOr<llvm::SmallVector<RuntimeValue, 4>>
runListOp(mlir::Operation *op, llvm::ArrayRef<RuntimeValue> operands);

/// The value of a constant list.
mlir::FailureOr<RuntimeValue> readList(ConstOp op);

} // namespace mil::reference

#endif // MIL_LIB_REFERENCE_LISTS_H
