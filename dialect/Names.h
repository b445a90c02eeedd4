//===- Names.h - MIL's names, kept in locations ---------------------------===//
//
// CSE ignores locations and a rewrite passes them on, so names neither block
// rewrites nor get lost in them. Names need not be unique: exporters make them
// so.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_NAMES_H
#define MIL_DIALECT_NAMES_H

#include "dialect/Ops.h"

namespace mil {

/// The location of an op, or of a block argument, that defines `results`.
/// `opName` is the op's optional `name` attribute.
mlir::Location namedLoc(mlir::Location source,
                        llvm::ArrayRef<llvm::StringRef> results,
                        std::optional<llvm::StringRef> opName = std::nullopt);

/// The location of a constant that is written in place as an argument.
mlir::Location literalLoc(mlir::Location source);
bool isLiteral(mlir::Value value);

/// The place in the source alone, for an op that should not inherit names.
mlir::Location sourceLoc(mlir::Location loc);
/// The line in the source, or 0.
unsigned sourceLine(mlir::Location loc);

/// The value's name, or empty if it has none.
llvm::StringRef nameOf(mlir::Value value);
/// The op's `name` attribute.
std::optional<llvm::StringRef> opNameOf(mlir::Operation *op);

/// MIL's name for the kind of op, such as `softmax`.
llvm::StringRef kindOf(mlir::Operation *op);
/// `softmax 'probs'`
std::string describe(mlir::Operation *op);
/// `'logits' (tensor<fp16, [1, 8]>)`
std::string describe(mlir::Value value);

/// Reports `softmax 'probs': <message>` at the op's place in the source.
mlir::InFlightDiagnostic emitOpError(mlir::Operation *op,
                                     const std::string &message);

} // namespace mil

#endif // MIL_DIALECT_NAMES_H
