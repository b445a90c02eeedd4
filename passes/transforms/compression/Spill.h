//===- Spill.h - Tensors that wait on disk --------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_SPILL_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_SPILL_H

#include "absl/status/statusor.h"
#include "lib/tensor/Tensor.h"

namespace mil {

/// A temporary file without a name. It must outlive its records.
class SpillFile {
public:
  struct Place {
    DType type;
    Shape shape;
    uint64_t offset;
    uint64_t bytes;
  };
  /// The space is used again once the last copy is gone.
  using Record = std::shared_ptr<const Place>;

  SpillFile() = default;
  SpillFile(const SpillFile &) = delete;
  ~SpillFile();

  absl::StatusOr<Record> write(const Tensor &tensor);
  absl::StatusOr<Tensor> read(const Record &record) const;

  /// For a state, which is large, mostly zeros, and changed a little at a time.
  /// Pages of zeros take no space.
  absl::StatusOr<Record> writeSparse(const Tensor &tensor);
  /// Maps such a record, so that only the pages that are used cost anything.
  /// What is written to the tensor is lost, unless `keepChanges`.
  absl::StatusOr<Tensor> map(const Record &record, bool keepChanges) const;

private:
  absl::StatusOr<uint64_t> extend(uint64_t bytes);

  std::string name;
  int descriptor = -1;
  uint64_t end = 0;
  /// The offsets of free spaces, by their size, which is a power of two.
  std::map<uint64_t, std::vector<uint64_t>> spaces;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_SPILL_H
