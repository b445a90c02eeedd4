//===- ImageFormats.cpp - PNG and JPEG, in and out ------------------------===//
//
// These are the libraries that Pillow uses, so the pixels are the same. Both
// report an error by a jump that skips the destructors of locals, which is why
// each job is a class that holds its data in members.
//
//===----------------------------------------------------------------------===//

#include "lib/tensor/ImageFormats.h"

#include "lib/support/Limits.h"
#include "lib/support/Status.h"

#include <algorithm>
#include <array>
#include <bit>
#include <csetjmp>

// These need <cstdio> first, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
#include <png.h>

#include <jerror.h>

namespace mil {
namespace {

constexpr int64_t channels = 3;

/// Left untouched, so that only the pixels that the file has take memory.
absl::Status allocate(Tensor &pixels, DType type, int64_t height,
                      int64_t width) {
  constexpr int64_t maxPixels = 1 << 28;
  if (height * width > maxPixels)
    return invalid("it has {}x{} pixels; expected at most {} in all", width,
                   height, maxPixels);
  int64_t bytes = byteSize(type, height * width * channels);
  MIL_RETURN_IF_ERROR(checkAllocation("the picture", bytes));
  std::shared_ptr<std::byte[]> memory =
      std::make_unique_for_overwrite<std::byte[]>(bytes);
  pixels = Tensor::view(type, {height, width, channels}, memory.get(), memory);
  return absl::OkStatus();
}

uint8_t *rowOf(const Tensor &pixels, int64_t row) {
  return reinterpret_cast<uint8_t *>(pixels.bytes()) +
         row * (pixels.byteSize() / pixels.shape()[0]);
}

class PngReader {
public:
  PngReader() = default;
  PngReader(const PngReader &) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  // libpng's one-call reader would apply the file's gamma.
  absl::StatusOr<DecodedImage> read(FILE *file) {
    if (setjmp(png_jmpbuf(png)))
      return invalid("{}", std::feof(file) ? "it is cut short" : message);
    png_init_io(png, file);
    png_read_info(png, info);
    bool isDeepGray = png_get_bit_depth(png, info) == 16 &&
                      png_get_color_type(png, info) == PNG_COLOR_TYPE_GRAY;
    if (!isDeepGray)
      png_set_strip_16(png);
    else if (std::endian::native == std::endian::little)
      png_set_swap(png);
    png_set_expand(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);

    MIL_RETURN_IF_ERROR(allocate(
        image.pixels, isDeepGray ? DType::UInt16 : DType::UInt8,
        png_get_image_height(png, info), png_get_image_width(png, info)));
    for (int64_t row = 0; row < image.pixels.shape()[0]; ++row)
      rows.push_back(rowOf(image.pixels, row));
    png_read_image(png, rows.data());
    png_read_end(png, info);
    png_uint_32 size = 0;
    if (png_bytep exif = nullptr; png_get_eXIf_1(png, info, &size, &exif))
      image.exif.assign(exif, exif + size);
    return image;
  }

private:
  static void fail(png_structp png, const char *text) {
    static_cast<PngReader *>(png_get_error_ptr(png))->message = text;
    png_longjmp(png, 1);
  }

  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail,
                                           [](png_structp, const char *) {});
  png_infop info = png_create_info_struct(png);
  std::string message;
  std::vector<png_bytep> rows;
  DecodedImage image;
};

struct JpegErrors : jpeg_error_mgr {
  JpegErrors() {
    jpeg_std_error(this);
    error_exit = [](j_common_ptr common) {
      auto *errors = static_cast<JpegErrors *>(common->err);
      errors->format_message(common, errors->message.data());
      std::longjmp(errors->onError, 1);
    };
    // Other warnings mean that pixels were made up, as for a file cut short.
    emit_message = [](j_common_ptr common, int level) {
      constexpr std::array harmless = {JWRN_ADOBE_XFORM, JWRN_EXTRANEOUS_DATA,
                                       JWRN_JFIF_MAJOR, JWRN_NOT_SEQUENTIAL};
      if (level < 0 && !std::ranges::count(harmless, common->err->msg_code))
        common->err->error_exit(common);
    };
  }

