//===- LiteralParser.h - Reads MIL's values -------------------------------===//

#ifndef MIL_LIB_TEXT_LITERALPARSER_H
#define MIL_LIB_TEXT_LITERALPARSER_H

#include "lib/text/TokenStream.h"

namespace mil {

/// A type, then a literal or a BLOBFILE in parentheses.
mlir::ParseResult parseValue(TokenStream &in, mlir::TypedAttr &value);

/// `name = value` pairs between `open` and `close`, each name at most once.
mlir::ParseResult
parseNamedValues(TokenStream &in, llvm::StringRef open, llvm::StringRef close,
                 llvm::SmallVectorImpl<mlir::NamedAttribute> &values);

} // namespace mil

#endif // MIL_LIB_TEXT_LITERALPARSER_H
