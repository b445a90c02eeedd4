//===- Turns.h - A lock that never waits for ever in vain -----------------===//

#ifndef MIL_LIB_SUPPORT_TURNS_H
#define MIL_LIB_SUPPORT_TURNS_H

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

#include <atomic>
#include <mutex>
#include <thread>

namespace mil {

/// Lets the threads that use a model take turns.
class Turns {
public:
  /// Runs `work` once no other is running. Fails instead if the wait is
  /// interrupted, or if the turn could never come: this thread has it already,
  /// or one had it that a fork left behind.
  absl::Status take(absl::FunctionRef<absl::Status()> work);

private:
  /// The threads that have the turn or wait for it, and their process.
  struct alignas(8) Queue {
    uint32_t length, generation;
  };

  bool join();
  void leave();

  std::timed_mutex mutex;
  std::atomic<Queue> queue = Queue{0, 0};
  std::atomic<std::thread::id> holder;
};

} // namespace mil

#endif // MIL_LIB_SUPPORT_TURNS_H
