//===- InterfaceEdits.h - Edits of a function's inputs and outputs --------===//
//
// A save brings a description in line with the IR by name, which suits a
// rewrite. These edits change what a name stands for, so they also tell the
// description of the model that holds the function, if one does. Those that can
// fail report an error and change nothing.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_MODEL_INTERFACEEDITS_H
#define MIL_LIB_MODEL_INTERFACEEDITS_H

#include "dialect/Ops.h"

namespace mil {

/// An input or a state, or null.
mlir::BlockArgument findInput(mlir::func::FuncOp function,
                              llvm::StringRef name);
/// The operand of the function's `return`, or null.
mlir::OpOperand *findOutput(mlir::func::FuncOp function, llvm::StringRef name);

/// Fails unless Core ML takes `name`, and no feature of the function has it, or
/// of its pipeline.
mlir::LogicalResult checkNewFeatureName(mlir::func::FuncOp function,
                                        llvm::StringRef name);

/// Names an op's result, and the op if that had the result's name.
void renameValue(mlir::OpResult value, llvm::StringRef name);

/// Renames an input, state or output, which keeps its shapes and all that the
/// description says of it. In a pipeline, every stage follows.
mlir::LogicalResult renameFeature(mlir::func::FuncOp function,
                                  llvm::StringRef from, llvm::StringRef to);

/// Appends an input, or a state if the type is one.
mlir::FailureOr<mlir::BlockArgument>
addInput(mlir::func::FuncOp function, mlir::Type type, llvm::StringRef name);
/// Fails if the input has uses.
mlir::LogicalResult dropInput(mlir::func::FuncOp function,
                              llvm::StringRef name);

/// Appends `value`, which is of the function's own block, with the type that it
/// has. A pipeline gains the output too.
mlir::LogicalResult addOutput(mlir::func::FuncOp function, mlir::Value value,
                              llvm::StringRef name);
/// Leaves the ops that only this output needed. It may be the last one. Fails
/// if a later stage of a pipeline takes it.
mlir::LogicalResult dropOutput(mlir::func::FuncOp function,
                               llvm::StringRef name);

/// Call it after changing the type of an input or an output. It updates the
/// function's type, and has an array described by exactly its new elements,
/// where a save would leave it as doubles, or its default value as it was.
void noteRetypedFeature(mlir::func::FuncOp function, llvm::StringRef name);

} // namespace mil

#endif // MIL_LIB_MODEL_INTERFACEEDITS_H
