//===- Image.cpp - PNG and JPEG pictures as tensors -----------------------===//

#include "lib/tensor/Image.h"

#include "absl/strings/ascii.h"
#include "lib/support/GitLfs.h"
#include "lib/support/Status.h"
#include "lib/tensor/ImageFormats.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace fs = std::filesystem;
using namespace std::string_view_literals;

namespace mil {
namespace {

constexpr int64_t channels = 3;

using File = std::unique_ptr<FILE, decltype(&std::fclose)>;

/// The name of the format whose signature the file goes on with, or else empty.
std::string_view readFormat(FILE *file) {
  struct Signature {
    std::string_view format, bytes;
    size_t offset = 0;
  };
  constexpr Signature signatures[] = {
      {"PNG", "\x89PNG"},      {"JPEG", "\xff\xd8\xff"}, {"AVIF", "ftypavi", 4},
      {"BMP", "BM"},           {"GIF", "GIF8"},          {"HEIC", "ftyphe", 4},
      {"HEIC", "ftypmif1", 4}, {"JPEG XL", "\xff\x0a"},  {"JPEG XL", "JXL ", 4},
      {"PDF", "%PDF"},         {"TIFF", "II*\0"sv},      {"TIFF", "MM\0*"sv},
      {"WebP", "WEBP", 8},     {"NumPy", "\x93NUMPY"}};
  std::string start(16, '\0');
  std::ignore = std::fread(start.data(), 1, start.size(), file);
  for (const auto &[format, bytes, offset] : signatures)
    if (start.substr(offset).starts_with(bytes))
      return format;
  return {};
}

/// From 1 to 8, where 1 is upright.
int orientationOf(const std::string &exif) {
  std::string marker = std::string("Exif\0\0"sv) + exif;
  std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const uint8_t *>(marker.data()),
                              marker.size()),
      exif_data_unref);
  ExifEntry *entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION)
           : nullptr;
  if (!entry || entry->format != EXIF_FORMAT_SHORT || entry->size < 2)
    return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

Tensor turnUpright(const Tensor &pixels, int orientation) {
  if (orientation < 2 || orientation > 8)
    return pixels;
  // From 5 on, the file's rows are the picture's columns. Then come mirrors.
  Tensor source = orientation >= 5 ? pixels.transposed({1, 0, 2}) : pixels;
  bool flipsColumns = orientation % 4 == 2 || orientation % 4 == 3;
  bool flipsRows = orientation % 4 == 3 || orientation % 4 == 0;
  Tensor result(source.dtype(), source.shape());
  int64_t rows = source.shape()[0], columns = source.shape()[1];
  int64_t size = byteSize(source.dtype(), channels);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column) {
      int64_t from = (flipsRows ? rows - 1 - row : row) * columns +
                     (flipsColumns ? columns - 1 - column : column);
      std::memcpy(result.bytes() + (row * columns + column) * size,
                  source.bytes() + from * size, size);
    }
  return result;
}

absl::StatusOr<Tensor> decodeImage(const fs::path &path) {
  MIL_RETURN_IF_ERROR(checkFileIsNotLfsPointer(path));
  File file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file)
    return invalid("{}", std::strerror(errno));
  // A pipe cannot be rewound, but one byte can be put back.
  int first = std::ungetc(std::fgetc(file.get()), file.get());
  std::string_view format = std::ftell(file.get()) == 0 ? readFormat(file.get())
                            : first == 0x89             ? "PNG"
                            : first == 0xff             ? "JPEG"
                                                        : "";
  if (std::ftell(file.get()) > 0)
    std::rewind(file.get());
  if (format.empty())
    return invalid("it is not a PNG or JPEG picture");
  if (format != "PNG" && format != "JPEG")
    return invalid("its format is {}; expected PNG or JPEG", format);
  absl::StatusOr<DecodedImage> image =
      format == "PNG" ? decodePng(file.get()) : decodeJpeg(file.get());
  MIL_RETURN_IF_ERROR(image.status());
  return turnUpright(image->pixels, orientationOf(image->exif));
}

/// Resamples axis 0 with a triangle filter, and swaps it with axis 1.
template <typename Sample>
Tensor resizeRowsAndSwap(const Tensor &pixels, int64_t rows) {
  int64_t sourceRows = pixels.shape()[0], columns = pixels.shape()[1];
  double step = static_cast<double>(sourceRows) / static_cast<double>(rows);
  double radius = std::max(step, 1.0);
  Tensor result(pixels.dtype(), {columns, rows, channels});
  absl::Span<Sample> source = pixels.as<Sample>();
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
      result
          .as<Sample>()[(i / channels * rows + row) * channels + i % channels] =
          std::lround(sums[i] / total);
  }
  return result;
}

} // namespace

bool isPicture(const fs::path &path) {
  std::error_code ignored;
  File file(fs::is_regular_file(path, ignored) ? std::fopen(path.c_str(), "rb")
                                               : nullptr,
            std::fclose);
  if (std::string_view format = file ? readFormat(file.get()) : "";
      !format.empty())
    return format != "NumPy";
  std::string extension = absl::AsciiStrToLower(path.extension().native());
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg";
}

absl::StatusOr<Tensor> readImage(const fs::path &path) {
  absl::StatusOr<Tensor> pixels = decodeImage(path);
  if (!pixels.ok())
    return invalid("cannot read '{}': {}", path.string(),
                   messageOf(pixels.status()));
  return pixels;
}

Tensor toEightBits(const Tensor &pixels) {
  if (pixels.dtype() == DType::UInt8)
    return pixels;
  Tensor result(DType::UInt8, pixels.shape());
  std::ranges::transform(pixels.as<uint16_t>(), result.as<uint8_t>().begin(),
                         [](uint16_t sample) { return sample >> 8; });
  return result;
}

Tensor resizeImage(const Tensor &pixels, int64_t height, int64_t width) {
  auto *resize = pixels.dtype() == DType::UInt8 ? resizeRowsAndSwap<uint8_t>
                                                : resizeRowsAndSwap<uint16_t>;
  return resize(resize(pixels, height), width);
}

Tensor toPlanes(const Tensor &pixels, PixelOrder order) {
  int64_t area = pixels.size() / channels;
  Tensor planes(DType::Fp32, {1, order == PixelOrder::Gray ? 1 : channels,
                              pixels.shape()[0], pixels.shape()[1]});
  absl::Span<float> out = planes.as<float>();
  Tensor samples = pixels.cast(DType::Fp32);
  for (int64_t i = 0; i < area; ++i) {
    const float *rgb = &samples.as<float>()[i * channels];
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

absl::StatusOr<Tensor> toPixels(const Tensor &planes, PixelOrder order) {
  const Shape &shape = planes.shape();
  if (planes.dtype() == DType::String || planes.size() == 0 ||
      shape.size() != 4 || shape[0] != 1 || (shape[1] != 1 && shape[1] != 3))
    return invalid("it is {}; a picture needs [1, 3, height, width] or "
                   "[1, 1, height, width]",
                   planes.typeName());
  int64_t count = shape[1], area = shape[2] * shape[3];
  Tensor pixels(DType::UInt8, {shape[2], shape[3], count});
  for (int64_t c = 0; c < count; ++c) {
    int64_t plane = order == PixelOrder::Bgr ? count - 1 - c : c;
    for (int64_t i = 0; i < area; ++i)
      pixels.setFloat(i * count + c,
                      std::round(planes.getFloat(plane * area + i)));
  }
  return pixels;
}

} // namespace mil
