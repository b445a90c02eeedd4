//===- Npz.h - NumPy's archives of named arrays ---------------------------===//

#ifndef MIL_LIB_TENSOR_NPZ_H
#define MIL_LIB_TENSOR_NPZ_H

#include "absl/status/statusor.h"
#include "lib/tensor/Tensor.h"

#include <filesystem>

namespace mil {

/// Reads what `numpy.savez` or `numpy.savez_compressed` wrote.
absl::StatusOr<TensorMap> readNpz(const std::filesystem::path &path);

/// The file appears whole or not at all, and equal arrays give equal bytes.
absl::Status writeNpz(const std::filesystem::path &path,
                      const TensorMap &arrays);

} // namespace mil

#endif // MIL_LIB_TENSOR_NPZ_H
