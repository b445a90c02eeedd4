//===- FlexibleShapes.cpp - The FlexibleShapeInformation attribute --------===//
//
// The attribute is a tuple of (title, dictionary) pairs:
//
//   ("DefaultShapes", {{input, shape}})
//   ("RangeDims", {{input, [[lower, upper], ...]}})
//   ("EnumeratedShapes", {{key, {{input, shape}}}})
//
//===----------------------------------------------------------------------===//

#include "dialect/FlexibleShapes.h"

#include "dialect/Constants.h"
#include "dialect/Program.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

using namespace mlir;

namespace mil {

static constexpr StringLiteral defaultsTitle = "DefaultShapes";
static constexpr StringLiteral rangesTitle = "RangeDims";
static constexpr StringLiteral enumeratedTitle = "EnumeratedShapes";

/// The enumerated inputs' shapes in one call.
using Combination = std::map<std::string, Shape>;

static bool admitsShape(ArrayRef<int64_t> declared, ArrayRef<int64_t> shape) {
  return succeeded(verifyCompatibleShape(declared, shape));
}

bool admits(ArrayRef<int64_t> declared, const Shapes &shapes) {
  if (!shapes.ranges.empty() && shapes.ranges.size() != declared.size())
    return false;
  for (auto [extent, range] : llvm::zip(declared, shapes.ranges))
    if (ShapedType::isStatic(extent) && range != ExtentRange{extent, extent})
      return false;
  return admitsShape(declared, shapes.usual) &&
         llvm::all_of(shapes.enumerated, [&](const Shape &shape) {
           return admitsShape(declared, shape);
         });
}

static size_t combinationCount(const FlexibleShapes &inputs) {
  size_t count = 0;
  for (const auto &[name, shapes] : inputs)
    count = std::max(count, shapes.enumerated.size());
  return count;
}

/// The attribute lists each enumerated input in each combination, so a few long
/// lists can stand for a vast one. Core ML allows 128 combinations.
static bool isTooLargeToList(const FlexibleShapes &inputs) {
  constexpr size_t mostEntries = 1 << 18;
  size_t enumerated = llvm::count_if(inputs, [](const auto &input) {
    return !input.second.enumerated.empty();
  });
  return enumerated * combinationCount(inputs) > mostEntries;
}

static std::vector<Combination> combinationsOf(const FlexibleShapes &inputs) {
  std::vector<Combination> combinations(combinationCount(inputs));
  for (auto [index, combination] : llvm::enumerate(combinations))
    for (const auto &[name, shapes] : inputs)
      if (!shapes.enumerated.empty())
        combination[name] =
            shapes.enumerated[std::min(index, shapes.enumerated.size() - 1)];
  return combinations;
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

// What does not have the expected form reads as empty.

static ArrayRef<Attribute> elementsOf(Attribute value) {
  auto aggregate = dyn_cast_if_present<AggregateAttr>(value);
  return aggregate ? aggregate.getElements().getValue() : ArrayRef<Attribute>();
}

static Shape integersOf(Attribute value) {
  Shape integers;
  auto dense = dyn_cast<DenseIntElementsAttr>(value);
  // A splat can be far larger than its text, and no shape is that long.
  if (dense && dense.getElementType().isInteger(32) && dense.size() <= 64)
    for (const APInt &element : dense)
      integers.push_back(element.getSExtValue());
  return integers;
}

static std::map<std::string, Attribute> entriesOf(Attribute pairs) {
  std::map<std::string, Attribute> entries;
  ArrayRef<Attribute> elements = elementsOf(pairs);
  for (size_t i = 0; i + 1 < elements.size(); i += 2)
    if (auto key = dyn_cast<DenseStringElementsAttr>(elements[i]);
        key && key.size() == 1)
      entries[key.getRawStringData().front().str()] = elements[i + 1];
  return entries;
}

static FlexibleShapes parseAttribute(func::FuncOp function) {
  auto attributes = function->getAttrOfType<DictionaryAttr>(attributesAttrName);
  if (!attributes)
    return {};
  std::map<std::string, Attribute> sections;
  for (Attribute section : elementsOf(attributes.get(flexibleShapesKey)))
    sections.merge(entriesOf(section));

  FlexibleShapes inputs;
  for (const auto &[name, shape] : entriesOf(sections[defaultsTitle.str()]))
    inputs[name].usual = integersOf(shape);
  for (const auto &[name, ranges] : entriesOf(sections[rangesTitle.str()]))
    for (Attribute range : elementsOf(ranges))
      if (Shape bounds = integersOf(range); bounds.size() == 2)
        inputs[name].ranges.push_back({bounds[0], bounds[1]});

  std::vector<Combination> combinations;
  for (const auto &[key, entries] :
       entriesOf(sections[enumeratedTitle.str()])) {
    Combination &combination = combinations.emplace_back();
    for (const auto &[name, shape] : entriesOf(entries))
      combination[name] = integersOf(shape);
  }
  llvm::sort(combinations);
  for (const Combination &combination : combinations)
    for (const auto &[name, shape] : combination)
      inputs[name].enumerated.push_back(shape);
  return isTooLargeToList(inputs) ? FlexibleShapes() : inputs;
}

/// Keeps what the inputs' types allow, and drops inputs that have become fixed.
static FlexibleShapes narrow(func::FuncOp function,
                             const FlexibleShapes &listed) {
  std::map<std::string, ArrayRef<int64_t>> declared;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      declared[inputName(function, index)] = tensor.getShape();
  auto isAdmitted = [&](const FlexibleShapes::value_type &input) {
    return declared.contains(input.first) &&
           admits(declared[input.first], input.second);
  };
  if (llvm::all_of(listed, isAdmitted))
    return listed;

  FlexibleShapes inputs;
  for (const Combination &combination : combinationsOf(listed)) {
    bool possible = llvm::all_of(combination, [&](const auto &input) {
      return !declared.contains(input.first) ||
             admitsShape(declared[input.first], input.second);
    });
    if (possible)
      for (const auto &[name, shape] : combination)
        inputs[name].enumerated.push_back(shape);
  }
  for (const auto &[name, before] : listed) {
    if (!declared.contains(name))
      continue;
    Shapes &shapes = inputs[name];
    shapes.usual = before.usual;
    shapes.ranges = before.ranges;
    for (auto [extent, range, usual] :
         llvm::zip(declared[name], shapes.ranges, shapes.usual)) {
      if (ShapedType::isStatic(extent)) {
        range = {extent, extent};
        usual = extent;
      }
    }
    if (!shapes.enumerated.empty() &&
        !llvm::is_contained(shapes.enumerated, shapes.usual))
      shapes.usual = shapes.enumerated.front();
  }
  std::erase_if(inputs, [&](const FlexibleShapes::value_type &input) {
    return !isAdmitted(input) || !input.second.isFlexible() ||
           !ShapedType::isDynamicShape(declared[input.first]);
  });
  return inputs;
}

FlexibleShapes getFlexibleShapes(func::FuncOp function) {
  return narrow(function, parseAttribute(function));
}

void pruneFlexibleShapes(func::FuncOp function) {
  FlexibleShapes listed = parseAttribute(function);
  if (FlexibleShapes narrowed = narrow(function, listed); narrowed != listed)
    setFlexibleShapes(function, narrowed);
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

/// `x_1_1_1_1_4_` for an input `x` of shape [1, 4], or the start of its hash.
static std::string keyOf(const Combination &combination, bool hashed) {
  std::string key;
  for (auto [name, shape] : combination) {
    if (shape.size() < 5)
      shape.insert(shape.begin(), 5 - shape.size(), 1);
    key += fmt::format("{}_{}_", name, fmt::join(shape, "_"));
  }
  if (!hashed)
    return key;
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(key)),
                     /*LowerCase=*/true)
      .substr(0, 8);
}

namespace {
class AttributeWriter {
public:
  explicit AttributeWriter(MLIRContext *context) : context(context) {}

