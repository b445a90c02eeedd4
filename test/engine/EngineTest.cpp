//===- EngineTest.cpp - The C++ API ---------------------------------------===//

#include "lib/engine/Engine.h"
#include "lib/support/Status.h"

#include "gmock/gmock.h"

#include <fstream>
#include <thread>

namespace mil {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view counter = R"(program(1.3) {
  func main<ios18>(state<tensor<fp16, [1]>> total, tensor<fp16, [1]> x) {
    tensor<fp16, [1]> before = read_state(input = total);
    tensor<fp16, [1]> y = add(x = before, y = x);
    write_state(input = total, data = y);
  } -> (y);
  func peek<ios18>(state<tensor<fp16, [1]>> total) {
    tensor<fp16, [1]> y = read_state(input = total);
  } -> (y);
  func wider<ios18>(state<tensor<fp16, [2]>> total) {
    tensor<fp16, [2]> y = read_state(input = total);
  } -> (y);
})";

Tensor half(double value) {
  return Tensor::fromFloats(DType::Fp16, {1}, {value});
}

class EngineTest : public testing::TestWithParam<Backend> {
protected:
  void SetUp() override {
    std::string folder = testing::TempDir() + "engineXXXXXX";
    std::filesystem::path path = mkdtemp(folder.data());
    std::ofstream(path / "model.mil") << counter;
    models = Engine::loadModels({path / "model.mil"}).value();
    std::filesystem::remove_all(path);
  }

  std::unique_ptr<Engine> make(const std::string &function,
                               Compiler compiler = nullptr) {
    return Engine::create(models, {.function = function,
                                   .backend = GetParam(),
                                   .compiler = std::move(compiler)})
        .value();
  }

  Engine::Models models;
};

TEST_P(EngineTest, FunctionsShareAStateThatOutputsDoNotAlias) {
  auto add = make("main"), peek = make("peek");
  State state = add->makeState({{"total", half(10)}}).value();
  Tensor before = peek->predict({}, &state).value().at("y");
  ASSERT_TRUE(add->predict({{"x", half(2)}}, &state).ok());
  EXPECT_EQ(before.getFloat(0), 10);
  EXPECT_EQ(peek->predict({}, &state).value().at("y").getFloat(0), 12);
  EXPECT_EQ(peek->predict({}).value().at("y").getFloat(0), 0);
  EXPECT_THAT(messageOf(make("wider")->predict({}, &state).status()),
              HasSubstr("the state is another model's"));
}

TEST_P(EngineTest, ThreadsShareAnEngine) {
  auto engine = make("main");
  auto count = [&](double step) {
    State state = engine->makeState().value();
    for (int call = 1; call <= 500; ++call)
      ASSERT_EQ(engine->predict({{"x", half(step)}}, &state)
                    .value()
                    .at("y")
                    .getFloat(0),
                call * step);
  };
  std::jthread ones(count, 1), threes(count, 3);
}

TEST_P(EngineTest, ErrorsAreStatusesAndTheEngineGoesOn) {
  auto engine = make("main");
  EXPECT_THAT(messageOf(engine->predict({{"z", half(1)}}).status()),
              HasSubstr("'z' is not an input; the model's inputs are:\n  x:"));
  EXPECT_THAT(messageOf(Engine::create(models, {.function = "other"}).status()),
              HasSubstr("error: there is no function 'other'"));
  EXPECT_TRUE(engine->predict({{"x", half(1)}}).ok());
}

TEST_P(EngineTest, MatchingInputsAreNotCopied) {
  struct Echo : Executable {
    mlir::FailureOr<std::vector<Tensor>>
    run(llvm::ArrayRef<Tensor> arguments) override {
      return std::vector{arguments.back()};
    }
  };
  auto engine = make("main", [](mlir::func::FuncOp, Precision) {
    return std::unique_ptr<Executable>(new Echo);
  });
  Tensor x = half(3);
  EXPECT_EQ(engine->predict({{"x", x}}).value().at("y").bytes(), x.bytes());
  EXPECT_THAT(engine->predict({{"x", x.cast(DType::Int64)}})
                  .value()
                  .at("y")
                  .as<uint16_t>(),
              ElementsAre(0x4200));
}

INSTANTIATE_TEST_SUITE_P(Backends, EngineTest,
                         testing::Values(Backend::Reference, Backend::Jit),
                         [](const auto &info) {
                           return info.index ? "Jit" : "Reference";
                         });

} // namespace
} // namespace mil
