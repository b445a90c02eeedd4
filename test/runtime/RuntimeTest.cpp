//===- RuntimeTest.cpp - The arena, the thread pool and plans -------------===//

#include "lib/runtime/Interpreter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>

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

/// Copies the int32 at its second argument to its first, adding its third.
void addKernel(const int64_t *arguments, int64_t, int64_t, std::byte *) {
  *std::bit_cast<int32_t *>(arguments[0]) =
      *std::bit_cast<int32_t *>(arguments[1]) +
      static_cast<int32_t>(arguments[2]);
}

/// A plan of int32 scalars, whose input is slot 0.
struct ScalarPlan : Plan {
  enum Register : int32_t { Zero, One, Four, Tiny, Short, Loaded };

  ScalarPlan() {
    registers = {0, 1, 4, 10, 20'000, 0};
    slotCount = 8;
    kernels = {addKernel};
    inputs = {{DType::Int32, 0}};
  }
  void allocate(int32_t slot) {
    steps.push_back({Opcode::Allocate, slot, Four});
  }
  void add(int32_t to, int32_t from, Register term, Register cycles) {
    steps.push_back({Opcode::Launch, static_cast<int32_t>(launches.size())});
    launches.push_back(
        {.arguments = {{Zero, to, /*isWritten=*/true}, {Zero, from}, {term}},
         .items = One,
         .cycles = cycles});
  }
  /// The values of `slots` for an input of 10.
  std::vector<int64_t> run(std::initializer_list<int32_t> slots,
                           int64_t maxBytes = 64) {
    for (int32_t slot : slots)
      outputs.push_back({DType::Int32, slot});
    ThreadPool pool(2);
    Interpreter interpreter(*this, pool, maxBytes, /*maxTrips=*/1);
    std::vector<Tensor> results;
    EXPECT_FALSE(
        interpreter.run({Tensor::fromInts(DType::Int32, {}, {10})}, results));
    std::vector<int64_t> values(results.size());
    std::ranges::transform(results, values.begin(),
                           [](const Tensor &x) { return x.getInt(0); });
    return values;
  }
};

TEST(Interpreter, RunsShortIndependentLaunchesAsOneJob) {
  // Each launch has one item, and waits for the other to start.
  static std::atomic<int> started;
  ScalarPlan plan;
  plan.kernels = {[](const int64_t *arguments, int64_t, int64_t, std::byte *) {
    ++started;
    auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    while (started < 2 && std::chrono::steady_clock::now() < limit)
      std::this_thread::yield();
    *std::bit_cast<int32_t *>(arguments[0]) = started;
  }};
  for (int32_t slot : {1, 2}) {
    plan.allocate(slot);
    plan.add(slot, 0, plan.Zero, plan.Short);
  }
  EXPECT_THAT(plan.run({1, 2}), ElementsAre(2, 2));
}

TEST(Interpreter, KeepsTheOrderOfLaunchesThatShareMemory) {
  ScalarPlan plan;
  for (int32_t slot : {1, 2, 3, 4})
    plan.allocate(slot);
  plan.add(1, 0, plan.One, plan.Short);
  // A read after a write, a write after a read, and a write after a write.
  plan.add(2, 1, plan.One, plan.Tiny);
  plan.add(3, 1, plan.Four, plan.Short);
  plan.add(1, 0, plan.Zero, plan.Tiny);
  plan.add(4, 0, plan.One, plan.Short);
  plan.add(4, 0, plan.Four, plan.Tiny);
  EXPECT_THAT(plan.run({1, 2, 3, 4}), ElementsAre(10, 12, 15, 14));
}

TEST(Interpreter, FinishesLaunchesBeforeItsOwnStepsTouchTheirMemory) {
  ScalarPlan plan;
  for (int32_t slot : {1, 2, 3})
    plan.allocate(slot);
  plan.add(1, 0, plan.One, plan.Short);
  plan.steps.push_back({Opcode::Load, plan.Loaded, 1, plan.Zero, 4});
  plan.add(2, 1, plan.Loaded, plan.Short);
  plan.steps.push_back({Opcode::Store, plan.Four, 1, plan.Zero, 4});
  plan.add(3, 1, plan.One, plan.Short);
  plan.steps.push_back({Opcode::Own, 4, 3, plan.Four});
  EXPECT_THAT(plan.run({1, 2, 4}), ElementsAre(4, 22, 5));
}

TEST(Interpreter, FreesMemoryOnlyOnceItsReadersHaveRun) {
  // With room for two values, the launch must run before the third is made.
  for (int64_t maxBytes : {64, 8}) {
    ScalarPlan plan;
    plan.allocate(1);
    plan.allocate(2);
    plan.add(1, 0, plan.One, plan.Tiny);
    plan.add(2, 1, plan.One, plan.Short);
    plan.steps.push_back({Opcode::Release, 1});
    plan.allocate(3);
    plan.add(3, 0, plan.Four, plan.Tiny);
    EXPECT_THAT(plan.run({2, 3}, maxBytes), ElementsAre(12, 14));
  }
}

} // namespace
} // namespace mil::runtime
