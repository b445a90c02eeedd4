//===- NpzFuzzer.cpp - Fuzzes the readers of .npz and .npy ----------------===//
//
// Mutation rarely gets past an archive's checksums, so an input may also be a
// bare array.
//
//===----------------------------------------------------------------------===//

#include "lib/tensor/Npy.h"
#include "lib/tensor/Npz.h"
#include "test/fuzz/Harness.h"

using namespace mil;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const fuzz::Folder folder;
  std::string_view input = fuzz::begin(data, size);
  folder.write("input", input);
  if (input.starts_with("\x93NUMPY")) {
    if (auto array = readNpy(folder / "input"); array.ok())
      fuzz::touch(*array);
  } else if (auto arrays = readNpz(folder / "input"); arrays.ok()) {
    for (const auto &[name, array] : *arrays)
      fuzz::touch(array);
  }
  return 0;
}
