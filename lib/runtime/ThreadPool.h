//===- ThreadPool.h - Threads that start in under a microsecond -----------===//
//
// Workers spin between the jobs of a call, and sleep at `rest` or a long gap.
// Each thread starts on its own share of the items, so that successive kernels
// find their data in the same core's cache, and then helps the others. In a
// forked child, which has none of the workers, the pool starts new ones.
//
// On a busy machine, a worker that lost its core in the middle of a piece would
// hold the caller up for a whole time slice. So it offers the core between
// pieces, before the scheduler takes it, and the caller does its share.
//
// Nothing here leans on x86's memory order. Opening `epoch` publishes the job,
// and leaving `joined` publishes a worker's results. Both must be sequentially
// consistent, since each side writes one and then reads the other. Only the
// counters that hand out items are relaxed, and they carry no data.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_RUNTIME_THREADPOOL_H
#define MIL_LIB_RUNTIME_THREADPOOL_H

#include "absl/functional/function_ref.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

namespace mil::runtime {

class ThreadPool {
public:
  using Job =
      absl::FunctionRef<void(int64_t begin, int64_t end, unsigned thread)>;

  /// `threads` counts the caller, which is thread 0.
  explicit ThreadPool(unsigned threads);
  ~ThreadPool();

  unsigned size() const { return static_cast<unsigned>(shares.size()); }
  /// Runs items 0 up to `items`, at most `grain` at a time. One caller at a
  /// time. If the caller `isInterrupted`, items may be left undone.
  void run(int64_t items, int64_t grain, Job job);
  /// Lets the workers sleep until the next job.
  void rest();

private:
  enum class Mode : int { Asleep, Awake, Stopping };
  /// The longest cache line, which is Apple's.
  static constexpr size_t lineBytes = 128;
  struct alignas(lineBytes) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void startWorkers();
  void forgetWorkers();
  void serve(unsigned thread);
  /// False if the thread stopped at `deadline`, when items may remain.
  bool drain(unsigned thread, std::chrono::steady_clock::time_point deadline);

  std::vector<Share> shares;
  std::vector<std::thread> workers;
  /// The `forkGeneration` of the process that has the workers.
  uint32_t generation = 0;
  alignas(lineBytes) std::atomic<Mode> mode = Mode::Asleep;
  /// Odd while workers may join the job.
  std::atomic<uint64_t> epoch = 0;
  const Job *job = nullptr;
  int64_t grain = 1;
  alignas(lineBytes) std::atomic<int> joined = 0;
};

} // namespace mil::runtime

#endif // MIL_LIB_RUNTIME_THREADPOOL_H
