//===- Dispatcher.cpp - Shares calls of kernels between threads -----------===//

#include "lib/runtime/Dispatcher.h"

#include "lib/runtime/Pages.h"
#include "lib/support/Interrupt.h"

#include <algorithm>

namespace mil::runtime {

/// Handing work over, and moving its data between cores, costs about this much.
constexpr int64_t handOffCycles = 6000;
/// For each thread: a job so long that the hand-off does not matter.
constexpr int64_t longJobCycles = 50 * handOffCycles;

/// UBSan looks for a signature before a function's code, and a kernel has none.
[[clang::no_sanitize("function")]] static void
invoke(KernelFunction kernel, const int64_t *arguments, int64_t begin,
       int64_t end, std::byte *scratch) {
  kernel(arguments, begin, end, scratch);
}

Dispatcher::Dispatcher(ThreadPool &pool, size_t scratchBytes) : pool(pool) {
  for (unsigned thread = 0; thread < pool.size(); ++thread)
    scratch.push_back(allocatePages(scratchBytes));
}

bool Dispatcher::hasScratch() const {
  return !std::ranges::count(scratch, nullptr);
}

bool Dispatcher::shouldDefer(int64_t cycles) const {
  return pool.size() > 1 && cycles >= handOffCycles &&
         cycles < pool.size() * longJobCycles;
}

bool Dispatcher::isFull() const {
  return deferredCycles >= pool.size() * longJobCycles;
}

int64_t Dispatcher::pieceCount(int64_t cycles) const {
  int64_t balanced =
      pool.size() == 1
          ? 1
          : pool.size() *
                std::min<int64_t>(1 + cycles / (4 * handOffCycles), 32);
  // An interrupt is noticed only between pieces.
  constexpr int64_t longestPieceCycles = 200'000'000;
  return std::max(balanced, cycles / longestPieceCycles);
}

bool Dispatcher::run(const Call &call) {
  auto work = [call, memory = scratch.data()](int64_t begin, int64_t end,
                                              unsigned thread) {
    invoke(call.kernel, call.arguments.data(), begin, end,
           memory[thread].get());
  };
  if (call.cycles < handOffCycles) {
    work(0, call.items, 0);
    return true;
  }
  int64_t count = pieceCount(call.cycles);
  pool.run(call.items, (call.items + count - 1) / count, work);
  return !isInterrupted();
}

void Dispatcher::defer(const Call &call) {
  deferred.push_back(
      {call.kernel, deferredArguments.size(), call.items, call.cycles});
  deferredArguments.insert(deferredArguments.end(), call.arguments.begin(),
                           call.arguments.end());
  deferredCycles += call.cycles;
}

bool Dispatcher::finish() {
  if (deferred.empty())
    return true;
  bool isDone = false;
  if (auto [kernel, first, items, cycles] = deferred[0]; deferred.size() == 1) {
    isDone = run({kernel, deferredArguments, items, cycles});
  } else {
    // The pieces are about equally long, so the threads' shares are too.
    int64_t pieceCycles = deferredCycles / pieceCount(deferredCycles) + 1;
    pieces.clear();
    for (const Deferred &call : deferred) {
      int64_t count = std::clamp<int64_t>(
          (call.cycles + pieceCycles / 2) / pieceCycles, 1, call.items);
      for (int64_t index = 0; index < count; ++index)
        pieces.push_back(
            {call.kernel, deferredArguments.data() + call.firstArgument,
             call.items * index / count, call.items * (index + 1) / count});
    }
    pool.run(std::ssize(pieces), /*grain=*/1,
             [all = pieces.data(), memory = scratch.data()](
                 int64_t index, int64_t /*end*/, unsigned thread) {
               const Piece &piece = all[index];
               invoke(piece.kernel, piece.arguments, piece.begin, piece.end,
                      memory[thread].get());
             });
    isDone = !isInterrupted();
  }
  deferred.clear();
  deferredArguments.clear();
  deferredCycles = 0;
  return isDone;
}

} // namespace mil::runtime
