//===- BlobFormat.h - The layout of weight.bin ----------------------------===//
//
// A header, then a record before each tensor's data. All three start at
// multiples of 64 bytes, and numbers are little-endian.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_WEIGHTS_BLOBFORMAT_H
#define MIL_LIB_WEIGHTS_BLOBFORMAT_H

#include "lib/tensor/DType.h"

#include <bit>

namespace mil {

static_assert(std::endian::native == std::endian::little,
              "weights are mapped and used in place");

constexpr uint64_t blobAlignment = 64;
constexpr uint32_t blobVersion = 2;
constexpr uint32_t blobSentinel = 0xDEADBEEF;

struct BlobHeader {
  uint32_t count = 0;
  uint32_t version = blobVersion;
  uint64_t reserved[7] = {};
};

struct BlobRecord {
  uint32_t sentinel = blobSentinel;
  uint32_t typeCode = 0;
  uint64_t byteSize = 0;
  /// From the start of the file.
  uint64_t dataOffset = 0;
  /// Unused bits of the last byte. Old writers left garbage here, so it counts
  /// only for sub-byte types, which they did not have.
  uint64_t paddingBits = 0;
  uint64_t reserved[4] = {};
};

static_assert(sizeof(BlobHeader) == blobAlignment &&
              sizeof(BlobRecord) == blobAlignment);

/// These codes differ from the protobuf's.
std::optional<uint32_t> toBlobCode(DType type);
std::optional<DType> fromBlobCode(uint32_t code);

inline uint64_t paddingBitsOf(DType type, int64_t count) {
  return byteSize(type, count) * 8 - count * bitWidth(type);
}

} // namespace mil

#endif // MIL_LIB_WEIGHTS_BLOBFORMAT_H
