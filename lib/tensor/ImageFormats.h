//===- ImageFormats.h - PNG and JPEG, in and out --------------------------===//

#ifndef MIL_LIB_TENSOR_IMAGEFORMATS_H
#define MIL_LIB_TENSOR_IMAGEFORMATS_H

#include "absl/status/statusor.h"
#include "lib/tensor/Tensor.h"

#include <cstdio>

namespace mil {

struct DecodedImage {
  /// As from `readImage`, but not yet turned.
  Tensor pixels;
  /// In TIFF's layout; empty if the file has none.
  std::string exif;
};

absl::StatusOr<DecodedImage> decodePng(FILE *file);
absl::StatusOr<DecodedImage> decodeJpeg(FILE *file);

/// The bytes of a file, for pixels from `toPixels`.
absl::StatusOr<std::string> encodePng(const Tensor &pixels);
absl::StatusOr<std::string> encodeJpeg(const Tensor &pixels);

} // namespace mil

#endif // MIL_LIB_TENSOR_IMAGEFORMATS_H
