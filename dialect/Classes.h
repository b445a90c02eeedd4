//===- Classes.h - The labels of a classifier -----------------------------===//

#ifndef MIL_DIALECT_CLASSES_H
#define MIL_DIALECT_CLASSES_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"

namespace mil {

/// A vector of strings or integers, or null unless the labels are constants.
mlir::FailureOr<Tensor> classesOf(ClassifyOp op);

} // namespace mil

#endif // MIL_DIALECT_CLASSES_H
