//===- DType.h - Element types --------------------------------------------===//

#ifndef MIL_LIB_TENSOR_DTYPE_H
#define MIL_LIB_TENSOR_DTYPE_H

#include <cstdint>
#include <optional>
#include <string_view>

namespace mil {

enum class DType : uint8_t {
  Bool,
  String,
  Fp16,
  Fp32,
  Fp64,
  Bf16,
  Fp8E4M3,
  Fp8E5M2,
  Int4,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt1,
  UInt2,
  UInt3,
  UInt4,
  UInt6,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
};

/// MIL's spelling, such as `fp16`.
std::string_view nameOf(DType type);
std::optional<DType> parseDType(std::string_view name);

/// Bits in storage: 8 for `bool`, and 0 for `string`.
int bitWidth(DType type);
bool isFloat(DType type);
bool isSignedInteger(DType type);
bool isUnsignedInteger(DType type);
inline bool isInteger(DType type) {
  return isSignedInteger(type) || isUnsignedInteger(type);
}

/// Bytes that `count` elements take, with sub-byte types packed.
inline int64_t byteSize(DType type, int64_t count) {
  return (count * bitWidth(type) + 7) / 8;
}

/// The value of `type` that a cast of `value` gives. Floats round to nearest
/// even and overflow to infinity; integers truncate and saturate, with NaN as
/// 0.
double roundTo(DType type, double value);

float halfToFloat(uint16_t bits);
uint16_t floatToHalf(float value);

} // namespace mil

#endif // MIL_LIB_TENSOR_DTYPE_H
