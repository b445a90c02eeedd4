//===- OddValues.cpp - Tensors at and past the edges ----------------------===//

#include "test/random/OddValues.h"

#include "dialect/Types.h"

#include <cmath>

using namespace mlir;

namespace mil::random {

/// The choices of all string parameters.
static constexpr StringLiteral words =
    "valid same same_lower custom constant reflect replicate border reflection "
    "symmetric bilinear nearest unnormalized normalized_zero_to_one DEFAULT "
    "ALIGN_CORNERS STRICT_ALIGN_CORNERS UNALIGN_CORNERS OFFSET_CORNERS LINEAR "
    "NEAREST_NEIGHBOR CORNERS_WIDTH_FIRST CENTER_SIZE_HEIGHT_FIRST update add "
    "sub mul div max min forward reverse bidirectional tanh sigmoid relu "
    "linear "
    "hard_sigmoid scaled_tanh logits probs EXACT TANH_APPROXIMATION fp16 fp32 "
    "int32 bool int8 uint8 int16 uint16";

Tensor OddValues::small(DType type, const Shape &shape) {
  Tensor tensor(type, shape);
  for (int64_t i : llvm::seq(tensor.size())) {
    if (type == DType::String)
      setOdd(tensor, i);
    else if (isFloat(type))
      tensor.setFloat(i, static_cast<double>(dice.between(-16, 16)) / 8);
    else
      tensor.setInt(i, dice.oneOf({-1, 0, 0, 1, 1, 2, 3}));
  }
  return tensor;
}

void OddValues::setOdd(Tensor &tensor, int64_t index) {
  if (tensor.dtype() == DType::String) {
    static const auto choices = llvm::to_vector(llvm::split(words, ' '));
    tensor.as<std::string>()[index] = choices[dice.below(choices.size())];
  } else if (tensor.dtype() == DType::Bool) {
    tensor.setInt(index, !tensor.getInt(index));
  } else if (isFloat(tensor.dtype())) {
    tensor.setFloat(index, dice.oneOf<double>({NAN, INFINITY, -INFINITY, 1e30,
                                               0, -0.0, 1, -1, 0.5, 2, 3}));
  } else if (int64_t old = tensor.getInt(index); dice.percent(70)) {
    tensor.setInt(index, dice.oneOf<int64_t>({0, 1, -1, -2, old + 1, old - 1,
                                              -old, 2 * old, 9, -9}));
  } else {
    tensor.setInt(index, dice.oneOf({1000, -1000, 1 << 16, 1 << 30, INT32_MAX,
                                     INT32_MIN}));
  }
}

Shape OddValues::changedShape(Shape shape) {
  if (shape.empty() || dice.percent(10)) {
    shape.insert(shape.begin() + dice.between(0, std::ssize(shape)), 1);
  } else if (dice.percent(10)) {
    shape.erase(shape.begin() + dice.below(shape.size()));
  } else {
    int64_t &extent = shape[dice.below(shape.size())];
    extent = dice.oneOf<int64_t>(
        {0, 0, 1, 1, extent + 1, std::max<int64_t>(extent - 1, 0), 2 * extent});
  }
  return shape;
}

Tensor OddValues::changed(const Tensor &tensor) {
  bool isNumeric = tensor.dtype() != DType::String;
  if (isNumeric && dice.percent(12))
    return tensor.cast(dice.oneOf({DType::Fp16, DType::Fp32, DType::Int32,
                                   DType::Int32, DType::Bool, DType::Int8,
                                   DType::UInt8, DType::Int16, DType::UInt16}));
  if (tensor.size() == 0)
    return small(tensor.dtype(), changedShape(tensor.shape()));
  if (isNumeric && dice.percent(isFloat(tensor.dtype()) ? 70 : 25)) {
    Tensor resized(tensor.dtype(), changedShape(tensor.shape()));
    for (int64_t i : llvm::seq(resized.size()))
      resized.setFloat(i, tensor.getFloat(i % tensor.size()));
    return resized;
  }
  Tensor copy = tensor.clone();
  for (int64_t count = dice.oneOf({1, 1, 2, 8}); count > 0; --count)
    setOdd(copy, dice.below(copy.size()));
  return copy;
}

Tensor OddValues::forParameter(const ParamSchema &param) {
  auto types = llvm::to_vector(llvm::split(param.types, ' '));
  StringRef name = types[dice.below(types.size())];
  DType type =
      parseDType(name.substr(name.find(':') + 1)).value_or(DType::Int32);
  bool isVector =
      param.kind == ParamKind::Ints || param.kind == ParamKind::Bools;
  Tensor tensor = small(type, param.kind == ParamKind::Tensor
                                  ? dice.several(dice.below(3), 1, 3)
                              : isVector ? Shape{dice.between(0, 4)}
                                         : Shape());
  return dice.percent(25) ? changed(tensor) : tensor;
}

Tensor OddValues::ofType(RankedTensorType type, int64_t room) {
  Shape shape = type.getShape().vec();
  for (int64_t &extent : shape) {
    if (ShapedType::isDynamic(extent) || extent > room)
      extent = dice.between(1, 4);
    room /= std::max<int64_t>(extent, 1);
  }
  return small(*toDType(type), shape);
}

} // namespace mil::random
