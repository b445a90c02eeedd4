//===- WeightsFuzzer.cpp - Fuzzes the reader of weight.bin ----------------===//
//
// The input is the file. Each record is asked for as what it claims to be,
// which gets past the comparisons, and as what it is not.
//
//===----------------------------------------------------------------------===//

#include "lib/weights/BlobFormat.h"
#include "lib/weights/BlobReader.h"
#include "test/fuzz/Harness.h"

#include <cstring>

using namespace mil;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  auto reader = BlobReader::create(
      "weight.bin", {reinterpret_cast<const std::byte *>(data), size},
      std::make_shared<int>());
  if (!reader.ok())
    return 0;
  auto read = [&](uint64_t offset, DType type, Shape shape) {
    if (auto tensor = reader->read(offset, type, std::move(shape)); tensor.ok())
      fuzz::touch(*tensor);
  };

  BlobRecord record;
  for (size_t offset = 0; offset + sizeof record <= size;
       offset += blobAlignment) {
    std::memcpy(&record, data + offset, sizeof record);
    DType type = fromBlobCode(record.typeCode).value_or(DType::Fp16);
    auto count = static_cast<int64_t>(record.byteSize * 8 / bitWidth(type));
    read(offset, type, {count});
    read(offset, type, {static_cast<int64_t>(record.reserved[0]), count});
    read(record.reserved[1], type, {count});
  }
  return 0;
}
