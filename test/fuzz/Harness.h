//===- Harness.h - What the fuzz targets share ----------------------------===//

#ifndef MIL_TEST_FUZZ_HARNESS_H
#define MIL_TEST_FUZZ_HARNESS_H

#include "lib/support/Limits.h"
#include "lib/tensor/Tensor.h"

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numeric>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

namespace mil::fuzz {

/// Stops the run, which makes libFuzzer keep the input.
inline void require(bool condition, const char *what) {
  if (condition)
    return;
  std::fputs(what, stderr);
  std::abort();
}

/// The input as text. Also keeps allocations below libFuzzer's own limit, so
/// that only one which escapes our check is a finding.
inline std::string_view begin(const uint8_t *data, size_t size) {
  limits().allocationBytes = int64_t{64} << 20;
  return {reinterpret_cast<const char *>(data), size};
}

/// Reads every byte, so that ASan sees a tensor that outruns its memory.
inline void touch(const Tensor &tensor) {
  const auto *bytes = reinterpret_cast<const uint8_t *>(tensor.bytes());
  [[maybe_unused]] volatile unsigned sum =
      std::accumulate(bytes, bytes + tensor.byteSize(), 0U);
}

/// A temporary folder, for readers that take a path.
class Folder {
public:
  Folder() {
    std::string name =
        std::filesystem::temp_directory_path() / "mil-fuzz-XXXXXX";
    require(mkdtemp(name.data()) != nullptr,
            "cannot create a temporary folder\n");
    root = name;
  }
  ~Folder() { std::filesystem::remove_all(root); }
  Folder(const Folder &) = delete;
  Folder &operator=(const Folder &) = delete;

  std::filesystem::path operator/(std::string_view name) const {
    return root / name;
  }

  void write(std::string_view name, std::string_view contents) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name, std::ios::binary) << contents;
  }

private:
  std::filesystem::path root;
};

} // namespace mil::fuzz

#endif // MIL_TEST_FUZZ_HARNESS_H
