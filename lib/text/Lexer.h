//===- Lexer.h - The tokens of MIL text -----------------------------------===//
//
// MIL has no reserved words: a value may be named `tensor` or `inf`, so the
// parser tells keywords from names. `//` and `/* */` comments are skipped.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_TEXT_LEXER_H
#define MIL_LIB_TEXT_LEXER_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace mil {

/// In a string, a backslash and a letter stand for the character at the same
/// index. Any other backslash stands for itself.
constexpr llvm::StringLiteral escapeLetters = R"("\nrt)";
constexpr llvm::StringLiteral escapedCharacters = "\"\\\n\r\t";

/// Whether `text` can stand in `program(...)`.
bool isProgramVersion(llvm::StringRef text);

struct Token {
  enum class Kind : uint8_t {
    Identifier,
    /// Anything that starts as a number does; the parser checks the rest.
    Number,
    String,
    /// One of `( ) [ ] { } < > , ; = ?`, or `->`.
    Punctuation,
    End,
    /// The rest are errors.
    UnclosedString,
    UnclosedComment,
    Stray,
  };

  /// Whether this is the given punctuation or word.
  bool is(llvm::StringRef spelling) const { return text == spelling; }
  /// A string's contents, without quotes or escapes.
  std::string unquoted() const;
  /// The token as a message names it.
  std::string describe() const;

  Kind kind = Kind::End;
  llvm::StringRef text;
  unsigned line = 0;
  unsigned column = 0;
};

class Lexer {
public:
  explicit Lexer(llvm::StringRef text);

  /// Gives `End` for ever once the text is used up.
  Token next();

private:
  char peek(size_t ahead = 0) const {
    return position + ahead < text.size() ? text[position + ahead] : '\0';
  }
  void advanceTo(size_t end);
  void skipSpaceAndComments();
  Token::Kind scan();
  void scanNumber();
  Token::Kind scanString();

  llvm::StringRef text;
  size_t position = 0;
  size_t lineStart = 0;
  unsigned line = 1;
};

} // namespace mil

#endif // MIL_LIB_TEXT_LEXER_H
