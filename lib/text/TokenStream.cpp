//===- TokenStream.cpp - Lookahead and errors for the parsers -------------===//

#include "lib/text/TokenStream.h"

#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace mil {

TokenStream::TokenStream(StringRef text, StringAttr fileName)
    : lexer(text), fileName(fileName), tokens{lexer.next(), lexer.next()} {}

Location TokenStream::locationOf(const Token &token) const {
  return FileLineColLoc::get(fileName, token.line, token.column);
}

Token TokenStream::take() {
  return std::exchange(tokens[0], std::exchange(tokens[1], lexer.next()));
}

bool TokenStream::takeIf(StringRef spelling) {
  if (!current().is(spelling))
    return false;
  take();
  return true;
}

ParseResult TokenStream::expect(StringRef spelling) {
  if (takeIf(spelling))
    return success();
  return expected(fmt::format("'{}'", spelling));
}

ParseResult TokenStream::expectIdentifier(StringRef what, StringRef &name) {
  if (current().kind != Token::Kind::Identifier)
    return expected(what);
  name = take().text;
  return success();
}

ParseResult TokenStream::list(StringRef open, StringRef close,
                              function_ref<ParseResult()> item) {
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (absl::Status status = checkNesting(depth); !status.ok())
    return error(current(), messageOf(status));
  if (expect(open))
    return failure();
  if (takeIf(close))
    return success();
  do {
    if (item())
      return failure();
  } while (takeIf(","));
  if (takeIf(close))
    return success();
  return expected(fmt::format("',' or '{}'", close));
}

ParseResult TokenStream::error(const Token &token,
                               const std::string &message) const {
  emitError(locationOf(token), message);
  return failure();
}

ParseResult TokenStream::expected(StringRef what) const {
  return error(current(), fmt::format("expected {}, found {}", what,
                                      current().describe()));
}

} // namespace mil
