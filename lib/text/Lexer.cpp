//===- Lexer.cpp - The tokens of MIL text ---------------------------------===//

#include "lib/text/Lexer.h"

#include "lib/interchange/Expressible.h"

using llvm::StringRef;

namespace mil {

bool isProgramVersion(StringRef text) {
  return !text.empty() && llvm::isDigit(text.front()) &&
         text.find_first_not_of("0123456789.") == StringRef::npos;
}

std::string Token::unquoted() const {
  StringRef rest = text.drop_front().drop_back();
  std::string contents;
  contents.reserve(rest.size());
  while (!rest.empty()) {
    size_t escape = rest.size() > 1 && rest[0] == '\\'
                        ? escapeLetters.find(rest[1])
                        : StringRef::npos;
    if (escape != StringRef::npos) {
      contents += escapedCharacters[escape];
      rest = rest.drop_front(2);
      continue;
    }
    // A line break in a string is the same whichever way the file ends lines.
    if (!rest.starts_with("\r\n"))
      contents += rest.front();
    rest = rest.drop_front();
  }
  return contents;
}

std::string Token::describe() const {
  constexpr size_t longest = 40;
  switch (kind) {
  case Kind::End:
    return "the end of the file";
  case Kind::UnclosedString:
    return "a string that is not closed";
  case Kind::UnclosedComment:
    return "a comment that is not closed";
  case Kind::Stray:
    if (!llvm::isPrint(text.front()))
      return fmt::format("the byte 0x{:02x}", text.bytes_begin()[0]);
    [[fallthrough]];
  default:
    return fmt::format("'{}{}'", text.take_front(longest),
                       text.size() > longest ? "..." : "");
  }
}

Lexer::Lexer(StringRef text) : text(text) {
  constexpr StringRef byteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(byteOrderMark))
    position = byteOrderMark.size();
}

void Lexer::advanceTo(size_t end) {
  for (; position < end; ++position) {
    if (text[position] == '\n') {
      ++line;
      lineStart = position + 1;
    }
  }
}

void Lexer::skipSpaceAndComments() {
  while (true) {
    if (llvm::isSpace(peek())) {
      advanceTo(position + 1);
    } else if (peek() == '/' && peek(1) == '/') {
      position = std::min(text.find_first_of("\r\n", position), text.size());
    } else if (peek() == '/' && peek(1) == '*') {
      size_t close = text.find("*/", position + 2);
      if (close == StringRef::npos)
        return;
      advanceTo(close + 2);
    } else {
      return;
    }
  }
}

Token Lexer::next() {
  skipSpaceAndComments();
  size_t start = position;
  Token token{.line = line,
              .column = static_cast<unsigned>(start - lineStart + 1)};
  token.kind = scan();
  token.text = text.slice(start, position);
  return token;
}

Token::Kind Lexer::scan() {
  if (position == text.size())
    return Token::Kind::End;
  char first = peek();
  if (startsIdentifier(first)) {
    while (continuesIdentifier(peek()))
      ++position;
    return Token::Kind::Identifier;
  }
  if (first == '"')
    return scanString();
  if (first == '-' && peek(1) == '>') {
    position += 2;
    return Token::Kind::Punctuation;
  }
  if (llvm::isDigit(first) || first == '-' || first == '+' || first == '.') {
    scanNumber();
    return Token::Kind::Number;
  }
  if (first == '/' && peek(1) == '*') {
    advanceTo(text.size());
    return Token::Kind::UnclosedComment;
  }
  ++position;
  return StringRef("()[]{}<>,;=?").contains(first) ? Token::Kind::Punctuation
                                                   : Token::Kind::Stray;
}

void Lexer::scanNumber() {
  for (++position;; ++position) {
    char previous = llvm::toLower(text[position - 1]);
    bool signsExponent = (peek() == '-' || peek() == '+') &&
                         (previous == 'e' || previous == 'p');
    if (!llvm::isAlnum(peek()) && peek() != '.' && !signsExponent)
      return;
  }
}

Token::Kind Lexer::scanString() {
  unsigned firstLine = line;
  size_t end = position + 1;
  while (end < text.size() && text[end] != '"')
    end += text[end] == '\\' ? 2 : 1;
  if (end >= text.size()) {
    advanceTo(text.size());
    return Token::Kind::UnclosedString;
  }
  advanceTo(end + 1);
  // A string may span lines, but if nothing that can follow one follows it, the
  // quote that ended it was the start of another.
  if (line != firstLine && !StringRef(",)]}").contains(peek()))
    return Token::Kind::UnclosedString;
  return Token::Kind::String;
}

} // namespace mil
