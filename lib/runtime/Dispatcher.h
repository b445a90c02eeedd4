//===- Dispatcher.h - Shares calls of kernels between threads -------------===//
//
// Threads wait for each other at the end of every job, which costs as much as a
// small product does. So short calls that are independent, such as the products
// for a token's queries, keys and values, are put off and then run as one job.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_RUNTIME_DISPATCHER_H
#define MIL_LIB_RUNTIME_DISPATCHER_H

#include "lib/runtime/Plan.h"
#include "lib/runtime/ThreadPool.h"

namespace mil::runtime {

class Dispatcher {
public:
  Dispatcher(ThreadPool &pool, size_t scratchBytes);

  struct Call {
    KernelFunction kernel;
    absl::Span<const int64_t> arguments;
    int64_t items, cycles;
  };

  /// False if the system had no memory for it.
  bool hasScratch() const;
  /// Whether a call of this length gains by sharing a job.
  bool shouldDefer(int64_t cycles) const;
  /// Whether the deferred calls make a long enough job.
  bool isFull() const;

  /// Runs `call` now, ahead of any that are deferred. This and `finish` give
  /// false if they were interrupted.
  bool run(const Call &call);
  void defer(const Call &call);
  /// Runs the deferred calls, in any order.
  bool finish();

private:
  struct Deferred {
    KernelFunction kernel;
    size_t firstArgument;
    int64_t items, cycles;
  };
  struct Piece {
    KernelFunction kernel;
    const int64_t *arguments;
    int64_t begin, end;
  };

  int64_t pieceCount(int64_t cycles) const;

  ThreadPool &pool;
  std::vector<std::shared_ptr<std::byte>> scratch;
  std::vector<Deferred> deferred;
  std::vector<int64_t> deferredArguments;
  int64_t deferredCycles = 0;
  std::vector<Piece> pieces;
};

} // namespace mil::runtime

#endif // MIL_LIB_RUNTIME_DISPATCHER_H
