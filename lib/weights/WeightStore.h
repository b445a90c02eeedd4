//===- WeightStore.h - The weight files of one program --------------------===//
//
// Resolves BLOBFILE references. Files are mapped, not copied, because weights
// can be gigabytes. Paths and offsets come from the model, so each is checked.
// All members may be called from several threads.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_WEIGHTS_WEIGHTSTORE_H
#define MIL_LIB_WEIGHTS_WEIGHTSTORE_H

#include "absl/status/statusor.h"
#include "lib/tensor/Tensor.h"

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace mil {

/// A record of a weight file.
struct BlobRef {
  std::string path;
  uint64_t offset = 0;
};

/// Starts the path of a weight from `WeightStore::add`, which is in no model's
/// folder yet.
constexpr std::string_view unsavedWeightPrefix = "@unsaved/";

class WeightStore {
public:
  WeightStore();
  ~WeightStore();

  /// `@model_path` is `folder`. No path may leave `boundary`, which for the
  /// stage of a pipeline is the outer model.
  void setRoot(const std::filesystem::path &folder,
               const std::filesystem::path &boundary);

  /// Whether the file exists. It may still be damaged. A path that leaves the
  /// boundary counts as present, so that reading it reports the fault.
  bool hasFile(std::string_view path) const;

  /// Where a BLOBFILE path points, whether or not there is a file. Fails if it
  /// leaves the boundary.
  absl::StatusOr<std::filesystem::path> locate(std::string_view path) const;

  /// Maps a file now, so that it may then be removed or replaced. A fault in it
  /// is left for `read` to report.
  void hold(std::string_view path);

  /// Whether Git LFS has left a pointer in place of the file.
  bool isLfsPointer(std::string_view path);

  /// A read-only view, which keeps its mapping alive. Fails if the file has
  /// been written to since it was mapped.
  absl::StatusOr<Tensor> read(std::string_view path, uint64_t offset,
                              DType type, Shape shape);

  /// The bytes of a file from which `read` has read, or else 0.
  uint64_t sizeOf(std::string_view path) const;

  /// Streams a new weight to a scratch file, which saving copies from. Equal
  /// tensors give the same record.
  absl::StatusOr<BlobRef> add(const Tensor &tensor);

  /// Whether the elements lie in one of the model's files, and so would change
  /// with it.
  bool isInFile(const Tensor &tensor) const;

  /// Drops the resident pages of a tensor from `read`, which stays valid.
  /// Other tensors are left alone.
  void release(const Tensor &tensor);

private:
  struct Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace mil

#endif // MIL_LIB_WEIGHTS_WEIGHTSTORE_H
