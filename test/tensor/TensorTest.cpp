//===- TensorTest.cpp - Element types, tensors and NumPy's files ----------===//

#include "lib/tensor/Tensor.h"
#include "lib/support/Status.h"
#include "lib/tensor/Npy.h"
#include "lib/tensor/Npz.h"

#include "gmock/gmock.h"

#include <cmath>
#include <cstring>
#include <fstream>
#include <iterator>

namespace mil {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(DType, NamesParseBack) {
  for (int i = 0; i <= static_cast<int>(DType::UInt64); ++i)
    EXPECT_EQ(parseDType(nameOf(DType(i))), DType(i));
  EXPECT_EQ(parseDType("float16"), std::nullopt);
}

TEST(DType, HalvesRoundToEvenAndOverflow) {
  EXPECT_EQ(roundTo(DType::Fp16, 2049), 2048);
  EXPECT_EQ(roundTo(DType::Fp16, 2051), 2052);
  EXPECT_EQ(roundTo(DType::Fp16, 65519), 65504);
  EXPECT_EQ(roundTo(DType::Fp16, 65520), INFINITY);
  EXPECT_EQ(roundTo(DType::Fp16, 0x1p-25), 0);
  EXPECT_EQ(roundTo(DType::Fp16, 0x1.01p-25), 0x1p-24);
  // Rounding to fp32 first would land on the tie, and then go down.
  EXPECT_EQ(roundTo(DType::Fp16, 2049 + 0x1p-30), 2050);
}

TEST(DType, EveryHalfSurvivesWidening) {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    if ((bits & 0x7fff) > 0x7c00)
      EXPECT_TRUE(std::isnan(halfToFloat(bits)));
    else
      ASSERT_EQ(floatToHalf(halfToFloat(bits)), bits);
  }
}

TEST(DType, IntegersTruncateAndSaturate) {
  EXPECT_EQ(roundTo(DType::Int8, -2.9), -2);
  EXPECT_EQ(roundTo(DType::Int8, 300), 127);
  EXPECT_EQ(roundTo(DType::UInt4, -1), 0);
  EXPECT_EQ(roundTo(DType::Int32, NAN), 0);
}

TEST(Tensor, SubByteElementsPackLowestBitFirst) {
  Tensor tensor = Tensor::fromInts(DType::UInt3, {3}, {1, 6, 7});
  ASSERT_EQ(tensor.byteSize(), 2);
  EXPECT_EQ(tensor.bytes()[0], std::byte{0b11'110'001});
  EXPECT_EQ(tensor.bytes()[1], std::byte{1});
  EXPECT_THAT(Tensor::fromInts(DType::Int4, {2}, {-8, 7}).toInts(),
              ElementsAre(-8, 7));
}

TEST(Tensor, CopiesShareAndClonesDoNot) {
  Tensor tensor(DType::Int32, {2});
  Tensor view = tensor.reshaped({1, 2}), clone = tensor.clone();
  tensor.setInt(1, 5);
  EXPECT_THAT(view.toInts(), ElementsAre(0, 5));
  EXPECT_THAT(clone.toInts(), ElementsAre(0, 0));
  EXPECT_EQ(tensor.cast(DType::Int32).bytes(), tensor.bytes());
}

TEST(Tensor, TransposesPackedElements) {
  Tensor tensor = Tensor::fromInts(DType::UInt6, {2, 3}, {1, 2, 3, 61, 62, 63})
                      .transposed({1, 0});
  EXPECT_EQ(tensor.typeName(), "tensor<uint6, [3, 2]>");
  EXPECT_THAT(tensor.toInts(), ElementsAre(1, 61, 2, 62, 3, 63));
}

absl::StatusOr<Tensor> decode(const std::string &bytes) {
  size_t offset = 0;
  return decodeNpy(
      [&](void *buffer, size_t size) {
        EXPECT_LE(offset + size, bytes.size());
        offset += bytes.copy(static_cast<char *>(buffer), size, offset);
        return absl::OkStatus();
      },
      bytes.size());
}

std::string npy(std::string_view type, std::string_view shape,
                const std::string &data, bool fortran = false) {
  std::string text =
      fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}}}\n", type,
                  fortran ? "True" : "False", shape);
  return "\x93NUMPY\1\0"s + static_cast<char>(text.size()) + '\0' + text + data;
}

std::string errorOf(const std::string &bytes) {
  return messageOf(decode(bytes).status());
}