  TypedAttr write(const FlexibleShapes &inputs, bool hashedKeys) const {
    Type shapeType = vectorType(ShapedType::kDynamic);
    Type rangesType =
        ListType::get(context, vectorType(2), ShapedType::kDynamic);
    Entries defaults;
    Entries ranges;
    Entries enumerated;
    for (const auto &[name, shapes] : inputs) {
      defaults[name] = integers(shapes.usual);
      SmallVector<Attribute> axes;
      for (ExtentRange range : shapes.ranges)
        axes.push_back(integers({range.lower, range.upper}));
      if (!axes.empty())
        ranges[name] = aggregate(rangesType, axes);
    }
    for (const Combination &combination : combinationsOf(inputs)) {
      Entries entries;
      for (const auto &[name, shape] : combination)
        entries[name] = integers(shape);
      enumerated[keyOf(combination, hashedKeys)] =
          dictionary(shapeType, entries);
    }

    SmallVector<Attribute> sections;
    auto addSection = [&](StringRef title, Type valueType,
                          const Entries &entries) {
      if (!entries.empty())
        sections.push_back(
            tuple({string(title), dictionary(valueType, entries)}));
    };
    addSection(defaultsTitle, shapeType, defaults);
    addSection(enumeratedTitle, dictionaryType(shapeType), enumerated);
    addSection(rangesTitle, rangesType, ranges);
    return tuple(sections);
  }

private:
  using Entries = std::map<std::string, Attribute>;

