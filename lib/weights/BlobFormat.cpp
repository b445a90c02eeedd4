//===- BlobFormat.cpp - The layout of weight.bin --------------------------===//

#include "lib/weights/BlobFormat.h"

#include <algorithm>
#include <array>

namespace mil {

/// In the order of their codes, which start at 1.
static constexpr std::array blobTypes = {
    DType::Fp16,    DType::Fp32,   DType::UInt8, DType::Int8,  DType::Bf16,
    DType::Int16,   DType::UInt16, DType::Int4,  DType::UInt1, DType::UInt2,
    DType::UInt4,   DType::UInt3,  DType::UInt6, DType::Int32, DType::UInt32,
    DType::Fp8E4M3, DType::Fp8E5M2};

std::optional<uint32_t> toBlobCode(DType type) {
  const auto *found = std::ranges::find(blobTypes, type);
  if (found == blobTypes.end())
    return std::nullopt;
  return found - blobTypes.begin() + 1;
}

std::optional<DType> fromBlobCode(uint32_t code) {
  if (code == 0 || code > blobTypes.size())
    return std::nullopt;
  return blobTypes[code - 1];
}

} // namespace mil
