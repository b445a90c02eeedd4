//===- Image.h - PNG and JPEG pictures as tensors -------------------------===//

#ifndef MIL_LIB_TENSOR_IMAGE_H
#define MIL_LIB_TENSOR_IMAGE_H

#include "absl/status/statusor.h"
#include "lib/tensor/Tensor.h"

#include <filesystem>

namespace mil {

/// Whether the file is meant as a picture, of a format that we read or not. Its
/// content tells, and its name only if it is no array either.
bool isPicture(const std::filesystem::path &path);

/// The pixels as `[height, width, 3]`, in RGB order, turned as EXIF says. They
/// are the numbers in the file, as Pillow gives them: transparency, gamma and
/// colour profiles are ignored. They are uint8, or uint16 for 16-bit gray.
absl::StatusOr<Tensor> readImage(const std::filesystem::path &path);

/// Such pixels as uint8.
Tensor toEightBits(const Tensor &pixels);

/// Stretches such pixels to a size, bilinearly, averaging where it shrinks.
Tensor resizeImage(const Tensor &pixels, int64_t height, int64_t width);

enum class PixelOrder : uint8_t { Rgb, Bgr, Gray };

/// Such pixels as fp32 `[1, channels, height, width]`.
Tensor toPlanes(const Tensor &pixels, PixelOrder order);

/// The reverse, for one channel or three: uint8 `[height, width, channels]`.
/// Numbers are rounded, and clipped to 0 to 255.
absl::StatusOr<Tensor> toPixels(const Tensor &planes, PixelOrder order);

} // namespace mil

#endif // MIL_LIB_TENSOR_IMAGE_H
