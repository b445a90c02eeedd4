//===- Image.h - PNG and JPEG pictures as tensors -------------------------===//

#ifndef MIL_LIB_TENSOR_IMAGE_H
#define MIL_LIB_TENSOR_IMAGE_H

#include "absl/status/statusor.h"
#include "lib/tensor/Tensor.h"

#include <filesystem>

namespace mil {

/// The pixels as uint8 `[height, width, 3]`, in RGB order. The format is told
/// by the content. Transparency is dropped.
absl::StatusOr<Tensor> readImage(const std::filesystem::path &path);

/// Stretches such pixels to a size, bilinearly, averaging where it shrinks.
Tensor resizeImage(const Tensor &pixels, int64_t height, int64_t width);

enum class PixelOrder : uint8_t { Rgb, Bgr, Gray };

/// Such pixels as fp32 `[1, channels, height, width]`, from 0 to 255.
Tensor toPlanes(const Tensor &pixels, PixelOrder order);

} // namespace mil

#endif // MIL_LIB_TENSOR_IMAGE_H