TEST(Npy, ReadsBigEndianInFortranOrder) {
  absl::StatusOr<Tensor> tensor =
      decode(npy("'>i2'", "(2, 3)", "\0\1\0\4\0\2\0\5\0\3\1\0"s, true));
  ASSERT_TRUE(tensor.ok());
  EXPECT_THAT(tensor->shape(), ElementsAre(2, 3));
  EXPECT_THAT(tensor->toInts(), ElementsAre(1, 2, 3, 4, 5, 256));
}

TEST(Npy, ReadsUnicodeStrings) {
  absl::StatusOr<Tensor> tensor =
      decode(npy("'<U2'", "(2,)", "\xe9\0\0\0z\0\0\0z\0\0\0\0\0\0\0"s));
  ASSERT_TRUE(tensor.ok());
  EXPECT_THAT(tensor->as<std::string>(), ElementsAre("éz", "z"));
}

TEST(Npy, RefusesHeadersThatContradictTheData) {
  EXPECT_THAT(errorOf(npy("'<f4'", "(1000000000000,)", "1234")),
              HasSubstr("found 4 bytes of data; expected 4000000000000"));
  for (const char *shape :
       {"(4294967296, 4294967296)", "(4611686018427387904,)",
        "(0, 4294967296, 4294967296)"})
    EXPECT_THAT(errorOf(npy("'<f4'", shape, "")), HasSubstr("too large"));
  EXPECT_THAT(errorOf(npy("'<f4'", "(-1,)", "")), HasSubstr("holds '-1'"));
  EXPECT_THAT(errorOf(npy("'<f4'", "(1", "")), HasSubstr("no shape"));
  EXPECT_THAT(errorOf(npy("'|O'", "()", "")), HasSubstr("is '|O'"));
  EXPECT_THAT(errorOf(npy("'<U0'", "(99999999999,)", "")), HasSubstr("'<U0'"));
  EXPECT_THAT(errorOf(npy("[('a', '<f4')]", "()", "")),
              HasSubstr("structured"));
  EXPECT_THAT(errorOf(npy("'<U1'", "()", "\xff\xff\xff\x7f")),
              HasSubstr("not a character"));
}

TEST(Npy, RefusesEveryTruncation) {
  std::string whole = npy("'<f4'", "(2,)", "12345678");
  ASSERT_TRUE(decode(whole).ok());
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_FALSE(decode(whole.substr(0, size)).ok()) << size;
}

class Npz : public testing::Test {
protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "npzXXXXXX";
    folder = mkdtemp(name.data());
    path = folder / "arrays.npz";
  }
  void TearDown() override { fs::remove_all(folder); }

  std::string contents() const {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  fs::path folder, path;
};

TEST_F(Npz, ReadsWhatItWrote) {
  Tensor labels(DType::String, {2});
  labels.as<std::string>()[1] = "naïve";
  ASSERT_TRUE(
      writeNpz(path, {{"empty", Tensor(DType::Fp16, {0, 3})},
                      {"labels", labels},
                      {"packed", Tensor::fromInts(DType::Int4, {}, {-3})}})
          .ok());
  absl::StatusOr<TensorMap> arrays = readNpz(path);
  ASSERT_TRUE(arrays.ok());
  EXPECT_EQ(arrays->at("empty").typeName(), "tensor<fp16, [0, 3]>");
  EXPECT_THAT(arrays->at("labels").as<std::string>(), ElementsAre("", "naïve"));
  EXPECT_EQ(arrays->at("packed").dtype(), DType::Int8);
  EXPECT_EQ(arrays->at("packed").getInt(0), -3);
}

TEST_F(Npz, NoDamagedByteGivesOtherValues) {
  ASSERT_TRUE(
      writeNpz(path, {{"x", Tensor::fromInts(DType::Int32, {2}, {7, 9})}})
          .ok());
  const std::string whole = contents();
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string damaged = whole;
    damaged[i] ^= 0x41;
    std::ofstream(path, std::ios::binary) << damaged;
    for (const auto &[name, tensor] : readNpz(path).value_or(TensorMap()))
      EXPECT_THAT(tensor.toInts(), ElementsAre(7, 9)) << i;
  }
}

TEST_F(Npz, AFailedWriteLeavesWhatWasThere) {
  TensorMap arrays = {{"x", Tensor(DType::Fp32, {1})}};
  ASSERT_TRUE(writeNpz(path, arrays).ok());
  std::string before = contents();
  EXPECT_FALSE(writeNpz(path, {}).ok());
  EXPECT_THAT(messageOf(writeNpz(folder, arrays)),
              HasSubstr("not a regular file"));
  EXPECT_EQ(contents(), before);
}

} // namespace
} // namespace mil
