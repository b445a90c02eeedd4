//===- Tensor.cpp - Tensors in host memory --------------------------------===//

#include "lib/tensor/Tensor.h"

#include "fmt/format.h"
#include "fmt/ranges.h"
#include "lib/support/MemoryInUse.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <new>

namespace mil {
namespace {

constexpr size_t alignment = 64;

template <typename T>
T loadAs(const std::byte *data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void storeAs(std::byte *data, int64_t index, T value) {
  std::memcpy(data + index * sizeof(T), &value, sizeof(T));
}

/// An element's bits, whatever they mean.
inline uint64_t loadBits(const std::byte *data, int width, int64_t index) {
  switch (width) {
  case 8:
    return loadAs<uint8_t>(data, index);
  case 16:
    return loadAs<uint16_t>(data, index);
  case 32:
    return loadAs<uint32_t>(data, index);
  case 64:
    return loadAs<uint64_t>(data, index);
  default:
    break;
  }
  int64_t bit = index * width;
  int shift = static_cast<int>(bit % 8);
  unsigned window = loadAs<uint8_t>(data, bit / 8);
  if (shift + width > 8)
    window |= loadAs<uint8_t>(data, bit / 8 + 1) << 8;
  return window >> shift & ((1U << width) - 1);
}

inline void storeBits(std::byte *data, int width, int64_t index,
                      uint64_t bits) {
  switch (width) {
  case 8:
    return storeAs<uint8_t>(data, index, bits);
  case 16:
    return storeAs<uint16_t>(data, index, bits);
  case 32:
    return storeAs<uint32_t>(data, index, bits);
  case 64:
    return storeAs<uint64_t>(data, index, bits);
  default:
    break;
  }
  int64_t bit = index * width;
  unsigned mask = ((1U << width) - 1) << bit % 8;
  unsigned window = bits << bit % 8 & mask;
  for (int64_t byte = bit / 8; mask; ++byte, mask >>= 8, window >>= 8)
    storeAs<uint8_t>(data, byte,
                     (loadAs<uint8_t>(data, byte) & ~mask) | window);
}

// E4M3 is fp16 without its lowest mantissa bits and highest exponent bit.
double e4m3ToDouble(uint64_t bits) {
  if ((bits & 0x7f) == 0x7f)
    return std::nan("");
  return halfToFloat((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 0x1p8;
}

uint64_t doubleToE4M3(double exact) {
  if (std::isnan(exact))
    return 0x7f;
  uint16_t half = floatToHalf(static_cast<float>(exact * 0x1p-8));
  return (half >> 8 & 0x80) | (half >> 7 & 0x7f);
}

} // namespace

int64_t elementCount(absl::Span<const int64_t> shape) {
  int64_t count = 1;
  for (int64_t extent : shape)
    count *= extent;
  return count;
}

Tensor::Tensor(DType type, Shape shape)
    : type(type), extents(std::move(shape)), count(elementCount(extents)) {
  if (type == DType::String) {
    auto strings = std::make_shared<std::vector<std::string>>(count + 1);
    storage = {strings, reinterpret_cast<std::byte *>(strings->data())};
    return;
  }
  // glibc does not reuse an aligned block for the next of its size, so a loop
  // over large tensors would grow the heap. Those are aligned here instead.
  constexpr size_t large = 1 << 16;
  size_t size = byteSize();
  size_t room = size < large ? size : size + alignment;
  std::align_val_t given{size < large ? alignment : alignof(std::max_align_t)};
  void *block = operator new(room, given), *data = block;
  std::memset(std::align(alignment, size, data, room), 0, size);
  bytesInUse() += byteSize();
  storage = {static_cast<std::byte *>(data),
             [block, given, bytes = byteSize()](std::byte *) {
               operator delete(block, given);
               bytesInUse() -= bytes;
             }};
}

Tensor Tensor::view(DType type, Shape shape, const void *data,
                    std::shared_ptr<const void> owner) {
  if (!data)
    return {type, std::move(shape)};
  Tensor tensor;
  tensor.type = type;
  tensor.extents = std::move(shape);
  tensor.count = elementCount(tensor.extents);
  tensor.storage = {std::move(owner),
                    static_cast<std::byte *>(const_cast<void *>(data))};
  return tensor;
}

Tensor Tensor::fromFloats(DType type, Shape shape,
                          absl::Span<const double> values) {
  Tensor tensor(type, std::move(shape));
  for (int64_t i = 0; i < tensor.count; ++i)
    tensor.setFloat(i, values[i]);
  return tensor;
}

Tensor Tensor::fromInts(DType type, Shape shape,
                        absl::Span<const int64_t> values) {
  Tensor tensor(type, std::move(shape));
  for (int64_t i = 0; i < tensor.count; ++i)
    tensor.setInt(i, values[i]);
  return tensor;
}

double Tensor::getFloat(int64_t index) const {
  switch (type) {
  case DType::Fp16:
    return halfToFloat(loadAs<uint16_t>(bytes(), index));
  case DType::Fp32:
    return loadAs<float>(bytes(), index);
  case DType::Fp64:
    return loadAs<double>(bytes(), index);
  case DType::Bf16:
    return std::bit_cast<float>(uint32_t{loadAs<uint16_t>(bytes(), index)}
                                << 16);
  case DType::Fp8E4M3:
    return e4m3ToDouble(loadAs<uint8_t>(bytes(), index));
  case DType::Fp8E5M2:
    return halfToFloat(loadAs<uint8_t>(bytes(), index) << 8);
  case DType::UInt64:
    return static_cast<double>(loadAs<uint64_t>(bytes(), index));
  default:
    return static_cast<double>(getInt(index));
  }
}

int64_t Tensor::getInt(int64_t index) const {
  if (isFloat(type))
    return static_cast<int64_t>(roundTo(DType::Int64, getFloat(index)));
  int width = bitWidth(type);
  uint64_t bits = loadBits(bytes(), width, index);
  if (type == DType::Bool)
    return bits != 0;
  if (isSignedInteger(type))
    return static_cast<int64_t>(bits << (64 - width)) >> (64 - width);
  return static_cast<int64_t>(bits);
}

void Tensor::setFloat(int64_t index, double value) {
  double exact = roundTo(type, value);
  auto single = static_cast<float>(exact);
  switch (type) {
  case DType::Fp16:
    return storeAs(bytes(), index, floatToHalf(single));
  case DType::Fp32:
    return storeAs(bytes(), index, single);
  case DType::Fp64:
    return storeAs(bytes(), index, exact);
  case DType::Bf16:
    return storeAs<uint16_t>(bytes(), index,
                             std::bit_cast<uint32_t>(single) >> 16);
  case DType::Fp8E4M3:
    return storeAs<uint8_t>(bytes(), index, doubleToE4M3(exact));
  case DType::Fp8E5M2:
    return storeAs<uint8_t>(bytes(), index, floatToHalf(single) >> 8);
  case DType::UInt64:
    return storeAs(bytes(), index, static_cast<uint64_t>(exact));
  default:
    return setInt(index, static_cast<int64_t>(exact));
  }
}

void Tensor::setInt(int64_t index, int64_t value) {
  if (isFloat(type))
    return setFloat(index, static_cast<double>(value));
  storeBits(bytes(), bitWidth(type), index,
            type == DType::Bool ? value != 0 : value);
}

std::vector<int64_t> Tensor::toInts() const {
  std::vector<int64_t> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = getInt(i);
  return values;
}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor tensor = *this;
  tensor.extents = std::move(shape);
  return tensor;
}

Tensor Tensor::cast(DType target) const {
  if (target == type)
    return *this;
  Tensor result(target, extents);
  const std::byte *from = bytes();
  std::byte *to = result.bytes();
  int64_t total = count;
  if (type == DType::Fp16 && target == DType::Fp32) {
    for (int64_t i = 0; i < total; ++i)
      storeAs(to, i, halfToFloat(loadAs<uint16_t>(from, i)));
  } else if (type == DType::Fp32 && target == DType::Fp16) {
    for (int64_t i = 0; i < total; ++i)
      storeAs(to, i, floatToHalf(loadAs<float>(from, i)));
  } else if (isUnsignedInteger(type) && target == DType::UInt8) {
    int width = bitWidth(type);
    for (int64_t i = 0; i < total; ++i)
      storeAs<uint8_t>(to, i, loadBits(from, width, i));
  } else if (isFloat(type) || isFloat(target)) {
    for (int64_t i = 0; i < total; ++i)
      result.setFloat(i, getFloat(i));
  } else {
    for (int64_t i = 0; i < total; ++i)
      result.setInt(i, getInt(i));
  }
  return result;
}

Tensor Tensor::clone() const {
  Tensor result(type, extents);
  if (type == DType::String)
    std::ranges::copy(as<std::string>(), result.as<std::string>().begin());
  else
    std::memcpy(result.bytes(), bytes(), byteSize());
  return result;
}

Tensor Tensor::transposed(absl::Span<const int64_t> permutation) const {
  Shape shape, strides;
  for (int64_t axis : permutation) {
    shape.push_back(extents[axis]);
    strides.push_back(elementCount(absl::MakeSpan(extents).subspan(axis + 1)));
  }
  Tensor result(type, shape);
  int width = bitWidth(type);
  Shape position(shape.size());
  for (int64_t to = 0, from = 0; to < count; ++to) {
    if (type == DType::String)
      result.as<std::string>()[to] = as<std::string>()[from];
    else
      storeBits(result.bytes(), width, to, loadBits(bytes(), width, from));
    for (int64_t axis = rank() - 1; axis >= 0; --axis) {
      from += strides[axis];
      if (++position[axis] < shape[axis])
        break;
      from -= strides[axis] * shape[axis];
      position[axis] = 0;
    }
  }
  return result;
}

std::string Tensor::typeName() const {
  if (extents.empty())
    return std::string(nameOf(type));
  return fmt::format("tensor<{}, [{}]>", nameOf(type),
                     fmt::join(extents, ", "));
}

} // namespace mil
