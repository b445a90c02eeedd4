//===- Npy.h - NumPy's format for one array -------------------------------===//
//
// Arrays may be in Fortran order or big-endian; tensors never are. A header
// is checked against the bytes that follow it before any memory is taken.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_TENSOR_NPY_H
#define MIL_LIB_TENSOR_NPY_H

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "lib/tensor/Tensor.h"

#include <filesystem>

namespace mil {

/// Fills a buffer with the next bytes of an input.
using ByteReader = absl::FunctionRef<absl::Status(void *buffer, size_t size)>;

/// Reads an array that takes `size` bytes, header included.
absl::StatusOr<Tensor> decodeNpy(ByteReader read, uint64_t size);
absl::StatusOr<Tensor> readNpy(const std::filesystem::path &path);

/// A file is `header` and then the bytes of `data`.
struct NpyImage {
  std::string header;
  Tensor data;
};

/// Element types that NumPy lacks widen to int8, uint8 or float32. The elements
/// of the others are shared, not copied.
NpyImage encodeNpy(const Tensor &tensor);

} // namespace mil

#endif // MIL_LIB_TENSOR_NPY_H
