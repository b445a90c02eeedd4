//===- LiteralParser.cpp - Reads MIL's values -----------------------------===//
//
// Literals inside a value carry no types, so the outer type steers the parse.
// Memory grows with the text that is read, never with a declared extent.
//
//===----------------------------------------------------------------------===//

#include "lib/text/LiteralParser.h"

#include "dialect/Types.h"
#include "lib/text/TypeParser.h"
#include "llvm/Support/Error.h"

using namespace mlir;

namespace mil {

namespace {

/// Reads one tensor, with a pair of brackets for each axis.
class TensorParser {
public:
  TensorParser(TokenStream &in, RankedTensorType type)
      : in(in), type(type), elementType(type.getElementType()),
        shape(type.getShape()) {}

  ParseResult parse(TypedAttr &value);

private:
  ParseResult parseAxis(size_t axis);
  ParseResult parseElement();
  ParseResult parseInteger(IntegerType integer);
  ParseResult parseFloat(FloatType real);
  ParseResult expectedElement() {
    return in.expected(
        fmt::format("a value of type {}", nameOf(*toDType(elementType))));
  }

  TokenStream &in;
  RankedTensorType type;
  Type elementType;
  /// Unknown extents are filled in from the first row that shows them.
  SmallVector<int64_t> shape;
  SmallVector<APInt> numbers;
  SmallVector<std::string, 1> strings;
};

} // namespace

ParseResult TensorParser::parse(TypedAttr &value) {
  // `[]` is any tensor with no elements, whichever of its extents is 0.
  if (in.current().is("[") && in.following().is("]") &&
      llvm::is_contained(shape, 0)) {
    in.take();
    in.take();
  } else if (parseAxis(0)) {
    return failure();
  }
  llvm::replace(shape, ShapedType::kDynamic, int64_t{0});
  RankedTensorType actual = type.clone(shape);

  if (isa<StringType>(elementType)) {
    value = cast<TypedAttr>(
        DenseElementsAttr::get(actual, llvm::to_vector_of<StringRef>(strings)));
    return success();
  }
  auto bits =
      IntegerType::get(in.getContext(), elementType.getIntOrFloatBitWidth());
  if (isa<IntegerType>(elementType))
    value = cast<TypedAttr>(DenseElementsAttr::get(actual, numbers));
  else
    value = cast<TypedAttr>(DenseElementsAttr::get(actual.clone(bits), numbers)
                                .bitcast(elementType));
  return success();
}

ParseResult TensorParser::parseAxis(size_t axis) {
  if (axis == shape.size())
    return parseElement();
  Token open = in.current();
  int64_t count = 0;
  auto row = [&] {
    ++count;
    return parseAxis(axis + 1);
  };
  if (in.list("[", "]", row))
    return failure();
  if (ShapedType::isDynamic(shape[axis]))
    shape[axis] = count;
  if (count == shape[axis])
    return success();
  return in.error(
      open,
      fmt::format("axis {} of the literal has {} elements; expected {} for {}",
                  axis, count, shape[axis], spell(type)));
}

ParseResult TensorParser::parseElement() {
  const Token &token = in.current();
  if (auto real = dyn_cast<FloatType>(elementType))
    return parseFloat(real);
  if (isa<StringType>(elementType)) {
    if (token.kind != Token::Kind::String)
      return in.expected("a string in double quotes");
    strings.push_back(in.take().unquoted());
    return success();
  }
  if (!elementType.isSignlessInteger(1))
    return parseInteger(cast<IntegerType>(elementType));
  if (!token.is("true") && !token.is("false"))
    return in.expected("'true' or 'false'");
  numbers.emplace_back(1, in.take().is("true"));
  return success();
}

ParseResult TensorParser::parseInteger(IntegerType integer) {
  StringRef digits = in.current().text;
  bool negative = digits.consume_front("-");
  if (!negative)
    digits.consume_front("+");
  if (digits.empty() || !llvm::all_of(digits, llvm::isDigit))
    return expectedElement();

  unsigned width = integer.getWidth();
  int64_t lowest = integer.isUnsigned() ? 0 : llvm::minIntN(width);
  uint64_t highest =
      integer.isUnsigned() ? llvm::maxUIntN(width) : llvm::maxIntN(width);
  uint64_t magnitude = 0;
  if (digits.getAsInteger(10, magnitude) ||
      magnitude > (negative ? -static_cast<uint64_t>(lowest) : highest))
    return in.error(in.current(),
                    fmt::format("{} is out of range for {}; expected {} to {}",
                                in.current().describe(),
                                nameOf(*toDType(integer)), lowest, highest));
  in.take();
  numbers.emplace_back(width, negative ? -magnitude : magnitude,
                       /*isSigned=*/negative);
  return success();
}

/// APFloat would take `1e` and `1e+` for 1.
static bool endsAsNumber(StringRef text) {
  return llvm::isDigit(text.back()) || text.back() == '.' ||
         text.ends_with("inf") || text.ends_with("nan");
}

ParseResult TensorParser::parseFloat(FloatType real) {
  // Conversion is quadratic in the digits, and no double needs more than this.
  constexpr size_t longestNumber = 1100;
  const Token &token = in.current();
  if ((token.kind != Token::Kind::Number && !token.is("inf") &&
       !token.is("nan")) ||
      token.text.size() > longestNumber || !endsAsNumber(token.text))
    return expectedElement();

  // Rounds once, straight to the element type.
  APFloat number(real.getFloatSemantics());
  StringRef text = token.is("+inf") ? StringRef("inf") : token.text;
  if (llvm::errorToBool(
          number.convertFromString(text, APFloat::rmNearestTiesToEven)
              .takeError()))
    return expectedElement();
  in.take();
  numbers.push_back(number.bitcastToAPInt());
  return success();
}

static ParseResult parseBlob(TokenStream &in, Type type, TypedAttr &value) {
  Token start = in.take();
  SmallVector<NamedAttribute, 2> fields;
  if (parseNamedValues(in, "(", ")", fields))
    return failure();
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !tensor.hasStaticShape())
    return in.error(
        start, fmt::format(
                   "the BLOBFILE has type {}; expected a tensor of known shape",
                   spell(type)));

