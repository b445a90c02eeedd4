//===- Interrupt.h - Stopping long work early -----------------------------===//
//
// A signal ends a tool, but a host such as Python has to live on. So loops that
// can run for long ask `isInterrupted`, and fail as they would for any error.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_SUPPORT_INTERRUPT_H
#define MIL_LIB_SUPPORT_INTERRUPT_H

#include <chrono>
#include <functional>

namespace mil {

/// Lets the work that this thread does while it exists be interrupted.
class InterruptScope {
public:
  /// `shouldStop` is asked on this thread, at most ten times a second.
  explicit InterruptScope(std::function<bool()> shouldStop);
  ~InterruptScope();
  InterruptScope(const InterruptScope &) = delete;
  InterruptScope &operator=(const InterruptScope &) = delete;

  bool hasStopped() const { return stopped; }

private:
  friend bool isInterrupted();

  std::function<bool()> shouldStop;
  std::chrono::steady_clock::time_point nextPoll;
  InterruptScope *outer;
  bool stopped = false;
};

/// Whether this thread's work should fail now. Once true, it stays so until the
/// scope ends. It costs a look at the clock.
bool isInterrupted();

/// The message of such a failure.
constexpr const char *interruptedMessage = "interrupted";

} // namespace mil

#endif // MIL_LIB_SUPPORT_INTERRUPT_H
