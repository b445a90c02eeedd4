//===- Image.cpp - PNG and JPEG pictures as tensors -----------------------===//

#include "lib/tensor/Image.h"

#include "lib/support/GitLfs.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <csetjmp>
#include <cstdio>
#include <cstring>

// These need <cstdio> first.
#include <jpeglib.h>
#include <png.h>

namespace mil {
namespace {

constexpr int64_t channels = 3;
constexpr uint64_t maxPixels = 1 << 28;

absl::Status checkSize(uint64_t height, uint64_t width) {
  if (height * width > maxPixels)
    return invalid("it has {}x{} pixels; expected at most {} in all", width,
                   height, maxPixels);
  return checkAllocation("the picture",
                         static_cast<int64_t>(height * width) * channels);
}

absl::StatusOr<Tensor> readPng(FILE *file) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  std::unique_ptr<png_image, decltype(&png_image_free)> owner(&png,
                                                              png_image_free);
  if (!png_image_begin_read_from_stdio(&png, file))
    return invalid("{}", png.message);
  MIL_RETURN_IF_ERROR(checkSize(png.height, png.width));
  // Without alpha libpng would blend with a background, and without the flag
  // it would take 16-bit samples for linear light.
  png.format = PNG_FORMAT_RGBA;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  // Left untouched, so that only the pixels that the file has take memory.
  size_t area = size_t{png.height} * png.width;
  auto rgba = std::make_unique_for_overwrite<std::array<uint8_t, 4>[]>(area);
  if (!png_image_finish_read(&png, nullptr, rgba.get(), 0, nullptr))
    return invalid("{}", png.message);
  Tensor pixels(DType::UInt8, {png.height, png.width, channels});
  for (size_t i = 0; i < area; ++i)
    std::memcpy(pixels.bytes() + i * channels, rgba[i].data(), channels);
  return pixels;
}

/// libjpeg reports an error by a call that must not return.
class JpegReader {
public:
  JpegReader() {
    decoder.err = jpeg_std_error(&errors);
    decoder.client_data = this;
    errors.error_exit = [](j_common_ptr common) {
      auto *reader = static_cast<JpegReader *>(common->client_data);
      common->err->format_message(common, reader->message.data());
      std::longjmp(reader->onError, 1);
    };
    // A warning means that pixels were made up, as for a file cut short.
    errors.emit_message = [](j_common_ptr common, int level) {
      if (level < 0)
        common->err->error_exit(common);
    };
  }
  JpegReader(const JpegReader &) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&decoder); }

  absl::StatusOr<Tensor> read(FILE *file) {
    if (setjmp(onError))
      return invalid("{}", message.data());
    jpeg_create_decompress(&decoder);
    jpeg_stdio_src(&decoder, file);
    jpeg_read_header(&decoder, TRUE);
    MIL_RETURN_IF_ERROR(checkSize(decoder.image_height, decoder.image_width));
    decoder.out_color_space = JCS_RGB;
    jpeg_start_decompress(&decoder);
    int64_t height = decoder.output_height, width = decoder.output_width;
    pixels = Tensor(DType::UInt8, {height, width, channels});
    while (decoder.output_scanline < height) {
      JSAMPROW row =
          &pixels.as<JSAMPLE>()[decoder.output_scanline * width * channels];
      jpeg_read_scanlines(&decoder, &row, 1);
    }
    return pixels;
  }

private:
  jpeg_decompress_struct decoder{};
  jpeg_error_mgr errors{};
  std::jmp_buf onError{};
  std::array<char, JMSG_LENGTH_MAX> message{};
  /// A member, since the jump skips the destructors of locals.
  Tensor pixels;
};

absl::StatusOr<Tensor> decodeImage(const std::filesystem::path &path) {
  MIL_RETURN_IF_ERROR(checkFileIsNotLfsPointer(path));
  std::unique_ptr<FILE, decltype(&std::fclose)> file(
      std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file)
    return invalid("{}", std::strerror(errno));
  int first = std::ungetc(std::fgetc(file.get()), file.get());
  if (first == 0x89)
    return readPng(file.get());
  if (first == 0xff)
    return JpegReader().read(file.get());
  return invalid("it is not a PNG or JPEG picture");
}

/// Resamples axis 0 with a triangle filter, and swaps it with axis 1.
Tensor resizeRowsAndSwap(const Tensor &pixels, int64_t rows) {
  int64_t sourceRows = pixels.shape()[0], columns = pixels.shape()[1];
  double step = static_cast<double>(sourceRows) / static_cast<double>(rows);
  double radius = std::max(step, 1.0);
  Tensor result(DType::UInt8, {columns, rows, channels});
  absl::Span<uint8_t> source = pixels.as<uint8_t>();
  for (int64_t row = 0; row < rows; ++row) {
    double center = (static_cast<double>(row) + 0.5) * step - 0.5, total = 0;
    std::vector<double> sums(columns * channels);
    for (int64_t from = std::max<int64_t>(std::ceil(center - radius), 0);
         from < sourceRows && static_cast<double>(from) < center + radius;
         ++from) {
      double weight = radius - std::abs(static_cast<double>(from) - center);
      total += weight;
      for (size_t i = 0; i < sums.size(); ++i)
        sums[i] += weight * source[from * sums.size() + i];
    }
    for (size_t i = 0; i < sums.size(); ++i)
      result.as<uint8_t>()[(i / channels * rows + row) * channels +
                           i % channels] = std::lround(sums[i] / total);
  }
  return result;
}

} // namespace

absl::StatusOr<Tensor> readImage(const std::filesystem::path &path) {
  absl::StatusOr<Tensor> pixels = decodeImage(path);
  if (!pixels.ok())
    return invalid("cannot read '{}': {}", path.string(),
                   messageOf(pixels.status()));
  return pixels;
}

Tensor resizeImage(const Tensor &pixels, int64_t height, int64_t width) {
  return resizeRowsAndSwap(resizeRowsAndSwap(pixels, height), width);
}

Tensor toPlanes(const Tensor &pixels, PixelOrder order) {
  int64_t area = pixels.size() / channels;
  Tensor planes(DType::Fp32, {1, order == PixelOrder::Gray ? 1 : channels,
                              pixels.shape()[0], pixels.shape()[1]});
  absl::Span<float> out = planes.as<float>();
  for (int64_t i = 0; i < area; ++i) {
    const uint8_t *rgb = &pixels.as<uint8_t>()[i * channels];
    if (order == PixelOrder::Gray) {
      // The luma of ITU-R BT.601.
      out[i] = std::round(0.299F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2]);
      continue;
    }
    for (int64_t c = 0; c < channels; ++c)
      out[c * area + i] = rgb[order == PixelOrder::Rgb ? c : channels - 1 - c];
  }
  return planes;
}

} // namespace mil
