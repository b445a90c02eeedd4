//===- WeightsTest.cpp - Reading, writing and finding weight files --------===//

#include "lib/support/Status.h"
#include "lib/weights/BlobReader.h"
#include "lib/weights/BlobWriter.h"
#include "lib/weights/WeightStore.h"

#include <cstring>
#include <fstream>
#include <gmock/gmock.h>
#include <sys/stat.h>

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

namespace mil {
namespace {

constexpr std::string_view weightPath = "@model_path/weights/weight.bin";

template <typename T>
void put(std::string &file, size_t offset, T value) {
  std::memcpy(&file[offset], &value, sizeof value);
}

/// Laid out by hand: int16 [1, -2] at 64, and uint3 [1, 2, 7] at 192.
std::string exampleFile() {
  std::string file(258, '\0');
  put<uint32_t>(file, 0, 2);
  put<uint32_t>(file, 4, 2);

  put<uint32_t>(file, 64, 0xDEADBEEF);
  put<uint32_t>(file, 68, 6);
  put<uint64_t>(file, 72, 4);
  put<uint64_t>(file, 80, 128);
  put<int16_t>(file, 128, 1);
  put<int16_t>(file, 130, -2);

  put<uint32_t>(file, 192, 0xDEADBEEF);
  put<uint32_t>(file, 196, 12);
  put<uint64_t>(file, 200, 2);
  put<uint64_t>(file, 208, 256);
  put<uint64_t>(file, 216, 7);
  put<uint16_t>(file, 256, 0b111'010'001);
  return file;
}

template <typename T>
std::string exampleWith(size_t offset, T value) {
  std::string file = exampleFile();
  put(file, offset, value);
  return file;
}

absl::StatusOr<Tensor> readFrom(const std::string &file, uint64_t offset = 64,
                                DType type = DType::Int16, Shape shape = {2}) {
  auto bytes = std::make_shared<std::string>(file);
  auto reader = BlobReader::create(
      "w.bin",
      {reinterpret_cast<const std::byte *>(bytes->data()), bytes->size()},
      bytes);
  return reader.ok() ? reader->read(offset, type, std::move(shape))
                     : reader.status();
}

template <typename T>
std::string errorOf(const absl::StatusOr<T> &result) {
  return messageOf(result.status());
}

TEST(BlobReader, ReadsRecords) {
  EXPECT_THAT(readFrom(exampleFile())->toInts(), ElementsAre(1, -2));
  EXPECT_THAT(readFrom(exampleFile(), 192, DType::UInt3, {3})->toInts(),
              ElementsAre(1, 2, 7));
}

TEST(BlobReader, AcceptsWhatOtherWritersLeaveInThePadding) {
  EXPECT_TRUE(readFrom(exampleWith<uint64_t>(88, 0x7f3a12)).ok());
  EXPECT_TRUE(
      readFrom(exampleWith<uint64_t>(216, 0), 192, DType::UInt3, {3}).ok());
}

TEST(BlobReader, AlignsDataThatIsNot) {
  Tensor tensor = *readFrom(exampleWith<uint64_t>(80, 129));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.bytes()) % 2, 0U);
  EXPECT_THAT(tensor.toInts(), ElementsAre(-512, 255));
}

TEST(BlobReader, RefusesEveryTruncation) {
  std::string file = exampleFile();
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_THAT(errorOf(readFrom(file.substr(0, size), 192, DType::UInt3, {3})),
                HasSubstr("truncated"))
        << size;
}

TEST(BlobReader, RefusesOtherFiles) {
  EXPECT_THAT(errorOf(readFrom("version https://git-lfs.github.com/spec/v1\n")),
              HasSubstr("'w.bin': found a Git LFS pointer"));
  EXPECT_THAT(errorOf(readFrom(std::string(200, 'x'))),
              HasSubstr("not a weight file"));
}

TEST(BlobReader, RefusesAReferenceThatContradictsTheRecord) {
  std::string file = exampleFile();
  EXPECT_EQ(errorOf(readFrom(file, 64, DType::Fp16)),
            "'w.bin' at offset 64: the record holds int16; expected fp16");
  EXPECT_THAT(errorOf(readFrom(file, 64, DType::Int16, {3})),
              HasSubstr("holds 4 bytes; expected 6 for tensor<int16, [3]>"));
  EXPECT_THAT(errorOf(readFrom(file, 192, DType::UInt3, {4})),
              HasSubstr("7 bits of padding; expected 4"));
  EXPECT_THAT(errorOf(readFrom(file, 0)), HasSubstr("no record starts here"));
  EXPECT_THAT(errorOf(readFrom(file, 128)), HasSubstr("no record starts here"));
  EXPECT_THAT(errorOf(readFrom(file, UINT64_MAX - 10)),
              HasSubstr("the file ends at byte 258"));
  // The size of this shape, in 64 bits, wraps to that of the record.
  EXPECT_THAT(
      errorOf(readFrom(file, 64, DType::Int16, {(int64_t{1} << 62) + 1, 2})),
      HasSubstr("overflows"));
}

TEST(BlobReader, RefusesARecordThatContradictsTheFile) {
  EXPECT_THAT(errorOf(readFrom(exampleWith<uint32_t>(68, 99))),
              HasSubstr("unknown element type 99"));
  EXPECT_THAT(errorOf(readFrom(exampleWith<uint64_t>(80, 64))),
              HasSubstr("after the record"));
  EXPECT_THAT(errorOf(readFrom(exampleWith<uint64_t>(80, 256))),
              HasSubstr("the file ends"));
  EXPECT_THAT(errorOf(readFrom(exampleWith<uint64_t>(80, UINT64_MAX - 1))),
              HasSubstr("the file ends"));
}

