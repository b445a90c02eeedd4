//===- Turns.cpp - A lock that never waits for ever in vain ---------------===//

#include "lib/support/Turns.h"

#include "absl/cleanup/cleanup.h"
#include "lib/support/Fork.h"
#include "lib/support/Interrupt.h"

namespace mil {

bool Turns::join() {
  Queue seen = queue;
  while (seen.length == 0 || seen.generation == forkGeneration())
    if (queue.compare_exchange_weak(seen, {seen.length + 1, forkGeneration()}))
      return true;
  return false;
}

void Turns::leave() {
  Queue seen = queue;
  while (!queue.compare_exchange_weak(seen, {seen.length - 1, seen.generation}))
    continue;
}

absl::Status Turns::take(absl::FunctionRef<absl::Status()> work) {
  if (!join())
    return absl::FailedPreconditionError(
        "another thread was using the model when the process forked; load it "
        "again in the child");
  absl::Cleanup leaver = [&] { leave(); };
  if (holder == std::this_thread::get_id())
    return absl::FailedPreconditionError(
        "the model cannot be used from within a call to it");

  std::unique_lock lock(mutex, std::try_to_lock);
  while (!lock && !lock.try_lock_for(std::chrono::milliseconds(50)))
    if (isInterrupted())
      return absl::CancelledError(interruptedMessage);
  holder = std::this_thread::get_id();
  absl::Cleanup releaser = [&] { holder = std::thread::id(); };
  return work();
}

} // namespace mil
