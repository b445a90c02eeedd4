//===- Types.cpp - MIL's view of MLIR types -------------------------------===//

#include "dialect/Types.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil {

Type toElementType(MLIRContext *context, DType type) {
  switch (type) {
  case DType::Bool:
    return IntegerType::get(context, 1);
  case DType::String:
    return StringType::get(context);
  case DType::Fp16:
    return Float16Type::get(context);
  case DType::Fp32:
    return Float32Type::get(context);
  case DType::Fp64:
    return Float64Type::get(context);
  case DType::Bf16:
    return BFloat16Type::get(context);
  case DType::Fp8E4M3:
    return Float8E4M3FNType::get(context);
  case DType::Fp8E5M2:
    return Float8E5M2Type::get(context);
  default:
    return IntegerType::get(context, bitWidth(type),
                            isSignedInteger(type) ? IntegerType::Signless
                                                  : IntegerType::Unsigned);
  }
}

static std::optional<DType> toIntegerDType(IntegerType type) {
  if (type.isSignlessInteger(1))
    return DType::Bool;
  if (type.isSigned())
    return std::nullopt;
  for (DType candidate :
       {DType::Int32, DType::UInt8, DType::Int4, DType::Int8, DType::Int16,
        DType::Int64, DType::UInt1, DType::UInt2, DType::UInt3, DType::UInt4,
        DType::UInt6, DType::UInt16, DType::UInt32, DType::UInt64})
    if (bitWidth(candidate) == static_cast<int>(type.getWidth()) &&
        isUnsignedInteger(candidate) == type.isUnsigned())
      return candidate;
  return std::nullopt;
}

std::optional<DType> toDType(Type type) {
  return llvm::TypeSwitch<Type, std::optional<DType>>(type)
      .Case([](RankedTensorType t) { return toDType(t.getElementType()); })
      .Case([](Float16Type) { return DType::Fp16; })
      .Case([](Float32Type) { return DType::Fp32; })
      .Case([](IntegerType t) { return toIntegerDType(t); })
      .Case([](StringType) { return DType::String; })
      .Case([](StateType t) { return toDType(t.getValueType()); })
      .Case([](Float64Type) { return DType::Fp64; })
      .Case([](BFloat16Type) { return DType::Bf16; })
      .Case([](Float8E4M3FNType) { return DType::Fp8E4M3; })
      .Case([](Float8E5M2Type) { return DType::Fp8E5M2; })
      .Default([](Type) { return std::nullopt; });
}

RankedTensorType typeOf(MLIRContext *context, const Tensor &tensor) {
  return RankedTensorType::get(tensor.shape(),
                               toElementType(context, tensor.dtype()));
}

RankedTensorType tensorTypeOf(Value value) {
  if (auto state = dyn_cast<StateType>(value.getType()))
    return state.getValueType();
  return cast<RankedTensorType>(value.getType());
}

static std::string spellExtent(int64_t extent) {
  return ShapedType::isDynamic(extent) ? "?" : fmt::to_string(extent);
}

std::string spellShape(ArrayRef<int64_t> shape) {
  return fmt::format("[{}]",
                     fmt::join(llvm::map_to_vector(shape, spellExtent), ", "));
}

static std::string spellTensorBuffer(TensorBufferType type) {
  std::string text = "tensor_buffer<" + spell(type.getElementType());
  for (Attribute entry : type.getLayout()) {
    auto field = dyn_cast<ArrayAttr>(entry);
    if (field && field.size() == 2 && isa<StringAttr>(field[0]) &&
        isa<DenseI64ArrayAttr>(field[1]))
      text += fmt::format(", {}={}", cast<StringAttr>(field[0]).getValue(),
                          spellShape(cast<DenseI64ArrayAttr>(field[1])));
  }
  return text + ">";
}

std::string spell(Type type, bool scalarsAsTensors) {
  auto inner = [&](Type type) { return spell(type, scalarsAsTensors); };
  return llvm::TypeSwitch<Type, std::string>(type)
      .Case([&](RankedTensorType t) {
        if (t.getRank() == 0 && !scalarsAsTensors)
          return inner(t.getElementType());
        return fmt::format("tensor<{}, {}>", inner(t.getElementType()),
                           spellShape(t.getShape()));
      })
      .Case([&](StateType t) {
        return fmt::format("state<{}>", inner(t.getValueType()));
      })
      .Case([&](ListType t) {
        return fmt::format("list<{}, {}>", inner(t.getElementType()),
                           spellExtent(t.getLength()));
      })
      .Case([&](DictType t) {
        return fmt::format("dict<{}, {}>", inner(t.getKeyType()),
                           inner(t.getValueType()));
      })
      .Case([&](TupleType t) {
        return fmt::format(
            "tuple<{}>",
            fmt::join(llvm::map_to_vector(t.getTypes(), inner), ", "));
      })
      .Case([&](TensorBufferType t) { return spellTensorBuffer(t); })
      .Default([](Type t) {
        if (std::optional<DType> element = toDType(t))
          return std::string(nameOf(*element));
        std::string text;
        llvm::raw_string_ostream(text) << t;
        return text;
      });
}

} // namespace mil
