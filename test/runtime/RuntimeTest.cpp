//===- RuntimeTest.cpp - The arena, the thread pool and plans -------------===//

#include "lib/runtime/Interpreter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace mil::runtime {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST(Arena, ReusesTheLowestGapAndJoinsNeighbours) {
  Arena arena;
  std::byte *first = arena.allocate(100), *second = arena.allocate(64),
            *third = arena.allocate(1);
  EXPECT_EQ(second, first + 128);
  arena.free(second, 64);
  arena.free(first, 100);
  EXPECT_EQ(arena.allocate(256), third + 64);
  EXPECT_EQ(arena.allocate(192), first);
}

TEST(Arena, GrowsPastItsFirstRegion) {
  Arena arena;
  constexpr size_t large = size_t{300} << 20;
  std::byte *start = arena.allocate(large);
  ASSERT_NE(start, nullptr);
  start[large - 1] = std::byte{1};
  arena.free(start, large);
  EXPECT_EQ(arena.allocate(large), start);
}

TEST(ThreadPool, RunsEachItemOnceAcrossRests) {
  ThreadPool pool(3);
  for (int64_t items = 0; items < 300; ++items) {
    std::vector<int> runs(items);
    pool.run(items, 1 + items % 5,
             [&](int64_t begin, int64_t end, unsigned thread) {
               EXPECT_LT(thread, 3U);
               for (int64_t item = begin; item < end; ++item)
                 ++runs[item];
             });
    ASSERT_THAT(runs, Each(1));
    if (items % 7 == 0)
      pool.rest();
  }
}

TEST(Plan, ArithmeticNeverTraps) {
  EXPECT_EQ(evaluate(Opcode::Div, 1, 0, 0), 0);
  EXPECT_EQ(evaluate(Opcode::Div, INT64_MIN, -1, 0), INT64_MIN);
  EXPECT_EQ(evaluate(Opcode::FloorDiv, -7, 2, 0), -4);
  EXPECT_EQ(evaluate(Opcode::CeilDiv, -7, 2, 0), -3);
  EXPECT_EQ(evaluate(Opcode::CeilDiv, 7, 2, 0), 4);
  EXPECT_EQ(evaluate(Opcode::Wrap, 200, 8, 0), -56);
  EXPECT_EQ(evaluate(Opcode::Scale, int64_t{1} << 40, int64_t{1} << 40, 0),
            INT64_MAX);
}

/// y = x with 9 as its first element, for int32 vectors of any length.
Plan overwriteFirst() {
  enum Register : int32_t { Zero, Four, Nine, Length, Bytes };
  Plan plan;
  plan.registers = {0, 4, 9, 0, 0};
  plan.slotCount = 2;
  plan.inputs = {{DType::Int32, 0, {Length}, {true}}};
  plan.outputs = {{DType::Int32, 1, {Length}}};
  plan.steps = {{Opcode::Assert, Length, 7},
                {Opcode::Scale, Bytes, Length, Four},
                {Opcode::Own, 1, 0, Bytes, 1, true},
                {Opcode::Store, Nine, 1, Zero, 4}};
  return plan;
}

TEST(Interpreter, LeavesInputsAloneAndReusesOnlyDroppedOutputs) {
  Plan plan = overwriteFirst();
  ThreadPool pool(1);
  Interpreter interpreter(plan, pool, /*maxBytes=*/64, /*maxTrips=*/1);
  Tensor x = Tensor::fromInts(DType::Int32, {3}, {1, 2, 3});
  std::vector<Tensor> kept, next;
  ASSERT_FALSE(interpreter.run({x}, kept));
  ASSERT_FALSE(interpreter.run({Tensor(DType::Int32, {2})}, next));
  EXPECT_THAT(x.toInts(), ElementsAre(1, 2, 3));
  EXPECT_THAT(kept[0].toInts(), ElementsAre(9, 2, 3));
  EXPECT_THAT(next[0].toInts(), ElementsAre(9, 0));

  const std::byte *memory = kept[0].bytes();
  kept.clear();
  ASSERT_FALSE(interpreter.run({x}, kept));
  EXPECT_EQ(kept[0].bytes(), memory);
}

TEST(Interpreter, ReportsFailedChecksAndLimits) {
  Plan plan = overwriteFirst();
  ThreadPool pool(1);
  Interpreter interpreter(plan, pool, /*maxBytes=*/64, /*maxTrips=*/1);
  std::vector<Tensor> outputs;
  std::optional<RunFailure> empty =
      interpreter.run({Tensor(DType::Int32, {0})}, outputs);
  ASSERT_TRUE(empty);
  EXPECT_EQ(empty->kind, RunFailure::Assertion);
  EXPECT_EQ(empty->detail, 7);
  std::optional<RunFailure> large =
      interpreter.run({Tensor(DType::Int32, {17})}, outputs);
  ASSERT_TRUE(large);
  EXPECT_EQ(large->kind, RunFailure::TooLarge);
}

} // namespace
} // namespace mil::runtime
