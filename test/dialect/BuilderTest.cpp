//===- BuilderTest.cpp - What a mistake in building an op leads to --------===//

#include "dialect/Builder.h"

#include "mlir/IR/Verifier.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace mil {
namespace {

/// The first error from building an op, which the verifier must then refuse.
std::string errorOf(function_ref<Value(Builder &, Value)> build) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<MILDialect>();
  std::vector<std::string> errors;
  ScopedDiagnosticHandler collect(
      &context, [&](Diagnostic &said) { errors.push_back(said.str()); });
  OwningOpRef<ModuleOp> program = ModuleOp::create(UnknownLoc::get(&context));
  OpBuilder ops = OpBuilder::atBlockEnd(program->getBody());
  Builder builder(ops, program->getLoc());
  EXPECT_TRUE(build(builder, builder.scalar(1, ops.getF32Type())));
  EXPECT_EQ(errors.size(), 1U);
  EXPECT_TRUE(failed(verify(*program)));
  return errors.empty() ? "" : errors.front();
}

TEST(BuilderTest, AnUnknownParameterIsAnError) {
  EXPECT_EQ(errorOf([](Builder &b, Value x) -> Value {
              return b.create<ReluOp>({{"input", x}}).getResult();
            }),
            "cannot build relu: has no parameter 'input'; expected one of x");
}

TEST(BuilderTest, AMisspeltOptionIsNotDropped) {
  EXPECT_EQ(
      errorOf([](Builder &b, Value x) -> Value {
        return b.create<GeluOp>({{"x", x}, {"mod", b.string("EXACT")}})
            .getResult();
      }),
      "cannot build gelu: has no parameter 'mod'; expected one of x, mode");
}

TEST(BuilderTest, AMissingParameterIsAnError) {
  EXPECT_EQ(
      errorOf([](Builder &b, Value x) -> Value { return b.unary<AddOp>(x); }),
      "cannot build add: y is missing; expected a value");
}

TEST(BuilderTest, AFailedInferenceIsAnError) {
  EXPECT_EQ(errorOf([](Builder &b, Value x) -> Value {
              return b.create<TopkOp>({{"x", x}}).getIndices();
            }),
            "cannot build topk: axis -1 is out of range for a value of type "
            "fp32; expected rank 1 or more");
}

} // namespace
} // namespace mil
