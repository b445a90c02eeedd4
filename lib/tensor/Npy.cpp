//===- Npy.cpp - NumPy's format for one array -----------------------------===//

#include "lib/tensor/Npy.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "fmt/ranges.h"
#include "lib/support/GitLfs.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "llvm/Support/ConvertUTF.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <fstream>
#include <numeric>

namespace mil {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t maxHeaderBytes = 65535;
constexpr size_t maxRank = 64;

constexpr std::pair<std::string_view, DType> typeCodes[] = {
    {"b1", DType::Bool},   {"f2", DType::Fp16},   {"f4", DType::Fp32},
    {"f8", DType::Fp64},   {"i1", DType::Int8},   {"i2", DType::Int16},
    {"i4", DType::Int32},  {"i8", DType::Int64},  {"u1", DType::UInt8},
    {"u2", DType::UInt16}, {"u4", DType::UInt32}, {"u8", DType::UInt64}};

struct Header {
  DType type = DType::String;
  Shape shape;
  bool bigEndian = false;
  bool fortranOrder = false;
  /// The bytes of a number or of a character.
  uint64_t unitBytes = 1;
  /// The characters in a string, or 1.
  uint64_t units = 1;
};

/// What follows `'key':` in the header's Python dictionary.
absl::string_view valueOf(absl::string_view text, std::string_view key) {
  for (char quote : {'\'', '"'}) {
    std::string quoted = fmt::format("{0}{1}{0}", quote, key);
    size_t at = text.find(quoted);
    if (at == absl::string_view::npos)
      continue;
    auto rest =
        absl::StripLeadingAsciiWhitespace(text.substr(at + quoted.size()));
    if (absl::ConsumePrefix(&rest, ":"))
      return absl::StripLeadingAsciiWhitespace(rest);
  }
  return {};
}

absl::Status parseType(absl::string_view text, Header &header) {
  if (text.empty() || (text[0] != '\'' && text[0] != '"'))
    return invalid("the element type is missing or structured; expected "
                   "numbers, booleans or strings");
  std::string spelled(text.substr(1, text.find(text[0], 1) - 1));
  std::string code = spelled;
  header.bigEndian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0)
    code.erase(0, 1);
  for (auto [known, type] : typeCodes) {
    if (code == known) {
      header.type = type;
      header.unitBytes = bitWidth(type) / 8;
      return absl::OkStatus();
    }
  }
  uint32_t length = 0;
  if (code.find_first_of("US") != 0 ||
      !absl::SimpleAtoi(code.substr(1), &length) || length == 0)
    return invalid("the element type is '{:.16}'; expected numbers, booleans "
                   "or strings",
                   spelled);
  header.unitBytes = code[0] == 'U' ? 4 : 1;
  header.units = length;
  return absl::OkStatus();
}

absl::Status parseShape(absl::string_view text, Shape &shape) {
  size_t end = text.find(')');
  if (!absl::ConsumePrefix(&text, "(") || end == absl::string_view::npos)
    return invalid("the header has no shape");
  for (absl::string_view field :
       absl::StrSplit(text.substr(0, end - 1), ',', absl::SkipWhitespace())) {
    int64_t extent = 0;
    if (!absl::SimpleAtoi(absl::StripSuffix(field, "L"), &extent) || extent < 0)
      return invalid("the shape holds '{:.24}'; expected an extent",
                     std::string(absl::StripAsciiWhitespace(field)));
    shape.push_back(extent);
    if (shape.size() > maxRank || !checkedElementCount(shape))
      return invalid("the shape is too large");
  }
  return absl::OkStatus();
}

/// Leaves in `size` the bytes that follow the header.
absl::StatusOr<Header> readHeader(ByteReader read, uint64_t &size) {
  auto take = [&](void *buffer, size_t count) {
    if (count > size)
      return invalid("the data ends inside the header of an .npy array");
    size -= count;
    return read(buffer, count);
  };
  std::array<char, 8> start{};
  MIL_RETURN_IF_ERROR(take(start.data(), start.size()));
  if (std::string_view(start.data(), magic.size()) != magic)
    return invalid("not an .npy array; expected what numpy.save writes");
  int version = static_cast<uint8_t>(start[magic.size()]);
  if (version < 1 || version > 3)
    return invalid("the .npy version is {}; expected 1 to 3", version);
  uint32_t length = 0;
  MIL_RETURN_IF_ERROR(take(&length, version == 1 ? 2 : 4));
  if (length > maxHeaderBytes)
    return invalid("the header has {} bytes; expected at most {}", length,
                   maxHeaderBytes);
  std::string text(length, ' ');
  MIL_RETURN_IF_ERROR(take(text.data(), length));

  Header header;
  MIL_RETURN_IF_ERROR(parseType(valueOf(text, "descr"), header));
  MIL_RETURN_IF_ERROR(parseShape(valueOf(text, "shape"), header.shape));
  absl::string_view order = valueOf(text, "fortran_order");
  header.fortranOrder = absl::StartsWith(order, "True");
  if (!header.fortranOrder && !absl::StartsWith(order, "False"))
    return invalid("the header has no fortran_order");
  return header;
}

