//===- TypeParser.cpp - Reads MIL's types ---------------------------------===//

#include "lib/text/TypeParser.h"

#include "dialect/Types.h"
#include "lib/interchange/Expressible.h"
#include "lib/support/Status.h"

using namespace mlir;

namespace mil {

using Part = function_ref<ParseResult()>;

/// `<`, each of `parts` with commas between, any number of `more`, and `>`.
static ParseResult parseParts(TokenStream &in, ArrayRef<Part> parts,
                              Part more = nullptr) {
  Token open = in.current();
  size_t count = 0;
  auto part = [&] {
    if (count < parts.size())
      return parts[count++]();
    return more ? more() : in.expected("'>' in place of the comma");
  };
  if (in.list("<", ">", part))
    return failure();
  if (count == parts.size())
    return success();
  return in.error(open, fmt::format("the type has {} of its {} parameters",
                                    count, parts.size()));
}

static ParseResult
parseElementType(TokenStream &in, Type &type,
                 StringRef what = "an element type, such as fp16") {
  std::optional<DType> element = parseDType(in.current().text);
  if (!element)
    return in.expected(what);
  in.take();
  type = toElementType(in.getContext(), *element);
  return success();
}

static ParseResult parseExtent(TokenStream &in, int64_t &extent) {
  if (in.current().is("?"))
    extent = ShapedType::kDynamic;
  else if (in.current().text.getAsInteger(10, extent) || extent < 0)
    return in.expected("an extent, which is '?' or a whole number below 2^63");
  in.take();
  return success();
}

static ParseResult parseExtents(TokenStream &in,
                                SmallVectorImpl<int64_t> &extents) {
  return in.list("[", "]",
                 [&] { return parseExtent(in, extents.emplace_back()); });
}

static ParseResult parseTensor(TokenStream &in, Type &type) {
  Token start = in.current();
  Type element;
  SmallVector<int64_t> shape;
  if (parseParts(in, {[&] { return parseElementType(in, element); },
                      [&] { return parseExtents(in, shape); }}))
    return failure();
  if (absl::Status status = checkShape(shape); !status.ok())
    return in.error(start, messageOf(status));
  type = RankedTensorType::get(shape, element);
  return success();
}

static ParseResult parseState(TokenStream &in, Type &type) {
  Token start = in.following();
  Type value;
  if (parseParts(in, {[&] { return parseMILType(in, value); }}))
    return failure();
  if (!isa<RankedTensorType>(value))
    return in.error(start, fmt::format("the state holds {}; expected a tensor",
                                       spell(value)));
  type = StateType::get(in.getContext(), cast<RankedTensorType>(value));
  return success();
}

static ParseResult parseList(TokenStream &in, Type &type) {
  Type element;
  int64_t length = 0;
  if (parseParts(in, {[&] { return parseMILType(in, element); },
                      [&] { return parseExtent(in, length); }}))
    return failure();
  type = ListType::get(in.getContext(), element, length);
  return success();
}

static ParseResult parseDict(TokenStream &in, Type &type) {
  Type key, value;
  if (parseParts(in, {[&] { return parseMILType(in, key); },
                      [&] { return parseMILType(in, value); }}))
    return failure();
  type = DictType::get(in.getContext(), key, value);
  return success();
}

static ParseResult parseTuple(TokenStream &in, Type &type) {
  SmallVector<Type> members;
  if (parseParts(in, {},
                 [&] { return parseMILType(in, members.emplace_back()); }))
    return failure();
  type = TupleType::get(in.getContext(), members);
  return success();
}

static ParseResult parseTensorBuffer(TokenStream &in, Type &type) {
  mlir::Builder builder(in.getContext());
  Type element;
  SmallVector<Attribute> layout;
  auto field = [&]() -> ParseResult {
    StringRef name;
    SmallVector<int64_t> extents;
    if (in.expectIdentifier("a field, such as shape", name) || in.expect("=") ||
        parseExtents(in, extents))
      return failure();
    layout.push_back(builder.getArrayAttr(
        {builder.getStringAttr(name), builder.getDenseI64ArrayAttr(extents)}));
    return success();
  };
  if (parseParts(in, {[&] { return parseElementType(in, element); }}, field))
    return failure();
  type = TensorBufferType::get(in.getContext(), element,
                               builder.getArrayAttr(layout));
  return success();
}

static auto parserFor(StringRef word) {
  return llvm::StringSwitch<ParseResult (*)(TokenStream &, Type &)>(word)
      .Case("tensor", parseTensor)
      .Case("state", parseState)
      .Case("list", parseList)
      .Case("dict", parseDict)
      .Case("tuple", parseTuple)
      .Case("tensor_buffer", parseTensorBuffer)
      .Default(nullptr);
}

bool isTypeConstructor(StringRef word) { return parserFor(word) != nullptr; }

ParseResult parseMILType(TokenStream &in, Type &type) {
  if (auto parse = parserFor(in.current().text)) {
    in.take();
    return parse(in, type);
  }
  Type element;
  if (parseElementType(in, element, "a type"))
    return failure();
  type = RankedTensorType::get({}, element);
  return success();
}

} // namespace mil
