//===- TokenStream.h - Lookahead and errors for the parsers ---------------===//

#ifndef MIL_LIB_TEXT_TOKENSTREAM_H
#define MIL_LIB_TEXT_TOKENSTREAM_H

#include "dialect/Ops.h"
#include "lib/text/Lexer.h"

namespace mil {

class TokenStream {
public:
  TokenStream(llvm::StringRef text, mlir::StringAttr fileName);

  mlir::MLIRContext *getContext() const { return fileName.getContext(); }
  const Token &current() const { return tokens[0]; }
  const Token &following() const { return tokens[1]; }
  mlir::Location locationOf(const Token &token) const;
  mlir::Location here() const { return locationOf(current()); }

  Token take();
  bool takeIf(llvm::StringRef spelling);
  mlir::ParseResult expect(llvm::StringRef spelling);
  /// `what` says which name is wanted, should there be none.
  mlir::ParseResult expectIdentifier(llvm::StringRef what,
                                     llvm::StringRef &name);

  /// `open`, any number of items between commas, and `close`. Lists hold all
  /// that nests in types and literals, so their depth is limited here.
  mlir::ParseResult list(llvm::StringRef open, llvm::StringRef close,
                         llvm::function_ref<mlir::ParseResult()> item);

  mlir::ParseResult error(const Token &token, const std::string &message) const;
  /// `expected <what>, found <the current token>`
  mlir::ParseResult expected(llvm::StringRef what) const;

private:
  Lexer lexer;
  mlir::StringAttr fileName;
  Token tokens[2];
  int64_t depth = 0;
};

} // namespace mil

#endif // MIL_LIB_TEXT_TOKENSTREAM_H
