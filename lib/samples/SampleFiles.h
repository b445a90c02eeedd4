//===- SampleFiles.h - The files that hold a model's inputs ---------------===//
//
// mil-run and every pass read samples through this. A sample is read when it is
// asked for, so memory does not grow with their number.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_SAMPLES_SAMPLEFILES_H
#define MIL_LIB_SAMPLES_SAMPLEFILES_H

#include "lib/samples/Port.h"
#include "lib/tensor/Tensor.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <filesystem>
#include <variant>

namespace mil {

/// One sample as its files have it.
struct RawSample {
  /// Its file, for messages.
  std::string name;
  TensorMap arrays;
  /// Pixels from `readImage`, by input. One that names none has the key "".
  TensorMap pictures;

  /// The arrays, with each picture made to fit its input.
  absl::StatusOr<TensorMap>
  arraysFor(absl::Span<const Port> inputs,
            llvm::function_ref<void(const std::string &)> warn) const;
};

class SampleFiles {
public:
  /// Takes the `inputs` option of a pass. An entry is a path for `add`, or
  /// `NAME=FILE` for `share`. If a name has several files or a folder, each of
  /// them is a sample.
  static absl::StatusOr<SampleFiles>
  list(absl::Span<const std::string> entries);

  /// Adds an `.npz` file or a picture as a sample. Of a folder it adds the
  /// `.npz` files in the order of their names, or else the pictures. With
  /// `input`, the files hold only that, and `.npy` stands for `.npz`.
  absl::Status add(const std::filesystem::path &path,
                   const std::string &input = {});
  /// Adds a sample that is already in memory.
  void add(RawSample sample) { sources.emplace_back(std::move(sample)); }
  /// Gives every sample this input, from an `.npy` file or a picture.
  absl::Status share(const std::string &input,
                     const std::filesystem::path &path);

  /// Shared inputs alone make one sample.
  size_t size() const {
    return sources.empty() ? !shared.name.empty() : sources.size();
  }
  /// With no files at all, sample 0 is empty.
  absl::StatusOr<RawSample> read(size_t index) const;

private:
  struct File {
    std::filesystem::path path;
    std::string input;
  };

  std::vector<std::variant<File, RawSample>> sources;
  RawSample shared;
};

} // namespace mil

#endif // MIL_LIB_SAMPLES_SAMPLEFILES_H
