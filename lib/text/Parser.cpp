//===- Parser.cpp - Reads MIL's programs, functions and ops ---------------===//
//
// Recursive descent that stops at the first error. docs/containers.md has the
// grammar.
//
//===----------------------------------------------------------------------===//

#include "lib/interchange/Importer.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "lib/text/LiteralParser.h"
#include "lib/text/Text.h"
#include "lib/text/TypeParser.h"

using namespace mlir;

namespace mil {

namespace {

class Parser {
public:
  explicit Parser(TokenStream &in) : in(in) {}

  OwningOpRef<ModuleOp> parse() {
    return parseProgram() ? nullptr : importer->finish();
  }

private:
  ParseResult parseProgram();
  ParseResult parseFunction();
  ParseResult parseBlock();
  ParseResult parseBody(SmallVectorImpl<Reference> &outputs, Location &end);
  ParseResult parseOp();
  ParseResult parseArgument(SmallVectorImpl<Argument> &arguments);
  ParseResult parseBinding(SmallVectorImpl<Value> &values);
  ParseResult parseDeclaration(SmallVectorImpl<Declaration> &declarations);
  ParseResult parseInputs(SmallVectorImpl<Declaration> &inputs);
  ParseResult parseOpset(StringRef &opset);
  ParseResult parseAttributes(SmallVectorImpl<NamedAttribute> &attributes);

  TokenStream &in;
  std::optional<Importer> importer;
};

} // namespace

ParseResult Parser::parseProgram() {
  Location loc = in.here();
  if (in.expect("program") || in.expect("("))
    return failure();
  if (!isProgramVersion(in.current().text))
    return in.expected("a version, such as 1.3");
  StringRef version = in.take().text;
  SmallVector<NamedAttribute> attributes;
  if (in.expect(")") || parseAttributes(attributes) || in.expect("{"))
    return failure();

  importer.emplace(loc, version, attributes);
  while (!in.takeIf("}"))
    if (parseFunction())
      return failure();
  if (in.current().kind != Token::Kind::End)
    return in.expected("nothing after the program");
  return success();
}

ParseResult Parser::parseFunction() {
  if (!in.takeIf("func"))
    return in.expected("'func' or '}'");
  Location loc = in.here(), end = loc;
  StringRef name, opset;
  SmallVector<Declaration> inputs;
  SmallVector<NamedAttribute> attributes;
  SmallVector<Reference> outputs;
  return failure(
      in.expectIdentifier("the function's name", name) || parseOpset(opset) ||
      parseInputs(inputs) || parseAttributes(attributes) ||
      failed(importer->beginFunction(loc, name, opset, inputs, attributes)) ||
      parseBody(outputs, end) || failed(importer->endFunction(end, outputs)) ||
      in.expect(";"));
}

ParseResult Parser::parseBlock() {
  Location loc = in.here(), end = loc;
  SmallVector<Declaration> inputs;
  SmallVector<Reference> outputs;
  return failure(
      parseInputs(inputs) || failed(importer->beginBlock(loc, inputs)) ||
      parseBody(outputs, end) || failed(importer->endBlock(end, outputs)));
}

ParseResult Parser::parseBody(SmallVectorImpl<Reference> &outputs,
                              Location &end) {
  if (in.expect("{"))
    return failure();
  while (!in.takeIf("}"))
    if (parseOp())
      return failure();
  end = in.here();
  if (in.expect("->"))
    return failure();
  return in.list("(", ")", [&] {
    outputs.push_back({{}, in.here()});
    return in.expectIdentifier("the name of an output", outputs.back().name);
  });
}

ParseResult Parser::parseOp() {
  if (in.current().kind != Token::Kind::Identifier)
    return in.expected("an op or '}'");
  SmallVector<Declaration, 1> results;
  bool hasResults = in.following().is("<")
                        ? isTypeConstructor(in.current().text)
                        : !in.following().is("(");
  if (hasResults) {
    do {
      if (parseDeclaration(results))
        return failure();
    } while (in.takeIf(","));
    if (in.expect("="))
      return failure();
  }

  ImportedOp op{.loc = in.here(), .results = std::move(results)};
  if (in.expectIdentifier("the name of an op", op.kind) ||
      (in.current().is("<") && parseOpset(op.opset)) ||
      in.list("(", ")", [&] { return parseArgument(op.arguments); }) ||
      parseAttributes(op.attributes))
    return failure();
  while (in.current().is("("))
    if (parseBlock())
      return failure();
  return failure(in.expect(";") || failed(importer->addOp(std::move(op))));
}

ParseResult Parser::parseArgument(SmallVectorImpl<Argument> &arguments) {
  StringRef name;
  if (in.expectIdentifier("the name of a parameter", name) || in.expect("="))
    return failure();
  auto &values = arguments.emplace_back(name, Value()).values;
  if (in.current().is("("))
    return in.list("(", ")", [&] { return parseBinding(values); });
  return parseBinding(values);
}

ParseResult Parser::parseBinding(SmallVectorImpl<Value> &values) {
  if (in.current().kind != Token::Kind::Identifier)
    return in.expected("a name or a typed value, such as int32(1)");
  Location loc = in.here();
  if (in.following().is("(") || in.following().is("<")) {
    TypedAttr value;
    if (parseValue(in, value))
      return failure();
    values.push_back(importer->literal(loc, value));
  } else {
    values.push_back(importer->lookup({in.take().text, loc}));
  }
  return failure(!values.back());
}

ParseResult
Parser::parseDeclaration(SmallVectorImpl<Declaration> &declarations) {
  Type type;
  if (parseMILType(in, type))
    return failure();
  declarations.push_back({{}, type, in.here()});
  return in.expectIdentifier("a name after the type", declarations.back().name);
}

ParseResult Parser::parseInputs(SmallVectorImpl<Declaration> &inputs) {
  return in.list("(", ")", [&] { return parseDeclaration(inputs); });
}

ParseResult Parser::parseOpset(StringRef &opset) {
  return failure(in.expect("<") ||
                 in.expectIdentifier("an opset, such as ios18", opset) ||
                 in.expect(">"));
}

ParseResult
Parser::parseAttributes(SmallVectorImpl<NamedAttribute> &attributes) {
  if (!in.current().is("["))
    return success();
  return parseNamedValues(in, "[", "]", attributes);
}

/// Refuses a program with too many ops before any of them is built. Each op
/// ends in a semicolon, and so does each function, after its outputs.
static ParseResult checkSize(StringRef text, const TokenStream &in) {
  if (checkOpCount(static_cast<int64_t>(text.count(';'))).ok())
    return success();
  Lexer lexer(text);
  int64_t ops = 0, depth = 0;
  for (Token token = lexer.next(); token.kind != Token::Kind::End;
       token = lexer.next()) {
    depth += static_cast<int>(token.is("{")) - static_cast<int>(token.is("}"));
    if (!token.is(";") || depth < 2)
      continue;
    if (absl::Status status = checkOpCount(++ops); !status.ok())
      return in.error(token, messageOf(status));
  }
  return success();
}

OwningOpRef<ModuleOp> importMIL(llvm::SourceMgr &sources,
                                MLIRContext *context) {
  context->loadDialect<MILDialect>();
  const llvm::MemoryBuffer *buffer =
      sources.getMemoryBuffer(sources.getMainFileID());
  StringRef text = buffer->getBuffer();
  TokenStream in(text, StringAttr::get(context, buffer->getBufferIdentifier()));
  if (checkSize(text, in))
    return nullptr;
  return Parser(in).parse();
}

bool looksLikeMIL(StringRef text) { return Lexer(text).next().is("program"); }

} // namespace mil