  Type vectorType(int64_t length) const {
    return RankedTensorType::get({length}, IntegerType::get(context, 32));
  }
  RankedTensorType stringType() const {
    return RankedTensorType::get({}, StringType::get(context));
  }
  Type dictionaryType(Type valueType) const {
    return DictType::get(context, stringType(), valueType);
  }
  TypedAttr string(StringRef text) const {
    return DenseStringElementsAttr::get(stringType(), text);
  }
  TypedAttr integers(Shape values) const {
    for (int64_t &value : values)
      value = std::clamp<int64_t>(value, -1, INT32_MAX);
    return toDenseAttr(
        context, Tensor::fromInts(DType::Int32, {std::ssize(values)}, values));
  }
  TypedAttr aggregate(Type type, ArrayRef<Attribute> elements) const {
    return AggregateAttr::get(context, type, ArrayAttr::get(context, elements));
  }
  TypedAttr tuple(ArrayRef<Attribute> elements) const {
    auto types = llvm::map_to_vector(elements, [](Attribute element) {
      return cast<TypedAttr>(element).getType();
    });
    return aggregate(TupleType::get(context, types), elements);
  }
  TypedAttr dictionary(Type valueType, const Entries &entries) const {
    SmallVector<Attribute> elements;
    for (const auto &[key, value] : entries)
      elements.append({string(key), value});
    return aggregate(dictionaryType(valueType), elements);
  }

  MLIRContext *context;
};
} // namespace

void setFlexibleShapes(func::FuncOp function, const FlexibleShapes &shapes) {
  NamedAttrList attributes(
      function->getAttrOfType<DictionaryAttr>(attributesAttrName));
  if (shapes.empty() || isTooLargeToList(shapes)) {
    attributes.erase(flexibleShapesKey);
  } else {
    auto version =
        function->getParentOp()->getAttrOfType<StringAttr>(versionAttrName);
    attributes.set(flexibleShapesKey,
                   AttributeWriter(function.getContext())
                       .write(shapes, !version || version != "1.0"));
  }
  if (attributes.empty())
    function->removeAttr(attributesAttrName);
  else
    function->setAttr(attributesAttrName,
                      attributes.getDictionary(function.getContext()));
}

} // namespace mil
