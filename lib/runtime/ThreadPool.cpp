//===- ThreadPool.cpp - Threads that start in under a microsecond ---------===//

#include "lib/runtime/ThreadPool.h"

#include "lib/support/Fork.h"
#include "lib/support/Interrupt.h"

#include <algorithm>
#include <memory>

namespace mil::runtime {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

namespace {

/// Spins at first, and then yields, in case the awaited thread needs this core.
class Wait {
public:
  /// One turn. False once the wait is so long that the thread should sleep.
  bool relax() {
    // These outlast the steps that the caller runs alone within a token.
    constexpr unsigned spins = 2000;
    constexpr microseconds longest(300);
    if (++turns < spins) {
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("isb");
#endif
      return true;
    }
    if (turns == spins)
      start = Clock::now();
    std::this_thread::yield();
    return Clock::now() - start < longest;
  }

private:
  unsigned turns = 0;
  Clock::time_point start;
};

} // namespace

ThreadPool::ThreadPool(unsigned threads) : shares(std::max(threads, 1U)) {
  startWorkers();
}

void ThreadPool::startWorkers() {
  generation = forkGeneration();
  for (unsigned thread = 1; thread < size(); ++thread)
    workers.emplace_back([this, thread] { serve(thread); });
}

/// The parent's threads can be neither joined nor detached here, as their
/// handles may now be other threads'.
void ThreadPool::forgetWorkers() {
  for (std::thread &worker : workers)
    std::construct_at(&worker);
  workers.clear();
  joined = 0;
}

ThreadPool::~ThreadPool() {
  if (generation != forkGeneration())
    forgetWorkers();
  mode = Mode::Stopping;
  mode.notify_all();
  for (std::thread &worker : workers)
    worker.join();
}

bool ThreadPool::drain(unsigned thread, Clock::time_point deadline) {
  for (unsigned turn = 0; turn < size(); ++turn) {
    Share &share = shares[(thread + turn) % size()];
    for (int64_t begin = 0;
         (begin = share.next.fetch_add(grain, std::memory_order_relaxed)) <
         share.end;) {
      (*job)(begin, std::min(begin + grain, share.end), thread);
      if (thread != 0 && Clock::now() > deadline)
        return false;
      if (thread == 0 && isInterrupted()) {
        for (Share &abandoned : shares)
          abandoned.next.store(abandoned.end, std::memory_order_relaxed);
        return true;
      }
    }
  }
  return true;
}

void ThreadPool::serve(unsigned thread) {
  // Shorter than a scheduler's time slice.
  constexpr microseconds stint(1000);
  uint64_t served = 0;
  Wait wait;
  Clock::time_point deadline = Clock::now() + stint;
  for (Mode now = mode; now != Mode::Stopping; now = mode) {
    if (uint64_t current = epoch; current % 2 == 1 && current != served) {
      // The caller closes the job before it waits, so one of us sees the other.
      ++joined;
      bool isDone = epoch != current || drain(thread, deadline);
      --joined;
      if (isDone) {
        served = current;
      } else {
        std::this_thread::yield();
        deadline = Clock::now() + stint;
      }
      wait = {};
    } else if (now == Mode::Asleep) {
      mode.wait(Mode::Asleep);
      wait = {};
      deadline = Clock::now() + stint;
    } else if (!wait.relax()) {
      mode.compare_exchange_strong(now, Mode::Asleep);
    }
  }
}

void ThreadPool::run(int64_t items, int64_t itemsAtATime, Job work) {
  if (items <= 0)
    return;
  if (items <= itemsAtATime)
    return work(0, items, 0);
  if (generation != forkGeneration()) {
    forgetWorkers();
    startWorkers();
  }
  job = &work;
  grain = itemsAtATime;
  for (unsigned thread = 0; thread < size(); ++thread) {
    shares[thread].next.store(items * thread / size(),
                              std::memory_order_relaxed);
    shares[thread].end = items * (thread + 1) / size();
  }
  ++epoch;
  if (mode != Mode::Awake) {
    mode = Mode::Awake;
    mode.notify_all();
  }
  drain(0, Clock::time_point::max());
  ++epoch;
  for (Wait wait; joined != 0;)
    wait.relax();
}

void ThreadPool::rest() { mode = Mode::Asleep; }

} // namespace mil::runtime
