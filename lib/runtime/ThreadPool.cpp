//===- ThreadPool.cpp - Threads that start in under a microsecond ---------===//

#include "lib/runtime/ThreadPool.h"

#include "lib/support/Fork.h"
#include "lib/support/Interrupt.h"

#include <algorithm>
#include <memory>

namespace mil::runtime {

/// One turn of a wait. A long one yields, in case the awaited thread needs this
/// core.
static void relax(unsigned &turns) {
  constexpr unsigned patience = 2000;
  if (++turns > patience)
    return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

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

void ThreadPool::drain(unsigned thread) {
  for (unsigned turn = 0; turn < size(); ++turn) {
    Share &share = shares[(thread + turn) % size()];
    for (int64_t begin = 0;
         (begin = share.next.fetch_add(grain, std::memory_order_relaxed)) <
         share.end;) {
      (*job)(begin, std::min(begin + grain, share.end), thread);
      if (thread == 0 && isInterrupted()) {
        for (Share &abandoned : shares)
          abandoned.next.store(abandoned.end, std::memory_order_relaxed);
        return;
      }
    }
  }
}

void ThreadPool::serve(unsigned thread) {
  uint64_t served = 0;
  unsigned turns = 0;
  for (Mode now = mode; now != Mode::Stopping; now = mode) {
    uint64_t current = epoch;
    if (now == Mode::Asleep) {
      mode.wait(Mode::Asleep);
      turns = 0;
    } else if (current % 2 == 0 || current == served) {
      relax(turns);
    } else {
      // The caller closes the job before it waits, so one of us sees the other.
      ++joined;
      if (epoch == current)
        drain(thread);
      --joined;
      served = current;
      turns = 0;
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
  drain(0);
  ++epoch;
  for (unsigned turns = 0; joined != 0;)
    relax(turns);
}

void ThreadPool::rest() { mode = Mode::Asleep; }

} // namespace mil::runtime
