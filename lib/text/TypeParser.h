//===- TypeParser.h - Reads MIL's types -----------------------------------===//

#ifndef MIL_LIB_TEXT_TYPEPARSER_H
#define MIL_LIB_TEXT_TYPEPARSER_H

#include "lib/text/TokenStream.h"

namespace mil {

/// Whether `word` starts a type that has `<...>` after it.
bool isTypeConstructor(llvm::StringRef word);

/// Takes both spellings of a scalar: `fp16` and `tensor<fp16, []>`.
mlir::ParseResult parseMILType(TokenStream &in, mlir::Type &type);

} // namespace mil

#endif // MIL_LIB_TEXT_TYPEPARSER_H
