//===- ModelTest.cpp - What no tool shows of a model ----------------------===//

#include "lib/model/Model.h"

#include "dialect/FlexibleShapes.h"
#include "llvm/Support/MemoryBuffer.h"
#include "gtest/gtest.h"

namespace mil {
namespace {

constexpr const char *twoFunctions = R"(program(1.3) {
  func first<ios18>(tensor<fp32, [?, ?]> x) {
    tensor<fp32, [?, ?]> y = relu(x = x);
  } -> (y);
  func second<ios18>(tensor<fp16, [4]> a) {
    tensor<fp16, [4]> b = exp(x = a);
  } -> (b);
})";

std::unique_ptr<Model> parse(const char *text) {
  return Model::load(llvm::MemoryBuffer::getMemBuffer(text, "m.mil"), ".");
}

TEST(Model, SavesAnotherModuleAsAModelOfItsOwn) {
  std::unique_ptr<Model> model = parse(twoFunctions);
  ASSERT_TRUE(model);
  mlir::OwningOpRef<mlir::ModuleOp> part = model->programs()[0].clone();
  part->lookupSymbol("first")->erase();
  std::filesystem::path path = testing::TempDir() + "mil-model-test.mlpackage";
  ASSERT_TRUE(succeeded(model->save(*part, path)));

  std::unique_ptr<Model> saved = Model::load(path);
  std::filesystem::remove_all(path);
  ASSERT_TRUE(saved);
  Interface interface = saved->interface();
  ASSERT_EQ(interface.inputs.size(), 1U);
  EXPECT_EQ(interface.inputs[0].name, "a");
  EXPECT_EQ(interface.inputs[0].dtype, DType::Fp16);
  EXPECT_EQ(model->interface().inputs.at(0).name, "x");
}

TEST(Model, FlexibleShapesNarrowWithTheInputsType) {
  std::unique_ptr<Model> model = parse(twoFunctions);
  ASSERT_TRUE(model);
  mlir::func::FuncOp function = defaultFunction(model->programs()[0]);
  auto shapes = [&] {
    return model->interfaceOf(function).inputs.at(0).shapes;
  };
  auto declare = [&](llvm::ArrayRef<int64_t> shape) {
    auto type = mlir::RankedTensorType::get(
        shape, mlir::Float32Type::get(&model->context()));
    function.setType(mlir::FunctionType::get(&model->context(), type,
                                             function.getResultTypes()));
  };
  Shapes all{.usual = {1, 8}, .enumerated = {{1, 8}, {2, 8}, {2, 16}}};
  setFlexibleShapes(function, {{"x", all}});
  EXPECT_EQ(shapes(), all);

  declare({2, mlir::ShapedType::kDynamic});
  EXPECT_EQ(shapes(),
            (Shapes{.usual = {2, 8}, .enumerated = {{2, 8}, {2, 16}}}));
  declare({2, 16});
  EXPECT_EQ(shapes(), (Shapes{.usual = {2, 16}}));
}

} // namespace
} // namespace mil
