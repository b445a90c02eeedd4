//===- Interpreter.h - The loop that runs a plan --------------------------===//

#ifndef MIL_LIB_RUNTIME_INTERPRETER_H
#define MIL_LIB_RUNTIME_INTERPRETER_H

#include "lib/runtime/Arena.h"
#include "lib/runtime/Dispatcher.h"

#include <array>
#include <deque>
#include <optional>

namespace mil::runtime {

struct RunFailure {
  enum Kind : uint8_t {
    Assertion,
    TooManyTrips,
    TooLarge,
    TooLargeTogether,
    OutOfMemory,
    Interrupted
  } kind;
  /// The plan's message for the first two kinds, and bytes for the next three.
  int64_t detail;
};

struct LaunchTiming {
  const Launch *launch;
  double startMicroseconds, microseconds;
  int64_t flops, bytes;
};

/// Runs one call at a time. The plan and the pool must outlive it.
class Interpreter {
public:
  Interpreter(const Plan &plan, ThreadPool &pool, int64_t maxBytes,
              int64_t maxTrips);

  /// Updates states in place. Outputs own their memory, which a later call
  /// reuses once they are dropped. With `timings`, each launch runs alone.
  std::optional<RunFailure> run(absl::Span<const Tensor> inputs,
                                std::vector<Tensor> &outputs,
                                std::vector<LaunchTiming> *timings = nullptr);

private:
  /// Memory that slots share.
  struct Block {
    enum Kind : uint8_t { ReadOnly, State, InArena, Output } kind;
    std::byte *data;
    size_t bytes;
    int references;
    std::shared_ptr<std::byte> owner;
    /// What deferred launches will do with it. It is not freed before then.
    enum Claim : uint8_t { Unclaimed, Read, Written } claim = Unclaimed;
  };
  /// Memory that one step gave to outputs. Two serve a caller that feeds each
  /// call's outputs to the next.
  struct Recycled {
    std::shared_ptr<std::byte> data;
    size_t bytes = 0;
  };

  std::optional<RunFailure> execute(std::vector<LaunchTiming> *timings);
  std::optional<RunFailure> allocate(int32_t slot, int64_t bytes,
                                     int32_t output);
  std::optional<RunFailure> own(const PlanStep &step);
  /// This and `finishDeferred` give false if they were interrupted.
  bool launch(const Launch &launch, bool mayDefer);
  bool finishDeferred();
  void bind(int32_t slot, Block block);
  void share(int32_t slot, Block *block);
  void release(int32_t slot);
  void freeIfUnused(Block *block);
  void collect(absl::Span<const Tensor> inputs, std::vector<Tensor> &outputs);

  const Plan &plan;
  ThreadPool &pool;
  Dispatcher dispatcher;
  int64_t maxBytes, maxTrips;
  /// In the arena and in outputs.
  int64_t heldBytes = 0;
  Arena arena;
  std::vector<int64_t> registers, arguments;
  std::deque<Block> blocks;
  std::vector<Block *> slots, idleBlocks, claimedBlocks;
  std::vector<bool> isConstant;
  std::vector<std::array<Recycled, 2>> recycled;
};

} // namespace mil::runtime

#endif // MIL_LIB_RUNTIME_INTERPRETER_H
