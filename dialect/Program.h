//===- Program.h - A program's attributes and interface -------------------===//
//
// A program is a module of `func.func`s. What MIL says of programs, functions
// and their inputs and outputs lives in the attributes named here.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_PROGRAM_H
#define MIL_DIALECT_PROGRAM_H

#include "dialect/Ops.h"

namespace mil {

/// On the module: `"1.0"` or `"1.3"`.
constexpr llvm::StringLiteral versionAttrName = "mil.version";
/// On the module, a function or an op: a dictionary of its MIL attributes.
constexpr llvm::StringLiteral attributesAttrName = "mil.attributes";
/// On a function, or on an op that names its own: `"ios18"`.
constexpr llvm::StringLiteral opsetAttrName = "mil.opset";
/// On each argument and result of a function.
constexpr llvm::StringLiteral nameAttrName = "mil.name";
/// On the module of a model that names the function to run by default.
constexpr llvm::StringLiteral defaultFunctionAttrName = "mil.default_function";

/// The function that the program names, or else `main`, or else the first; null
/// if it has none.
mlir::func::FuncOp defaultFunction(mlir::ModuleOp program);

Opset parseOpset(llvm::StringRef name);
llvm::StringRef nameOf(Opset opset);
/// The opset of the function that is or holds `op`; ios18 if it names none.
Opset opsetOf(mlir::Operation *op);

/// Names in the interface, or `input0`, `output0` and so on where there is
/// none.
std::string inputName(mlir::func::FuncOp function, unsigned index);
std::string outputName(mlir::func::FuncOp function, unsigned index);

} // namespace mil

#endif // MIL_DIALECT_PROGRAM_H