/// `raw` holds each string's characters, padded with zeros.
absl::StatusOr<Tensor> decodeStrings(const Tensor &raw, const Header &header) {
  Tensor strings(DType::String, header.shape);
  int64_t next = 0;
  for (std::string &text : strings.as<std::string>()) {
    for (uint64_t i = 0; i < header.units; ++i) {
      auto unit = static_cast<unsigned>(raw.getInt(next++));
      std::array<char, UNI_MAX_UTF8_BYTES_PER_CODE_POINT> encoded{};
      char *end = encoded.data();
      if (header.unitBytes == 1)
        *end++ = static_cast<char>(unit);
      else if (!llvm::ConvertCodePointToUTF8(unit, end))
        return invalid("a string holds {:#x}, which is not a character", unit);
      text.append(encoded.data(), end);
    }
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return strings;
}

/// UTF-32, with each string padded to the longest along a new last axis.
Tensor encodeStrings(const Tensor &strings) {
  std::vector<std::vector<llvm::UTF32>> rows;
  size_t width = 1;
  for (const std::string &text : strings.as<std::string>()) {
    std::vector<llvm::UTF32> row(text.size());
    const auto *source = reinterpret_cast<const llvm::UTF8 *>(text.data());
    llvm::UTF32 *target = row.data();
    llvm::ConvertUTF8toUTF32(&source, source + text.size(), &target,
                             target + row.size(), llvm::lenientConversion);
    row.resize(target - row.data());
    width = std::max(width, row.size());
    rows.push_back(std::move(row));
  }
  Tensor padded(DType::UInt32, {strings.size(), static_cast<int64_t>(width)});
  for (size_t i = 0; i < rows.size(); ++i)
    std::ranges::copy(rows[i], padded.as<llvm::UTF32>().begin() + i * width);
  return padded;
}

std::optional<std::string_view> codeOf(DType type) {
  for (auto [code, known] : typeCodes)
    if (type == known)
      return code;
  return std::nullopt;
}

} // namespace

absl::StatusOr<Tensor> decodeNpy(ByteReader read, uint64_t size) {
  absl::StatusOr<Header> header = readHeader(read, size);
  if (!header.ok())
    return header.status();
  uint64_t needed = 0;
  if (__builtin_mul_overflow(elementCount(header->shape),
                             header->units * header->unitBytes, &needed))
    return invalid("the shape is too large");
  if (needed != size)
    return invalid("found {} bytes of data; expected {} for shape [{}]", size,
                   needed, fmt::join(header->shape, ", "));
  MIL_RETURN_IF_ERROR(checkAllocation("the array", static_cast<int64_t>(size)));

  bool isString = header->type == DType::String;
  if (isString)
    MIL_RETURN_IF_ERROR(
        checkAllocation("the array", elementCount(header->shape) *
                                         int64_t{sizeof(std::string)}));

  // Fortran order is C order with the axes reversed.
  if (header->fortranOrder)
    std::ranges::reverse(header->shape);
  Tensor tensor =
      isString ? Tensor(header->unitBytes == 1 ? DType::UInt8 : DType::UInt32,
                        {static_cast<int64_t>(size / header->unitBytes)})
               : Tensor(header->type, header->shape);
  MIL_RETURN_IF_ERROR(read(tensor.bytes(), size));
  if (header->bigEndian)
    for (std::byte *at = tensor.bytes(), *end = at + size; at != end;
         at += header->unitBytes)
      std::reverse(at, at + header->unitBytes);
  if (header->type == DType::Bool)
    for (uint8_t &flag : tensor.as<uint8_t>())
      flag = flag != 0;
  if (isString) {
    absl::StatusOr<Tensor> strings = decodeStrings(tensor, *header);
    if (!strings.ok())
      return strings;
    tensor = *std::move(strings);
  }
  if (!header->fortranOrder)
    return tensor;
  std::vector<int64_t> reversed(tensor.rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return tensor.transposed(reversed);
}

static absl::StatusOr<Tensor> decodeFile(const std::filesystem::path &path) {
  std::error_code error;
  uint64_t size = std::filesystem::file_size(path, error);
  if (error)
    return invalid("{}", error.message());
  MIL_RETURN_IF_ERROR(checkFileIsNotLfsPointer(path));
  std::ifstream file(path, std::ios::binary);
  return decodeNpy(
      [&](void *buffer, size_t count) {
        return file.read(static_cast<char *>(buffer),
                         static_cast<std::streamsize>(count))
                   ? absl::OkStatus()
                   : invalid("{}", std::strerror(errno));
      },
      size);
}

absl::StatusOr<Tensor> readNpy(const std::filesystem::path &path) {
  absl::StatusOr<Tensor> tensor = decodeFile(path);
  if (!tensor.ok())
    return invalid("cannot read '{}': {}", path.string(),
                   messageOf(tensor.status()));
  return tensor;
}

NpyImage encodeNpy(const Tensor &tensor) {
  Tensor data = tensor;
  std::string code;
  if (DType type = tensor.dtype(); type == DType::String) {
    data = encodeStrings(tensor);
    code = fmt::format("U{}", data.shape().back());
  } else {
    if (!codeOf(type))
      data = tensor.cast(isFloat(type)           ? DType::Fp32
                         : isSignedInteger(type) ? DType::Int8
                                                 : DType::UInt8);
    code = *codeOf(data.dtype());
  }
  std::string text = fmt::format(
      "{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
      bitWidth(data.dtype()) == 8 ? '|' : '<', code,
      fmt::join(tensor.shape(), ", "), tensor.rank() == 1 ? "," : "");
  // The data starts at a multiple of 64, after the version and the length.
  size_t prefix = magic.size() + 4;
  text.append(63 - (prefix + text.size()) % 64, ' ').push_back('\n');
  std::string header(magic);
  header += {1, 0, static_cast<char>(text.size()),
             static_cast<char>(text.size() >> 8)};
  return {header + text, data};
}

} // namespace mil