  NamedAttrList named(fields);
  auto path = dyn_cast_if_present<DenseStringElementsAttr>(named.get("path"));
  auto offset = dyn_cast_if_present<DenseIntElementsAttr>(named.get("offset"));
  if (fields.size() != 2 || !path || !offset || path.getType().getRank() != 0 ||
      offset.getType().getRank() != 0 ||
      !offset.getElementType().isUnsignedInteger())
    return in.error(
        start, "expected BLOBFILE(path = string(...), offset = uint64(...))");
  value = BlobAttr::get(
      in.getContext(), type,
      StringAttr::get(in.getContext(), path.getRawStringData().front()),
      (*offset.begin()).getZExtValue());
  return success();
}

static ParseResult parseLiteral(TokenStream &in, Type type, TypedAttr &value);

static ParseResult appendLiteral(TokenStream &in, Type type,
                                 SmallVectorImpl<Attribute> &elements) {
  TypedAttr element;
  if (parseLiteral(in, type, element))
    return failure();
  elements.push_back(element);
  return success();
}

/// One literal of each of `types`, between `open` and `close`.
static ParseResult parseMembers(TokenStream &in, StringRef open,
                                StringRef close, ArrayRef<Type> types,
                                SmallVectorImpl<Attribute> &elements) {
  if (in.expect(open))
    return failure();
  for (auto [index, type] : llvm::enumerate(types))
    if ((index != 0 && in.expect(",")) || appendLiteral(in, type, elements))
      return failure();
  return in.expect(close);
}

static ParseResult parseElements(TokenStream &in, Type type,
                                 SmallVectorImpl<Attribute> &elements) {
  if (auto tuple = dyn_cast<TupleType>(type))
    return parseMembers(in, "(", ")", tuple.getTypes(), elements);
  if (auto dict = dyn_cast<DictType>(type))
    return in.list("{", "}", [&] {
      return parseMembers(in, "{", "}",
                          {dict.getKeyType(), dict.getValueType()}, elements);
    });

  Token open = in.current();
  auto list = dyn_cast<ListType>(type);
  if (!list)
    return in.error(open, fmt::format("{} has no literals", spell(type)));
  if (in.list("[", "]", [&] {
        return appendLiteral(in, list.getElementType(), elements);
      }))
    return failure();
  if (ShapedType::isStatic(list.getLength()) &&
      std::ssize(elements) != list.getLength())
    return in.error(open, fmt::format("the list has {} elements; expected {}",
                                      elements.size(), list.getLength()));
  return success();
}

static ParseResult parseLiteral(TokenStream &in, Type type, TypedAttr &value) {
  if (in.current().is("BLOBFILE"))
    return parseBlob(in, type, value);
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return TensorParser(in, tensor).parse(value);
  SmallVector<Attribute> elements;
  if (parseElements(in, type, elements))
    return failure();
  value = AggregateAttr::get(in.getContext(), type,
                             ArrayAttr::get(in.getContext(), elements));
  return success();
}

ParseResult parseValue(TokenStream &in, TypedAttr &value) {
  Type type;
  return failure(parseMILType(in, type) || in.expect("(") ||
                 parseLiteral(in, type, value) || in.expect(")"));
}

ParseResult parseNamedValues(TokenStream &in, StringRef open, StringRef close,
                             SmallVectorImpl<NamedAttribute> &values) {
  llvm::SmallDenseSet<StringRef, 8> seen;
  return in.list(open, close, [&]() -> ParseResult {
    Token start = in.current();
    StringRef name;
    TypedAttr value;
    if (in.expectIdentifier("the name of an attribute", name) ||
        in.expect("=") || parseValue(in, value))
      return failure();
    if (!seen.insert(name).second)
      return in.error(start,
                      fmt::format("the attribute '{}' is given twice", name));
    values.emplace_back(name, value);
    return success();
  });
}

} // namespace mil
