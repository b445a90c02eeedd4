//===- Interrupt.cpp - Stopping long work early ---------------------------===//

#include "lib/support/Interrupt.h"

#include <utility>

namespace mil {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds pollInterval{100};

static thread_local InterruptScope *currentScope = nullptr;

InterruptScope::InterruptScope(std::function<bool()> shouldStop)
    : shouldStop(std::move(shouldStop)), nextPoll(Clock::now() + pollInterval),
      outer(std::exchange(currentScope, this)) {}

InterruptScope::~InterruptScope() { currentScope = outer; }

bool isInterrupted() {
  InterruptScope *scope = currentScope;
  if (scope && !scope->stopped && Clock::now() >= scope->nextPoll) {
    scope->stopped = scope->shouldStop();
    scope->nextPoll = Clock::now() + pollInterval;
  }
  return scope && scope->stopped;
}

} // namespace mil
