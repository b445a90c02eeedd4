//===- Expressible.cpp - Whether MIL has a type or a value ----------------===//

#include "lib/interchange/Expressible.h"

#include "dialect/Types.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;

namespace mil {

static bool isElementType(Type type) {
  return (type.isIntOrFloat() || isa<StringType>(type)) && toDType(type);
}

static bool isLayoutField(Attribute attribute) {
  auto field = dyn_cast<ArrayAttr>(attribute);
  return field && field.size() == 2 && isa<StringAttr>(field[0]) &&
         isa<DenseI64ArrayAttr>(field[1]);
}

static bool isMILType(Type type) {
  return llvm::TypeSwitch<Type, bool>(type)
      .Case([](RankedTensorType tensor) {
        return !tensor.getEncoding() && isElementType(tensor.getElementType());
      })
      .Case([](StateType state) { return isMILType(state.getValueType()); })
      .Case([](ListType list) {
        return (list.getLength() >= 0 ||
                ShapedType::isDynamic(list.getLength())) &&
               isMILType(list.getElementType());
      })
      .Case([](DictType dict) {
        return isMILType(dict.getKeyType()) && isMILType(dict.getValueType());
      })
      .Case([](TupleType tuple) {
        return llvm::all_of(tuple.getTypes(), isMILType);
      })
      .Case([](TensorBufferType buffer) {
        return isElementType(buffer.getElementType()) &&
               llvm::all_of(buffer.getLayout(), isLayoutField);
      })
      .Default(false);
}

absl::Status checkShape(ArrayRef<int64_t> shape) {
  if (std::ssize(shape) > limits().nesting)
    return invalid(
        "the rank {} is above the limit of {}; --max-nesting raises it",
        shape.size(), limits().nesting);
  if (!checkedElementCount(llvm::filter_to_vector(shape, ShapedType::isStatic)))
    return invalid("the number of elements in {} overflows", spellShape(shape));
  return absl::OkStatus();
}

absl::Status checkExpressible(Type type) {
  if (!isMILType(type))
    return invalid("MIL has no type {}", debugString(type));
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return checkShape(tensor.getShape());
  absl::Status status;
  type.walk([&](RankedTensorType tensor) {
    status.Update(checkShape(tensor.getShape()));
  });
  return status;
}

bool refinesType(Type actual, Type declared) {
  if (actual == declared)
    return true;
  auto fits = [](int64_t extent, int64_t bound) {
    return extent == bound || ShapedType::isDynamic(bound);
  };
  if (auto list = dyn_cast<ListType>(actual)) {
    auto other = dyn_cast<ListType>(declared);
    return other && fits(list.getLength(), other.getLength()) &&
           refinesType(list.getElementType(), other.getElementType());
  }
  auto tensor = dyn_cast<RankedTensorType>(actual);
  auto other = dyn_cast<RankedTensorType>(declared);
  return tensor && other && tensor.getElementType() == other.getElementType() &&
         llvm::equal(tensor.getShape(), other.getShape(), fits);
}

/// The type of element `index` among `count`, or null if `type` cannot have
/// that many.
static Type elementTypeAt(Type type, size_t index, size_t count) {
  if (auto list = dyn_cast<ListType>(type))
    return list.getElementType();
  if (auto tuple = dyn_cast<TupleType>(type); tuple && tuple.size() == count)
    return tuple.getType(index);
  if (auto dict = dyn_cast<DictType>(type); dict && count % 2 == 0)
    return index % 2 == 0 ? dict.getKeyType() : dict.getValueType();
  return {};
}

static absl::Status checkAggregate(AggregateAttr aggregate) {
  Type type = aggregate.getType();
  ArrayAttr elements = aggregate.getElements();
  if (!isa<ListType, TupleType, DictType>(type))
    return invalid("{} is not a list, a tuple or a dictionary", spell(type));
  for (auto [index, element] : llvm::enumerate(elements)) {
    MIL_RETURN_IF_ERROR(checkExpressible(element));
    Type actual = cast<TypedAttr>(element).getType();
    Type declared = elementTypeAt(type, index, elements.size());
    if (!declared || !refinesType(actual, declared))
      return invalid("element {} of {} is {}, which does not fit {}", index,
                     elements.size(), spell(actual), spell(type));
  }
  return absl::OkStatus();
}

absl::Status checkExpressible(Attribute value) {
  if (!isa<DenseElementsAttr, BlobAttr, AggregateAttr>(value))
    return invalid("MIL has no value like {}",
                   StringRef(debugString(value)).take_front(80));
  Type type = cast<TypedAttr>(value).getType();
  MIL_RETURN_IF_ERROR(checkExpressible(type));
  if (auto aggregate = dyn_cast<AggregateAttr>(value))
    return checkAggregate(aggregate);

  auto tensor = dyn_cast<RankedTensorType>(type);
  std::optional<int64_t> count;
  if (tensor)
    count = checkedElementCount(
        {tensor.getShape().data(), tensor.getShape().size()});
  if (!count)
    return invalid("a value of type {} has no size", spell(type));
  if (isa<BlobAttr>(value))
    return absl::OkStatus();
  // A splat is small in the IR, but no format of MIL has one.
  return checkAllocation("a constant",
                         std::max(*count, byteSize(*toDType(type), *count)));
}

bool isIdentifier(StringRef name) {
  return !name.empty() && startsIdentifier(name.front()) &&
         llvm::all_of(name, continuesIdentifier);
}

} // namespace mil
