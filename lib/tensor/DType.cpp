//===- DType.cpp - Element types ------------------------------------------===//

#include "lib/tensor/DType.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace mil {
namespace {

enum class Kind : uint8_t { Other, Float, Signed, Unsigned };

struct Info {
  std::string_view name;
  int bits;
  Kind kind;
};

// In the order of `DType`.
constexpr std::array<Info, 22> infos = {{
    {"bool", 8, Kind::Other},       {"string", 0, Kind::Other},
    {"fp16", 16, Kind::Float},      {"fp32", 32, Kind::Float},
    {"fp64", 64, Kind::Float},      {"bf16", 16, Kind::Float},
    {"fp8e4m3fn", 8, Kind::Float},  {"fp8e5m2", 8, Kind::Float},
    {"int4", 4, Kind::Signed},      {"int8", 8, Kind::Signed},
    {"int16", 16, Kind::Signed},    {"int32", 32, Kind::Signed},
    {"int64", 64, Kind::Signed},    {"uint1", 1, Kind::Unsigned},
    {"uint2", 2, Kind::Unsigned},   {"uint3", 3, Kind::Unsigned},
    {"uint4", 4, Kind::Unsigned},   {"uint6", 6, Kind::Unsigned},
    {"uint8", 8, Kind::Unsigned},   {"uint16", 16, Kind::Unsigned},
    {"uint32", 32, Kind::Unsigned}, {"uint64", 64, Kind::Unsigned},
}};

const Info &infoOf(DType type) { return infos[static_cast<size_t>(type)]; }

/// Rounds once, to a format with `precision` significant bits whose least
/// normal number is 2^`minExponent`. Going through fp32 would round twice.
double roundToFormat(double value, int precision, int minExponent,
                     double largest, double overflow) {
  if (std::isnan(value) || value == 0)
    return value;
  if (std::isinf(value))
    return std::copysign(overflow, value);
  int step = std::max(std::ilogb(value), minExponent) - (precision - 1);
  double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -step)), step);
  return std::abs(rounded) > largest ? std::copysign(overflow, value) : rounded;
}

} // namespace

std::string_view nameOf(DType type) { return infoOf(type).name; }

std::optional<DType> parseDType(std::string_view name) {
  const auto *found = std::ranges::find(infos, name, &Info::name);
  if (found == infos.end())
    return std::nullopt;
  return static_cast<DType>(found - infos.begin());
}

int bitWidth(DType type) { return infoOf(type).bits; }
bool isFloat(DType type) { return infoOf(type).kind == Kind::Float; }
bool isSignedInteger(DType type) { return infoOf(type).kind == Kind::Signed; }
bool isUnsignedInteger(DType type) {
  return infoOf(type).kind == Kind::Unsigned;
}

double roundTo(DType type, double value) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  switch (type) {
  case DType::Bool:
    return value != 0;
  case DType::Fp16:
    if (auto single = static_cast<float>(value); single == value)
      return halfToFloat(floatToHalf(single));
    return roundToFormat(value, 11, -14, 65504, infinity);
  case DType::Fp32:
    return static_cast<float>(value);
  case DType::Fp64:
  case DType::String:
    return value;
  case DType::Bf16:
    return roundToFormat(value, 8, -126, 0x1.fep127, infinity);
  case DType::Fp8E4M3:
    return roundToFormat(value, 4, -6, 448, std::nan(""));
  case DType::Fp8E5M2:
    return roundToFormat(value, 3, -14, 57344, infinity);
  default:
    break;
  }
  if (std::isnan(value))
    return 0;
  bool isSigned = isSignedInteger(type);
  double end = std::ldexp(1, bitWidth(type) - isSigned);
  double largest = std::floor(std::nextafter(end, 0));
  return std::clamp(std::trunc(value), isSigned ? -end : 0, largest) + 0.0;
}

float halfToFloat(uint16_t bits) {
  uint32_t magnitude = (bits & 0x7fffU) << 13;
  // The product moves the exponent's bias, and normalises a subnormal.
  uint32_t widened =
      std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
  if (magnitude >= 0x7c00U << 13)
    widened = magnitude | 0x7f800000U;
  return std::bit_cast<float>(widened | (bits & 0x8000U) << 16);
}

uint16_t floatToHalf(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  uint32_t sign = bits >> 16 & 0x8000U;
  bits &= 0x7fffffffU;
  if (bits > 0x7f800000U)
    return sign | 0x7e00U | (bits >> 13 & 0x3ffU);
  if (bits >= std::bit_cast<uint32_t>(65520.0F))
    return sign | 0x7c00U;
  // Beside 0.5, fp32 has the spacing of fp16's subnormals, so the sum rounds.
  if (bits < std::bit_cast<uint32_t>(0x1p-14F))
    return sign | (std::bit_cast<uint32_t>(std::abs(value) + 0.5F) & 0x7ffU);
  bits += 0xfffU + (bits >> 13 & 1);
  return sign | ((bits >> 13) - (112U << 10));
}

} // namespace mil