  std::jmp_buf onError{};
  std::array<char, JMSG_LENGTH_MAX> message{};
};

class JpegReader {
public:
  JpegReader() { decoder.err = &errors; }
  JpegReader(const JpegReader &) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&decoder); }

  absl::StatusOr<DecodedImage> read(FILE *file) {
    if (setjmp(errors.onError))
      return invalid("{}", errors.message.data());
    jpeg_create_decompress(&decoder);
    jpeg_stdio_src(&decoder, file);
    jpeg_save_markers(&decoder, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&decoder, TRUE);
    findExif();
    MIL_RETURN_IF_ERROR(allocate(image.pixels, DType::UInt8,
                                 decoder.image_height, decoder.image_width));
    if (decoder.out_color_space == JCS_CMYK)
      inks.resize(decoder.image_width);
    else
      decoder.out_color_space = JCS_RGB;
    jpeg_start_decompress(&decoder);
    while (decoder.output_scanline < decoder.output_height)
      readRow(rowOf(image.pixels, decoder.output_scanline));
    return image;
  }

private:
  void findExif() {
    constexpr std::string_view prefix("Exif\0\0", 6);
    for (auto *marker = decoder.marker_list; marker; marker = marker->next)
      if (std::string_view data(reinterpret_cast<const char *>(marker->data),
                                marker->data_length);
          image.exif.empty() && data.starts_with(prefix))
        image.exif = data.substr(prefix.size());
  }

  void readRow(uint8_t *rgb) {
    JSAMPROW row = inks.empty() ? rgb : reinterpret_cast<JSAMPROW>(inks.data());
    jpeg_read_scanlines(&decoder, &row, 1);
    // Files follow Adobe, for which 255 is no ink.
    for (const std::array<uint8_t, 4> &cmyk : inks)
      for (int64_t c = 0; c < channels; ++c)
        *rgb++ = (cmyk[c] * cmyk[3] + 127) / 255;
  }

  jpeg_decompress_struct decoder{};
  JpegErrors errors;
  /// One row of a CMYK picture.
  std::vector<std::array<uint8_t, 4>> inks;
  DecodedImage image;
};

class JpegWriter {
public:
  JpegWriter() { encoder.err = &errors; }
  JpegWriter(const JpegWriter &) = delete;
  ~JpegWriter() {
    jpeg_destroy_compress(&encoder);
    std::free(bytes);
  }

  absl::StatusOr<std::string> write(const Tensor &pixels) {
    if (setjmp(errors.onError))
      return invalid("{}", errors.message.data());
    jpeg_create_compress(&encoder);
    jpeg_mem_dest(&encoder, &bytes, &size);
    encoder.image_height = pixels.shape()[0];
    encoder.image_width = pixels.shape()[1];
    encoder.input_components = static_cast<int>(pixels.shape()[2]);
    encoder.in_color_space = pixels.shape()[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&encoder);
    jpeg_set_quality(&encoder, 95, TRUE);
    jpeg_start_compress(&encoder, TRUE);
    while (encoder.next_scanline < encoder.image_height) {
      JSAMPROW row = rowOf(pixels, encoder.next_scanline);
      jpeg_write_scanlines(&encoder, &row, 1);
    }
    jpeg_finish_compress(&encoder);
    return std::string(bytes, bytes + size);
  }

private:
  jpeg_compress_struct encoder{};
  JpegErrors errors;
  unsigned char *bytes = nullptr;
  unsigned long size = 0;
};

} // namespace

absl::StatusOr<DecodedImage> decodePng(FILE *file) {
  return PngReader().read(file);
}

absl::StatusOr<DecodedImage> decodeJpeg(FILE *file) {
  return JpegReader().read(file);
}

absl::StatusOr<std::string> encodePng(const Tensor &pixels) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(pixels.shape()[1]),
                .height = static_cast<png_uint_32>(pixels.shape()[0]),
                .format =
                    pixels.shape()[2] == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (!png_image_write_to_memory(&png, bytes.data(), &size, 0, pixels.bytes(),
                                 0, nullptr))
    return invalid("{}", png.message);
  bytes.resize(size);
  return bytes;
}

absl::StatusOr<std::string> encodeJpeg(const Tensor &pixels) {
  return JpegWriter().write(pixels);
}

} // namespace mil