class WeightFiles : public testing::Test {
protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "mil-weights-XXXXXX";
    root = mkdtemp(name.data());
    model = root / "a modèl";
    fs::create_directories(model / "weights");
    store.setRoot(model, model);
  }
  void TearDown() override { fs::remove_all(root); }

  static void write(const fs::path &path, const std::string &contents) {
    std::ofstream(path, std::ios::binary) << contents;
  }
  absl::StatusOr<Tensor> read(std::string_view path = weightPath) {
    return store.read(path, 64, DType::Int16, {2});
  }

  fs::path root, model;
  WeightStore store;
};

TEST_F(WeightFiles, TheWriterGivesTheSameBytesAsByHand) {
  auto writer = *BlobWriter::create(root / "w.bin");
  EXPECT_EQ(*writer->append(Tensor::fromInts(DType::Int16, {2}, {1, -2})), 64U);
  EXPECT_THAT(errorOf(writer->append(Tensor(DType::Bool, {2}))),
              HasSubstr("cannot hold bool"));
  EXPECT_EQ(*writer->append(Tensor::fromInts(DType::UInt3, {3}, {1, 2, 7})),
            192U);
  ASSERT_TRUE(writer->finish().ok());
  std::ifstream file(root / "w.bin", std::ios::binary);
  EXPECT_EQ(std::string(std::istreambuf_iterator<char>(file), {}),
            exampleFile());
}

TEST_F(WeightFiles, TheWriterReportsWhatItCannotCreate) {
  EXPECT_THAT(errorOf(BlobWriter::create(root / "absent" / "w.bin")),
              HasSubstr("cannot create"));
}

TEST_F(WeightFiles, AMissingFileIsNamed) {
  EXPECT_FALSE(store.hasFile(weightPath));
  EXPECT_THAT(errorOf(read()),
              HasSubstr("a modèl/weights/weight.bin' is missing"));
}

TEST_F(WeightFiles, AViewOutlivesTheStoreAndItsFile) {
  write(model / "weights/weight.bin", exampleFile());
  Tensor tensor;
  {
    WeightStore brief;
    brief.setRoot(model / "", model);
    EXPECT_TRUE(brief.hasFile(weightPath));
    tensor = *brief.read(weightPath, 64, DType::Int16, {2});
    brief.release(tensor);
  }
  fs::remove_all(model);
  EXPECT_THAT(tensor.toInts(), ElementsAre(1, -2));
}

TEST_F(WeightFiles, NoPathLeavesTheBoundary) {
  write(root / "outside.bin", exampleFile());
  for (const std::string &path :
       std::vector<std::string>{"@model_path/../outside.bin",
                                "@model_path/weights/../../outside.bin",
                                "../outside.bin", root / "outside.bin"})
    EXPECT_THAT(errorOf(read(path)), HasSubstr("leaves the model's folder"))
        << path;
  EXPECT_THAT(errorOf(read("@model_path/" + (root / "outside.bin").string())),
              HasSubstr("missing"));
}

TEST_F(WeightFiles, AStageReachesTheWeightsOfItsPipeline) {
  write(model / "weights/weight.bin", exampleFile());
  store.setRoot(model / "model0", model);
  EXPECT_TRUE(read("@model_path/../weights/weight.bin").ok());
  EXPECT_THAT(errorOf(read("@model_path/../../outside.bin")),
              HasSubstr("leaves"));
}

TEST_F(WeightFiles, ALinkMustLeadToWeights) {
  write(root / "blob", exampleFile());
  write(root / "notes", std::string(300, 'x'));
  mkfifo((root / "pipe").c_str(), 0600);
  for (const char *name : {"blob", "notes", "pipe"})
    fs::create_symlink(root / name, model / name);
  EXPECT_TRUE(read("@model_path/blob").ok());
  EXPECT_THAT(errorOf(read("@model_path/notes")),
              HasSubstr("not a weight file"));
  EXPECT_THAT(errorOf(read("@model_path/pipe")),
              HasSubstr("not a regular file"));
  EXPECT_THAT(errorOf(read("@model_path/weights")),
              HasSubstr("not a regular file"));
}

TEST_F(WeightFiles, NewWeightsAreCopiedAndShared) {
  for (int64_t size : {3, 100'000}) {
    Tensor tensor(DType::Int32, {size});
    tensor.setInt(size - 1, 7);
    BlobRef first = *store.add(tensor);
    EXPECT_EQ(store.add(tensor.reshaped({1, size}))->path, first.path);
    tensor.setInt(size - 1, 8);
    BlobRef second = *store.add(tensor);

    for (const auto &[ref, last] :
         {std::pair(first, 7), std::pair(second, 8)}) {
      EXPECT_TRUE(store.hasFile(ref.path));
      Tensor back = *store.read(ref.path, ref.offset, DType::Int32, {size, 1});
      store.release(back);
      EXPECT_EQ(back.getInt(size - 1), last);
    }
    store.release(tensor);
    EXPECT_EQ(tensor.getInt(size - 1), 8);
    EXPECT_FALSE(
        store.read(first.path, first.offset, DType::Int32, {size + 1}).ok());
  }
}

} // namespace
} // namespace mil
