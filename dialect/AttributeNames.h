//===- AttributeNames.h - Attributes that few components read -------------===//
//
// With those of Program.h, these are all the `mil.*` attributes that the
// verifier accepts.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_ATTRIBUTENAMES_H
#define MIL_DIALECT_ATTRIBUTENAMES_H

#include "llvm/ADT/StringRef.h"

namespace mil {

/// On the module of an `.mlir` file: the rest of the model's container.
constexpr llvm::StringLiteral containerAttrName = "mil.container";
/// On a module, a function or an op: the fields of its protobuf message that we
/// do not know, serialised. A block's are on its terminator.
constexpr llvm::StringLiteral unknownFieldsAttrName = "mil.unknown_fields";
/// On a lowered result that holds indices: the strings that they pick.
constexpr llvm::StringLiteral labelsAttrName = "mil.labels";
/// On a function prepared for the CPU: its type before the lowering.
constexpr llvm::StringLiteral signatureAttrName = "mil.signature";

} // namespace mil

#endif // MIL_DIALECT_ATTRIBUTENAMES_H
